"""The rules of a multi-player bandit."""

from typing import NamedTuple

import numpy as np

from mtenvs.bandit.reward_log import RewardLog, draw_logged
from mtenvs.core.rewards import draw_noisy_reward
from mtenvs.core.rules import NEAR_OPTIMAL, OPTIMAL, SUBPAR, State
from mtkernel.arrays import Flags, Floats
from mtkernel.prefetch import prefetch


class BanditDynamics(NamedTuple):
    """A pull draws a reward with the mean of its player and arm."""

    means: Floats  # (player, arm)
    gaps: Floats
    classes: np.ndarray
    concentration: float | None
    noise: float | None

    def step(self, state: State, copy: int, player: int, action: int) -> tuple[float, float, int]:
        mean = self.means[player, action]
        reward = draw_noisy_reward(state.streams[copy], player, mean, self.concentration, self.noise)
        return reward, self.gaps[player, action], self.classes[player, action]


class LeanDynamics(NamedTuple):
    """The same without tables of gaps and classes, so that a large instance, or thousands, fit in the CPU's cache."""

    means: Floats  # (player, arm)
    best: Floats  # (player,)
    subpar: Flags  # (arm,)
    concentration: float | None
    noise: float | None

    def step(self, state: State, copy: int, player: int, action: int) -> tuple[float, float, int]:
        mean = self.means[player, action]
        reward = draw_noisy_reward(state.streams[copy], player, mean, self.concentration, self.noise)
        gap = self.best[player] - mean
        return reward, gap, OPTIMAL if gap == 0.0 else SUBPAR if self.subpar[action] else NEAR_OPTIMAL

    def prefetch_pull(self, player: int, action: int) -> None:
        prefetch(self.means[player], action)


class LogDynamics(NamedTuple):
    """A pull resamples a logged reward of its player and arm."""

    log: RewardLog
    gaps: Floats  # (player, arm)
    classes: np.ndarray

    def step(self, state: State, copy: int, player: int, action: int) -> tuple[float, float, int]:
        reward = draw_logged(self.log, state.streams[copy], player, action)
        return reward, self.gaps[player, action], self.classes[player, action]
