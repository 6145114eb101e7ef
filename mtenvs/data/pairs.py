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
_WEIGHT_UNITS = 2**40  # Pulls need whole counts, so a weighted log is counted in about this many units.


class Events(NamedTuple):
    """Some rows of a log. Players and arms are numbers, and rewards lie in [0, 1]."""

    players: np.ndarray
    arms: np.ndarray
    rewards: Floats
    counts: Ints | None  # how many rewards each row stands for, if not one
    weights: Floats | None  # what each reward counts for, if not one


class Pairs(NamedTuple):
    """Each pair's distinct rewards, laid out as in `RewardLog`, and tables of their statistics by player and arm."""

    values: Floats
    counts: Ints  # a 0, and then how often a pull gives each value
    lengths: Ints  # the number of values
    sizes: Floats  # the number of rewards, or the sum of their weights
    totals: Floats  # the size times the average, in steps
    squares: Floats  # the size times the variance around the average
    repeats: Floats  # the degrees of freedom of those squares, which without weights are one less than the size

    @classmethod
    def of(cls, parts: list[Events], player_places: Ints, arm_places: Ints) -> "Pairs":
        """Count the events, emptying their list. The places say which row a player gets, and which column an arm."""
        # The values take over the memory of the keys, as those are read.
        values = np.empty(sum(len(part.rewards) for part in parts))
        row_counts, weights = _write_sorted_keys(keys := values.view(np.int64), parts, player_places, arm_places)
        units = 1 if weights is None else _WEIGHT_UNITS / (row_counts @ weights)
        n_pairs = len(player_places) * len(arm_places)
        counts, filled = np.zeros(len(keys) + 1, np.int64), 0
        lengths, (sizes, totals, squares, repeats) = np.zeros(n_pairs, np.int64), np.zeros((4, n_pairs))
        # Blocks of whole pairs keep the temporary arrays small.
        cuts = keys.searchsorted(keys[::_BLOCK] // (STEPS + 1) * (STEPS + 1))
        for block in (slice(*ends) for ends in pairwise([*np.unique(cuts), len(keys)])):
            distinct, _ = _runs(keys[block])
            masses = second_moments = np.add.reduceat(row_counts[block], distinct).astype(float)
            if weights is not None:
                masses, second_moments = (
                    np.add.reduceat(row_counts[block] * weights[block] ** n, distinct) for n in (1, 2)
                )
            pair, steps = np.divmod(keys[block][distinct], STEPS + 1)
            firsts, widths = _runs(pair)
            present, amounts = pair[firsts], steps * masses
            sizes[present], totals[present] = np.add.reduceat(masses, firsts), np.add.reduceat(amounts, firsts)
            deviations = (steps - np.repeat(totals[present] / sizes[present], widths)) / STEPS
            squares[present] = np.add.reduceat(deviations**2 * masses, firsts)
            repeats[present] = sizes[present] - np.add.reduceat(second_moments, firsts) / sizes[present]

            # In a pair with very many values, neighbours merge into their average. That keeps the mean and the shape.
            strides = -(-widths // MAX_VALUES)
            ranks = np.arange(len(pair)) - np.repeat(firsts, widths)
            groups = np.flatnonzero(ranks % np.repeat(strides, widths) == 0)
            lengths[present], end = -(-widths // strides), filled + len(groups)
            merged = np.add.reduceat(masses, groups)
            counts[filled + 1 : end + 1] = np.rint(merged * units).clip(1)
            means = steps if len(groups) == len(steps) else np.add.reduceat(amounts, groups) / merged
            values[filled:end], filled = means / STEPS, end
        del keys
        values.resize(filled, refcheck=False)
        counts.resize(filled + 1, refcheck=False)
        by_pair: list[np.ndarray] = [lengths, sizes, totals, squares, repeats]
        return cls(values, counts, *(table.reshape(len(arm_places), -1).T.copy() for table in by_pair))

    @property
    def averages(self) -> Floats:
        """Each pair's average, or its arm's where it has no row."""
        by_arm = self.totals.sum(axis=0) / self.sizes.sum(axis=0)
        return (np.where(self.sizes > 0, self.totals / self.sizes.clip(1e-300), by_arm) / STEPS).clip(0, 1)

    @property
    def is_binary(self) -> bool:
        """Whether all rewards are 0 or 1."""
        return bool(((self.values == 0) | (self.values == 1)).all())

    @property
    def is_grid(self) -> bool:
        """Whether every pair has the same several rewards, each exactly once."""
        size = self.lengths.max()
        is_even = size > 1 and (self.lengths == self.sizes).all() and np.isin(self.lengths, (0, size)).all()
        return bool(is_even and (self.values.reshape(-1, size) == self.values[:size]).all())

    def only(self, players: Flags, arms: Flags) -> "Pairs":
        """The pairs of these players and arms."""
        kept = np.repeat(np.outer(arms, players), self.lengths.T.ravel())
        tables: list[np.ndarray] = [table[np.ix_(players, arms)] for table in self[2:]]
        return Pairs(self.values[kept], self.counts[np.append(True, kept)], *tables)

    def into_log(self) -> RewardLog:
        """The rewards for pulls to resample. It takes over the memory of `values` and `counts`."""
        return plain_log(self.values, self.counts.cumsum(out=self.counts), self.lengths)


def joined(parts: list[Events]) -> Events:
    """All these events as one."""
    return Events._make(None if each[0] is None else np.concatenate(each) for each in zip(*parts, strict=True))


def with_effective_weights(events: Events) -> Events:
    """The events, with their inverse propensities scaled down to what the rewards are worth as evidence.

    An arm's weights are divided by their ninth decile, as if the lighter rows were thinned out at random. All its
    pairs share that divisor, since one of a pair's own would undo the weights where pairs have few rows. No pair
    counts for more than Kish's effective sample size (Σw)² / Σw².
    """
    assert events.weights is not None
    weights, masses = events.weights, events.weights * (1 if events.counts is None else events.counts)
    order = np.lexsort([masses, weights, events.arms])
    deciles = np.zeros(int(events.arms.max()) + 1)
    for rows in np.split(order, _runs(events.arms[order])[0][1:]):
        below = masses[rows].cumsum()
        deciles[events.arms[rows[0]]] = weights[rows[below.searchsorted(0.9 * below[-1])]]
    pairs = events.players.astype(np.int64) * len(deciles) + events.arms
    first, second = (np.bincount(pairs[order], each[order]) for each in (masses, masses * weights))
    return events._replace(weights=weights / np.maximum(deciles[events.arms], second[pairs] / first[pairs]))


def _write_sorted_keys(
    keys: Ints, parts: list[Events], player_places: Ints, arm_places: Ints
) -> tuple[Ints, Floats | None]:
    """Write each row's arm, player and reward as one number, in rising order. Returns the rows' counts and weights."""
    counts = None if parts[0].counts is None else np.concatenate([part.counts for part in parts])
    weights = None if parts[0].weights is None else np.concatenate([part.weights for part in parts])
    end = len(keys)
    while parts:
        players, arms, rewards, *_ = parts.pop()
        pairs = arm_places[arms] * len(player_places) + player_places[players]
        keys[end - len(pairs) : end] = pairs * (STEPS + 1) + np.rint(rewards * STEPS).astype(np.int64)
        end -= len(pairs)
    if counts is not None or weights is not None:
        # Weights are summed with rounding, so their order must not be the file's either.
        ties = [] if weights is None else [each for each in (counts, weights) if each is not None]
        order = np.lexsort([*ties, keys])
        counts, weights = (None if each is None else each[order] for each in (counts, weights))
    keys.sort()
    return np.broadcast_to(np.int64(1), len(keys)) if counts is None else counts, weights


def _runs(items: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal items starts, and its length."""
    starts = np.flatnonzero(np.append(True, items[1:] != items[:-1]))
    return starts, np.diff(starts, append=len(items))
