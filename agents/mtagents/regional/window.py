"""Pulls and rewards over the latest rounds, or over all of them."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.core.learner import BanditLearner
from mtagents.core.team import ANY_REWARD
from mtagents.saving.snapshots import COUNT, Ranges
from mtkernel import checks, limits
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel

NO_ARM = -1


class Window(NamedTuple):
    """Each arm's pulls and summed rewards, with the rounds that will leave them again."""

    pulls: Floats  # (arm,)
    reward_sums: Floats
    arms: Ints  # a ring over the window; empty if nothing is forgotten
    rewards: Floats
    rounds: Ints  # (1,)

    def ranges(self) -> Ranges:
        # A pull that leaves the window must have been counted.
        in_ring = np.bincount(self.arms[(self.arms >= 0) & (self.arms < len(self.pulls))], minlength=len(self.pulls))
        return {"pulls": (in_ring, COUNT[1]), "arms": (NO_ARM, len(self.pulls) - 1), "rounds": COUNT}


def new_window(n_arms: int, length: int) -> Window:
    """An empty window. At length 0 nothing is ever forgotten."""
    ring = np.full(length, NO_ARM, np.int64)
    return Window(np.zeros(n_arms), np.zeros(n_arms), ring, np.zeros(length), np.zeros(1, np.int64))


def window_length(window: int | None, tau: int | None, factor: float) -> int:
    """The given length, or one that grows as τ^(2/3), the rate that suits Lipschitz means."""
    default = math.ceil(factor * checks.positive("tau", tau or 1000) ** (2 / 3))
    return checks.whole("window", default if window is None else window, 1, limits.MAX_CELLS)


@kernel
def push(window: Window, arm: int, reward: float) -> int:
    """Add a pull. Returns the arm of the pull that left the window, if any."""
    dropped = NO_ARM
    if len(window.arms):
        slot = window.rounds[0] % len(window.arms)
        dropped = window.arms[slot]
        if dropped != NO_ARM:
            window.pulls[dropped] -= 1.0
            window.reward_sums[dropped] -= window.rewards[slot]
        window.arms[slot], window.rewards[slot] = arm, reward
    window.pulls[arm] += 1.0
    window.reward_sums[arm] += reward
    window.rounds[0] += 1
    return dropped


@kernel
def log_time(window: Window) -> float:
    """ln min(t, w) for the coming round t."""
    return math.log(min(window.rounds[0] + 1, len(window.arms)) if len(window.arms) else window.rounds[0] + 1)


class SoloLearner(BanditLearner):
    """The base of the learners for one player, on a turns view, with rewards of any size."""

    turns = True
    off_policy = True

    def __init__(self, n_arms: int) -> None:
        super().__init__(1, n_arms, ANY_REWARD)
