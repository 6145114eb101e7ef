"""`evaluate` on wrappers and on environments from elsewhere."""

import functools

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

import mtagents
from mtagents.sb3 import PlayersVecEnv
from mtenvs.bench import check_agent, evaluate
from support import ACTIVE, BANDIT, MDP, as_python, make, small

TURNS = "mtenvs/MultiTaskBanditTurns-v0"


class Constant:
    def __init__(self, action=0):
        self.action, self.endings, self.rewards = action, [], []

    def act(self, observation):
        return dict.fromkeys(observation, self.action) if isinstance(observation, dict) else self.action

    def update(self, observation, action, rewards, next_observation):
        self.rewards.append(rewards)

    def end_episode(self, terminated):
        self.endings.append(terminated)


class ChangePoint(gym.Wrapper):
    """After 20 steps arm 1 is the best, and the wrapper reports that itself."""

    def reset(self, **kwargs):
        self.steps = 0
        return self.env.reset(**kwargs)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        if self.steps > 20:
            info["regret"] = 0.8 * float(np.sum(np.equal(action, 0)))
        return observation, reward, terminated, truncated, info


@pytest.mark.parametrize(("env_id", "form"), [(BANDIT, lambda arm: [arm]), (TURNS, int)])
def test_a_wrappers_regret_is_the_score(env_id, form):
    env = ChangePoint(gym.make(env_id, means=[[0.9, 0.1]], horizon=100))
    early, late = (evaluate(Constant(form(arm)), env) for arm in (0, 1))
    assert (early.regret, late.regret) == pytest.approx((64, 16))
    assert early.curve == pytest.approx(0.8 * np.maximum(early.steps - 20, 0))
    assert (early.regret_by_class, len(early.regret_per_player)) == ({}, 0)


def test_a_wrapper_may_change_the_instance_by_a_reset():
    class Swap(gym.Wrapper):
        def step(self, action):
            outcome = self.env.step(action)
            if self.unwrapped.clock == 30 and self.unwrapped.instance.means[0, 0] > 0.5:
                self.env.reset(options={"means": [[0.1, 0.9]], "horizon": 70})
            return outcome

    result = evaluate(Constant([0]), Swap(gym.make(BANDIT, means=[[0.9, 0.1]], horizon=100)))
    assert (result.regret, result.steps[-1]) == (pytest.approx(56), 100)


def test_the_players_vec_env_follows_wrappers_or_refuses_them():
    class Halved(gym.Wrapper):
        def step(self, action):
            observation, reward, *ends, info = self.env.step(action)
            return observation, reward / 2, *ends, {"rewards": info["rewards"] / 2, "regret": 6.0}

    def first_step(env):
        lanes = PlayersVecEnv(env)
        lanes.reset()
        return lanes.step(np.zeros(lanes.num_envs, int))

    _, rewards, _, infos = first_step(Halved(gym.make(BANDIT, means=[[1, 0]] * 2)))
    assert (rewards.tolist(), infos) == ([0.5, 0.5], [{"regret": 3.0}] * 2)
    assert first_step(gym.wrappers.TransformReward(gym.make(BANDIT, means=[[1, 0]]), np.negative))[1] == [-1]
    with pytest.raises(ValueError, match="Change both"):
        first_step(gym.wrappers.TransformReward(gym.make(BANDIT, means=[[1, 0]] * 2), np.negative))


@pytest.mark.parametrize(("kind", "wrapper"), [("parallel", BaseParallelWrapper), ("aec", BaseWrapper)])
@pytest.mark.parametrize(("env_id", "agent"), [(ACTIVE, "robustagg-ts"), (MDP, "ind-ucbvi")])
@as_python
def test_our_pettingzoo_views_play_the_same_game_through_wrappers(kind, wrapper, env_id, agent):
    wrapped = evaluate(agent, wrapper(pettingzoo.make(kind, env_id, **small(env_id))), 4)
    plain = evaluate(agent, make(env_id), 4)
    assert wrapped.curve == pytest.approx(plain.curve)
    assert (wrapped.pulls_by_class, wrapped.compiled) == (plain.pulls_by_class, False)


def test_a_pettingzoo_wrapper_is_not_skipped(interpreted):
    class FirstArm(BaseParallelWrapper):
        def step(self, actions):
            return self.env.step(dict.fromkeys(actions, 0))

    env = FirstArm(pettingzoo.make("parallel", BANDIT, means=[[0.2, 0.7]] * 2, horizon=50))
    assert evaluate("oracle", env).regret == pytest.approx(50)
    with pytest.raises(ValueError, match="ended the episode early"):
        evaluate("oracle", pettingzoo.make("parallel", BANDIT, max_cycles=5))


def test_an_environment_without_regret_is_ranked_by_reward():
    lake = gym.make("FrozenLake-v1", desc=["SG"], is_slippery=False, max_episode_steps=3)
    right, left = (evaluate(Constant(action), lake, steps=12) for action in (2, 0))
    assert (right.score, left.score, right.regret, right.ranked_by.higher_is_better) == (12, 0, None, True)
    assert right.curve.tolist() == right.steps.tolist()
    assert (right.agent.endings, left.agent.endings) == ([True] * 12, [False] * 4)
    assert right.agent.rewards[0].tolist() == [1.0]
    with pytest.raises(ValueError, match="steps=10_000"):
        evaluate("random", lake)
    with pytest.raises(ValueError, match="for bandit problems"):
        evaluate("ind-ucb", lake, steps=5)


def test_random_play_repeats_on_any_environment():
    first, again, other = (evaluate("random", "CartPole-v1", seed, steps=200).agent for seed in (1, 1, 2))
    draws = [[agent.act(None) for _ in range(40)] for agent in (first, again, other)]
    assert draws[0] == draws[1] != draws[2]
    assert check_agent("random", "CartPole-v1") is None


@pytest.mark.parametrize(
    ("agent", "params"), [("sb3-a2c", {}), ("stable_baselines3:PPO", {"n_steps": 64, "n_epochs": 2})]
)
def test_stable_baselines3_trains_on_frozen_lake_exactly_as_it_does_alone(agent, params):
    def lake():
        return gym.make("FrozenLake-v1", desc=["SFG", "FHF"], is_slippery=False, max_episode_steps=4)

    result = evaluate(agent, lake(), steps=321, **params)
    ours = result.agent.model
    alone = type(ours)("MlpPolicy", lake(), seed=ours.seed, **params).learn(320)
    assert result.reward > 0
    assert ours.policy.parameters_to_vector() == pytest.approx(alone.policy.parameters_to_vector(), abs=1e-6)


def test_stable_baselines3_sees_what_an_observation_wrapper_shows():
    env = gym.wrappers.FlattenObservation(make(TURNS))
    assert evaluate("sb3-a2c", env).agent.model.observation_space == env.observation_space


class Matching(pettingzoo.ParallelEnv):
    """For three rounds, "a" earns 1 for action 1 and "b" earns 1 for action 2."""

    metadata, possible_agents, render_mode = {"name": "matching"}, ["a", "b"], None
    wanted = {"a": 1, "b": 2}

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(self.wanted[agent] + 1)

    def reset(self, seed=None, options=None):
        self.agents, self.left = ["a", "b"], 3
        return {"a": 0, "b": 0}, {"a": {}, "b": {}}

    def step(self, actions):
        self.left -= 1
        rewards = {name: float(action == self.wanted[name]) for name, action in actions.items()}
        self.agents = self.agents if self.left else []
        return (
            {"a": 0, "b": 0},
            rewards,
            dict.fromkeys("ab", not self.left),
            dict.fromkeys("ab", False),
            {"a": {}, "b": {}},
        )


def test_a_parallel_environment_from_elsewhere():
    result = evaluate(Constant(1), Matching(), steps=7)
    assert (result.reward, result.agent.endings) == (7, [{"a": True, "b": True}] * 2)
    assert evaluate("random", Matching(), steps=600).reward == pytest.approx(600 * (1 / 2 + 1 / 3), rel=0.15)
    learned = evaluate("sb3-a2c", Matching(), steps=300, gamma=0, learning_rate=0.003)
    assert learned.reward > 450
    assert learned.agent.copies["b"].model.action_space.n == 3


def test_a_turn_based_environment_from_elsewhere():
    env = pettingzoo.utils.parallel_to_aec(Matching())
    env.metadata = {"name": "by turns"}
    result = evaluate(Constant, env, steps=12, per_player=True, action=1)
    assert result.reward == 6
    first, second = result.agent.copies.values()
    assert (first.rewards, second.rewards, first.endings) == ([1] * 6, [0] * 6, [True] * 2)


def test_metrics_reach_the_result():
    def reporting(metrics):
        return type("Reporting", (Constant,), {"metrics": lambda self: metrics})

    assert evaluate(reporting({"n": np.int64(3)}), make(TURNS)).metrics == {"n": 3.0}
    assert evaluate(reporting({"n": 2}), make(BANDIT), per_player=True).metrics == {"n": 2.0}
    with pytest.raises(ValueError, match="single numbers"):
        evaluate(reporting({"n": [1, 2]}), make(TURNS))


def test_preferences_have_their_own_score_and_no_regret():
    result = evaluate("random", make("mtenvs/PreferenceQuery-v0"))
    assert (result.regret, result.score, len(result.curve)) == (None, result.identity_error, 0)
    with pytest.raises(ValueError, match="no metric method"):
        evaluate(Constant([0, 1]), make("mtenvs/PreferenceQuery-v0"))


class Coin:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def act(self, observation):
        return int(self.rng.random() < 0.5)

    def update(self, *step):
        pass


class TwoArms(gym.Env):
    observation_space, action_space, team, public = spaces.Discrete(1), spaces.Discrete(2), "red", {"n_players": 1}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.np_random.random() < (0.1, 0.5)[action]), False, False, {"regret": np.full(2, 0.5)}


def test_an_agents_generator_mirrors_neither_an_environments_nor_a_wrappers():
    class OwnNoise(gym.RewardWrapper):
        def step(self, action):
            observation, _, *rest = self.env.step(action)
            return observation, float(self.np_random.random() < (0.1, 0.5)[action]), *rest

    wrapped = OwnNoise(gym.make(TURNS, means=[[0, 0]], horizon=2000))
    for result in (evaluate(Coin, TwoArms(), steps=2000), evaluate(Coin, wrapped)):
        assert result.reward == pytest.approx(600, abs=70)
    assert evaluate(mtagents.make(Coin, TwoArms(), 0), TwoArms(), steps=2000).reward == pytest.approx(600, abs=70)
    assert evaluate("random", TwoArms(), steps=10).regret == 10


@as_python
def test_a_run_follows_the_instance_that_a_wrappers_reset_chose():
    def switched(env_id, **options):
        wrapper = type(
            "Switch", (gym.Wrapper,), {"reset": lambda self, seed: self.env.reset(seed=seed, options=options)}
        )
        return wrapper(make(env_id))

    result = evaluate("oracle", switched(BANDIT, instance_seed=3, horizon=9))
    assert (result.regret, result.steps[-1]) == (0, 9)
    assert evaluate("oracle", switched("mtenvs/PreferenceQuery-v0", instance_seed=3)).relative_error == 0


def test_a_wrapper_that_drops_the_regret_leaves_the_reward_as_the_score():
    class Dropping(gym.Wrapper):
        def step(self, action):
            *outcome, info = self.env.step(action)
            return *outcome, {"rewards": info["rewards"]}

    result = evaluate("random", Dropping(make(BANDIT)))
    assert (result.regret, result.score) == (None, result.reward)


@pytest.mark.parametrize(("env_id", "steps"), [(BANDIT, 20), (TURNS, 40)])
def test_resets_by_a_wrapper_leave_the_budget_as_it_is(env_id, steps):
    class Restarting(gym.Wrapper):
        def step(self, action):
            outcome = self.env.step(action)
            if self.unwrapped.clock:
                self.env.reset()
            return outcome

    env = Restarting(gym.make(env_id, means=[[1, 1]] * 2, horizon=20))
    assert len(evaluate(Constant(np.zeros(env.action_space.shape, int)), env).agent.rewards) == steps


def test_regret_that_is_settled_after_the_last_move_counts_for_everyone():
    class Regretting(Matching):
        def step(self, actions):
            return *super().step(actions)[:4], {"a": {"regret": 1.0}, "b": {"regret": 2.0}}

    env = pettingzoo.utils.parallel_to_aec(Regretting())
    env.metadata = {"name": "by turns"}
    assert evaluate(Constant(), env, steps=10).regret == 15


def test_what_subclasses_partials_and_wrappers_change_is_kept():
    class Flipped(type(make(TURNS))):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, 1 - reward, *rest

    assert evaluate(Constant(), Flipped(means=[[1.0]], horizon=1)).agent.rewards == [0]
    assert evaluate(functools.partial(mtagents.RobustAgg, epsilon=0.01), make(BANDIT)).agent.settings["epsilon"] == 0.01
    narrowed = gym.wrappers.TransformAction(gym.make(TURNS, means=[[1, 1, 0]], horizon=50), int, spaces.Discrete(2))
    assert evaluate("random", narrowed).regret == 0
    assert evaluate(Constant, make(MDP), per_player=True).agent.copies[0].endings == [True] * 40
