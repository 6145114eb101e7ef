"""Ind-UCB: every player runs UCB1 alone."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.base import TallyLearner
from mtagents.bandit.tally import Tally, counts_waiting, credit, new_tally, record
from mtagents.bandit.tournament import new_winners, play_all, replay
from mtagents.core.learner import log_horizon
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import UNBOUNDED, Ranges
from mtkernel import checks
from mtkernel.arrays import Floats, Ints, Players
from mtkernel.jit import kernel, unsigned
from mtkernel.scans import first_largest

_FEW_ARMS = 16


class Ranking(NamedTuple):
    """A tournament among each player's bounds, which begins once none of them is infinite."""

    winners: Players
    untried: Ints  # (player,) No earlier arm has an infinite bound.

    def unsaved(self) -> tuple[str, ...]:
        return self._fields

    def rederive(self) -> None:
        self.untried[:] = 0


@counts_waiting
class IndUCBState(NamedTuple):
    """The state of `IndUCB`. With few arms it has no `ranking`, because a scan is then quicker."""

    tally: Tally
    bounds: Floats
    ranking: Ranking | None
    confidence: float

    def ranges(self) -> Ranges:
        return {"bounds": UNBOUNDED}

    def act(self, round_: Round) -> None:
        for player in active_players(round_):
            round_.actions[player] = _leader(self.ranking, player, self.bounds[player])

    def update(self, round_: Round) -> bool:
        for player in active_players(round_):
            arm, pulls, earned = record(self.tally, round_, player)
            if round_.delayed:
                _bound_with_waiting(self, player, arm)
            else:
                self.bounds[player, arm] = earned / pulls + math.sqrt(self.confidence / pulls)
            _rerank(self.ranking, player, self.bounds[player], arm)
        return False

    def waiting_changed(self, player: int, arm: int, change: float) -> None:
        _bound_with_waiting(self, player, arm)
        _rerank(self.ranking, player, self.bounds[player], arm)


@kernel
def _leader(ranking: Ranking | None, player: int, bounds: Floats) -> int:
    if ranking is None:
        return first_largest(bounds)
    if ranking.untried[player] < len(bounds):
        arm = ranking.untried[player]
        while arm < len(bounds) and bounds[unsigned(arm)] != math.inf:
            arm += 1
        ranking.untried[player] = arm
        if arm < len(bounds):
            return arm
        play_all(bounds, ranking.winners[player])
    return ranking.winners[player, 1]


@kernel
def _rerank(ranking: Ranking | None, player: int, bounds: Floats, arm: int) -> None:
    if ranking is None:
        return
    if bounds[arm] == math.inf:
        ranking.untried[player] = min(ranking.untried[player], arm)
    elif ranking.untried[player] == len(bounds):
        replay(bounds, ranking.winners[player], arm)


@kernel
def _bound_with_waiting(state: IndUCBState, player: int, arm: int) -> None:
    """Until its first reward, an arm has the highest possible mean."""
    pulls = state.tally.pulls[player, arm]
    mean = state.tally.earned[player, arm] / pulls if pulls > 0.0 else 1.0
    count = pulls + credit(pulls, state.tally.waiting[player, arm])
    state.bounds[player, arm] = mean + math.sqrt(state.confidence / count) if count > 0.0 else math.inf


class IndUCB(TallyLearner):
    """UCB1, each player alone (Wang, 2024, section 2.2).

    A player pulls each arm once, and then the one with the largest mean + √(`c` ln T / n), where T is the `horizon`.
    Gaussian `noise` σ multiplies the root by 2σ.
    """

    def __init__(
        self, n_players: int, n_arms: int, horizon: int, *, c: float = 2.0, noise: float | None = None
    ) -> None:
        super().__init__(n_players, n_arms, noise)
        confidence = 4 * self.variance * checks.positive("c", c) * log_horizon(horizon)
        ranking = Ranking(new_winners(self.shape), np.zeros(self.n_players, np.int64)) if n_arms > _FEW_ARMS else None
        tally = new_tally(self.shape, self.gaussian)
        self.state = IndUCBState(tally, np.full(self.shape, np.inf), ranking, confidence)
