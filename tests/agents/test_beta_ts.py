"""`ind-beta-ts` chooses each arm with Thompson's chance."""

import numpy as np
import pytest

import mtagents
from references.bandits import thompson_chances

N_PLAYERS = 200
# Each arm's sum of rewards, and its pulls.
COUNTS = {
    "a leader": ([4500, 170, 60, 20, 2, 0], [5000, 200, 75, 28, 6, 3]),
    "close rivals": ([900, 445, 86, 30.5, 0, 12], [1000, 500, 100, 38, 0, 20]),
    "near 0": ([60, 5, 1, 0, 0], [2000, 400, 200, 600, 90]),
    "near 1": ([300, 20, 3, 58, 0], [300, 20, 3, 60, 1]),
    "mostly untried": ([9, 1, 3, 0, 1] + [0] * 115, [9, 1, 4, 1, 2] + [0] * 115),
}


@pytest.mark.parametrize("sharpness", [1.0, 0.4])
@pytest.mark.parametrize("name", COUNTS)
def test_each_arm_is_chosen_with_the_chance_that_it_is_best(name, sharpness):
    totals, n = np.array(COUNTS[name])
    agent = mtagents.IndBetaTS(N_PLAYERS, len(n), sharpness=sharpness, seed=0)
    agent.state.counts.total.T[:], agent.state.counts.n.T[:] = totals, n
    arms = np.concatenate([agent.act(np.ones(N_PLAYERS, int)) for _ in range(1000)])
    expected = len(arms) * thompson_chances(1 + sharpness * totals, 1 + sharpness * (n - totals))
    assert (abs(np.bincount(arms, minlength=len(n)) - expected) < 4.2 * np.sqrt(expected) + 1).all()
