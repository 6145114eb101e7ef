"""RobustAgg (Wang, 2024, Algorithms 1 and 6): UCB on a weighted mean of own and others' rewards."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.learner import BanditLearner, log_horizon
from mtagents.protocol import Desk, is_active
from mtkernel import checks
from mtkernel.arrays import Flags, Floats, Ints
from mtkernel.jit import kernel


class Bounds(NamedTuple):
    """The upper bounds of one or more RobustAgg learners. Players come last, so loops over them vectorise."""

    pulls: Floats  # (learner, arm, player)
    earned: Floats
    upper: Floats
    pooled_pulls: Floats  # (learner, arm)
    pooled_earned: Floats
    epsilon: Floats  # (learner,)
    confidence: Floats  # (learner,) c ln T
    stale: Flags  # (arm,)
    highest: Floats  # (player,) scratch


def new_bounds(shape: tuple[int, int], epsilon: Floats, confidence: float) -> Bounds:
    n_players, n_arms = shape
    checks.within_limit("learners × players × arms", len(epsilon) * n_players * n_arms)
    pulls, earned, upper = (np.zeros((len(epsilon), n_arms, n_players)) for _ in range(3))
    pooled = np.zeros((len(epsilon), n_arms))
    confidences, stale = np.full(len(epsilon), confidence), np.zeros(n_arms, bool)
    bounds = Bounds(pulls, earned, upper, pooled, pooled.copy(), epsilon, confidences, stale, np.zeros(n_players))
    for learner, dissimilarity in enumerate(epsilon):
        upper[learner] = weight_and_width(1.0, 1.0, confidence, dissimilarity)[1]
    return bounds


@kernel
def weight_and_width(own: float, others: float, confidence: float, epsilon: float) -> tuple[float, float]:
    """The λ that minimises √(confidence (λ²/own + (1−λ)²/others)) + (1−λ)ε, and that minimum (A.8)."""
    slack = max(confidence - epsilon * epsilon * own, 0.0)
    inverse_root = 1.0 / math.sqrt(confidence * own + others * slack)
    weight = own / (own + others) * (1.0 + epsilon * others * inverse_root) if slack > 0.0 else 1.0
    return weight, confidence * inverse_root + (1.0 - weight) * epsilon


@kernel
def propose(bounds: Bounds, learner: int, desk: Desk, arms: Ints) -> None:
    """Each active player's first arm with the largest bound."""
    start, stop = 0, len(arms)
    while start < stop and not is_active(desk, start):
        start += 1
    while start < stop and not is_active(desk, stop - 1):
        stop -= 1
    highest, chosen = bounds.highest[start:stop], arms[start:stop]
    for place in range(len(chosen)):
        highest[place] = -math.inf
    for arm in range(desk.n_actions):
        upper = bounds.upper[learner, arm, start:stop]
        for place in range(len(chosen)):
            chosen[place] += (upper[place] > highest[place]) * (arm - chosen[place])
            highest[place] = max(highest[place], upper[place])


@kernel
def observe(bounds: Bounds, learner: int, desk: Desk, arms: Ints, reward_weight: float) -> None:
    for player in range(len(arms)):
        if is_active(desk, player):
            arm, reward = arms[player], desk.rewards[player] * reward_weight
            bounds.pulls[learner, arm, player] += 1.0
            bounds.earned[learner, arm, player] += reward
            bounds.pooled_pulls[learner, arm] += 1.0
            bounds.pooled_earned[learner, arm] += reward
            bounds.stale[arm] = True
    for arm in range(desk.n_actions):
        if bounds.stale[arm]:
            bounds.stale[arm] = False
            refresh(bounds, learner, arm)


@kernel
def refresh(bounds: Bounds, learner: int, arm: int) -> None:
    pulls, earned, upper = bounds.pulls[learner, arm], bounds.earned[learner, arm], bounds.upper[learner, arm]
    pooled_pulls, pooled_earned = bounds.pooled_pulls[learner, arm], bounds.pooled_earned[learner, arm]
    confidence, epsilon = bounds.confidence[learner], bounds.epsilon[learner]
    for player in range(len(pulls)):
        own, others = max(pulls[player], 1.0), max(pooled_pulls - pulls[player], 1.0)
        weight, width = weight_and_width(own, others, confidence, epsilon)
        theirs = pooled_earned - earned[player]
        upper[player] = (weight * earned[player] * others + (1.0 - weight) * theirs * own) / (own * others) + width


class RobustAggState(NamedTuple):
    bounds: Bounds

    def act(self, desk: Desk) -> None:
        propose(self.bounds, 0, desk, desk.actions)

    def update(self, desk: Desk) -> bool:
        observe(self.bounds, 0, desk, desk.actions, 1.0)
        return False


class RobustAgg(BanditLearner):
    """The default c = 2 is the paper's "Adapted" form; the proof has c = 832."""

    def __init__(self, n_players: int, n_arms: int, horizon: int, epsilon: float, *, c: float = 2.0) -> None:
        super().__init__(n_players, n_arms)
        dissimilarity = np.array([checks.real("epsilon", epsilon, 0.0, 1.0)])
        confidence = checks.positive("c", c) * log_horizon(horizon)
        self.state = RobustAggState(new_bounds(self.shape, dissimilarity, confidence))


class NaiveAgg(RobustAgg):
    """RobustAgg at ε = 0: pools all rewards as if the players were the same."""

    def __init__(self, n_players: int, n_arms: int, horizon: int, *, c: float = 2.0) -> None:
        super().__init__(n_players, n_arms, horizon, 0.0, c=c)
