"""Agents credit a late reward to the pull that earned it, or are refused."""

import copy

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest

import mtagents
from late_conditions import CONDITIONS, GEOMETRIC, TURNS
from mtagents.learner import BanditLearner
from mtenvs.bench import check_agent, evaluate
from support import ACTIVE, BANDIT, as_python, make, play, small


def learned(agent):
    """Only in the user's own loop does the agent itself keep the steps whose rewards never came."""
    return {name: array for name, array in agent.snapshot().items() if name != "backlog"}


class Recorder:
    """An ordinary agent, which writes all its actions into one array."""

    off_policy = True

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


@pytest.mark.parametrize("name", ["robustagg-agnostic", "sb3-ppo"])
def test_a_learner_that_cannot_take_late_rewards_says_so(name):
    with pytest.raises(ValueError, match="cannot take late rewards"):
        mtagents.make(name, make(BANDIT, delay=1))
    with pytest.raises(ValueError, match="cannot take late rewards"):
        evaluate(mtagents.make(name, make(BANDIT)), make(BANDIT, batch=2))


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


class Undeclared:
    def act(self, observation):
        return 0 * observation

    def update(self, observation, action, reward, following):
        pass


class UndeclaredBatch(Undeclared):
    batched = True


class UndeclaredCompiled(BanditLearner):
    def __init__(self, n_players, n_arms):
        super().__init__(n_players, n_arms)
        self.state = mtagents.Random(n_players, n_arms).state


class Overriding(mtagents.IndIMED):
    def update(self, *step):
        super().update(*step)


@pytest.mark.parametrize("agent", [Undeclared, UndeclaredBatch, UndeclaredCompiled, Overriding])
@as_python
def test_an_agent_takes_late_rewards_only_if_it_declares_that_it_can(agent):
    arguments = {"means": [[0.9, 0.1]], "horizon": 10}
    late, ways = gym.make(BANDIT, delay=2, **arguments), [{}, *[{"per_player": True}] * (agent is Undeclared)]
    evaluate(agent, gym.make(BANDIT, **arguments))
    for params in ways:
        for attempt in (mtagents.make, evaluate, check_agent) if agent is not UndeclaredBatch else (evaluate,):
            with pytest.raises(ValueError, match="only if it declares off_policy = True"):
                attempt(agent, late, **params)
        with pytest.raises(ValueError, match="cannot take late rewards"):
            evaluate(type("Text", (agent,), {"off_policy": "false"}), late, **params)
        assert evaluate(type("Declared", (agent,), {"off_policy": True}), late, **params).regret >= 0


@pytest.mark.parametrize("arguments", [{"delay": 1, "horizon": 3}, {"delay": GEOMETRIC}])
@pytest.mark.parametrize("agent", ["ind-ucb", mtagents.freeze(lambda rows: rows[:, :4], "last")])
@as_python
def test_a_copy_of_late_rewards_is_refused_at_the_first_step(agent, arguments):
    env = make(ACTIVE, **arguments)
    agent, observation = mtagents.make(agent, env), env.reset(seed=0)[0]
    following, *_, info = env.step(action := agent.act(observation))
    with pytest.raises(ValueError, match="update_matched"):
        agent.update(observation, action, np.array(info["rewards"]), following)


@as_python
def test_a_loop_may_look_up_the_paid_steps_itself():
    env, steps = make(ACTIVE, delay=3), []
    agent, observation = mtagents.make("ind-ucb", env), env.reset(seed=0)[0]
    while env.running:
        steps.append((observation, agent.act(observation)))
        observation, *_, info = env.step(steps[-1][1])
        if len(steps) > 3:
            agent.update_matched(*steps[-4], info["rewards"], observation)
    np.testing.assert_equal(learned(agent), learned(evaluate("ind-ucb", env, 0).agent))


def test_sync_in_rounds_is_refused_where_rounds_are_not_shown():
    for agent, params in (("robustagg", {"sync": 5}), (mtagents.make("robustagg", make(ACTIVE), sync=5), {})):
        with pytest.raises(ValueError, match="cannot count rounds"):
            evaluate(agent, make(TURNS), **params)
