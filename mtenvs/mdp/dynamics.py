"""The rules of a layered MDP. A player observes its state's number, and the last number is the end."""

from typing import NamedTuple

import numpy as np

from mtenvs.core.rewards import draw_reward
from mtenvs.core.rules import State
from mtenvs.mdp.values import Model, row_of
from mtkernel.arrays import Floats
from mtkernel.jit import kernel
from mtkernel.random import uniform


class MDPDynamics(NamedTuple):
    """An action draws a reward and the player's next state."""

    model: Model
    start: Floats
    gaps: Floats  # (player, state, action)
    classes: np.ndarray
    concentration: float | None

    def reset(self, state: State, copy: int) -> None:
        for player in range(state.observations.shape[1]):
            state.observations[copy, player] = _pick(self.start, uniform(state.streams[copy], player))

    def mean(self, state: State, copy: int, player: int, action: int) -> float:
        return -self.gaps[player, state.observations[copy, player], action]

    def step(self, state: State, copy: int, player: int, action: int) -> tuple[float, float, int]:
        streams, here = state.streams[copy], state.observations[copy, player]
        reward = draw_reward(streams, player, self.model.rewards[player, here, action], self.concentration)
        start, stop = row_of(self.model, player, here, action)
        edge = start + _pick(self.model.chances[start:stop], uniform(streams, player))
        state.observations[copy, player] = self.model.successors[edge]
        return reward, self.gaps[player, here, action], self.classes[player, here, action]


@kernel
def _pick(chances: Floats, level: float) -> int:
    place = 0
    for passed in range(len(chances) - 1):
        level -= chances[passed]
        place += level >= 0.0
    return place
