"""A log's rewards by player and arm, in a form that does not depend on the order of its rows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mtenvs.bandit.reward_log import RewardLog, plain_log
from mtkernel.arrays import Flags, Floats, Ints

# Rewards are rounded to this many steps, so that a pair and a reward make one 64-bit key, which sorts fast.
# Tenths, thirds and sevenths stay exact.
STEPS, MAX_PAIRS = 63 * 10**10, 10_000_000
MAX_VALUES = 2048
_BLOCK = 2**15


class Events(NamedTuple):
    """Some rows of a log. Players and arms are numbers, and rewards lie in [0, 1]."""

    players: np.ndarray
    arms: np.ndarray
    rewards: Floats
    counts: Ints | None  # how many rewards each row stands for, if not one


class Tally(NamedTuple):
    """Each pair's distinct rewards, laid out as in `RewardLog`, and tables of their statistics by player and arm."""

    values: Floats
    counts: Ints  # a 0, and then how often each value occurs
    lengths: Ints  # the number of values
    rows: Ints
    totals: Floats  # in steps
    squares: Floats  # the sum of squared deviations from the pair's average

    @property
    def averages(self) -> Floats:
        """Each pair's average, or its arm's where it has no row."""
        by_arm = self.totals.sum(axis=0) / self.rows.sum(axis=0)
        return (np.where(self.rows > 0, self.totals / self.rows.clip(1), by_arm) / STEPS).clip(0, 1)

    @property
    def is_grid(self) -> bool:
        """Whether every pair has the same several rewards, each exactly once."""
        size = self.rows.max()
        is_even = size > 1 and (self.lengths[self.rows > 0] == size).all()
        return bool(is_even and (self.values.reshape(-1, size) == self.values[:size]).all())

    def only(self, players: Flags, arms: Flags) -> "Tally":
        """The tally of these players and arms."""
        kept = np.repeat(np.outer(arms, players), self.lengths.T.ravel())
        tables: list[np.ndarray] = [table[np.ix_(players, arms)] for table in self[2:]]
        return Tally(self.values[kept], self.counts[np.append(True, kept)], *tables)

    def into_log(self) -> RewardLog:
        """The rewards for pulls to resample. It takes over the memory of `values` and `counts`."""
        return plain_log(self.values, self.counts.cumsum(out=self.counts), self.lengths)


def tally(parts: list[Events], player_places: Ints, arm_places: Ints) -> Tally:
    """Count the events, emptying their list. The places say which row a player gets, and which column an arm."""
    # The values take over the memory of the keys, as those are read.
    values = np.empty(sum(len(part.rewards) for part in parts))
    weights = _write_sorted_keys(keys := values.view(np.int64), parts, player_places, arm_places)
    n_pairs = len(player_places) * len(arm_places)
    counts, filled = np.zeros(len(keys) + 1, np.int64), 0
    lengths, rows, totals, squares = (np.zeros(n_pairs, kind) for kind in (np.int64, np.int64, float, float))
    # Blocks of whole pairs keep the temporary arrays small.
    cuts = keys.searchsorted(keys[::_BLOCK] // (STEPS + 1) * (STEPS + 1))
    for start, stop in pairwise([*np.unique(cuts), len(keys)]):
        distinct, _ = _runs(keys[start:stop])
        repeats = np.add.reduceat(weights[start:stop], distinct)
        pair, steps = np.divmod(keys[start:stop][distinct], STEPS + 1)
        firsts, sizes = _runs(pair)
        present, amounts = pair[firsts], steps * repeats.astype(float)
        rows[present], totals[present] = np.add.reduceat(repeats, firsts), np.add.reduceat(amounts, firsts)
        deviations = (steps - np.repeat(totals[present] / rows[present], sizes)) / STEPS
        squares[present] = np.add.reduceat(deviations**2 * repeats, firsts)

        # In a pair with very many values, neighbours merge into their average. That keeps the mean and the shape.
        strides = -(-sizes // MAX_VALUES)
        groups = np.flatnonzero((np.arange(len(pair)) - np.repeat(firsts, sizes)) % np.repeat(strides, sizes) == 0)
        lengths[present], end = -(-sizes // strides), filled + len(groups)
        counts[filled + 1 : end + 1] = merged = np.add.reduceat(repeats, groups)
        values[filled:end] = (
            steps[groups] / STEPS if len(groups) == len(steps) else np.add.reduceat(amounts, groups) / merged / STEPS
        )
        filled = end
    del keys
    values.resize(filled, refcheck=False)
    counts.resize(filled + 1, refcheck=False)
    tables = (np.ascontiguousarray(table.reshape(len(arm_places), -1).T) for table in (lengths, rows, totals, squares))
    return Tally(values, counts, *tables)


def _write_sorted_keys(keys: Ints, parts: list[Events], player_places: Ints, arm_places: Ints) -> Ints:
    """Write each row's arm, player and reward as one number, in rising order. Returns the rows' weights."""
    is_weighted = any(part.counts is not None for part in parts)
    weights, filled = np.ones(len(keys) if is_weighted else 1, np.int64), 0
    while parts:
        players, arms, rewards, counts = parts.pop()
        place, filled = slice(filled, filled + len(rewards)), filled + len(rewards)
        pairs = arm_places[arms] * len(player_places) + player_places[players]
        keys[place] = pairs * (STEPS + 1) + np.rint(rewards * STEPS).astype(np.int64)
        if counts is not None:
            weights[place] = counts
    if is_weighted:
        keys[:] = keys[order := keys.argsort()]
        return weights[order]
    keys.sort()
    return np.broadcast_to(weights, len(keys))


def _runs(items: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal items starts, and its length."""
    starts = np.flatnonzero(np.append(True, items[1:] != items[:-1]))
    return starts, np.diff(starts, append=len(items))
