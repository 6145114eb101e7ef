"""What the members of each group have seen, and the Beta prior that this gives one more member.

A *cell* is anything with a mean in [0, 1] for each player: an arm, or an MDP's state and action.
"""

import math
from typing import NamedTuple

import numpy as np

from mtagents.saving.snapshots import Ranges
from mtkernel import limits
from mtkernel.arrays import Floats
from mtkernel.jit import kernel


class Groups(NamedTuple):
    """Each group's posterior for its mean in each cell, which starts from Beta(½, ½)."""

    sizes: Floats  # (group,)
    counts: Floats  # (group, cell) how many draws from the group its members' data is worth
    earned: Floats
    means: Floats
    log_odds: Floats
    log_misses: Floats  # ln(1 − mean)
    doubts: Floats  # the variance of the mean as a share of mean × (1 − mean)

    def ranges(self) -> Ranges:
        sizes, counts = (0, limits.MAX_PLAYERS), (0, limits.MAX_ROUNDS)
        return {"sizes": sizes, "counts": counts, "earned": (0, self.counts), "means": (0, 1), "doubts": (0, 0.5)}


def new_groups(n_groups: int, n_cells: int) -> Groups:
    """Groups without members."""
    counts, earned, log_odds = (np.zeros((n_groups, n_cells)) for _ in range(3))
    return Groups(np.zeros(n_groups), counts, earned, counts + 0.5, log_odds, counts + math.log(0.5), counts + 0.5)


@kernel
def add_data(groups: Groups, group: int, cell: int, count: float, earned: float) -> None:
    """Add a member's data, or take it back with negative amounts."""
    count = groups.counts[group, cell] = min(max(groups.counts[group, cell] + count, 0.0), limits.MAX_ROUNDS)
    earned = groups.earned[group, cell] = min(max(groups.earned[group, cell] + earned, 0.0), count)
    mean = groups.means[group, cell] = (earned + 0.5) / (count + 1.0)
    groups.log_misses[group, cell] = math.log(1.0 - mean)
    groups.log_odds[group, cell] = math.log(mean) - groups.log_misses[group, cell]
    groups.doubts[group, cell] = 1.0 / (count + 2.0)


@kernel
def prior_dispersion(groups: Groups, group: int, cell: int, dispersion: float) -> float:
    """The dispersion of a new member's prior: that between members, and the doubt about the group's mean.

    It is at most ½, the dispersion of Beta(½, ½). A prior with dispersion d is worth 1/d − 1 observations.
    """
    return min(dispersion + (1.0 - dispersion) * groups.doubts[group, cell], 0.5)
