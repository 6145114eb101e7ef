"""The contextual bandit: its families, its features, its rewards and what it refuses."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from mtagents.contextual.oracle import ContextualOracle
from mtenvs.bench import evaluate
from mtenvs.contextual import ContextualInstance
from mtenvs.contextual.generators import FAMILIES
from support import CONTEXTUAL, as_python, make

ITEMS = np.arange(12.0).reshape(6, 2)
SCORES = {
    "linear": lambda z: z,
    "cubic": lambda z: 3 * z**3,
    "quadratic": lambda z: z + 2 * z**2,
    "peaked": lambda z: z - 2 * z**2,
    "square": lambda z: 2 * z**2,
}


def thetas_of(**kwargs):
    return gym.make(CONTEXTUAL, **kwargs).unwrapped.instance.thetas


def rounds(env, count, action=0):
    """Each round's features, rewards and regret."""
    seen, steps = env.reset(seed=0)[0], []
    for _ in range(count):
        following, _, _, _, info = env.step(np.full(env.action_space.shape, action))
        steps.append((seen, info["rewards"], info["regret"]))
        seen = following
    return map(np.array, zip(*steps, strict=True))


def test_the_defaults_and_what_learners_are_told():
    sizes = {"n_players": 100, "n_arms": 10, "n_actions": 10, "dim": 10, "observation_shape": (10, 10)}
    expected = {"problem": "contextual", **sizes, "horizon": 1000, "epsilon": 0.2, "noise": 0.5}
    assert expected.items() <= gym.make(CONTEXTUAL).unwrapped.public.items()
    assert "noise" not in make(CONTEXTUAL, distribution="bernoulli").unwrapped.public


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("n_players", "dim"), [(1, 1), (2, 1), (50, 10), (3001, 2)])
def test_no_two_players_differ_by_more_than_learners_are_told(family, n_players, dim):
    env = gym.make(CONTEXTUAL, family=family, n_players=n_players, dim=dim).unwrapped
    assert env.instance.thetas.shape == (n_players, dim)
    assert pdist(env.instance.thetas).max(initial=0) <= env.public["epsilon"] + 1e-12


def test_each_family_has_its_structure():
    assert 0.25 < pdist(thetas_of(epsilon=0.3)).max() <= 0.3
    assert (pdist(thetas_of(family="clusters")) <= 0.1).sum() == 4 * 25 * 24 // 2
    assert np.linalg.matrix_rank(thetas_of(family="low-rank", rank=3)) == 3
    assert pdist(thetas_of(family="unrelated")).min() > 0.2
    outliers = thetas_of(family="outliers")
    assert (np.linalg.norm(outliers - outliers[0], axis=1) > 0.1).tolist() == [False] * 90 + [True] * 10


def test_unbalanced_clusters_have_the_sizes_of_the_club_paper():
    thetas = thetas_of(family="clusters", n_players=500, n_clusters=3, spread=0, imbalance=2)
    assert sorted(np.unique(thetas, axis=0, return_counts=True)[1]) == [40, 91, 369]  # 500 × (1/9, 1/4, 1) × 36/49


def test_uniform_noise_has_the_given_standard_deviation():
    _, rewards, _ = rounds(make(CONTEXTUAL, thetas=np.zeros((50, 3)), n_players=50, dim=3, distribution="uniform"), 40)
    assert stats.kstest(rewards.ravel(), stats.uniform(-(0.75**0.5), 3**0.5).cdf).pvalue > 1e-3
    assert abs(rewards).max() <= 0.75**0.5


def test_users_give_their_own_family_thetas_and_items():
    def line(rng, n_players, dim, n_arms, slope=1.0):
        return np.outer(np.arange(n_players), np.full(dim, slope)) + n_arms

    assert thetas_of(family=line, n_players=2, features=ITEMS, n_arms=3, slope=2).tolist() == [[3, 3], [5, 5]]
    env = gym.make(CONTEXTUAL, thetas=pd.DataFrame([[1, 0], [4, 4]], index=["a", "b"]), features=ITEMS, noise=0)
    assert (env.unwrapped.public["epsilon"], env.unwrapped.instance.players) == (5, ("a", "b"))
    seen, rewards, regrets = rounds(env, 2, action=1)
    assert (seen == ITEMS).all()
    assert (rewards.tolist(), regrets.tolist()) == ([[2, 20]] * 2, [8 + 64] * 2)


def test_a_round_offers_different_items_with_equal_chances():
    seen, _, _ = rounds(make(CONTEXTUAL, features=ITEMS, horizon=1000), 1000)
    items = (seen[..., 0] // 2).astype(int).reshape(-1, 4)
    assert np.diff(np.sort(items)).all()
    assert all(stats.chisquare(np.bincount(column)).pvalue > 1e-3 for column in items.T)


@pytest.mark.parametrize("dim", [2, 10, 100])
def test_fresh_features_are_uniform_on_the_sphere_and_do_not_repeat(dim):
    seen, _, _ = rounds(gym.make(CONTEXTUAL, n_players=1, n_arms=1000, dim=dim), 20)
    vectors, half = seen.reshape(-1, dim), (dim - 1) / 2
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert abs(dim * vectors.T @ vectors / len(vectors) - np.eye(dim)).max() < 0.04
    # These are projections on an axis, on the diagonal, and on the next arm.
    for cosines in (vectors[:, 0], vectors.sum(axis=1) / dim**0.5, (vectors[1:] * vectors[:-1]).sum(axis=1)):
        assert stats.kstest((cosines + 1) / 2, stats.beta(half, half).cdf).pvalue > 1e-3
    assert len(np.unique(vectors[:, :12], axis=0)) > (0.95 if dim == 2 else 0.999) * len(vectors)


@pytest.mark.parametrize("distribution", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("response", SCORES)
def test_rewards_and_regret_follow_the_true_means(response, distribution):
    env = make(CONTEXTUAL, n_players=50, response=response, distribution=distribution, offsets=0.2)
    instance, (seen, rewards, regrets) = env.unwrapped.instance, rounds(env, 60, action=2)
    means = SCORES[response](np.einsum("tpad,pd->tpa", seen, instance.thetas)) + instance.offsets
    means = means if distribution == "gaussian" else 1 / (1 + np.exp(-means))
    assert regrets == pytest.approx((means.max(axis=2) - means[..., 2]).sum(axis=1))
    deviation = 0.5 if distribution == "gaussian" else np.sqrt(means * (1 - means))[..., 2]
    errors = (rewards - means[..., 2]) / deviation
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.06)
    oracle = ContextualOracle(instance.thetas, 4, instance.offsets, instance.coefficients)
    assert evaluate(oracle, env, compiled=False).regret == 0


@pytest.mark.parametrize("kwargs", [{}, {"distribution": "bernoulli"}, {"features": "fixed", "n_items": 9}])
def test_contexts_do_not_depend_on_the_actions_or_on_earlier_episodes(kwargs):
    env = make(CONTEXTUAL, **kwargs)
    assert (next(rounds(env, 30, action=0)) == next(rounds(env, 30, action=3))).all()


@as_python
def test_only_active_players_get_new_arms_and_a_reset_forgets_the_old_ones():
    env = make(CONTEXTUAL, schedule="round-robin")
    first, second = env.reset(seed=0)[0], env.step([0, 0, 0])[0]
    assert second["active"].tolist() == [0, 1, 0]
    assert (first["observation"] != second["observation"]).any(axis=(1, 2)).tolist() == [False, True, False]
    assert (env.reset(seed=0)[0]["observation"] == first["observation"]).all()


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"thetas": [[0, np.nan]]}, r"thetas\[0, 1\] is nan"),
        ({"features": [[0, 1], [np.inf, 0]]}, r"features\[1, 0\] is inf"),
        ({"family": lambda: [[1e200]]}, "rescale"),
        ({"thetas": [0, 1]}, "a row a player"),
        ({"thetas": [[0], [1]], "epsilon": 0.5}, "differ by 1"),
        ({"thetas": [[0], [1]], "dim": 3}, "Leave dim out"),
        ({"thetas": [[0], [1]], "family": "clusters"}, "one of"),
        ({"thetas": [[0], [1]], "features": ITEMS}, "has 2 columns"),
        ({"instance": ContextualInstance([[0, 1]], features=ITEMS), "n_arms": 7}, "only 6 items"),
        ({"features": "fixd"}, "Did you mean 'fixed'"),
        ({"n_items": 50}, "features=.fixed."),
        ({"offsets": np.zeros((100, 3))}, "players × arms"),
        ({"distribution": "bernoulli", "noise": 1}, "Gaussian"),
        ({"noise": -1}, "noise must be"),
        ({"dim": 1001}, "from 1 to 1,000"),
        ({"dim": 1000, "n_arms": 1000}, "above the limit"),
    ],
)
def test_bad_arguments_are_named(kwargs, message):
    with pytest.raises(ValueError, match=message):
        gym.make(CONTEXTUAL, **kwargs)


@pytest.mark.parametrize("kwargs", [{}, {"family": "clusters", "features": "fixed", "n_items": 6, "offsets": 0.1}])
@as_python
def test_resampling_plays_the_instance_of_the_seed(kwargs):
    drawn, named = make(CONTEXTUAL, resample=True, **kwargs), make(CONTEXTUAL, instance_seed=5, **kwargs)
    assert (drawn.reset(seed=5)[0] == named.reset(seed=5)[0]).all()
    assert drawn.step([0, 1, 2])[1] == named.step([0, 1, 2])[1]
    drawn.reset()
    assert (drawn.unwrapped.instance.thetas != named.unwrapped.instance.thetas).all()
