"""The turns view: one step is one player's move, so any single-agent library can train on it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mtenvs.core.world import play_turn, whose_turn
from mtenvs.interfaces.face import EpisodeOver
from mtenvs.interfaces.single import SingleEnv
from mtkernel.checks import index
from mtkernel.jit import bind, kernel


class TurnsEnv(SingleEnv):
    by_turns = True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.running:
            raise EpisodeOver
        reward, regret, over, player, state = self._play(index("action", action, self.problem.n_actions))
        self.running = not over
        rewards = np.empty(1)
        rewards[0] = reward
        info = {"regret": regret, "rewards": rewards}
        if self._episodic:
            return np.array((player, state)), reward, over, False, info
        return player, reward, False, over, info

    def _observe(self) -> Any:
        player, state = whose_turn(self.world.table, 0)
        return np.array((player, state)) if self._episodic else int(player)

    @cached_property
    def _play(self) -> Callable[[int], tuple[float, float, bool, int, int]]:
        return bind(_turn, self.world, then=(0,))


@kernel
def _turn(world: Any, action: int) -> tuple[float, float, bool, int, int]:
    reward, regret, over = play_turn(world, 0, action)
    player, state = whose_turn(world.table, 0)
    return reward, regret, over, player, state
