"""The true means that are drawn from a log, and the pulls on them."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from mtenvs.data import read_log
from support import BANDIT

CANNOT_TELL = "cannot tell the arms apart"


def simulated(means, n_rows, noise=None, seed=0, **options):
    rng = np.random.default_rng(seed)
    players, arms = (rng.integers(size, size=n_rows) for size in means.shape)
    centres = means[players, arms]
    rewards = rng.random(n_rows) < centres if noise is None else rng.normal(centres, noise).clip(0, 1)
    return read_log(pd.DataFrame({"player": players, "arm": arms, "reward": rewards}), **options)


def counted(means, rows, seed):
    players, arms = np.indices(means.shape).reshape(2, -1)
    clicks = np.random.default_rng(seed).binomial(rows, means).ravel()
    return read_log(pd.DataFrame({"player": players, "arm": arms, "reward": clicks, "n": rows}), impressions="n")


def draws(instance, count=50):
    return [instance.draw(np.random.default_rng(seed)) for seed in range(count)]


def pulls(env_arguments, arm, count=40_000):
    env = gym.make_vec(BANDIT, count, **env_arguments)
    env.reset(seed=0)
    return env.step(np.full((count, env_arguments["instance"].n_players), arm))[4]["rewards"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("means", "noise"),
    [(np.full((3, 34), 0.0046), None), (np.full((8, 10), 0.4), 0.1), (np.linspace([0.1] * 10, 0.6, 8), None)],
    ids=["clicks", "continuous", "only the players differ"],
)
def test_noise_is_not_taken_for_truth(means, noise, seed):
    instance = simulated(means, 10_000, noise, seed)
    assert np.mean([drawn.gaps.mean() for drawn in draws(instance)]) < instance.gaps.mean() / 4
    assert CANNOT_TELL in " ".join(instance.source_notes)


def test_a_dense_log_keeps_its_averages_and_its_epsilon():
    instance = simulated(np.random.default_rng(1).uniform(0.2, 0.8, (4, 5)), 40_000, noise=0.1)
    assert CANNOT_TELL not in " ".join(instance.source_notes)
    errors = [drawn.means - instance.means for drawn in draws(instance)]
    assert np.std(errors) == pytest.approx(0.1 / 2000**0.5, rel=0.15)
    assert [drawn.epsilon for drawn in draws(instance, 5)] == pytest.approx([instance.epsilon] * 5, abs=0.015)


@pytest.mark.parametrize("difference", [0.0, 0.004])
def test_a_sparse_log_gives_means_near_the_true_ones(difference):
    rng = np.random.default_rng(1)
    means = rng.uniform(0.004, 0.009, 15) + rng.uniform(-difference, difference, (12, 15))
    logs = [counted(means, 1700, seed) for seed in range(4)]
    drawn = np.array([[drawn.means for drawn in draws(log, 60)] for log in logs])
    low, high = np.quantile(drawn, [0.025, 0.975], axis=1)
    assert ((low <= means) & (means <= high)).mean() > 0.88
    # How much the players differ decides whether pooling or separate learning wins.
    difference = means.std(axis=0).mean()
    assert drawn.std(axis=2).mean() == pytest.approx(difference, abs=0.0005)
    assert np.mean([log.means.std(axis=0) for log in logs]) > difference + 0.0005


@pytest.mark.parametrize("truth", ["estimated", "averages"])
@pytest.mark.parametrize(("noise", "n_rows"), [(None, 30), (0.1, 12), (0.1, 30_000)])
def test_pulls_have_the_true_mean(noise, n_rows, truth):
    instance = simulated(np.linspace([0.3, 0.4, 0.5], [0.6, 0.5, 0.3], 3), n_rows, noise, unseen="pool", truth=truth)
    arguments = {"instance": instance, "instance_seed": 3}
    means = gym.make(BANDIT, **arguments).unwrapped.instance.means
    for arm in range(3):
        rewards = pulls(arguments, arm)
        assert (abs(rewards.mean(axis=0) - means[:, arm]) <= 4 * rewards.std(axis=0) / 200 + 1e-4).all()
        if noise is None:
            assert np.isin(rewards, (0, 1)).all()
        elif n_rows > 1000:
            assert rewards.std(axis=0) == pytest.approx([noise] * 3, rel=0.05)


@pytest.mark.parametrize("scale", [1, 100])
def test_pulls_follow_the_counts(scale):
    frame = pd.DataFrame({"player": "x", "arm": "a", "reward": [0, 0.25, 0.5, 0.75, 1], "n": [1, 5, 1, 1, 2]})
    rewards = pulls({"instance": read_log(frame.assign(n=frame["n"] * scale), count="n", truth="averages")}, 0)
    assert np.unique(rewards, return_counts=True)[1] / 4000 == pytest.approx(frame["n"].to_numpy(), abs=0.1)


@pytest.mark.parametrize("rewards", [[0.0] * 4, [1.0] * 4, [0.5] * 4, [0, 1, 1, 0], [0.3]])
@pytest.mark.parametrize("count", [1, 10**9])
def test_degenerate_logs_play(rewards, count):
    frame = pd.DataFrame({"player": list("xxyy"), "arm": list("abab"), "n": count})[: len(rewards)]
    instance = read_log(frame.assign(reward=rewards), count="n")
    assert np.isin(pulls({"instance": instance}, 0, 50), rewards).all()
    own, pooled, *rest = instance.draw(np.random.default_rng(0)).log_error()
    assert np.isfinite([*np.ravel([own, pooled]), *rest]).all()


def test_the_instance_seed_draws_the_truth():
    instance = simulated(np.linspace([0.2, 0.8], [0.7, 0.4], 3), 300)
    one, again, other = (gym.make(BANDIT, instance=instance, instance_seed=s).unwrapped.instance for s in (1, 1, 2))
    assert one.means.tolist() == again.means.tolist() != other.means.tolist()
    assert one.draw(np.random.default_rng()) is one
    assert all(drawn.epsilon == drawn.true_epsilon for drawn in draws(instance))


def test_a_declared_epsilon_is_told_and_holds():
    means = np.linspace([0.2, 0.8], [0.7, 0.4], 3)
    instance = simulated(means, 300)
    declared = instance.epsilon + 0.01
    for drawn in draws(simulated(means, 300, epsilon=declared)):
        assert drawn.true_epsilon - 1e-12 <= drawn.epsilon == declared
    assert gym.make(BANDIT, instance=instance, epsilon=0.9).unwrapped.public["epsilon"] == 0.9
    with pytest.raises(ValueError, match="the players differ by"):
        gym.make(BANDIT, instance=instance, epsilon=0.01)


def rated(items, repeated=0):
    """Each of 30 people rates each item once, and some rows are exported twice."""
    stars = 3.2 + np.linspace(-0.8, 0.8, 30)[:, None] + items + np.random.default_rng(1).normal(0, 0.5, (30, 10))
    log = pd.DataFrame(stars.round().clip(1, 5)).stack().rename_axis(["player", "arm"]).rename("reward").reset_index()
    return read_log(pd.concat([log, log[:repeated]]), reward_range=(1, 5))


@pytest.mark.parametrize("repeated", [0, 3])
def test_one_rating_a_pair_keeps_its_real_differences(repeated):
    instance = rated(np.linspace(-0.6, 0.6, 10), repeated)
    stars = 4 * np.array([drawn.means for drawn in draws(instance, 20)])
    assert np.ptp(stars.mean(axis=1), axis=1).mean() == pytest.approx(1.2, abs=0.25)
    assert np.ptp(stars.mean(axis=2), axis=1).mean() == pytest.approx(1.6, abs=0.3)
    assert CANNOT_TELL not in " ".join(instance.source_notes)


def test_one_rating_a_pair_makes_no_differences_up():
    instance = rated(np.zeros(10))
    assert np.mean([drawn.gaps.mean() for drawn in draws(instance)]) < instance.gaps.mean() / 4
    assert CANNOT_TELL in " ".join(instance.source_notes)


def test_the_player_who_differs_is_not_pulled_to_the_rest():
    means = np.tile([0.6, 0.4, 0.2], (20, 1))
    means[0, 2] = 0.9
    assert np.mean([drawn.means[0, 2] for drawn in draws(simulated(means, 1800), 30)]) > 0.75
