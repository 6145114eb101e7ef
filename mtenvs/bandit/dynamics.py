"""The rules of a multi-player bandit."""

from typing import NamedTuple

from mtenvs.bandit.reward_log import RewardLog, draw_logged
from mtenvs.core import rules
from mtenvs.core.rewards import draw_noisy_reward
from mtenvs.core.rules import NEAR_OPTIMAL, OPTIMAL, SUBPAR, State
from mtkernel.arrays import Flags, Floats, Streams
from mtkernel.jit import kernel
from mtkernel.prefetch import prefetch


class BanditDynamics(NamedTuple):
    """A pull draws a reward with the mean of its player and arm, or resamples one of theirs from a log."""

    means: Floats  # (player, arm)
    best: Floats  # (player,) its largest mean
    subpar: Flags  # (arm,)
    concentration: float | None
    noise: float | None
    log: RewardLog | None = None

    def mean(self, state: State, copy: int, player: int, action: int) -> float:
        return self.means[player, action]

    def step(self, state: State, copy: int, player: int, action: int) -> tuple[float, float, int]:
        mean = rules.mean(self, state, copy, player, action)
        reward, gap = _draw(self, self.log, state.streams[copy], player, action, mean), self.best[player] - mean
        return reward, gap, OPTIMAL if gap == 0.0 else SUBPAR if self.subpar[action] else NEAR_OPTIMAL

    def prefetch_pull(self, player: int, action: int) -> None:
        prefetch(self.means[player], action)


@kernel
def _draw(
    dynamics: BanditDynamics, log: RewardLog | None, streams: Streams, player: int, arm: int, mean: float
) -> float:
    if log is None:
        return draw_noisy_reward(streams, player, mean, dynamics.concentration, dynamics.noise)
    return draw_logged(log, streams, player, arm)
