"""Spares Thompson sampling the Beta draws that cannot win, and keeps its distribution exactly.

Each player has a threshold that its winning draw seldom falls below. Arms that often exceed it are *contenders*, and
are drawn in every round. The others are *screened*: they are visited only in the rounds of their attempts (see
`beta_tail`), and drawn below the threshold only when no arm has exceeded it.
"""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.beta_tail import attempt, attempt_chance
from mtagents.bandit.tally import Tally, credit
from mtagents.saving.snapshots import COUNT, Ranges
from mtkernel.arrays import Floats, Players, Streams
from mtkernel.jit import kernel
from mtkernel.random import beta, uniform

# A player's round, its threshold, its lowest winning draw since that was set, and the work left until the next is.
ROUND, THRESHOLD, LOWEST, ALLOWANCE = range(4)
_CONTENDER, _CHANGED = 0.0, -1.0  # These stand in the place of a rate.
_LEAST_CHANCE, _MOST_CHANCE = 1e-100, 0.06  # Attempts that come more often cost more than a contender's draws.
_ATTEMPT_WORK, _SINGLE_WORK, _LEAST_WORK, _WORK_AN_ARM = 12.0, 3.0, 1000.0, 40.0  # in a contender's draws
_MOST_TRIES = 100  # All of them fail with a chance below 1e-120.
_EDGE = 1e-9
_MANY_ARMS = 80


class Screen(NamedTuple):
    """Which arms each player must look at, and when."""

    players: Floats  # (player, 4)
    rates: Floats  # (player, arm) −ln(1 − the chance of an attempt)
    due: Floats  # (player, arm) Its whole part is the round of a screened arm's next attempt.
    next_visits: Floats  # (player,) the earliest of those
    contenders: Players  # (player, 1 + arm) their number, and their list

    def unsaved(self) -> tuple[str, ...]:
        return ("next_visits", "contenders")

    def optional(self) -> tuple[str, ...]:
        return ("players", "rates", "due")

    def ranges(self) -> Ranges:
        most = COUNT[1]
        return {"players": ([0, _EDGE, 0, -most], [most, 1 - _EDGE, 1, most]), "rates": (_CHANGED, 1)}

    def rederive(self) -> None:
        self.next_visits[:] = 0.0


def new_screen(shape: tuple[int, int]) -> Screen:
    """A few arms all begin as contenders. Many begin with a threshold that ln(arms) of their uniform draws exceed."""
    n_players, n_arms = shape
    own = [0.0, _EDGE, 1.0 - math.log(n_arms) / n_arms, 0.0] if n_arms > _MANY_ARMS else [0.0, _EDGE, 1.0, _LEAST_WORK]
    players, contenders = np.full((n_players, len(own)), own), np.zeros((n_players, 1 + n_arms), np.uint32)
    return Screen(players, np.zeros(shape), np.zeros(shape), np.zeros(n_players), contenders)


@kernel
def posterior(tally: Tally, player: int, arm: int, sharpness: float, delayed: bool) -> tuple[float, float]:
    """The shapes of an arm's Beta posterior, which waiting pulls narrow."""
    pulls, earned = tally.pulls[player, arm], tally.earned[player, arm]
    hits, misses = 1.0 + sharpness * earned, 1.0 + sharpness * (pulls - earned)
    if delayed and tally.waiting[player, arm] > 0.0:
        growth = 1.0 + credit(pulls, tally.waiting[player, arm]) / (pulls + 2.0)
        return growth * hits, growth * misses
    return hits, misses


@kernel
def visit(screen: Screen, tally: Tally, stream: Streams, player: int, sharpness: float) -> tuple[int, float]:
    """Make the attempts that are due, and list the contenders. Returns the best arm and its draw, or a draw of −1."""
    own, rates, due = screen.players[player], screen.rates[player], screen.due[player]
    if own[ALLOWANCE] <= 0.0:
        own[THRESHOLD], own[LOWEST] = min(max(own[LOWEST], _EDGE), 1.0 - _EDGE), 1.0
        own[ALLOWANCE] = _LEAST_WORK + _WORK_AN_ARM * len(due)
        for arm in range(len(due)):
            rates[arm], due[arm] = _CHANGED, 0.0
    now, threshold, best, highest, count, earliest = own[ROUND], own[THRESHOLD], 0, -1.0, 0, math.inf
    for arm in range(len(due)):
        if due[arm] < now + 1.0:
            hits, misses = posterior(tally, player, arm, sharpness, True)
            if rates[arm] == _CHANGED:
                chance = max(attempt_chance(hits, misses, threshold), _LEAST_CHANCE)
                rates[arm] = -math.log1p(-chance) if chance < _MOST_CHANCE else _CONTENDER
                due[arm] = now + _wait(stream, rates[arm]) if chance < _MOST_CHANCE else 0.0
            if rates[arm] == _CONTENDER:
                count += 1
                screen.contenders[player, count] = arm
                continue
            if due[arm] < now + 1.0:
                draw, due[arm] = attempt(stream, hits, misses, threshold), now + 1.0 + _wait(stream, rates[arm])
                own[ALLOWANCE] -= _ATTEMPT_WORK
                if draw > highest:
                    best, highest = arm, draw
        if due[arm] < earliest:
            earliest = due[arm]
    screen.contenders[player, 0], screen.next_visits[player] = count, earliest
    return best, highest


@kernel
def draw_screened(screen: Screen, tally: Tally, stream: Streams, player: int, sharpness: float) -> tuple[int, float]:
    """The best screened arm and its draw, in a round in which all of them are known to lie below the threshold."""
    own, best, highest = screen.players[player], 0, -1.0
    for arm in range(screen.rates.shape[1]):
        if screen.rates[player, arm] != _CONTENDER:
            hits, misses = posterior(tally, player, arm, sharpness, True)
            own[ALLOWANCE] -= _SINGLE_WORK
            for _ in range(_MOST_TRIES):
                draw = beta(stream, 0, hits, misses)
                if draw < own[THRESHOLD]:
                    break
            if draw > highest:
                best, highest = arm, draw
    return best, highest


@kernel
def note_change(screen: Screen, player: int, arm: int) -> None:
    """Have an arm screened afresh, because its posterior has changed."""
    if screen.rates[player, arm] != _CONTENDER:
        screen.rates[player, arm], screen.due[player, arm], screen.next_visits[player] = _CHANGED, 0.0, 0.0


@kernel
def _wait(stream: Streams, rate: float) -> float:
    """A time whose whole part is the number of rounds without an attempt."""
    return -math.log(1.0 - uniform(stream, 0)) / rate
