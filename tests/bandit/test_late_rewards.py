"""When and how the environments pay late rewards."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test

from late_conditions import CONDITIONS, GEOMETRIC, TURNS
from mtenvs.bench import check_agent
from support import ACTIVE, BANDIT, MDP, as_python, make, small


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


def due_rounds(rounds):
    return {arrival[0]: now for now, (_, info) in enumerate(rounds) for arrival in info["arrivals"]}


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


@as_python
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


def test_a_familys_parameter_is_not_taken_for_a_batch_of_rewards():
    def family(rng, batch=1):
        return [[0.1 * batch, 0.5]]

    assert gym.make(BANDIT, family=family, delay=2).public["delayed"]
    with pytest.raises(ValueError, match="Rename the family's parameter"):
        gym.make(BANDIT, family=family, batch=3)
