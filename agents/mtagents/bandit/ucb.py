"""Ind-UCB: every player runs UCB1 alone."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.tally import Tally, new_tally, record
from mtagents.learner import BanditLearner, log_horizon
from mtagents.protocol import Desk, is_active
from mtkernel import checks
from mtkernel.arrays import Floats
from mtkernel.scans import first_largest


class IndUCBState(NamedTuple):
    tally: Tally
    bounds: Floats
    confidence: float

    def act(self, desk: Desk) -> None:
        for player in range(len(desk.actions)):
            if is_active(desk, player):
                desk.actions[player] = first_largest(self.bounds[player])

    def update(self, desk: Desk) -> bool:
        for player in range(len(desk.actions)):
            if is_active(desk, player):
                arm, pulls, earned = record(self.tally, desk, player)
                self.bounds[player, arm] = earned / pulls + math.sqrt(self.confidence / pulls)
        return False


class IndUCB(BanditLearner):
    """Each arm once, then the largest mean + √(c ln T / n) (Wang, 2024, section 2.2)."""

    def __init__(self, n_players: int, n_arms: int, horizon: int, *, c: float = 2.0) -> None:
        super().__init__(n_players, n_arms)
        confidence = checks.positive("c", c) * log_horizon(horizon)
        self.state = IndUCBState(new_tally(self.shape), np.full(self.shape, np.inf), confidence)
