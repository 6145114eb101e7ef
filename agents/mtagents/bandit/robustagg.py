"""RobustAgg (Wang, 2024, Algorithms 1 and 6): UCB on a weighted mean of own and others' rewards."""

from typing import NamedTuple

import numpy as np

from mtagents.bandit.base import TallyLearner
from mtagents.bandit.bounds import Bounds, new_bounds, note_pull, observe, propose, share
from mtagents.bandit.news import NUMBERS_AN_ARM
from mtagents.core.exchange import (
    Communicating,
    Exchange,
    Sync,
    finish_exchange,
    new_exchange,
    note_rewards,
    start_round,
)
from mtagents.core.learner import log_horizon
from mtagents.core.protocol import Round, active_players
from mtkernel import checks
from mtkernel.arrays import Floats
from mtkernel.jit import rolled


@rolled
class RobustAggState(NamedTuple):
    """The state of `RobustAgg`."""

    bounds: Bounds
    exchange: Exchange

    def act(self, round_: Round) -> None:
        if start_round(self.exchange, round_):
            finish_exchange(self.exchange, share(self.bounds, 0, self.exchange))
        propose(self.bounds, 0, round_, round_.actions)

    def update(self, round_: Round) -> bool:
        note_rewards(self.exchange, round_, NUMBERS_AN_ARM)
        observe(self.bounds, 0, round_, round_.actions, 1.0)
        return False

    def count_waiting(self, round_: Round, change: float) -> None:
        waiting = self.bounds.waiting
        for player in active_players(round_):
            if waiting[player, round_.actions[player]] + change >= 0.0:
                waiting[player, round_.actions[player]] += change
                waiting[-1, round_.actions[player]] += change
                note_pull(self.bounds.reach, self.bounds.tree, round_.actions[player])

    def forget_waiting(self, round_: Round) -> None:
        for cell in range(self.bounds.waiting.size):
            self.bounds.waiting.flat[cell] = 0.0


class BoundsLearner(Communicating, TallyLearner):
    """A learner whose state has `bounds` and an `exchange`."""

    def _estimates(self, learner: int = 0) -> Floats:
        bounds, arms = self.state.bounds, slice(self.state.bounds.reach[0] + 1)
        own, sent = bounds.by_player[learner, ..., arms], bounds.sent[learner, ..., arms]
        pooled = bounds.pooled_pulls[learner, arms], bounds.pooled_earned[learner, arms]
        return self._shared_means(own, sent, pooled, bounds.epsilon[learner])


class RobustAgg(BoundsLearner):
    """UCB on a weighted mean of a player's own and the others' rewards, given ε (Wang, 2024, Algorithms 1 and 6).

    The weight makes the confidence interval as narrow as it can be, if the others' means may be off by `epsilon`.
    `c` scales the squared widths. The default of 2 is the paper's "Adapted" form, and the proof has 832. Gaussian
    `noise` σ multiplies it by 4σ². `sync` limits communication to an exchange every so many rounds, or to "adaptive"
    ones.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        horizon: int,
        epsilon: float,
        *,
        c: float = 2.0,
        sync: Sync = None,
        noise: float | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, noise)
        dissimilarity = np.array([checks.real("epsilon", epsilon, 0.0, 1.0)])
        confidence = 4 * self.variance * checks.positive("c", c) * log_horizon(horizon)
        exchange = new_exchange(self.n_players, sync)
        bounds = new_bounds(self.shape, dissimilarity, confidence, exchange, self.gaussian)
        self.state = RobustAggState(bounds, exchange)


class NaiveAgg(RobustAgg):
    """`RobustAgg` at ε = 0. It pools all rewards as if the players were the same."""

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        horizon: int,
        *,
        c: float = 2.0,
        sync: Sync = None,
        noise: float | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, horizon, 0.0, c=c, sync=sync, noise=noise)
