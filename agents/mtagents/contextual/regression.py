"""The reward model of the contextual learners: ridge regressions in numbered slots, with the pulls that still wait.

A waiting pull narrows a slot's variances as its reward will, and leaves the estimate as it is. If a regression has one
more coefficient than the arms have features, that last one is an intercept.
"""

import math
from typing import NamedTuple

import numpy as np

from mtagents.contextual.factor import (
    BLOCK,
    absorb,
    absorb_sums,
    add_outer,
    bound_variances,
    copy_matrix,
    new_block,
    perturb,
    ridge_factors,
    set_diagonal,
    solve,
)
from mtagents.saving.snapshots import COUNT, FINITE, Ranges
from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import kernel

_BOUND_GROWTH = 2.0  # A slot's bounds are tightened whenever its rewards have grown by this factor.
_STALE = -1.0


class Workspace(NamedTuple):
    """Scratch, and what is worked out from the regressions when it is first needed."""

    narrowed: Floats  # (slot, d, d + 1) the factors with the waiting pulls added
    n_narrowed: Floats  # (slot,) the rewards and waiting pulls in each, or `_STALE`
    bounds: Floats  # (slot, d + 1) from `bound_variances`, and then the count at which to tighten them
    theta: Floats  # (d,)
    row: Floats  # (d + 1,)
    work: Floats  # (d, d + 1)
    scores: Floats  # (2, arm)
    block: Floats  # (d + 1, BLOCK)
    block_arms: Ints  # (BLOCK,)


class Regressions(NamedTuple):
    """The sufficient statistics of each slot."""

    factors: Floats  # (slot, d, d + 1)
    counts: Floats  # (slot,) of rewards
    waiting: Floats  # (slot,) the number of waiting pulls
    waiting_sums: Floats  # (slot, d, d + 1)
    space: Workspace

    def unsaved(self) -> tuple[str, ...]:
        return ("space",)

    def ranges(self) -> Ranges:
        lowest = np.where(np.eye(*self.factors.shape[1:]) > 0, np.finfo(float).tiny, FINITE[0])
        return {"factors": (lowest, FINITE[1]), "counts": COUNT, "waiting": COUNT}

    def rederive(self) -> None:
        self.space.n_narrowed[:] = _STALE
        self.space.bounds[:, :-1], self.space.bounds[:, -1] = math.inf, len(self.space.theta)


def new_regressions(slots: int, dim: int, ridge: float, n_arms: int) -> Regressions:
    """Regressions before any data."""
    shape = slots, dim, dim + 1
    space = Workspace(
        narrowed=np.zeros(shape),
        n_narrowed=np.zeros(slots),
        bounds=np.zeros((slots, dim + 1)),
        theta=np.zeros(dim),
        row=np.zeros(dim + 1),
        work=np.zeros((dim, dim + 1)),
        scores=np.zeros((2, n_arms)),
        block=new_block(dim),
        block_arms=np.zeros(BLOCK, np.int64),
    )
    fits = Regressions(ridge_factors(slots, dim, ridge), np.zeros(slots), np.zeros(slots), np.zeros(shape), space)
    fits.rederive()
    return fits


@kernel
def load_row(row: Floats, x: Floats, reward: float) -> None:
    """Write x, a 1 for any intercept, and the reward."""
    row[len(row) - 2], row[len(row) - 1] = 1.0, reward
    for column in range(len(x)):
        row[column] = x[column]


@kernel
def observe(fits: Regressions, slot: int, x: Floats, reward: float, weight: float) -> None:
    """A ← A + weight × xxᵀ, and b ← b + weight × reward × x."""
    load_row(fits.space.row, x, reward)
    absorb(fits.factors[slot], fits.space.row, weight)
    fits.counts[slot] += 1.0


@kernel
def estimate(fits: Regressions, slot: int, theta: Floats) -> None:
    """θ ← θ̂ = A⁻¹b."""
    solve(fits.factors[slot], theta)


@kernel
def add_draw(fits: Regressions, slot: int, theta: Floats, scale: float, stream: Streams) -> None:
    """θ ← θ + a draw from N(0, scale² A⁻¹), where A counts the waiting pulls."""
    factors = fits.space.narrowed if narrow(fits, slot) else fits.factors
    perturb(factors[slot], theta, scale, stream, fits.space.row)


@kernel
def replace(fits: Regressions, slot: int, sums: Floats, count: float) -> None:
    """Finish replacing a slot's data. The caller has made its factor a diagonal, to which these sums are added."""
    space = fits.space
    absorb_sums(fits.factors[slot], sums, space.work, space.row)
    fits.counts[slot], space.n_narrowed[slot] = count, _STALE
    for column in range(len(space.theta)):
        space.bounds[slot, column] = math.inf
    space.bounds[slot, -1] = count + len(space.theta)


@kernel
def copy_slot(fits: Regressions, target: int, source: int) -> None:
    """Give a slot the data of another. It keeps its own waiting pulls."""
    space = fits.space
    copy_matrix(fits.factors[target], fits.factors[source])
    fits.counts[target], space.n_narrowed[target] = fits.counts[source], _STALE
    for column in range(space.bounds.shape[1]):
        space.bounds[target, column] = space.bounds[source, column]


@kernel
def tighten_bounds(fits: Regressions, slot: int) -> None:
    """Work out the slot's bounds on the variances anew, if that is due."""
    bounds = fits.space.bounds[slot]
    if fits.counts[slot] >= bounds[-1]:
        bound_variances(fits.factors[slot], bounds, fits.space.work)
        bounds[-1] = _BOUND_GROWTH * fits.counts[slot]


@kernel
def wait(fits: Regressions, slot: int, x: Floats, change: float) -> None:
    """Count a pull as waiting, or at a change of −1 as waiting no longer."""
    space = fits.space
    if fits.waiting[slot] + change <= 0.0:
        stop_waiting(fits, slot)
        return
    load_row(space.row, x, 0.0)
    add_outer(fits.waiting_sums[slot], space.row, change)
    # A reward that arrives moves its pull from the waiting ones to the data, so the narrowed factor stays right.
    if change > 0.0 and _is_narrowed(fits, slot):
        absorb(space.narrowed[slot], space.row, 1.0)
        space.n_narrowed[slot] += 1.0
    fits.waiting[slot] += change


@kernel
def stop_waiting(fits: Regressions, slot: int) -> None:
    """Forget a slot's waiting pulls."""
    if fits.waiting[slot] > 0.0:
        set_diagonal(fits.waiting_sums[slot], 0.0)
    fits.waiting[slot], fits.space.n_narrowed[slot] = 0.0, _STALE


@kernel
def narrow(fits: Regressions, slot: int) -> bool:
    """Whether pulls wait in this slot. If so, its narrowed factor is brought up to date."""
    space = fits.space
    if fits.waiting[slot] > 0.0 and not _is_narrowed(fits, slot):
        copy_matrix(space.narrowed[slot], fits.factors[slot])
        absorb_sums(space.narrowed[slot], fits.waiting_sums[slot], space.work, space.row)
        space.n_narrowed[slot] = fits.counts[slot] + fits.waiting[slot]
    return fits.waiting[slot] > 0.0


@kernel
def _is_narrowed(fits: Regressions, slot: int) -> bool:
    """A reward that never waited, as in a warm start, makes this false too."""
    return fits.space.n_narrowed[slot] == fits.counts[slot] + fits.waiting[slot]
