"""Statistics of one agent's scores relative to another's over many tasks, and their 95% intervals.

The interquartile mean, the probability of improvement and the stratified bootstrap follow Agarwal et al. (2021),
"Deep reinforcement learning at the edge of the statistical precipice". Their runs are independent. Here a seed gives
all agents the same instance, and often gives all tasks related ones, so a resample takes a seed's runs together.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from mtenvs.bench.report.statistics import (
    ARMS_ALIKE,
    SAME_VALUES,
    Estimate,
    LogAllowance,
    half_width,
    is_tied,
    too_few_seeds,
)
from mtkernel.arrays import Floats, Ints

RESAMPLES = 2000
_BLOCK = 2**18  # So many resampled scores are held at a time.
_NOT_POSITIVE = "There is no interval for a ratio of means that may not be positive."


class Comparison:
    """An agent against the reference. Scores have a row a seed and a column a task, and are NaN for a missing run.

    Args:
        scores: The agent's scores. Every task has a seed that both agents finished, and only such seeds count.
        reference: The reference's scores.
        higher_is_better: The direction of the score.
        logs: For each task, what a log's error adds to the agent's mean and to the reference's. By default nothing.

    Attributes:
        has_ratio: For each task, whether the reference's mean is positive. Other tasks count only in `improvement`.
        ratios: For each of those tasks, the agent's mean over the reference's.
        relative: Each run's score on those tasks, over the reference's mean.
        why_none: Why there is no interval at all, or nothing.
    """

    def __init__(
        self,
        scores: Floats,
        reference: Floats,
        higher_is_better: bool,
        logs: Sequence[tuple[LogAllowance, LogAllowance]] = (),
    ) -> None:
        self._paired = ~np.isnan(scores + reference)
        self._ours, self._theirs = (np.where(self._paired, each, np.nan) for each in (scores, reference))
        self._sign = -1 if higher_is_better else 1  # It turns a score into a loss.
        self.seeds = int(self._paired.sum(axis=0).min())
        self._logs = np.array(logs or np.zeros((scores.shape[1], 2, 3))).transpose(1, 2, 0)  # by agent, field and task
        self.why_none = too_few_seeds(self.seeds) or ARMS_ALIKE * bool(self._logs[:, 2].any())
        scale = np.nanmean(self._theirs, axis=0)
        self.has_ratio = scale > 1e-9  # A regret of zero can come out as a rounding error.
        self.relative = self._ours[:, self.has_ratio] / scale[self.has_ratio]
        self.ratios = np.nanmean(self.relative, axis=0)
        self._relative_gaps = self.relative - self._theirs[:, self.has_ratio] / scale[self.has_ratio]
        self._wins = (1 + self._sign * np.sign(self._theirs - self._ours)) / 2

    def geometric_mean(self) -> Estimate:
        """The geometric mean of the tasks' ratios."""
        if not len(self.ratios):
            return Estimate(math.nan)
        if not self.ratios.any():
            return Estimate(0.0, note=SAME_VALUES)
        if self.ratios.min() <= 0:
            # One task would otherwise decide the whole.
            return Estimate(math.nan, note="There is no geometric mean where a task's mean is not positive.")
        centre = float(np.log(self.ratios).mean())
        if note := self._why_no_interval(self._relative_gaps):
            return Estimate(math.exp(centre), note=note)
        return _exp(widened(centre, self.log_ratios.mean(axis=1), self.seeds, self.log_errors().mean()))

    def interquartile_mean(self) -> Estimate:
        """The mean of the middle half of the relative scores of all runs."""
        if not len(self.ratios):
            return Estimate(math.nan)
        centre = float(_interquartile_means(self.relative.reshape(1, -1).copy())[0])
        if note := self._why_no_interval(self._relative_gaps):
            return Estimate(centre, note=note)
        found = widened(centre, self._resampled[1], self.seeds, abs(centre) * self.log_errors().mean())
        return found._replace(low=0.0) if found.low < 0 <= np.nanmin(self.relative) else found

    def worst(self) -> tuple[int | None, Estimate]:
        """The place in `ratios` of the worst task, and its ratio. The interval is for the worst of the true ratios."""
        if not len(self.ratios):
            return None, Estimate(math.nan)
        centre = float(self.ratios[place := int(np.argmax(self._sign * self.ratios))])
        if note := self._why_no_interval(self._relative_gaps) or _NOT_POSITIVE * (centre <= 0):
            return place, Estimate(centre, note=note)
        # The largest of many noisy ratios is too large, and a bootstrap of it covers badly. So each task gets its own
        # interval, whose better end holds for all tasks at once, and each end is the worst of those.
        kept = self.ratios > 0
        logs = np.ma.masked_invalid(self.log_ratios[:, kept])
        if (logs.count(axis=0) < 0.99 * RESAMPLES).any():
            return place, Estimate(centre, note=_NOT_POSITIVE)
        losses, sd = self._sign * np.log(self.ratios[kept]), logs.std(axis=0) * _sd_per_error(self.seeds)
        errors = self.log_errors()[kept]

        def reach(tail: float) -> Floats:
            return np.hypot(sd * half_width(self.seeds, tail), errors * stdtrit(self.seeds - 1, 1 - tail))

        better, worse = (losses - reach(0.025 / len(losses))).max(), (losses + reach(0.025)).max()
        low, high = sorted(np.exp(self._sign * np.array([better, worse])).tolist())
        return place, Estimate(centre, low, high) if low < high else Estimate(centre, note=SAME_VALUES)

    def improvement(self) -> Estimate:
        """The chance of beating the reference on the same seed of a random task. An equal score counts as half."""
        centre = float(np.nanmean(self._wins, axis=0).mean())
        if self.why_none:
            return Estimate(centre, note=self.why_none)
        if self._why_no_interval(self._wins):
            # A bootstrap sees no spread here. A seed's share of wins varies no more than a coin does.
            return Estimate(centre, *_wilson(centre, self.seeds))
        # The wins owe as large a share of their spread to a log as the differences of the scores do.
        spread, misfit = np.hypot(*self._logs[:, 0]), self._logs[:, 1].max(axis=0)
        with np.errstate(all="ignore"):
            shares = np.nan_to_num(np.hypot(spread, misfit) / np.nanstd(self._ours - self._theirs, axis=0)).clip(max=1)
        found = widened(centre, self._resampled[2], self.seeds, np.mean(shares * np.nanstd(self._wins, axis=0)))
        low, high = np.clip([found.low, found.high], 0, 1).tolist()
        return Estimate(centre, low, high, found.note)

    def unpaired_improvement(self) -> float:
        """The chance of beating any run of the reference: the Mann–Whitney statistic, averaged over tasks."""
        shares = []
        for ours, theirs, paired in zip(self._ours.T, self._theirs.T, self._paired.T, strict=True):
            ours, theirs = self._sign * ours[paired], np.sort(self._sign * theirs[paired])
            losses = (np.searchsorted(theirs, ours) + np.searchsorted(theirs, ours, "right")) / 2
            shares.append(1 - losses.mean() / len(theirs))
        return float(np.mean(shares))

    def log_errors(self, other: "Comparison | None" = None) -> Floats:
        """For each of `ratios`, its relative error from a log. Given another agent, that takes the reference's place.

        Tasks may share a log, so their errors are averaged as they are, and not by their squares.
        """
        scores = np.array([self._ours, self._theirs if other is None else other._ours])[..., self.has_ratio]
        logs = np.array([self._logs[0], self._logs[1] if other is None else other._logs[0]])[..., self.has_ratio]
        means = abs(np.nanmean(scores, axis=1, keepdims=True)).clip(1e-300)
        whole = np.nanstd(np.subtract(*scores / means), axis=0, ddof=1)
        spreads, misfits, _ = (logs / means).swapaxes(0, 1)
        return np.hypot(np.minimum(np.hypot(*spreads), whole), misfits.max(axis=0))

    @property
    def log_ratios(self) -> Floats:
        """The logarithms of `ratios`, with a row for each resample. Equal sizes give all agents the same resamples."""
        return self._resampled[0]

    @cached_property
    def _resampled(self) -> tuple[Floats, Floats, Floats]:
        """The logarithms of the ratios, the interquartile mean and the probability of improvement, in each resample."""
        rng, step = np.random.default_rng(0), max(1, _BLOCK // self._ours.size)
        sizes = [min(step, RESAMPLES - start) for start in range(0, RESAMPLES, step)]
        with np.errstate(all="ignore"):  # A resample may hold no run of a task, or only zeros.
            blocks = [self._statistics(rng.integers(len(self._ours), size=(size, len(self._ours)))) for size in sizes]
        logs, middles, wins = map(np.concatenate, zip(*blocks, strict=True))
        return logs, middles, wins

    def _statistics(self, picks: Ints) -> tuple[Floats, Floats, Floats]:
        places = picks + picks.shape[1] * np.arange(len(picks))[:, None]
        weights = np.bincount(places.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)
        counts = weights @ self._paired
        ours, theirs, wins = (weights @ np.nan_to_num(each) / counts for each in (self._ours, self._theirs, self._wins))
        scale = np.where(theirs > 0, theirs, np.nan)[:, self.has_ratio]
        relative = self._ours[:, self.has_ratio][picks]
        relative /= scale[:, None]
        middles = np.where(np.isnan(scale).any(axis=1), np.nan, _interquartile_means(relative.reshape(len(picks), -1)))
        return np.log(ours[:, self.has_ratio] / scale), middles, wins.mean(axis=1)

    def _why_no_interval(self, values: Floats) -> str:
        by_seed = np.nanmean(values[~np.isnan(values).all(axis=1)], axis=1)
        return self.why_none or SAME_VALUES * bool(is_tied(by_seed))


def widened(centre: float, resampled: Floats, seeds: int, log_error: float) -> Estimate:
    """The percentile interval, stretched about the estimate as much as a mean's interval is wider than the normal one.

    Without that, it covers far less than 95% with the few seeds that most experiments have. `log_error` is the
    standard deviation that a log adds.
    """
    if len(finite := resampled[np.isfinite(resampled)]) < 0.99 * len(resampled):
        return Estimate(centre, note=_NOT_POSITIVE)
    low, high = np.quantile(finite, [0.025, 0.975]).tolist()
    if high - low <= 1e-9 * abs(centre):
        return Estimate(centre, note=SAME_VALUES)
    stretch = half_width(seeds) * _sd_per_error(seeds) / 1.96
    sides = stretch * np.maximum([centre - low, high - centre], 0)
    below, above = np.hypot(sides, stdtrit(seeds - 1, 0.975) * log_error).tolist()
    return Estimate(centre, centre - below, centre + above)


def _sd_per_error(seeds: int) -> float:
    """The samples' standard deviation, over the bootstrap's standard error of their mean."""
    return seeds / math.sqrt(seeds - 1)


def _exp(found: Estimate) -> Estimate:
    mean, low, high = np.exp(found[:3]).tolist()
    return Estimate(mean, low, high, found.note)


def _interquartile_means(values: Floats) -> Floats:
    """For each row, which is sorted in place, the mean without its NaNs and a quarter of the rest at each end."""
    values.sort(axis=1)
    counts, means = values.shape[1] - np.isnan(values).sum(axis=1), np.full(len(values), np.nan)
    for count in np.unique(counts[counts > 0]):
        means[counts == count] = values[counts == count, count // 4 : count - count // 4].mean(axis=1)
    return means


def _wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a probability, with the correction for continuity."""
    side, z = np.array([-1, 1]), 1.96**2 / count
    shares = np.clip(share + side / (2 * count), 0, 1)
    low, high = np.clip((shares + z / 2 + side * np.sqrt(z * shares * (1 - shares) + z * z / 4)) / (1 + z), 0, 1)
    return min(float(low), share), max(float(high), share)
