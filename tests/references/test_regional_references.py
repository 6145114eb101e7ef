"""Each regional learner pulls the arms that its reference pulls."""

import math

import numpy as np
import pytest

import mtagents
from references import regional
from references.common import assert_best, copy_draws, draw_rewards
from support import as_python

THETA, COARSE = np.linspace(0, 1, 2049), np.linspace(0, 1, 4)
PRICES = [0.35, 0.5, 0.35, 0.5, 0.7, 0.5, 0.7, 0.35, 0.5, 0.7, 0.95]
# Each has the arms' curves, their groups, each group's θ, and the Gaussian noise or None for rewards of 0 and 1.
PROBLEMS = {
    "basic": (
        np.array([(THETA - 1) ** 2, 0.8 - 0.4 * np.sqrt(THETA), 0.8 * THETA, THETA**2] * 4),
        np.repeat(range(4), 4),
        [0.1, 0.4, 0.7, 0.9],
        None,
    ),
    "pricing": (
        np.array([price * (1 - THETA * price) ** 2 for price in PRICES]),
        np.repeat(range(4), [2, 3, 2, 4]),
        [0.35, 0.5, 0.7, 0.9],
        0.1,
    ),
    "coarse, negative, with twins": (
        np.array([COARSE**2, 1 - COARSE, 1 - COARSE, 0.9 * COARSE**0.5, 0.8 - COARSE**3, COARSE**3]) * 2 - 4,
        np.array([0, 0, 0, 1, 2, 2]),
        [0.6, 0.3, 0.7],
        0.8,
    ),
}
# Each has the learner's class, its parameters, and what the reference needs beside them.
LEARNERS = [
    ("UCB1", {}, {"scale": 1}),
    ("UCB1", {"scale": 0.3}, {}),
    ("SlidingUCB", {}, {"scale": 0.2, "window": math.ceil(2.5 * 1000 ** (2 / 3))}),
    ("SlidingUCB", {"tau": 100}, {"scale": 0.2, "window": 54}),
    ("SlidingUCB", {"scale": 0.7, "window": 25}, {}),
    ("SlidingUCB", {"window": 1}, {"scale": 0.2}),
    ("UCBg", {}, {"scale": 0.3, "caution": 1.25}),
    ("UCBg", {"scale": 3.56, "exponent": 0.125, "caution": 0}, {}),
    ("SlidingUCBg", {}, {"scale": 0.12, "window": math.ceil(1.7 * 1000 ** (2 / 3))}),
    ("SlidingUCBg", {"tau": 100}, {"scale": 0.12, "window": 37}),
    ("SlidingUCBg", {"scale": 0.5, "exponent": 0.8, "window": 12}, {}),
    ("SlidingUCBg", {"window": 1}, {"scale": 0.12}),
]


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(("name", "params", "implied"), LEARNERS, ids=str)
@as_python
def test_a_learner_follows_its_reference(name, params, implied, problem):
    curves, groups, thetas, noise = PROBLEMS[problem]
    params = params | ({"noise": noise} if noise else {})
    spelled_out = {"noise": 0.5} | implied | {key: value for key, value in params.items() if key != "tau"}
    if name.endswith("g"):
        agent = getattr(mtagents, name)(curves, groups, **params, seed=0)
        reference = regional.UCBg(curves, groups, **spelled_out, draws=copy_draws(agent))
    else:
        agent, reference = getattr(mtagents, name)(len(curves), **params), regional.UCB1(len(curves), **spelled_out)
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, curves.shape[1])
    for step in range(400):
        arm = agent.act(0)
        assert_best(reference.scores(), arm, ordered=noise is not None)
        if rng.random() < 0.1:  # A learner may be told of an arm that it did not choose.
            arm = rng.integers(len(curves))
        mean = np.interp(thetas[groups[arm]] + 0.3 * math.sin(step / 30), grid, curves[arm])
        reward = rng.normal(mean, noise) if noise else draw_rewards(mean, False, rng)
        agent.update(0, arm, reward, 0)
        reference.update(arm, reward)
