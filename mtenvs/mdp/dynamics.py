"""The rules of a layered MDP. A player observes its state's number; the last number is the end."""

from typing import NamedTuple

import numpy as np

from mtenvs.core.world import NOBODY, Table, draw_reward, first_acting
from mtenvs.mdp.values import Model, row_of
from mtkernel.arrays import Floats
from mtkernel.jit import kernel
from mtkernel.random import uniform


class MDPWorld(NamedTuple):
    table: Table
    model: Model
    start: Floats
    gaps: Floats
    classes: np.ndarray
    horizon: int
    concentration: float

    def begin(self, copy: int) -> None:
        for player in range(self.table.observations.shape[1]):
            self.table.observations[copy, player] = _pick(self.start, uniform(self.table.streams[copy], player))

    def move(self, copy: int, player: int, action: int) -> tuple[float, float, int]:
        streams, state = self.table.streams[copy], self.table.observations[copy, player]
        reward = draw_reward(streams, player, self.model.rewards[player, state, action], self.concentration)
        start, stop = row_of(self.model, player, state, action)
        edge = start + _pick(self.model.chances[start:stop], uniform(streams, player))
        self.table.observations[copy, player] = self.model.successors[edge]
        return reward, self.gaps[player, state, action], self.classes[player, state, action]

    def advance(self, copy: int) -> bool:
        self.table.clock[copy] += 1
        over = self.table.clock[copy] == self.horizon
        self.table.spent[copy] += over
        return over

    def next_turn(self, copy: int, player: int) -> int:
        # A player finishes its episode before the next begins, so that rewards follow their causes.
        player = first_acting(self.table, copy, max(player, 0))
        self.table.spent[copy] += player == NOBODY
        return player


@kernel
def _pick(chances: Floats, level: float) -> int:
    place = 0
    for passed in range(len(chances) - 1):
        level -= chances[passed]
        place += level >= 0.0
    return place
