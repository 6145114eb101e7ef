import json
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import mtagents
from mtagents import Sample
from mtagents.bandit.agnostic import log_barrier_step
from mtenvs.bench import evaluate
from support import ACTIVE, ALWAYS, BANDIT, FIXTURES, as_python, make, play

# One instance, and the regret that the code of the paper's authors reaches on it.
REFERENCE = json.loads((FIXTURES / "reference-regret.json").read_text())


@pytest.mark.parametrize("name", REFERENCE["regret"])
def test_regret_is_within_four_percent_of_the_authors_code(name):
    env = gym.make(ACTIVE, schedule=ALWAYS, **{key: REFERENCE[key] for key in ("means", "epsilon", "horizon")})
    ours = np.mean([evaluate(name, env, seed).regret for seed in range(50)])
    assert ours == pytest.approx(REFERENCE["regret"][name]["mean"], rel=0.04)


@given(st.integers(1, 10**5), st.integers(1, 10**6), st.floats(1, 10**4), st.floats(0, 1))
def test_the_weight_minimises_the_width(own, others, confidence, epsilon):
    def width(weight):
        return np.sqrt(confidence * (weight**2 / own + (1 - weight) ** 2 / others)) + (1 - weight) * epsilon

    best = optimize.minimize_scalar(width, bounds=(0, 1), method="bounded", options={"xatol": 1e-10})
    rule = SimpleNamespace(confidence=confidence, epsilon=epsilon)
    least, all_own, all_others = (
        mtagents.RobustAgg.index(rule, Sample(own, own * mean, mean, 0, 0), Sample(others, others * their, their, 0, 0))
        for mean, their in ((0, 0), (1, 0), (0, 1))
    )
    weight = all_own - least
    assert all_others - least == pytest.approx(1 - weight, abs=1e-9)
    assert weight == pytest.approx(best.x, abs=1e-4)
    assert least == pytest.approx(width(weight), rel=1e-9)


@given(st.integers(0, 99), st.floats(0, 1e5), st.floats(1e-5, 1))
def test_corrals_step_keeps_a_distribution_and_one_shift(seed, loss, rate):
    rng = np.random.default_rng(seed)
    before, rates = rng.dirichlet(np.full(6, 2)), rate * rng.uniform(1, 3, 6)
    after = before.copy()
    log_barrier_step(after, rates, 2, loss)
    assert after.sum() == pytest.approx(1)
    assert (after > 0).all()
    shifts = loss * (np.arange(6) == 2) - (1 / after - 1 / before) / rates
    assert shifts == pytest.approx(shifts[0], rel=1e-5, abs=1e-5)


@as_python
def test_klucb_plays_the_largest_index():
    env = gym.make(BANDIT, family="unrelated", n_players=1, n_arms=5, distribution="beta")
    agent = mtagents.make("ind-klucb", env)
    seen, _ = play(env, agent, env.reset(seed=0)[0], 5)

    def index(pulls, mean, rounds):
        excess = lambda q: pulls * (special.rel_entr(mean, q) + special.rel_entr(1 - mean, 1 - q)) - np.log(rounds)  # noqa: E731
        return optimize.brentq(excess, mean, 1)

    for rounds in range(5, 300):
        pulls, earned = (array[:, 0] for array in agent.state.counts[:2])
        indices = [index(count, total / count, rounds) for count, total in zip(pulls, earned, strict=True)]
        seen, [((arm,), _, _)] = play(env, agent, seen, 1)
        assert indices[arm] == pytest.approx(max(indices), abs=1e-6)


@as_python
def test_only_the_variant_refreshes_posteriors_that_were_not_pulled():
    for name, expected in (("robustagg-ts", 0.0), ("robustagg-ts-v", 1.15)):
        agent = mtagents.make(name, make(ACTIVE), seed=0)
        agent.update([1, 0, 0], [2, 0, 0], [1, 0, 0], [1, 1, 1])
        agent.act([1, 1, 1])
        assert agent.state.choice.posteriors[:2, 2, 0] == pytest.approx([1.15, expected])


def test_random_matches_its_closed_form():
    env = gym.make(BANDIT, horizon=20_000)
    assert evaluate("random", env).regret_per_player == pytest.approx(20_000 * env.instance.gaps.mean(axis=1), rel=0.03)
