"""Logged rewards, and pulls that resample them."""

from typing import NamedTuple

import numpy as np

from mtkernel.arrays import Flags, Floats, Ints, Streams
from mtkernel.jit import kernel
from mtkernel.random import uniform

_SAMPLED_ROWS = 4096
_EXPANSION, _EXPANDED_ROWS = 4, 2**20


class RewardLog(NamedTuple):
    """Each pair's rewards in rising order, arm after arm, and player after player within an arm.

    A sample of the whole log, in the same form, comes last.
    A pull picks one of the pair's two spans of `values`, and then one of the logged rows in that span.
    """

    values: Floats
    rows_before: Ints  # the number of rows before each value, and lastly of all rows
    spans: Ints  # (player, arm, span, start or stop)
    first_chance: Floats  # (player, arm): the probability of the first span


NO_LOG = RewardLog(np.zeros(0), np.zeros(0, np.int64), np.zeros((0, 0, 2, 2), np.int64), np.zeros((0, 0)))


@kernel
def draw_logged(log: RewardLog, streams: Streams, player: int, arm: int) -> float:
    """A pull's reward, from one number of the player's stream."""
    place, chance, span = uniform(streams, player), log.first_chance[player, arm], 0
    if place >= chance:
        place, chance, span = place - chance, 1.0 - chance, 1
    start, last = log.spans[player, arm, span, 0], log.spans[player, arm, span, 1] - 1
    rows = log.rows_before[last + 1] - log.rows_before[start]
    row = min(int(place / chance * rows), rows - 1)
    # Each value has at least one row, which narrows the search to the number of repeated rows.
    low, high = max(start, last + 1 - rows + row), min(last, start + row)
    row += log.rows_before[start]
    while low < high:
        middle = (low + high + 1) >> 1
        is_reached = log.rows_before[middle] <= row
        low, high = middle if is_reached else low, high if is_reached else middle - 1
    return log.values[low]


def plain_log(values: Floats, rows_before: Ints, lengths: Ints) -> RewardLog:
    """Resample all of a pair's rows alike, or all of its arm's if it has none. `lengths` counts its values.

    The first two arrays are lengthened in place, since copies would double the memory of a large log.
    """
    stops = lengths.T.cumsum().reshape(lengths.T.shape).T
    spans = np.stack([stops - lengths, stops], axis=-1)
    spans = np.where(lengths[..., None] > 0, spans, np.column_stack([spans[0, :, 0], spans[-1, :, 1]]))
    ranks = np.linspace(0, rows_before[-1], _SAMPLED_ROWS, endpoint=False).astype(np.int64)
    sample = np.append(values[rows_before.searchsorted(ranks, "right") - 1], [values.min(), values.max()])
    common, repeats = np.unique(sample, return_counts=True)
    for array, added in ((values, common), (rows_before, rows_before[-1] + repeats.cumsum())):
        array.resize(len(array) + len(added), refcheck=False)
        array[-len(added) :] = added
    if rows_before[-1] <= min(_EXPANSION * len(values), _EXPANDED_ROWS):
        # With a value for each row, a pull needs no search.
        values, spans = np.repeat(values, np.diff(rows_before)), rows_before[spans]
        rows_before = np.arange(len(values) + 1)
    return RewardLog(values, rows_before, np.repeat(spans[:, :, None], 2, axis=2), np.ones(lengths.shape))


def reweighted_log(log: RewardLog, seen: Flags, means: Floats) -> RewardLog:
    """A plain log whose pulls have other means, which lie from its lowest reward to just below its highest.

    A pair's rewards are split at its mean, and the two sides get the probabilities that give that mean. Where a
    pair has no reward on one side, the whole log's rewards on that side stand in.
    """
    values, rows_before, common = log.values, log.rows_before, log.spans[-1, -1, 0, 1]
    start, stop = log.spans[..., 0, 0], np.where(seen, log.spans[..., 0, 1], log.spans[..., 0, 0])
    split, high = start, stop
    while (is_open := split < high).any():
        middle = (split + high) // 2
        is_below = is_open & (values[middle] <= means)
        split, high = np.where(is_below, middle + 1, split), np.where(is_below, high, middle)
    common_split = common + values[common:].searchsorted(means, "right")
    spans = np.empty_like(log.spans)
    spans[..., 0, 0] = np.where(start < split, start, common)
    spans[..., 0, 1] = np.where(start < split, split, common_split)
    spans[..., 1, 0] = np.where(split < stop, split, common_split)
    spans[..., 1, 1] = np.where(split < stop, stop, len(values))

    totals = np.zeros(len(rows_before))
    np.subtract(rows_before[1:], rows_before[:-1], out=totals[1:])
    totals[1:] *= values
    totals.cumsum(out=totals)
    lower, upper = np.moveaxis((np.diff(totals[spans]) / np.diff(rows_before[spans]))[..., 0], -1, 0)
    chances = (upper - means) / np.maximum(upper - lower, 1e-300)
    return RewardLog(values, rows_before, spans, np.ascontiguousarray(chances.clip(0, 1)))
