"""The pulls and rewards that every bandit learner keeps, and the pulls that still wait for their rewards."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from mtagents.bandit.memory import spare_zeros
from mtagents.core.protocol import Round, active_players, waiting_methods
from mtagents.saving.snapshots import COUNT, FINITE, Ranges
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel, method


class Tally(NamedTuple):
    """Each player's number of rewards from each arm, their sum, and its pulls whose rewards have not come yet."""

    pulls: Floats  # (player, arm)
    earned: Floats
    waiting: Floats
    reach: Ints  # (1,) No player has a reward from this arm or a later one.
    gaussian: bool  # If not, rewards lie in [0, 1].

    def unsaved(self) -> tuple[str, ...]:
        return ("reach",)

    def rederive(self) -> None:
        self.reach[0] = self.pulls.shape[1]

    def optional(self) -> tuple[str, ...]:
        return ("waiting",)

    def ranges(self) -> Ranges:
        return {"pulls": COUNT, "earned": FINITE if self.gaussian else (0, self.pulls), "waiting": COUNT}


class HasTally(Protocol):
    """A learner's state with a tally."""

    @property
    def tally(self) -> Tally: ...


def new_tally(shape: tuple[int, int], gaussian: bool = False) -> Tally:
    """The tally before any pull."""
    return Tally(np.zeros(shape), np.zeros(shape), spare_zeros(shape), np.zeros(1, np.int64), gaussian)


@kernel
def record(tally: Tally, round_: Round, player: int) -> tuple[int, float, float]:
    """Count a player's pull. Returns the arm, and the player's pulls of it and earnings from it."""
    arm = round_.actions[player]
    if arm >= tally.reach[0]:
        tally.reach[0] = arm + 1
    tally.pulls[player, arm] += 1.0
    tally.earned[player, arm] += round_.rewards[player]
    return arm, tally.pulls[player, arm], tally.earned[player, arm]


@kernel
def credit(pulls: float, waiting: float) -> float:
    """How many further rewards at the present mean the waiting pulls count as.

    Each one adds something, so a player moves on to other arms. Together they stay below √(pulls + 1), so rewards
    that never come cannot make it sure of a wrong mean.
    """
    most = math.sqrt(pulls + 1.0)
    return waiting * most / (waiting + most)


@method
def waiting_changed(state: HasTally, player: int, arm: int, change: float) -> None:
    """Bring up to date whatever the state derives from a count of waiting pulls."""


def _count_waiting(state: HasTally, round_: Round, change: float) -> None:
    """Add `change` to the waiting pulls of each active player's arm."""
    for player in active_players(round_):
        arm = round_.actions[player]
        if state.tally.waiting[player, arm] + change >= 0.0:
            state.tally.waiting[player, arm] += change
            waiting_changed(state, player, arm, change)


def _forget_waiting(state: HasTally, round_: Round) -> None:
    """Set every count of waiting pulls to 0."""
    waiting = state.tally.waiting
    for player in range(waiting.shape[0]):
        for arm in range(waiting.shape[1]):
            if waiting[player, arm] > 0.0:
                change, waiting[player, arm] = -waiting[player, arm], 0.0
                waiting_changed(state, player, arm, change)


counts_waiting = waiting_methods(_count_waiting, _forget_waiting)  # It decorates a state with a `tally`.
