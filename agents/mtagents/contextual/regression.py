"""The regressions of a contextual learner, each in a numbered slot.

If a regression has one more coefficient than the arms have features, that last one is an intercept.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from mtagents.contextual.factor import (
    absorb,
    absorb_sums,
    add_outer,
    copy_matrix,
    ridge_factors,
    set_diagonal,
    solve,
)
from mtagents.core.protocol import Round, active_players, waiting_methods
from mtagents.saving.snapshots import COUNT, FINITE, Ranges
from mtkernel.arrays import Flags, Floats
from mtkernel.jit import kernel, unsigned

MANY_RIVALS, BLOCK = 32, 128  # From this many contending arms on, their variances are found in blocks.
_TINY = np.finfo(float).tiny


class Regressions(NamedTuple):
    """Pulls that wait for their rewards narrow a slot's variances, and leave its estimate as it is."""

    factors: Floats  # (2 × slot, d, d + 1) The second half also counts the waiting pulls.
    estimates: Floats  # (slot, d)
    counts: Floats  # (slot,) of observations
    caps: Floats  # (slot, d) from `bound_variance`
    capped_until: Floats  # (slot,) the count up to which `caps` serve
    waiting: Floats  # (slot,) the number of waiting pulls
    waiting_sums: Floats  # (slot, d, d + 1) of their features' outer products
    counts_waiting: Flags  # (slot,) whether the second factor is up to date
    row: Floats  # (d + 1,) scratch, as are the rest
    work: Floats  # (d, d + 1)
    scores: Floats  # (2, arm) the means, and ceilings on the indices
    block: Floats | None  # (d + 2, arm of a block) the features, their variance, and the arm's number

    def unsaved(self) -> tuple[str, ...]:
        return ("row", "work", "scores", "block")

    def ranges(self) -> Ranges:
        lowest = np.where(np.eye(len(self.work), len(self.row)) > 0, _TINY, FINITE[0])
        return {"factors": (lowest, FINITE[1]), "caps": (0, np.inf), "counts": COUNT, "waiting": COUNT}


def new_regressions(slots: int, dim: int, ridge: float, n_arms: int) -> Regressions:
    """Regressions before any data."""
    return Regressions(
        factors=ridge_factors(2 * slots, dim, ridge),
        estimates=np.zeros((slots, dim)),
        counts=np.zeros(slots),
        caps=np.full((slots, dim), np.inf),
        capped_until=np.full(slots, float(dim)),
        waiting=np.zeros(slots),
        waiting_sums=np.zeros((slots, dim, dim + 1)),
        counts_waiting=np.zeros(slots, bool),
        row=np.zeros(dim + 1),
        work=np.zeros((dim, dim + 1)),
        scores=np.zeros((2, n_arms)),
        # Rows a power of two apart would compete for the same cache lines.
        block=np.zeros((dim + 2, BLOCK + 8)) if n_arms > MANY_RIVALS else None,
    )


@kernel
def load_arm(row: Floats, features: Floats, arm: int) -> None:
    """Write an arm's features, a 1 for any intercept, and a reward of 0."""
    row[len(row) - 2], row[len(row) - 1] = 1.0, 0.0
    for column in range(features.shape[1]):
        row[column] = features[unsigned(arm), column]


@kernel
def load_event(row: Floats, round_: Round, player: int) -> None:
    """Write the features of the arm that the player pulled, and its reward."""
    load_arm(row, round_.observations[player], round_.actions[player])
    row[len(row) - 1] = round_.rewards[player]


@kernel
def observe(fits: Regressions, slot: int, weight: float) -> None:
    """Learn from the observation in `fits.row`."""
    absorb(fits.factors[slot], fits.row, weight)
    solve(fits.factors[slot], fits.estimates[slot])
    fits.counts[slot] += 1.0


@kernel
def renew(fits: Regressions, slot: int, count: float) -> None:
    """Bring a slot up to date with a factor that was replaced, and now holds this many observations."""
    solve(fits.factors[slot], fits.estimates[slot])
    fits.counts[slot], fits.counts_waiting[slot], fits.capped_until[slot] = count, False, count + len(fits.work)
    for column in range(len(fits.work)):
        fits.caps[slot, column] = math.inf


@kernel
def wait(fits: Regressions, slot: int, round_: Round, player: int, change: float) -> None:
    """Count the player's pull as waiting, or at a change of −1 as waiting no longer."""
    if fits.waiting[slot] + change <= 0.0:
        stop_waiting(fits, slot)
    else:
        fits.waiting[slot] += change
        load_arm(fits.row, round_.observations[player], round_.actions[player])
        add_outer(fits.waiting_sums[slot], fits.row, change)
        if change > 0.0 and fits.counts_waiting[slot]:
            absorb(fits.factors[slot + len(fits.counts)], fits.row, 1.0)


@kernel
def stop_waiting(fits: Regressions, slot: int) -> None:
    """Forget a slot's waiting pulls."""
    if fits.waiting[slot] > 0.0:
        set_diagonal(fits.waiting_sums[slot], 0.0)
    fits.waiting[slot], fits.counts_waiting[slot] = 0.0, False


@kernel
def stop_all_waiting(fits: Regressions) -> None:
    """Forget every waiting pull."""
    for slot in range(len(fits.counts)):
        stop_waiting(fits, slot)


class _HasFits(Protocol):
    @property
    def fits(self) -> Regressions: ...


def _count_waiting(state: _HasFits, round_: Round, change: float) -> None:
    for player in active_players(round_):
        wait(state.fits, player, round_, player, change)


def _forget_waiting(state: _HasFits, round_: Round) -> None:
    stop_all_waiting(state.fits)


@kernel
def spread_factor(fits: Regressions, slot: int) -> int:
    """The place of the factor that gives the slot's variances."""
    if fits.waiting[slot] == 0.0:
        return slot
    place = slot + len(fits.counts)
    if not fits.counts_waiting[slot]:
        copy_matrix(fits.factors[place], fits.factors[slot])
        absorb_sums(fits.factors[place], fits.waiting_sums[slot], fits.work, fits.row)
        fits.counts_waiting[slot] = True
    return place


# It decorates a state whose `fits` have a slot for each player.
counts_waiting = waiting_methods(_count_waiting, _forget_waiting)
