import copy

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtenvs.bandit import BanditInstance
from support import ACTIVE, BANDIT


def instance(**kwargs):
    return gym.make(BANDIT, **kwargs).unwrapped.instance


@given(st.integers(1, 8), st.integers(1, 8), st.floats(0, 0.199), st.integers(0, 99), st.data())
def test_the_recipe_gives_exactly_the_subpar_arms_asked_for(n_players, n_arms, epsilon, seed, data):
    n_subpar = data.draw(st.integers(0, n_arms - 1))
    made = instance(n_players=n_players, n_arms=n_arms, epsilon=epsilon, n_subpar=n_subpar, instance_seed=seed)
    assert made.true_epsilon <= epsilon + 1e-12
    assert len(made.subpar_arms()) == n_subpar


@given(st.floats(0.2, 1))
def test_a_large_epsilon_allows_no_subpar_arm(epsilon):
    assert instance(epsilon=epsilon).true_epsilon <= epsilon
    with pytest.raises(ValueError, match="n_subpar=0"):
        instance(epsilon=epsilon, n_subpar=1)


def test_the_best_arm_can_be_anywhere():
    assert {instance(n_subpar=9, instance_seed=seed).optimal_policy[0] for seed in range(80)} == set(range(10))


def test_gaps_epsilon_and_subpar_sets_of_given_means():
    made = instance(means=[[0.9, 0.5, 0.1], [0.8, 0.85, 0.1]])
    assert made.epsilon == pytest.approx(0.35)
    assert made.gaps == pytest.approx(np.array([[0, 0.4, 0.8], [0.05, 0, 0.75]]))
    assert [made.subpar_arms(threshold).tolist() for threshold in (None, 0.5, 0.1)] == [[], [2], [1, 2]]
    for frozen in (made, copy.deepcopy(made)):
        with pytest.raises(ValueError, match="read-only"):
            frozen.means[0, 0] = 0


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"means": [[0.5, 1.2]]}, r"means\[0, 1\] is 1.2"),
        ({"means": [[0.5, np.nan]]}, "is nan"),
        ({"means": [0.5, 0.2]}, "a row a player"),
        ({"means": [[0.5], [0.2, 0.1]]}, "rectangular"),
        ({"means": [[0.5], [0.2]], "epsilon": 0.1}, "differ by 0.3"),
        ({"means": [[0.5]], "n_arms": 3}, "Leave n_arms out"),
        ({"instance": BanditInstance([[0.5]]), "means": [[0.5]]}, "not both"),
        ({"schedule": "random"}, "ActiveSetBandit"),
        ({"distribution": "gauss"}, "bernoulli, beta"),
    ],
)
def test_bad_arguments_name_the_cause(kwargs, message):
    with pytest.raises(ValueError, match=message):
        instance(**kwargs)


def test_lower_bound_instances():
    assert np.unique(instance(family="small-gap", epsilon=0.1).gaps) == pytest.approx([0, 0.025])
    shared = instance(family="lower-bound", n_subpar=9, horizon=1000)
    assert shared.true_epsilon == 0
    assert shared.gaps.max() == pytest.approx(np.sqrt(10 / (24 * 20 * 1000)))
    apart = instance(family="lower-bound", n_subpar=6, horizon=1000)
    assert apart.true_epsilon == pytest.approx(np.sqrt(4 / 24_000))
    assert len(apart.subpar_arms()) == 6


@pytest.mark.parametrize(("distribution", "variance"), [("bernoulli", 0.21), ("beta", 0.21 / 11)])
def test_rewards_have_the_stated_mean_and_variance(distribution, variance):
    env = gym.make_vec(BANDIT, 20_000, means=[[0.0], [0.3], [1.0]], distribution=distribution)
    env.reset(seed=0)
    rewards = env.step(np.zeros((20_000, 3), int))[4]["rewards"]
    assert rewards.mean(axis=0) == pytest.approx([0, 0.3, 1], abs=0.01)
    assert rewards.var(axis=0) == pytest.approx([0, variance, 0], rel=0.05)


def active_sets(schedule, horizon=6, arm=0):
    env = gym.make(ACTIVE, means=[[1.0, 0.5]] * 3, horizon=horizon, schedule=schedule, distribution="beta")
    seen = [env.reset(seed=0)[0]]
    for _ in range(horizon):
        following, _, _, _, info = env.step([arm] * 3)
        assert np.array_equal(info["rewards"] > 0, seen[-1])
        assert info["regret"] == 0.5 * arm * seen[-1].sum()
        seen.append(following)
    return np.array(seen[:-1])


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("everyone", "111 111 111 111 111 111"),
        ("round-robin", "100 010 001 100 010 001"),
        ("sequential", "100 100 010 010 001 001"),
        ("staggered", "100 110 111 111 011 001"),
        ({"name": "staggered", "arrivals": [0, 2, 5], "departures": [1, 6, 6]}, "100 000 010 010 010 011"),
        ("late", "110 110 110 111 111 111"),
        ([[1, 0, 1], [0, 0, 0]], "101 000 101 000 101 000"),
    ],
)
def test_schedules(schedule, expected):
    assert " ".join("".join(map(str, row)) for row in active_sets(schedule, arm=1)) == expected


def test_random_subsets_keep_their_rates_whatever_is_played():
    schedule = {"name": "random", "rates": [0, 0.3, 1]}
    sets = active_sets(schedule, 4000)
    assert sets.mean(axis=0) == pytest.approx([0, 0.3, 1], abs=0.02)
    assert np.array_equal(sets, active_sets(schedule, 4000, arm=1))


@pytest.mark.parametrize("schedule", ["everyone", "round-robin", "sequential", "random", "staggered", "late"])
def test_a_schedule_takes_no_memory_for_its_rounds(schedule):
    env = gym.make(ACTIVE, horizon=10**12, schedule=schedule)
    assert env.reset(seed=0)[0].any()


@pytest.mark.parametrize("schedule", ["robin", [[1, 0]], [[1, 0, 2]], {"name": "random", "rate": 1}, 5])
def test_bad_schedules_are_refused(schedule):
    with pytest.raises(ValueError, match="schedule"):
        gym.make(ACTIVE, n_players=3, schedule=schedule)
