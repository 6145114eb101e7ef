import copy
from collections import defaultdict
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test

import mtagents
from mtenvs.bench import check_agent, evaluate
from support import ACTIVE, BANDIT, MDP, as_python, make, play, small

TURNS = "mtenvs/ActiveSetBanditTurns-v0"
GEOMETRIC = {"name": "geometric", "mean": 4}
CONDITIONS = [
    {"delay": 3},
    {"batch": 5},
    {"delay": 2, "batch": 4},
    {"delay": GEOMETRIC},
    {"delay": {"name": "uniform", "low": 1, "high": 9}},
]


def arm_of(round_, player):
    return (round_ + 2 * player) % 4


def team_run(**conditions):
    """Each round's active players, regret and info under a fixed policy."""
    env = make(ACTIVE, **conditions)
    active, _ = env.reset(seed=5)
    rounds = []
    for round_ in range(60):
        following, reward, _, _, info = env.step([arm_of(round_, player) for player in range(3)])
        assert reward == info["rewards"].sum()
        rounds.append((np.flatnonzero(active).tolist(), info))
        active = following
    return rounds


def learned(agent):
    """Only in the user's own loop does the agent itself keep the steps whose rewards never came."""
    return {name: array for name, array in agent.snapshot().items() if name != "backlog"}


def due_rounds(rounds):
    return {arrival[0]: now for now, (_, info) in enumerate(rounds) for arrival in info["arrivals"]}


class Recorder:
    """An ordinary agent, which writes all its actions into one array."""

    def __init__(self, turns):
        self.turns, self.actions, self.acts, self.updates = turns, np.zeros(3, int), 0, []

    def act(self, observation):
        self.acts += 1
        self.actions[:] = np.arange(3) + self.acts
        self.actions %= 4
        return int(self.actions[0]) if self.turns else self.actions

    def update(self, observation, action, rewards, next_observation):
        self.updates.append(
            tuple(np.asarray(part).tolist() for part in (observation, action, rewards, next_observation))
        )


@pytest.mark.parametrize("conditions", CONDITIONS)
def test_a_step_pays_the_pulls_that_it_names_and_regret_is_counted_at_the_pull(conditions):
    plain, late = team_run(), team_run(**conditions)
    assert [(active, info["regret"]) for active, info in plain] == [(active, info["regret"]) for active, info in late]
    paid = defaultdict(list)
    for _, info in late:
        earned = np.zeros(3)
        for round_, player, action, reward in info["arrivals"]:
            assert (action, reward) == (arm_of(round_, player), plain[round_][1]["rewards"][player])
            earned[player] += reward
            paid[round_].append(player)
        assert earned.tolist() == info["rewards"].tolist()
    assert all(players == plain[round_][0] for round_, players in paid.items())
    assert {round_ for round_ in range(30) if plain[round_][0]} <= paid.keys()


@pytest.mark.parametrize(("delay", "batch"), [(3, 1), (0, 5), (2, 4)])
def test_rewards_wait_for_their_delay_and_then_for_the_end_of_a_batch(delay, batch):
    late = team_run(delay=delay, batch=batch)
    due = {round_: next(now for now in range(round_ + delay, 99) if (now + 1) % batch == 0) for round_ in range(60)}
    assert due_rounds(late) == {round_: now for round_, now in due.items() if late[round_][0] and now < 60}


@pytest.mark.parametrize(
    ("delay", "mean", "sd"), [(GEOMETRIC, 4, 20**0.5), ({"name": "uniform", "low": 2, "high": 6}, 4, 2**0.5)]
)
def test_random_delays_have_their_distribution(delay, mean, sd):
    env = gym.make_vec(BANDIT, 50, **small(BANDIT) | {"horizon": 300, "delay": delay})
    env.reset(seed=0)
    waits = []
    for now in range(300):
        arrivals = env.step(np.zeros((50, 3), int))[4]["arrivals"]
        waits += (now - arrivals["round"][(arrivals["player"] == 0) & (arrivals["round"] < 200)]).tolist()
    assert len(waits) == 50 * 200
    assert (np.mean(waits), np.std(waits)) == pytest.approx((mean, sd), rel=0.04)


def test_every_view_pays_the_same_arrivals():
    conditions = small(ACTIVE) | {"delay": GEOMETRIC, "batch": 2}
    expected = [info["arrivals"] for _, info in team_run(**conditions)]

    env, paid = gym.make(TURNS, **conditions), []
    player, over = env.reset(seed=5)[0], False
    while not over:
        player, reward, _, over, info = env.step(arm_of(env.clock, player))
        assert info["rewards"].tolist() == [reward] == [sum(arrival[3] for arrival in info["arrivals"])]
        paid += info["arrivals"]
    assert paid == [arrival for step in expected for arrival in step]

    parallel = pettingzoo.make("parallel", ACTIVE, **conditions)
    vectors = [gym.make_vec(ACTIVE, 2, mode, **conditions) for mode in ("vector_entry_point", "sync")]
    for view in (parallel, *vectors):
        view.reset(seed=5)
    for round_, arrivals in enumerate(expected):
        actions = [arm_of(round_, player) for player in range(3)]
        infos = parallel.step(dict(zip(parallel.agents, actions, strict=True)))[4]
        assert infos["player_1"]["arrivals"] == [arrival for arrival in arrivals if arrival[1] == 1]
        (_, earned, *_, native), (_, also_earned, *_, synced) = (view.step([actions] * 2) for view in vectors)
        assert earned.tolist() == also_earned.tolist()
        assert [row[row["round"] >= 0].tolist() for row in native["arrivals"]] == [arrivals, synced["arrivals"][1]]


@as_python
def test_the_libraries_accept_late_rewards():
    conditions = small(ACTIVE) | {"delay": GEOMETRIC}
    check_env(gym.make(ACTIVE, **conditions), skip_render_check=True)
    parallel_api_test(pettingzoo.make("parallel", ACTIVE, **conditions))
    api_test(pettingzoo.make("aec", ACTIVE, **conditions))
    check_agent("ind-ucb", gym.make(ACTIVE, **conditions))


@as_python
def test_a_reset_drops_the_rewards_in_flight_and_same_step_mode_keeps_the_last_arrivals():
    env = gym.make_vec(BANDIT, 2, autoreset_mode="SameStep", **small(BANDIT) | {"horizon": 3, "delay": 2})
    env.reset(seed=0)
    infos = [env.step(np.zeros((2, 3), int))[4] for _ in range(5)]
    assert [(info["arrivals"]["round"] >= 0).sum() for info in infos] == [0] * 5
    assert infos[2]["final_info"]["arrivals"]["round"].tolist() == [[0, 0, 0]] * 2


@pytest.mark.parametrize("env_id", [ACTIVE, TURNS])
@as_python
def test_an_ordinary_agent_gets_each_step_as_it_was_when_its_rewards_arrive(env_id):
    plain = evaluate(Recorder, make(env_id), 5).agent.updates
    late = evaluate(Recorder, make(env_id, delay=3), 5).agent.updates
    plain, late = ([step for step in steps if np.ndim(step[0]) == 0 or any(step[0])] for steps in (plain, late))
    assert late == plain[: len(late)]
    assert len(plain) - 9 <= len(late) < len(plain)


@pytest.mark.parametrize("env_id", [ACTIVE, TURNS])
@pytest.mark.parametrize("conditions", CONDITIONS[2:4])
def test_both_loops_and_the_users_own_loop_agree(env_id, conditions):
    env = make(env_id, **conditions)
    compiled, stepped = (evaluate("ind-ucb", env, 1, compiled=way) for way in (True, False))
    assert compiled.compiled
    assert compiled.scores == pytest.approx(stepped.scores)
    assert compiled.curves["reward"].tolist() == stepped.curves["reward"].tolist()
    agent, observation = mtagents.make("ind-ucb", env, seed=1), env.reset(seed=1)[0]
    while env.running:
        action = agent.act(observation)
        following, _, _, _, info = env.step(action)
        agent.update(observation, action, info["rewards"], following)
        observation = following
    for other in (stepped.agent, agent):
        np.testing.assert_equal(learned(other), learned(compiled.agent))


@as_python
def test_the_pettingzoo_loop_credits_the_right_pulls():
    env = pettingzoo.make("parallel", ACTIVE, **small(ACTIVE), delay=GEOMETRIC)
    agent, observations = mtagents.make("ind-ucb", env), env.reset(seed=1)[0]
    while env.agents:
        actions = agent.act(observations)
        following, rewards, *_ = env.step(actions)
        agent.update(observations, actions, rewards, following)
        observations = following
    np.testing.assert_equal(learned(agent), learned(evaluate("ind-ucb", env, 1).agent))


def test_a_copy_in_mid_flight_goes_on_as_the_original_does():
    env = make(ACTIVE, delay=GEOMETRIC)
    agent = mtagents.make("ind-ucb", env)
    observation, _ = play(env, agent, env.reset(seed=0)[0], 20)
    assert play(*copy.deepcopy((env, agent)), observation, 70)[1] == play(env, agent, observation, 70)[1]


def test_rewards_that_lost_their_pulls_are_refused():
    env = make(ACTIVE, delay=1)
    agent, observation = mtagents.make("ind-ucb", env), env.reset(seed=0)[0]
    following, *_, info = env.step(action := agent.act(observation))
    assert type(info["rewards"].sum()) is np.float64
    with pytest.raises(ValueError, match="which pulls earned them"):
        agent.update(observation, action, info["rewards"] / 2, following)


class Halved(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward / 2, terminated, truncated, info | {"rewards": info["rewards"] / 2}


@as_python
def test_a_wrappers_rewards_reach_the_agent_or_are_refused():
    plain, halved = (evaluate(Recorder, wrap(make(ACTIVE, delay=2)), 0).agent.updates for wrap in (gym.Wrapper, Halved))
    assert [np.divide(step[2], 2).tolist() for step in plain] == [step[2] for step in halved]
    with pytest.raises(ValueError, match="Change both"):
        evaluate(Recorder, Halved(make(ACTIVE, batch=5)), 0)


def test_memory_follows_the_rewards_in_flight():
    def slots(**arguments):
        env = make(ACTIVE, n_players=2000, horizon=3000, schedule={"name": "random", "rates": 1 / 2000}, **arguments)
        env.reset(seed=0)
        for _ in range(3000):
            env.step(np.zeros(2000, int))
        return env.state.in_flight.rewards.size

    assert 100 <= slots(delay=100) <= 220
    assert slots(delay=10**12) <= 12
    with pytest.raises(ValueError, match="rewards in flight"):
        gym.make(BANDIT, n_players=10_000, horizon=10**6, delay=10**5)


@pytest.mark.parametrize("name", ["robustagg-agnostic", "sb3-ppo"])
def test_a_learner_that_cannot_take_late_rewards_says_so(name):
    with pytest.raises(ValueError, match="cannot take late rewards"):
        mtagents.make(name, make(BANDIT, delay=1))
    with pytest.raises(ValueError, match="cannot take late rewards"):
        evaluate(mtagents.make(name, make(BANDIT)), make(BANDIT, batch=2))


@pytest.mark.parametrize(
    ("env_id", "conditions", "message"),
    [
        (BANDIT, {"delay": -1}, "delay must be a whole number"),
        (BANDIT, {"delay": 2.5}, "For a random delay"),
        (BANDIT, {"batch": 0}, "batch must be"),
        (BANDIT, {"delay": {"name": "geometrc", "mean": 2}}, "Did you mean 'geometric'"),
        (BANDIT, {"delay": {"name": "geometric", "high": 2}}, "unexpected keyword"),
        (BANDIT, {"delay": {"name": "uniform", "low": 3, "high": 2}}, "from 3 to"),
        (BANDIT, {"dealy": 3}, "Did you mean 'delay'"),
        (MDP, {"delay": 1}, "for bandits"),
    ],
)
def test_bad_conditions_are_refused(env_id, conditions, message):
    with pytest.raises(ValueError, match=message):
        make(env_id, **conditions)


@as_python
@pytest.mark.parametrize("conditions", [{}, {"delay": GEOMETRIC}])
def test_a_vectors_turn_pulls_nothing_in_an_episode_where_nobody_is_active(conditions):
    schedule = {"name": "random", "rates": 0.0}
    vector = gym.make_vec(TURNS, 2, **small(TURNS) | conditions | {"schedule": schedule})
    vector.reset(seed=0)
    for arm in range(4):
        _, rewards, _, truncated, info = vector.step([arm, arm])
        assert truncated.all() and not rewards.any() and not info["regret"].any()
        vector.reset()


@as_python
def test_a_learner_that_was_built_without_delay_still_credits_the_right_pulls():
    late = make(BANDIT, delay=3)
    told, untold = (mtagents.make("ind-ucb", env, 0) for env in (late, make(BANDIT)))
    observation, _ = late.reset(seed=0)
    for _ in range(30):
        action = told.act(observation)
        assert untold.act(observation).tolist() == action.tolist()
        following, *_, info = late.step(action)
        for agent in (told, untold):
            agent.update(observation, action, info["rewards"], following)
    with pytest.raises(ValueError, match="cannot take late rewards"):
        mtagents.make("robustagg-agnostic", make(BANDIT)).update(observation, action, info["rewards"], following)


@as_python
def test_a_team_of_copies_that_cannot_take_late_rewards_says_so():
    team = mtagents.make("mtagents.bandit.agnostic:RobustAggAgnostic", make(BANDIT), per_player=True)
    with pytest.raises(ValueError, match="cannot take late rewards"):
        evaluate(team, make(BANDIT, delay=3))


def test_a_familys_parameter_is_not_taken_for_a_batch_of_rewards():
    def family(rng, batch=1):
        return [[0.1 * batch, 0.5]]

    assert gym.make(BANDIT, family=family, delay=2).public["delayed"]
    with pytest.raises(ValueError, match="Rename the family's parameter"):
        gym.make(BANDIT, family=family, batch=3)


class Remembers:
    def __init__(self):
        self.earned, self.steps = defaultdict(float), 0

    def act(self, observation):
        self.steps += 1
        return self.choose()

    def choose(self):
        self.arm = self.steps % 2
        return self.arm

    def update(self, observation, action, reward, following):
        self.earned[self.arm] += reward / self.steps


class Forgets(Remembers):
    def act(self, observation):
        if not hasattr(self, "pulls"):
            self.pulls = [0, 0]
        return super().act(observation)

    def update(self, observation, action, reward, following):
        self.pulls[action] += self.steps > 0
        self.latest = SimpleNamespace(arm=action).arm, reward


class Lists(Remembers):
    def act(self, observation):
        self.earned["latest"] = 0
        return 0

    def update(self, observation, action, reward, following):
        self.earned[self.earned["latest"]] += reward


class Logs:
    def __init__(self):
        self.events, self.steps, self.total = [], 0, 0.0

    def act(self, observation):
        self.steps += 1
        self.events.append("act")
        return self.steps % 2

    def update(self, observation, action, reward, following):
        self.total += reward
        self.events.append((self.steps, reward))


class Wraps:
    def __init__(self):
        self.inner = Lists()

    def act(self, observation):
        return self.inner.act(observation)

    def update(self, *step):
        self.inner.update(*step)


@as_python
def test_an_agent_that_remembers_its_latest_step_is_refused_unless_it_says_otherwise():
    arguments = {"means": [[0.9, 0.1]], "horizon": 10}
    env = gym.make(BANDIT, delay=2, **arguments)
    for agent in (Remembers, type("Child", (Remembers,), {"act": lambda self, seen: Remembers.act(self, seen)})):
        with pytest.raises(ValueError, match=r"act sets self\.arm and its update reads it"):
            evaluate(agent, env, per_player=True)
    for agent in (Lists, Wraps):
        with pytest.raises(ValueError, match="Lists's update ignores its action"):
            evaluate(agent, env, per_player=True)
    for agent in (Forgets, Logs, type("Sure", (Remembers,), {"off_policy": True})):
        assert evaluate(agent, env, per_player=True).regret == pytest.approx(4)
    assert evaluate(Remembers, gym.make(BANDIT, **arguments), per_player=True).regret == pytest.approx(4)


@pytest.mark.parametrize("arguments", [{"delay": 1, "horizon": 3}, {"delay": GEOMETRIC}])
@as_python
def test_a_loop_that_copies_late_rewards_is_stopped(arguments):
    env = make(ACTIVE, **arguments)
    agent, observation = mtagents.make("ind-ucb", env), env.reset(seed=0)[0]
    with pytest.raises(ValueError, match="credited the wrong pulls"):
        while env.running:
            following, *_, info = env.step(action := agent.act(observation))
            agent.update(observation, action, np.array(info["rewards"]), following)
            observation = following


@pytest.mark.parametrize("form", [np.array, np.asanyarray])
@as_python
def test_a_loop_may_look_up_the_paid_steps_itself(form):
    env, steps = make(ACTIVE, delay=3), []
    agent, observation = mtagents.make("ind-ucb", env), env.reset(seed=0)[0]
    while env.running:
        steps.append((observation, agent.act(observation)))
        observation, *_, info = env.step(steps[-1][1])
        if len(steps) > 3:
            agent.update(*steps[-4], form(info["rewards"]), observation)
    np.testing.assert_equal(agent.state.tally, evaluate("ind-ucb", env, 0).agent.state.tally)


def test_sync_in_rounds_is_refused_where_rounds_are_not_shown():
    for agent, params in (("robustagg", {"sync": 5}), (mtagents.make("robustagg", make(ACTIVE), sync=5), {})):
        with pytest.raises(ValueError, match="cannot count rounds"):
            evaluate(agent, make(TURNS), **params)
