"""RobustAgg-Agnostic (Wang, 2024, A.6): Corral (Agarwal et al., 2017) over RobustAgg at a grid of ε."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.robustagg import Bounds, new_bounds, observe, propose, refresh
from mtagents.learner import BanditLearner, log_horizon, new_stream
from mtagents.protocol import Desk, is_active
from mtkernel import checks
from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import kernel
from mtkernel.random import uniform


class CorralState(NamedTuple):
    bounds: Bounds
    proposals: Ints  # (learner, player)
    weights: Floats  # p
    chances: Floats  # p̄, which mixes in a little of the uniform distribution
    rates: Floats  # η
    thresholds: Floats  # ρ
    leader: Ints  # (1,) the learner that plays the coming round
    stream: Streams
    confidence: float
    mixing: float  # γ
    rate_growth: float  # β

    def act(self, desk: Desk) -> None:
        propose(self.bounds, self.leader[0], desk, desk.actions)

    def update(self, desk: Desk) -> bool:
        leader, loss, anyone = self.leader[0], 0.0, False
        for player in range(len(desk.actions)):
            if is_active(desk, player):
                self.proposals[leader, player] = desk.actions[player]
                loss, anyone = loss + 1.0 - desk.rewards[player], True
        if not anyone:
            return False
        importance = 1.0 / self.chances[leader]
        for learner in range(len(self.weights)):
            if learner != leader:
                propose(self.bounds, learner, desk, self.proposals[learner])
            observe(self.bounds, learner, desk, self.proposals[learner], importance * (learner == leader))
        log_barrier_step(self.weights, self.rates, leader, loss * importance)
        level = uniform(self.stream, 0)
        for learner in range(len(self.weights)):
            chance = (1.0 - self.mixing) * self.weights[learner] + self.mixing / len(self.weights)
            self.chances[learner] = chance
            if 1.0 / chance > self.thresholds[learner]:
                _restart(self, learner)
            if level >= 0.0:
                self.leader[0] = learner
            level -= chance
        return False


@kernel
def log_barrier_step(weights: Floats, rates: Floats, loser: int, loss: float) -> None:
    """Set pⱼ to 1 / (1/pⱼ + ηⱼ(ℓⱼ − λ)), with the λ that keeps their sum at 1. Only `loser` has a loss."""
    low, high = 0.0, loss
    for learner in range(len(weights)):
        weights[learner] = 1.0 / weights[learner] + rates[learner] * loss * (learner == loser)
        high = min(high, weights[learner] / rates[learner])  # stay below the first pole
    shift = 0.0
    for _ in range(200):
        excess, slope = -1.0, 0.0
        for learner in range(len(weights)):
            weight = 1.0 / (weights[learner] - rates[learner] * shift)
            excess += weight
            slope += rates[learner] * weight * weight
        if abs(excess) < 1e-12:
            break
        low, high = (low, shift) if excess > 0.0 else (shift, high)
        shift -= excess / slope
        if not low < shift < high:
            shift = 0.5 * (low + high)
    for learner in range(len(weights)):
        weights[learner] = 1.0 / (weights[learner] - rates[learner] * shift)


@kernel
def _restart(state: CorralState, learner: int) -> None:
    bounds = state.bounds
    state.thresholds[learner] = 2.0 / state.chances[learner]
    state.rates[learner] *= state.rate_growth
    bounds.confidence[learner] = state.confidence * state.thresholds[learner]
    for arm in range(bounds.pulls.shape[1]):
        bounds.pooled_pulls[learner, arm] = bounds.pooled_earned[learner, arm] = 0.0
        for player in range(bounds.pulls.shape[2]):
            bounds.pulls[learner, arm, player] = bounds.earned[learner, arm, player] = 0.0
        refresh(bounds, learner, arm)


class RobustAggAgnostic(BanditLearner):
    """Needs no ε. Its guarantee is asymptotic: at practical horizons it is weak."""

    def __init__(self, n_players: int, n_arms: int, horizon: int, *, c: float = 2.0, seed: int | None = None) -> None:
        super().__init__(n_players, n_arms)
        confidence = checks.positive("c", c) * log_horizon(horizon)
        count = math.ceil(math.log2(self.n_players * horizon)) + 1
        stream = new_stream(seed)
        self.state = CorralState(
            bounds=new_bounds(self.shape, np.logspace(0, count - 1, count, base=0.5), confidence * 2 * count),
            proposals=np.zeros((count, self.n_players), np.int64),
            weights=np.full(count, 1 / count),
            chances=np.full(count, 1 / count),
            rates=np.full(count, 1 / (self.n_players * math.sqrt(horizon))),
            thresholds=np.full(count, 2.0 * count),
            leader=np.array([int(stream[0]) % count], np.int64),
            stream=stream,
            confidence=confidence,
            mixing=1 / horizon,
            rate_growth=math.exp(1 / log_horizon(horizon)),
        )
