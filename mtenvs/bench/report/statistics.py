"""The 95% interval for a mean over seeds, the cases in which none is shown, and what counts as a tie."""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from mtkernel.arrays import Floats

MIN_SEEDS, MIN_BAND_SEEDS = 5, 10

_MIN_UNTIED = 3
SAME_VALUES = "There is no interval where all or nearly all seeds gave the same value."
ARMS_ALIKE = "There is no interval for this where a log cannot tell the arms apart."

# An agent's standing among the learners. An oracle does not compete, nor does an agent that finished fewer runs.
BEST, TIED, BEHIND, UNDECIDED, INCOMPLETE, ORACLE = "best", "tied", "behind", "undecided", "incomplete", "oracle"


class Estimate(NamedTuple):
    """A mean over seeds. Its interval is NaN where it would not be reliable, and the note then says why."""

    mean: float
    low: float = math.nan
    high: float = math.nan
    note: str = ""


class LogAllowance(NamedTuple):
    """The part of a mean's error that comes from a log, and that more seeds do not shrink. It is in the score's units.

    Attributes:
        spread: The most that the standard deviation between the seeds' drawn instances can be. If it is infinite,
            the seeds' whole spread counts.
        misfit: The standard deviation of the error that the log's model may add.
        hidden: How far the mean could move by differences that the log cannot show. It is NaN if that is unknown.
    """

    spread: float = 0.0
    misfit: float = 0.0
    hidden: float = 0.0

    def paired_with(self, other: "LogAllowance") -> "LogAllowance":
        """The allowance for a difference between two agents."""
        return LogAllowance(math.hypot(self.spread, other.spread), max(self.misfit, other.misfit), self.hidden)


NO_LOG = LogAllowance()


def estimate(samples: Floats, *, signed: bool = False, log: LogAllowance = NO_LOG) -> Estimate:
    """The mean of one agent's scores, or of the paired differences between two, which are `signed`."""
    mean = sum(samples.tolist()) / len(samples) if len(samples) else math.nan
    if note := too_few_seeds(len(samples)) or ARMS_ALIKE * math.isnan(log.hidden):
        return Estimate(mean, note=note)
    if not math.isfinite(mean):
        return Estimate(mean, note="There is no interval where a score is not finite.")
    low, high = map(float, interval(samples, signed=signed, log=log))
    if math.isnan(low):
        return Estimate(mean, note=SAME_VALUES)
    return Estimate(mean, low, high)


def too_few_seeds(count: int) -> str:
    """Why this many seeds give no reliable interval, or nothing if they do."""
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


def band(steps: Floats, curves: Floats, log: LogAllowance = NO_LOG) -> tuple[Floats, Floats]:
    """A 95% interval at each step of an agent's curves, which are the rows, from `MIN_BAND_SEEDS` curves up.

    The skewness of a few runs jumps whenever one of them pulls ahead. So each end lies the same number of standard
    deviations from the mean all along: the average of those that `interval` gives. It stays within the runs, unless
    a log's error takes it further, and it never falls if they do not.

    The first tenth of the budget has none: while every run makes the same opening moves, a few seeds often miss
    the rare run that differs.
    """
    low, high = interval(np.where(steps >= steps[-1] / 10, curves, np.nan), signed=True)
    mean, sd, varies = curves.mean(axis=0), curves.std(axis=0, ddof=1), ~np.isnan(low)
    is_shown = varies | (steps >= steps[-1] / 10) & (log.hidden > 0)
    # The allowance is that of the last step. Each part grows with what it is a share of.
    with np.errstate(all="ignore"):
        spread, misfit = sd * np.fmin(log.spread / sd[-1], 1), log.misfit * np.fmin(abs(mean / mean[-1]), 1)
    of_log, hidden = _log_reach(spread, misfit, len(curves)), log.hidden * steps / steps[-1]
    sides = []
    for end, furthest in ((low, curves.min(axis=0)), (high, curves.max(axis=0))):
        deviations = np.mean(abs(end - mean)[varies] / sd[varies]) if varies.any() else 0.0
        of_seeds = np.minimum(sd * deviations, abs(furthest - mean))
        sides.append(np.maximum(np.hypot(of_seeds, of_log), hidden))
    low, high = np.maximum(mean - sides[0], 0 if curves.min() >= 0 else -np.inf), mean + sides[1]
    if (np.diff(curves) >= -1e-9 * abs(curves[:, 1:])).all():
        low, high = np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)
    return np.where(is_shown, low, np.nan), np.where(is_shown, high, np.nan)


def interval(samples: Floats, *, signed: bool = False, log: LogAllowance = NO_LOG) -> tuple[Floats, Floats]:
    """A 95% interval for the mean over the first axis, from `MIN_SEEDS` samples up. It is NaN where most are tied.

    Each end is the further of Student's t and Hall's (1992) correction of it for skewness. The interval of samples
    that are never negative stops at 0, unless they are `signed`, as differences are. A log's error is independent
    of the seeds', so their squares add up.
    """
    count = len(samples)
    with np.errstate(all="ignore"):  # Tied, infinite and NaN samples end as NaN.
        mean = samples.mean(axis=0)
        centred = samples - mean
        sd = np.sqrt((centred * centred).sum(axis=0) / (count - 1))
        scaled = centred / sd
        skewness = (scaled * scaled * scaled).sum(axis=0) * count / (count - 1) / (count - 2)
        student, least = stdtrit(count - 1, 0.975) / math.sqrt(count), half_width(count)
        of_log = _log_reach(np.minimum(sd, log.spread), log.misfit, count)
        below = np.hypot(sd * np.fmax(least, _hall(student, skewness, count)), of_log)
        above = np.hypot(sd * np.fmax(least, -_hall(-student, skewness, count)), of_log)
        low, high = mean - np.maximum(below, log.hidden), mean + np.maximum(above, log.hidden)
        if not signed:
            low = np.where(samples.min(axis=0) >= 0, np.maximum(low, 0), low)
        # Where a log cannot tell the arms apart, most seeds may draw equal arms, and the log alone gives the interval.
        tied = is_tied(samples) & (log.hidden == 0)
    return np.where(tied, np.nan, low), np.where(tied, np.nan, high)


def half_width(count: int, tail: float = 0.025) -> float:
    """The least distance from a mean to the end of its interval, in standard deviations of the samples."""
    # A small sample understates its skewness, so t is widened by the Edgeworth term of a skewness of 1.
    return stdtrit(count - 1, 1 - tail) / math.sqrt(count) + (2 * 1.96**2 + 1) / (6 * count)


def _log_reach(spread: Floats, misfit: Floats | float, count: int) -> Floats:
    return stdtrit(count - 1, 0.975) * np.hypot(spread, misfit)


def _hall(quantile: float, skewness: Floats, count: int) -> Floats:
    """The inverse of Hall's cubic, arranged so that it does not divide by the skewness."""
    shifted = quantile - skewness / (6 * count)
    root = np.cbrt(1 + skewness * shifted)
    return 3 * shifted / (root * root + root + 1)


def is_tied(samples: Floats) -> np.ndarray:
    """Whether too few samples differ from the median, beyond rounding, to say how the others vary."""
    median = np.sort(samples, axis=0)[len(samples) // 2]
    return (abs(samples - median) > 1e-9 * abs(median)).sum(axis=0) < _MIN_UNTIED
