"""The oracle, the labels and the simple regret follow the dynamics."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pytest

import mtagents
import mtenvs
from mtenvs.bandit.problem import MultiTaskBandit
from mtenvs.bench import evaluate, write_histories
from mtenvs.core import rules
from mtenvs.core.rewards import draw_reward
from support import BANDIT, KERNEL_IDS, MDP, as_python, make, play

HORIZON = 40


class Swapping(NamedTuple):
    """The arms swap their means halfway, and a counter of pulls shows any step that was not undone."""

    means: np.ndarray

    def step(self, state, copy, player, action):
        state.memory[copy] += 1
        mean = self.means[player, action if state.clock[copy] < HORIZON // 2 else 1 - action]
        return draw_reward(state.streams[copy], player, mean, None), self.means[player].max() - mean, rules.OPTIMAL


class Stating(Swapping):
    def mean(self, state, copy, player, action):
        return self.means[player, action if state.clock[copy] < HORIZON // 2 else 1 - action]


def drifting(dynamics, view=""):
    class Drifting(MultiTaskBandit):
        def dynamics(self):
            return dynamics(self.instance.means.copy())

        def new_memory(self, copies):
            return np.zeros(copies)

    if f"test/{dynamics.__name__}-v0" not in gym.registry:
        mtenvs.register(f"test/{dynamics.__name__}-v0", Drifting)
    return gym.make(f"test/{dynamics.__name__}{view}-v0", means=[[0.9, 0.2], [0.4, 0.5]], horizon=HORIZON)


class First:
    def act(self, observation):
        return [0, 0]

    def update(self, *step):
        pass

    def best_arms(self):
        return [0, 0]


@pytest.mark.parametrize(("dynamics", "compiled"), [(Swapping, True), (Swapping, False), (Stating, False)])
def test_all_follow_a_subclass_that_drifts(dynamics, compiled, request, tmp_path):
    if not compiled:
        request.getfixturevalue("interpreted")
        assert evaluate("oracle", drifting(dynamics, "Turns")).regret == 0
    env = drifting(dynamics)
    assert evaluate("oracle", env).regret == 0
    assert env.state.memory.item() == 2 * HORIZON
    request.getfixturevalue("interpreted")
    result = evaluate(First(), env := drifting(dynamics))
    assert result.scores["simple_regret"] == pytest.approx(0.7)
    assert not result.rates
    history = pa.ipc.open_file(write_histories(First(), env, [0], tmp_path / "out") / "0" / "part-0.arrow").read_all()
    labels = [row["optimal_actions"] for row in history["infos"].to_pylist()[:-1]]
    assert labels == [[0, 1]] * (HORIZON // 2) + [[1, 0]] * (HORIZON // 2)
    assert sum(history["rewards"].to_pylist()) == result.reward


@as_python
def test_an_oracle_is_refused_where_it_cannot_follow():
    table = mtagents.make("oracle", gym.make(BANDIT, means=[[0.9, 0.2], [0.4, 0.5]]))
    for oracle in (table, mtagents.make("oracle", drifting(Swapping))):
        with pytest.raises(ValueError, match="another instance"):
            evaluate(oracle, drifting(Swapping))


@pytest.mark.parametrize("env_id", [BANDIT, MDP])
@as_python
def test_an_oracle_follows_resampling_in_a_loop_of_ones_own(env_id):
    env = make(env_id, resample=True, **{"episodes": 2} if env_id == MDP else {"horizon": 6})
    _, trace = play(env, mtagents.make("oracle", env), env.reset(seed=0)[0], 30)
    assert not any(regret for *_, regret in trace)


@pytest.mark.parametrize("env_id", [name for name in KERNEL_IDS if "Turns" not in name])
@as_python
def test_each_built_in_gap_is_the_distance_from_the_best_mean(env_id):
    env = make(env_id, **{"schedule": "everyone"} if "Active" in env_id else {})
    env.reset(seed=0), env.action_space.seed(0)
    dynamics, n_players, n_actions = env.instances.dynamics, env.problem.n_players, env.problem.n_actions
    for _ in range(3):
        means = np.array([[dynamics.mean(env.state, 0, p, a) for a in range(n_actions)] for p in range(n_players)])
        action = env.action_space.sample()
        gaps = means.max(axis=1) - means[range(n_players), action]
        assert env.step(action)[4]["regret"] == pytest.approx(gaps.sum())


@as_python
def test_there_is_no_simple_regret_under_a_wrapper():
    class Swap(gym.ActionWrapper):
        def action(self, action):
            return 1 - np.asarray(action)

    env = gym.make(BANDIT, means=[[0.9, 0.1]], horizon=50)
    assert evaluate("ind-ucb", env).scores["simple_regret"] == 0
    assert "simple_regret" not in evaluate("ind-ucb", Swap(env)).scores
