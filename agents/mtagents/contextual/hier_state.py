"""What `HierLin` does in every round. Its priors come from the reviews, which run between rounds."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.contextual.choice import optimistic_arm, score_arms
from mtagents.contextual.factor import absorb_sums, add_outer, copy_matrix, set_diagonal, solve, variance
from mtagents.contextual.pools import numbers_for
from mtagents.contextual.regression import (
    Regressions,
    counts_waiting,
    load_arm,
    load_event,
    observe,
    renew,
)
from mtagents.core.exchange import Exchange, finish_exchange, is_free, note_rewards, senders, start_round
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import COUNT, FINITE, Ranges
from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import kernel, rolled
from mtkernel.random import uniform

# The team's rewards, the players who have had one, the rewards that all know of, that count at the next refit, the
# players whose review is due, and the logarithm of the factor by which the team may put off a check.
PULLS, SEEN, SHARED, NEXT_REFIT, N_DUE, LOG_DELAY = range(6)
# A player's standard deviation of the noise, its rewards at its next review, whether its last pull was a check, its
# share of the team's delay, and its rewards since the latest exchange.
DEVIATION, NEXT_REVIEW, _CHECKING, PATIENCE, _UNSENT = range(5)

SMALL_DIM = 12  # Up to here, unrolled loops take long to compile and gain next to nothing.
_CHECK_CHANCE = 1 / 64
_LEAST_LOG_DELAY = 3.5


@counts_waiting
class HierLinState(NamedTuple):
    """The state of `HierLin`. The last row of each array by player stands for any newcomer."""

    fits: Regressions  # each player's posterior under the population's prior
    ridges: Floats  # (player, d + 1) the penalties of each player's regression on its own data
    own: Floats  # scratch for the factor of that regression
    sums: Floats  # (player, d + 3, d + 2) of its pulls' rows, and then the offered features' squares and their number
    sent: Floats  # the same as of the latest exchange. It is empty under free communication.
    players: Floats  # (player, 5)
    listed: Ints  # (2, player) those who have had a reward, and those whose review is due
    totals: Floats  # (6,)
    exchange: Exchange
    stream: Streams

    def act(self, round_: Round) -> None:
        if start_round(self.exchange, round_):
            _send_sums(self)
        for player in active_players(round_):
            features, own, chance = round_.observations[player], self.players[player], uniform(self.stream, 0)
            count = self.fits.counts[player]
            if count == 0.0:
                _welcome(self, player)
            if own[DEVIATION] == 0.0:  # Nothing is known yet, not even the units.
                arm = int(chance * len(features))
            else:
                arm = optimistic_arm(self.fits, player, features, own[DEVIATION] * _width(count))
                if own[_CHECKING] != 0.0 or chance < _CHECK_CHANCE:
                    checked = _checked_arm(self, player, features, arm)
                    arm, own[_CHECKING] = checked, checked != arm
            round_.actions[player] = arm

    def update(self, round_: Round) -> bool:
        fits, totals = self.fits, self.totals
        note_rewards(self.exchange, round_, len(fits.row) - 1)
        for player in active_players(round_):
            count, own = fits.counts[player], self.players[player]
            if count == 0.0:
                _welcome(self, player)
                _append(self, 0, SEEN, player)
            if count < 4.0 or int(count) % 16 == 0:
                _measure_offer(self.sums[player, len(fits.row)], round_.observations[player])
            load_event(fits.row, round_, player)
            add_outer(self.sums[player, : len(fits.row)], fits.row, 1.0)
            observe(fits, player, 1.0)
            own[_UNSENT] += 1.0
            if count + 1.0 >= own[NEXT_REVIEW]:
                _append(self, 1, N_DUE, player)
        totals[PULLS] += round_.n_active[0]
        if is_free(self.exchange):
            totals[SHARED] = totals[PULLS]
        return totals[N_DUE] > 0.0 or totals[SHARED] > totals[NEXT_REFIT]

    def unsaved(self) -> tuple[str, ...]:
        return ("own",)

    def ranges(self) -> Ranges:
        size, positive = len(self.players) - 1, (0, FINITE[1])
        totals = 0, np.array([COUNT[1], size, COUNT[1], 2 * COUNT[1], size, 100])
        return {"players": positive, "ridges": positive, "listed": (0, size - 1), "totals": totals}


@rolled
class SmallHierLinState(HierLinState):
    """The same state for at most `SMALL_DIM` features, which compiles faster."""

    __slots__ = ()


@kernel
def replace_factors(fits: Regressions, players: Ints, sums: Floats) -> None:
    """Give each player the posterior of a regression with these sums."""
    for place in range(len(players)):
        player, factor = players[place], fits.factors[players[place]]
        set_diagonal(factor, 0.0)
        for column in range(len(factor)):
            factor[column, column] = 1e-15 * abs(sums[place, column, column])
        absorb_sums(factor, sums[place], fits.work, fits.row)
        renew(fits, player, fits.counts[player])
        fits.capped_until[player] = max(fits.counts[player], len(factor))


@kernel
def _width(count: float) -> float:
    """The optimism in standard deviations. It grows slowly later on, when the checks take over."""
    level = math.log(2.0 + count)
    return math.sqrt(min(0.9 * level, 2.5 + 0.42 * level))


@kernel
def _checked_arm(state: HierLinState, player: int, features: Floats, leader: int) -> int:
    """The arm with the lowest IMED index on the player's own data, where the leader has a head start."""
    fits, factor, own, means = state.fits, state.own, state.players[player], state.fits.scores[0]
    set_diagonal(factor, 0.0)
    for column in range(len(factor)):
        factor[column, column] = state.ridges[player, column]
    for is_waiting in range(1 + (fits.waiting[player] > 0.0)):
        absorb_sums(factor, fits.waiting_sums[player] if is_waiting else state.sums[player], fits.work, fits.row)
        if not is_waiting:
            solve(factor, fits.row)
            score_arms(means, features, fits.row)
    chosen, lowest, known = leader, -_LEAST_LOG_DELAY - own[PATIENCE] * state.totals[LOG_DELAY], 0.0
    for step in range(-1, len(features)):
        arm = leader if step < 0 else step
        load_arm(fits.row, features, arm)
        doubt, gap = variance(factor, fits.row), (means[leader] - means[arm]) / own[DEVIATION]
        known = doubt if step < 0 else known
        index = 0.5 * gap * abs(gap) / (doubt + known) + math.log(known / doubt)
        if index < lowest:
            chosen, lowest = arm, index
    return chosen


@kernel
def _welcome(state: HierLinState, player: int) -> None:
    """Give a player without data the priors of a newcomer."""
    fits, newcomer = state.fits, len(state.players) - 1
    copy_matrix(fits.factors[player], fits.factors[newcomer])
    renew(fits, player, 0.0)
    for column in range(state.ridges.shape[1]):
        state.ridges[player, column] = state.ridges[newcomer, column]
    for column in (DEVIATION, NEXT_REVIEW):
        state.players[player, column] = state.players[newcomer, column]


@kernel
def _append(state: HierLinState, row: int, size: int, player: int) -> None:
    if state.totals[size] < state.listed.shape[1]:
        state.listed[row, int(state.totals[size])] = player
        state.totals[size] += 1.0


@kernel
def _measure_offer(squares: Floats, features: Floats) -> None:
    for arm in range(len(features)):
        for column in range(features.shape[1]):
            squares[column] += features[arm, column] ** 2
    squares[features.shape[1]] += len(features)


@kernel
def _send_sums(state: HierLinState) -> None:
    numbers, dim = 0, len(state.own)
    for player in senders(state.exchange):
        copy_matrix(state.sent[player], state.sums[player])
        numbers += numbers_for(state.players[player, _UNSENT], dim) + dim
        state.players[player, _UNSENT] = 0.0
    state.totals[SHARED] = state.totals[PULLS]
    finish_exchange(state.exchange, numbers)
