"""The rules of a multi-player bandit. A player observes 1 when active and 0 when idle."""

from typing import NamedTuple

import numpy as np

from mtenvs.bandit.schedules import Schedule, mark_active
from mtenvs.core.world import NOBODY, Table, advance, draw_reward, first_acting, tick
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel
from mtkernel.random import below


class BanditWorld(NamedTuple):
    table: Table
    means: Floats
    gaps: Floats
    classes: np.ndarray
    schedule: Schedule
    horizon: int
    concentration: float
    logged: Floats  # empty unless rewards are resampled from a log
    spans: Ints

    def begin(self, copy: int) -> None:
        _call_players(self, copy)

    def move(self, copy: int, player: int, action: int) -> tuple[float, float, int]:
        streams = self.table.streams[copy]
        if len(self.logged):
            start, stop = self.spans[player, action, 0], self.spans[player, action, 1]
            reward = self.logged[start + below(streams, player, stop - start)]
        else:
            reward = draw_reward(streams, player, self.means[player, action], self.concentration)
        return reward, self.gaps[player, action], self.classes[player, action]

    def advance(self, copy: int) -> bool:
        over = tick(self.table, copy, self.horizon)
        if self.schedule.changes and not over:
            _call_players(self, copy)
        return over

    def next_turn(self, copy: int, player: int) -> int:
        if not self.schedule.changes and player + 1 < len(self.means):
            return player + 1
        player = first_acting(self.table, copy, player + 1)
        while player == NOBODY and not advance(self, copy):
            player = first_acting(self.table, copy, 0)
        return player


@kernel
def _call_players(world: BanditWorld, copy: int) -> None:
    table = world.table
    mark_active(world.schedule, table.clock[copy], table.streams[copy], table.observations[copy])
