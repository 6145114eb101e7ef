"""The 95% interval for a mean over seeds, the cases in which none is shown, and what counts as a tie."""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from mtkernel.arrays import Floats

MIN_SEEDS, MIN_BAND_SEEDS = 5, 10

# These learners' regret has a long tail. Fewer seeds than this often miss it, and their interval then lies too low.
_MIN_SEEDS_OF = {"ucb-g": 10}

_MIN_UNTIED = 3
SAME_VALUES = "There is no interval where all or nearly all seeds gave the same value."

# An agent's standing among the learners. An oracle does not compete, nor does an agent that finished fewer runs.
BEST, TIED, BEHIND, UNDECIDED, INCOMPLETE, ORACLE = "best", "tied", "behind", "undecided", "incomplete", "oracle"


class Estimate(NamedTuple):
    """A mean over seeds. Its interval is NaN where it would not be reliable, and the note then says why."""

    mean: float
    low: float = math.nan
    high: float = math.nan
    note: str = ""


def estimate(samples: Floats, *agents: str) -> Estimate:
    """The mean of one agent's scores, or of the paired differences between two. Agents are given by name."""
    mean = sum(samples.tolist()) / len(samples) if len(samples) else math.nan
    if note := too_few_seeds(len(samples), *agents):
        return Estimate(mean, note=note)
    if not math.isfinite(mean):
        return Estimate(mean, note="There is no interval where a score is not finite.")
    low, high = map(float, interval(samples, signed=len(agents) > 1))
    if math.isnan(low):
        return Estimate(mean, note=SAME_VALUES)
    return Estimate(mean, low, high)


def too_few_seeds(count: int, *agents: str) -> str:
    """Why this many seeds give no reliable interval for these agents, or nothing if they do."""
    for agent in agents:
        if count < (needed := _MIN_SEEDS_OF.get(agent, 0)):
            return f"An interval for {agent} needs {needed} seeds, as a few of its runs are far worse than the rest."
    return f"An interval needs {MIN_SEEDS} seeds to be reliable." if count < MIN_SEEDS else ""


def standing(gaps: Floats, gap: Estimate) -> str:
    """An agent's standing, from samples of its distance behind the leader and the estimate that they give."""
    if len(gaps) and not gaps.any():
        return TIED
    if not math.isnan(gap.low):
        return BEHIND if gap.low > 0 else TIED
    if gap.note == SAME_VALUES:
        return BEHIND if np.median(gaps) > 0 else TIED
    return BEHIND if gap.mean == math.inf else UNDECIDED


def leader_standing(others: Container[str]) -> str:
    """The agent with the best mean is the best only if no rival could be."""
    return TIED if TIED in others else UNDECIDED if UNDECIDED in others else BEST


def band(steps: Floats, curves: Floats) -> tuple[Floats, Floats]:
    """The interval at each step of an agent's curves, which are the rows, from `MIN_BAND_SEEDS` curves up.

    The first tenth of the budget has none: while every run makes the same opening moves, a few seeds often miss
    the rare run that differs.
    """
    return interval(np.where(steps >= steps[-1] / 10, curves, np.nan))


def interval(samples: Floats, *, signed: bool = False) -> tuple[Floats, Floats]:
    """A 95% interval for the mean over the first axis, from `MIN_SEEDS` samples up. It is NaN where most are tied.

    Each end is the further of Student's t and Hall's (1992) correction of it for skewness. The interval of samples
    that are never negative stops at 0, unless they are `signed`, as differences are.
    """
    count = len(samples)
    with np.errstate(all="ignore"):  # Tied, infinite and NaN samples end as NaN.
        mean = samples.mean(axis=0)
        centred = samples - mean
        sd = np.sqrt((centred * centred).sum(axis=0) / (count - 1))
        scaled = centred / sd
        skewness = (scaled * scaled * scaled).sum(axis=0) * count / (count - 1) / (count - 2)
        student, least = stdtrit(count - 1, 0.975) / math.sqrt(count), half_width(count)
        low = mean - sd * np.maximum(least, _hall(student, skewness, count))
        high = mean + sd * np.maximum(least, -_hall(-student, skewness, count))
        if not signed:
            low = np.where(samples.min(axis=0) >= 0, np.maximum(low, 0), low)
        tied = is_tied(samples)
    return np.where(tied, np.nan, low), np.where(tied, np.nan, high)


def half_width(count: int, tail: float = 0.025) -> float:
    """The least distance from a mean to the end of its interval, in standard deviations of the samples."""
    # A small sample understates its skewness, so t is widened by the Edgeworth term of a skewness of 1.
    return stdtrit(count - 1, 1 - tail) / math.sqrt(count) + (2 * 1.96**2 + 1) / (6 * count)


def _hall(quantile: float, skewness: Floats, count: int) -> Floats:
    """The inverse of Hall's cubic, arranged so that it does not divide by the skewness."""
    shifted = quantile - skewness / (6 * count)
    root = np.cbrt(1 + skewness * shifted)
    return 3 * shifted / (root * root + root + 1)


def is_tied(samples: Floats) -> np.ndarray:
    """Whether too few samples differ from the median, beyond rounding, to say how the others vary."""
    median = np.sort(samples, axis=0)[len(samples) // 2]
    return (abs(samples - median) > 1e-9 * abs(median)).sum(axis=0) < _MIN_UNTIED
