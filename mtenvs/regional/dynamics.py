"""The rules of a regional bandit, a game for one player."""

from typing import NamedTuple

from mtenvs.core import rules
from mtenvs.core.rewards import draw_reward
from mtenvs.core.rules import NEAR_OPTIMAL, OPTIMAL, SUBPAR, State
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel
from mtkernel.random import normal
from mtkernel.scans import first_largest, read_off


class Arms(NamedTuple):
    """The arms' means in one round, and how they drift."""

    means: Floats
    now: Ints  # (2,) the round of `means`, and its best arm
    groups: Ints  # (arm,)
    curves: Floats  # (arm, grid)
    phases: Floats  # (group,) in [0, 2): θ rises to 1, then falls
    speeds: Floats  # (group,) empty without drift


@kernel
def move_to(arms: Arms, round_: int) -> None:
    """Bring the means to a round, unless they are there already."""
    if len(arms.speeds) and arms.now[0] != round_:
        for arm in range(len(arms.means)):
            phase = arms.phases[arms.groups[arm]] + round_ * arms.speeds[arms.groups[arm]]
            arms.means[arm] = read_off(arms.curves[arm], 1.0 - abs(phase - 2.0 * int(0.5 * phase) - 1.0))
        arms.now[0], arms.now[1] = round_, first_largest(arms.means)


@kernel
def list_best(arms: Arms, best: Ints) -> None:
    """Write the best arm of each round."""
    for round_ in range(len(best)):
        move_to(arms, round_)
        best[round_] = arms.now[1]


class RegionalDynamics(NamedTuple):
    """A pull draws a reward around the arm's mean in that round."""

    arms: Arms
    period: int
    bernoulli: bool
    noise: float

    def mean(self, state: State, copy: int, player: int, action: int) -> float:
        move_to(self.arms, state.clock[copy] % self.period if self.period > 1 else 0)
        return self.arms.means[action]

    def step(self, state: State, copy: int, player: int, action: int) -> tuple[float, float, int]:
        arms, streams = self.arms, state.streams[copy]
        mean, best = rules.mean(self, state, copy, player, action), arms.now[1]
        reward = draw_reward(streams, 0, mean, None) if self.bernoulli else mean + self.noise * normal(streams, 0)
        gap, in_best_group = arms.means[best] - mean, arms.groups[action] == arms.groups[best]
        return reward, gap, OPTIMAL if gap == 0.0 else NEAR_OPTIMAL if in_best_group else SUBPAR
