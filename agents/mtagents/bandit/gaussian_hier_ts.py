"""Hierarchical Thompson sampling on a plain bandit, whose arms are unit vectors and so have a model each."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.base import TallyLearner
from mtagents.bandit.news import NUMBERS_AN_ARM, new_sent
from mtagents.bandit.tally import Tally, counts_waiting, credit, new_tally, record
from mtagents.core.exchange import (
    Communicating,
    Exchange,
    Sync,
    finish_exchange,
    is_free,
    new_exchange,
    note_rewards,
    senders,
    start_round,
)
from mtagents.core.learner import new_stream
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import FINITE, Ranges
from mtkernel import checks
from mtkernel.arrays import Floats, Streams
from mtkernel.jit import call, kernel
from mtkernel.random import normal

_PRIOR_MEAN = 0.5


@counts_waiting
class BanditGaussianHierState(NamedTuple):
    """The state of `BanditGaussianHierTS`."""

    tally: Tally
    precisions: Floats  # (arm,) of the posterior of μ, as of the latest exchange
    weighted: Floats  # its mean times its precision
    sent: Floats
    exchange: Exchange
    stream: Streams
    variance: float  # σ²
    spread: float  # σ₀²
    scale: float

    def act(self, round_: Round) -> None:
        if start_round(self.exchange, round_):
            _send(self)
        for player in active_players(round_):
            best, highest = 0, -math.inf
            for arm in range(round_.n_actions):
                mean, variance = _posterior(self, player, arm)
                if round_.delayed:
                    count = self.variance / variance
                    variance *= count / (count + credit(count, self.tally.waiting[player, arm]))
                draw = mean + self.scale * math.sqrt(variance) * normal(self.stream, 0)
                if draw > highest:
                    best, highest = arm, draw
            round_.actions[player] = best

    def update(self, round_: Round) -> bool:
        note_rewards(self.exchange, round_, NUMBERS_AN_ARM)
        for player in active_players(round_):
            arm, pulls, earned = record(self.tally, round_, player)
            if is_free(self.exchange):
                self.precisions[arm], self.weighted[arm] = _pooled(
                    self, arm, pulls - 1.0, earned - round_.rewards[player], pulls, earned
                )
        return False

    def ranges(self) -> Ranges:
        return {"precisions": (np.finfo(float).tiny, FINITE[1])}


@kernel
def _pooled(
    state: BanditGaussianHierState, arm: int, old_pulls: float, old_earned: float, pulls: float, earned: float
) -> tuple[float, float]:
    """The arm's `precisions` and `weighted` once one player's old pulls and earnings give way to its new ones."""
    old, new = state.variance + old_pulls * state.spread, state.variance + pulls * state.spread
    precision = state.precisions[arm] + (pulls - old_pulls) * state.variance / (old * new)
    return precision, state.weighted[arm] + (earned / new - old_earned / old)


@kernel
def _with_news(state: BanditGaussianHierState, player: int, arm: int) -> tuple[float, float]:
    own = state.tally.pulls[player, arm], state.tally.earned[player, arm]
    return _pooled(state, arm, state.sent[player, 0, arm], state.sent[player, 1, arm], *own)


@kernel
def _send(state: BanditGaussianHierState) -> None:
    tally, sent, numbers = state.tally, state.sent, 0
    for player in senders(state.exchange):
        for arm in range(len(state.precisions)):
            if tally.pulls[player, arm] != sent[player, 0, arm]:
                state.precisions[arm], state.weighted[arm] = _with_news(state, player, arm)
                sent[player, 0, arm], sent[player, 1, arm] = tally.pulls[player, arm], tally.earned[player, arm]
                numbers += NUMBERS_AN_ARM
    finish_exchange(state.exchange, numbers)


@kernel
def _posterior(state: BanditGaussianHierState, player: int, arm: int) -> tuple[float, float]:
    """The mean and variance of the player's mean reward, with μ integrated out."""
    precision, weighted = state.precisions[arm], state.weighted[arm]
    if not is_free(state.exchange):
        precision, weighted = _with_news(state, player, arm)
    inverse = 1.0 / (state.variance + state.tally.pulls[player, arm] * state.spread)
    share = state.variance * inverse  # of μ in the player's mean
    doubt = share / precision
    return doubt * weighted + state.spread * inverse * state.tally.earned[player, arm], share * (state.spread + doubt)


@kernel
def _write_means(state: BanditGaussianHierState, means: Floats) -> None:
    for player in range(means.shape[0]):
        for arm in range(means.shape[1]):
            means[player, arm] = _posterior(state, player, arm)[0]


class BanditGaussianHierTS(Communicating, TallyLearner):
    """`GaussianHierTS` (Hong, Kveton, Zaheer and Ghavamzadeh, 2022) where the K arms are the unit vectors.

    An arm has μ ~ N(½, `prior`²), and each player's mean is from N(μ, `spread`²). By default `spread` is 0.35 ε. A pull
    costs O(K). Give `noise` only for Gaussian rewards; others are modelled as having a variance of ¼.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        epsilon: float,
        *,
        spread: float | None = None,
        prior: float = 0.5,
        scale: float = 0.65,
        sync: Sync = None,
        noise: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, noise)
        usual, exchange = 0.35 * checks.real("epsilon", epsilon, 0.0, 1.0), new_exchange(self.n_players, sync)
        precisions = np.full(self.n_actions, checks.real("prior", prior, 1e-6, 1e6) ** -2)
        self.state = BanditGaussianHierState(
            tally=new_tally(self.shape, self.gaussian),
            precisions=precisions,
            weighted=_PRIOR_MEAN * precisions,
            sent=new_sent(exchange, self.shape),
            exchange=exchange,
            stream=new_stream(seed),
            variance=self.variance,
            spread=(usual if spread is None else checks.real("spread", spread, 0.0, 1e6)) ** 2,
            scale=checks.real("scale", scale, 0.0, 1e6),
        )

    def _estimates(self) -> Floats:
        call(_write_means, self.state, means := np.zeros(self.shape))
        return means
