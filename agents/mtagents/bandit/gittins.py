"""An approximation of the finite-horizon Gittins index (Gittins, 1979; Lai, 1987), each player alone."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.base import TallyLearner
from mtagents.bandit.tally import Tally, counts_waiting, credit, new_tally, record
from mtagents.bandit.tournament import beats, play_all, replay
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import Ranges
from mtkernel import checks, limits
from mtkernel.arrays import Floats, Ints, Players
from mtkernel.jit import kernel

_PAYBACK = 20.0  # The bonus is small until the rounds left outnumber an arm's pulls by this factor.
_FIRST_SIZE = 16
_ARM, _OPEN, _SIZE = range(3)


@counts_waiting
class GittinsState(NamedTuple):
    """The state of `IndGittins`.

    An index falls as time runs out, so an earlier value is a ceiling on it, and a tournament ranks those. The ceiling
    is 0 for two kinds of arm: the latest choice, whose index is always worked out, and those that are not open yet.
    """

    tally: Tally
    rounds: Ints  # (player,) its own, since the horizon last ran out
    ceilings: Floats  # (player, arm)
    winners: Players
    # (player, 3) its latest choice, the number of open arms, and the number in the tournament. Later arms are untried
    # like the last open one, so they lose to it.
    places: Ints
    horizon: int

    def unsaved(self) -> tuple[str, ...]:
        return ("ceilings", "winners", "places")

    def ranges(self) -> Ranges:
        return {"rounds": (0, self.horizon)}

    def rederive(self) -> None:
        self.places[:] = 0, self.ceilings.shape[1], 0

    def act(self, round_: Round) -> None:
        for player in active_players(round_):
            own, winners = self.places[player], self.winners[player]
            chosen = own[_ARM]
            if self.rounds[player] == self.horizon:
                self.rounds[player] = own[_SIZE] = 0
            if own[_SIZE] < own[_OPEN]:
                own[_SIZE] = min(max(4 * own[_OPEN], _FIRST_SIZE), round_.n_actions)
                for arm in range(own[_OPEN]):
                    self.ceilings[player, arm] = 0.0 if arm == chosen else math.inf
                play_all(self.ceilings[player, : own[_SIZE]], winners)
            self.rounds[player] += 1
            ceilings, left = self.ceilings[player, : own[_SIZE]], self.horizon - self.rounds[player]
            highest = _index(self.tally, player, chosen, left, round_.delayed)
            while beats(ceilings[winners[1]], winners[1], highest, chosen):
                arm = np.int64(winners[1])  # type: ignore[assignment]
                index = _index(self.tally, player, arm, left, round_.delayed)
                if beats(index, arm, highest, chosen):
                    ceilings[chosen] = highest
                    replay(ceilings, winners, chosen)
                    chosen, highest, index = arm, index, 0.0
                ceilings[arm] = index
                replay(ceilings, winners, arm)
            round_.actions[player] = own[_ARM] = chosen

    def update(self, round_: Round) -> bool:
        for player in active_players(round_):
            arm = record(self.tally, round_, player)[0]
            _note_change(self.ceilings[player], self.winners[player], self.places[player], arm)
        return False

    def waiting_changed(self, player: int, arm: int, change: float) -> None:
        _note_change(self.ceilings[player], self.winners[player], self.places[player], arm)


@kernel
def _note_change(ceilings: Floats, winners: Players, own: Ints, arm: int) -> None:
    """Lift this arm's ceiling, and open the arms up to the next one."""
    stop = min(arm + 2, len(ceilings))
    for other in range(min(arm + (arm == own[_ARM]), own[_OPEN]), stop):
        if other == arm or other >= own[_OPEN]:
            ceilings[other] = math.inf
            if other < own[_SIZE]:
                replay(ceilings[: own[_SIZE]], winners, other)
    own[_OPEN] = max(own[_OPEN], stop)


@kernel
def _index(tally: Tally, player: int, arm: int, left: int, delayed: bool) -> float:
    pulls = tally.pulls[player, arm]
    mean = (tally.earned[player, arm] + 1.0) / (pulls + 2.0)
    count = pulls + 2.0 + (credit(pulls, tally.waiting[player, arm]) if delayed else 0.0)
    level = math.log(1.0 + left / (_PAYBACK * count)) / count
    return (mean + level + math.sqrt(level * (level + 2.0 * mean * (1.0 - mean)))) / (1.0 + 2.0 * level)


class IndGittins(TallyLearner):
    """Approximate Gittins indices for a finite `horizon` and uniform priors, each player alone.

    An arm's Beta posterior has mean μ and pseudo-count n, and m of the player's rounds are left after this one. Its
    index is the largest q with n (q − μ)² ≤ 2 q (1 − q) ln(1 + m / 20n), and the largest index plays. The bonus
    fades with m / n, as in Lai (1987). Past the horizon, m starts again. It refuses Gaussian `noise`.
    """

    def __init__(self, n_players: int, n_arms: int, horizon: int, *, noise: float | None = None) -> None:
        super().__init__(n_players, n_arms, noise)
        self._refuse_gaussian()
        horizon, rounds = checks.whole("horizon", horizon, 1, limits.MAX_ROUNDS), np.zeros(self.n_players, np.int64)
        ceilings, places = np.zeros(self.shape), np.full((self.n_players, 3), (0, 1, 0), np.int64)
        winners = np.zeros((self.n_players, 2 * self.n_actions), np.uint32)
        self.state = GittinsState(new_tally(self.shape), rounds, ceilings, winners, places, horizon)
