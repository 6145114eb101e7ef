"""The rules of a regional bandit, a game for one player."""

from typing import NamedTuple

from mtenvs.core.world import NEAR_OPTIMAL, NOBODY, OPTIMAL, SUBPAR, Table, advance, draw_reward, tick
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
    if len(arms.speeds) and arms.now[0] != round_:
        for arm in range(len(arms.means)):
            phase = arms.phases[arms.groups[arm]] + round_ * arms.speeds[arms.groups[arm]]
            arms.means[arm] = read_off(arms.curves[arm], 1.0 - abs(phase - 2.0 * int(0.5 * phase) - 1.0))
        arms.now[0], arms.now[1] = round_, first_largest(arms.means)


@kernel
def list_best(arms: Arms, best: Ints) -> None:
    for round_ in range(len(best)):
        move_to(arms, round_)
        best[round_] = arms.now[1]


class RegionalWorld(NamedTuple):
    table: Table
    arms: Arms
    horizon: int
    period: int
    bernoulli: bool
    noise: float

    def begin(self, copy: int) -> None:
        self.table.observations[copy, 0] = 1

    def move(self, copy: int, player: int, action: int) -> tuple[float, float, int]:
        arms, streams = self.arms, self.table.streams[copy]
        move_to(arms, self.table.clock[copy] % self.period if self.period > 1 else 0)
        mean, best = arms.means[action], arms.now[1]
        reward = draw_reward(streams, 0, mean, 0.0) if self.bernoulli else mean + self.noise * normal(streams, 0)
        gap = arms.means[best] - mean
        return (
            reward,
            gap,
            OPTIMAL if gap == 0.0 else NEAR_OPTIMAL if arms.groups[action] == arms.groups[best] else SUBPAR,
        )

    def advance(self, copy: int) -> bool:
        return tick(self.table, copy, self.horizon)

    def next_turn(self, copy: int, player: int) -> int:
        return NOBODY if player != NOBODY and advance(self, copy) else 0
