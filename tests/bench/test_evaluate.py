import gymnasium as gym
import numpy as np
import pettingzoo
import pytest

import mtagents
from mtenvs.bench import check_agent, evaluate
from support import ACTIVE, BANDIT, MDP, as_python, make, play, small


class Fixed:
    def __init__(self, n_players, arm=0):
        self.arms = [arm] * n_players

    def act(self, observation):
        return self.arms

    def update(self, observation, action, rewards, next_observation):
        pass


class Greedy:
    def __init__(self, n_arms, seed):
        self.earned, self.pulls, self.seed = np.ones(n_arms), np.ones(n_arms), seed

    def act(self, observation):
        return np.argmax(self.earned / self.pulls)

    def update(self, observation, action, reward, next_observation):
        self.earned[action] += reward
        self.pulls[action] += 1


def test_the_result_splits_regret_by_player_and_class():
    env = gym.make(BANDIT, means=[[0.9, 0.85, 0.1], [0.85, 0.9, 0.1]], horizon=100)
    near, poor = evaluate(Fixed, env), evaluate(Fixed(2, arm=2), env)
    assert near.regret_per_player == pytest.approx([0, 5])
    assert near.curve == pytest.approx(0.05 * near.steps)
    assert near.pulls_by_class == {"optimal": 100, "near_optimal": 100, "subpar": 0}
    assert poor.regret_by_class == pytest.approx({"optimal": 0, "near_optimal": 0, "subpar": 160})


def test_evaluate_is_the_ordinary_loop():
    env = make(ACTIVE)
    _, trace = play(env, mtagents.make("robustagg-ts", env, seed=4), env.reset(seed=4)[0], 60)
    for face in (env, pettingzoo.make("parallel", ACTIVE, **small(ACTIVE))):
        assert evaluate("robustagg-ts", face, 4).regret == pytest.approx(sum(step[2] for step in trace))


@as_python
def test_wrappers_and_overrides_are_never_skipped():
    class Stubborn(mtagents.IndUCB):
        def act(self, observation):
            return np.zeros(3, int)

    expected = evaluate(Fixed, make(BANDIT)).regret
    wrapped = gym.wrappers.TransformAction(make(BANDIT), np.zeros_like, None)
    assert evaluate("ind-ucb", wrapped).regret == evaluate(Stubborn, make(BANDIT)).regret == expected
    with pytest.raises(ValueError, match="ended the episode early"):
        evaluate("ind-ucb", gym.wrappers.TimeLimit(make(BANDIT), 5))


def test_an_agent_of_other_sizes_is_refused(interpreted):
    for env in (make(BANDIT, n_arms=5), make(MDP, n_actions=4)):
        with pytest.raises(ValueError, match="other sizes"):
            evaluate(mtagents.IndUCB(3, 4, 10), env)


def test_a_factory_gets_no_ground_truth():
    with pytest.raises(AttributeError, match="instance"):
        evaluate(lambda env: env.unwrapped.instance, make(BANDIT))
    with pytest.raises(ValueError, match="needs 'instance'"):
        evaluate(lambda instance: instance, make(BANDIT))


def test_one_copy_a_player(interpreted):
    env = make(ACTIVE, schedule="round-robin")
    copies = evaluate(Greedy, env, per_player=True).agent.copies
    assert [copy.pulls.sum() - 4 for copy in copies] == [20, 20, 20]
    assert len({copy.seed for copy in copies}) == 3
    assert evaluate("ind-ucb", env, per_player=True).regret == evaluate("ind-ucb", env).regret


def variant(**methods):
    return type("Variant", (Fixed,), methods)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (variant(update=None), "no update method"),
        (variant(update=lambda self, reward: None), r"Define update\(self, observation, action, rewards"),
        (variant(act=lambda self, seen: 0), "per_player=True"),
        (variant(act=lambda self, seen: [9, 9, 9]), "member of MultiDiscrete"),
        (variant(act=lambda self, seen: seen.fill(3) or seen), "changed the observation"),
        (variant(act=lambda self, seen: np.random.default_rng().integers(4, size=3)), "same seed"),
        (variant(__init__=lambda self, num_arms: None), "Did you mean 'n_arms'"),
    ],
)
def test_check_agent_names_the_fault_and_the_mend(agent, message):
    with pytest.raises(ValueError, match=message):
        check_agent(agent)


def test_reward_wrappers_reach_the_agent_or_are_refused(interpreted):
    def flipped(env_id):
        return gym.wrappers.TransformReward(make(env_id), lambda reward: 1 - reward)

    turns = "mtenvs/MultiTaskBanditTurns-v0"
    assert evaluate("robustagg", flipped(turns)).regret > 2 * evaluate("robustagg", make(turns)).regret
    with pytest.raises(ValueError, match="Change both"):
        evaluate("robustagg", flipped(BANDIT))


@as_python
def test_a_subclass_with_open_keywords_is_seeded_and_loads(tmp_path):
    class Open(mtagents.IndTS):
        def __init__(self, n_players, n_arms, **options):
            super().__init__(n_players, n_arms, **options)

    result = evaluate(Open, make(BANDIT), 3, c2=0.5)
    assert result.regret == evaluate("ind-ts", make(BANDIT), 3, c2=0.5).regret
    result.agent.save(tmp_path / "agent")
    assert mtagents.load(tmp_path / "agent").settings["c2"] == 0.5
