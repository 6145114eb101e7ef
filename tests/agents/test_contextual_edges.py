"""Contextual learners on the smallest instance, and their copies on both sides of `SMALL_DIM`."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

import mtagents
from mtagents.contextual.hier_state import SMALL_DIM
from mtenvs.bench import evaluate

pytestmark = pytest.mark.usefixtures("interpreted")
LEARNERS = ("ind-linucb", "naive-linucb", "ind-lints", "club", "gaussian-hier-ts", "hier-lin")


@pytest.mark.parametrize("name", LEARNERS)
def test_one_arm_without_noise_has_no_regret_and_an_estimate_on_the_right_side(name):
    env = gym.make("mtenvs/ContextualBandit-v0", thetas=[[-0.5]], n_arms=1, noise=0, horizon=12)
    result = evaluate(name, env)
    assert result.regret == 0
    assert result.agent.estimates().item() == pytest.approx(-0.5, abs=0.1)


@pytest.mark.parametrize("name", LEARNERS[:-1])
@pytest.mark.parametrize(("length", "factor"), [(1.5, 256), (0.7, 1 / 64)])
def test_the_units_of_the_features_do_not_change_the_run(name, length, factor):
    rng = np.random.default_rng(0)
    thetas, features = rng.normal(size=(2, 3)), rng.normal(size=(20, 3))
    thetas *= length / np.linalg.norm(thetas, axis=1).max()
    usual, scaled = (
        evaluate(
            name, gym.make("mtenvs/ContextualBandit-v0", thetas=thetas * unit, features=features / unit, horizon=30)
        )
        for unit in (1, factor)
    )
    assert scaled.regret == pytest.approx(usual.regret)


@pytest.mark.parametrize("name", ["club", "hier-lin"])
@pytest.mark.parametrize(("dim", "sync"), [(SMALL_DIM, None), (SMALL_DIM, 2), (SMALL_DIM + 1, None)])
def test_a_pickled_and_restored_copy_plays_on_alike(name, dim, sync):
    env = gym.make("mtenvs/ContextualBandit-v0", n_players=2, n_arms=3, dim=dim, horizon=6)
    agent, (features, _) = mtagents.make(name, env, seed=0, sync=sync), env.reset(seed=0)
    for _ in range(5):
        twin = pickle.loads(pickle.dumps(agent))
        twin.restore(agent.snapshot())
        assert type(twin.state) is type(agent.state)
        np.testing.assert_array_equal(twin.act(features), actions := agent.act(features))
        following, *_, info = env.step(actions)
        agent.update(features, actions, info["rewards"], following)
        features = following
    assert agent.metrics()["syncs"] == (5 if sync is None else 2)
