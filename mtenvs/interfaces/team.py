"""The team view: one step is one round, with an action from every player."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mtenvs.core.world import play_round
from mtenvs.interfaces.face import EpisodeOver
from mtenvs.interfaces.single import SingleEnv
from mtkernel.arrays import Floats, Ints
from mtkernel.checks import copy_into
from mtkernel.jit import bind, kernel
from mtkernel.scans import all_within


class TeamEnv(SingleEnv):
    def __init__(self, problem: str, render_mode: str | None = None, **arguments: Any) -> None:
        super().__init__(problem, render_mode, **arguments)
        self._actions = np.zeros(self.problem.n_players, np.int64)
        self._rewards = np.zeros(self.problem.n_players)

    def step(self, action: Any) -> tuple[Ints, float, bool, bool, dict[str, Any]]:
        if not self.running:
            raise EpisodeOver
        copy_into(self._actions, "action", action)
        valid, reward, regret, over = self._play()
        if not valid:
            raise self._refuse(self._actions)
        self.running = not over
        info = {"regret": regret, "rewards": self._rewards.copy()}
        return self._observations.copy(), reward, over and self._episodic, over and not self._episodic, info

    def _observe(self) -> Ints:
        return self._observations.copy()

    @cached_property
    def _observations(self) -> Ints:
        return self.world.table.observations[0]

    @cached_property
    def _play(self) -> Callable[[], tuple[bool, float, float, bool]]:
        return bind(_checked_round, self.world, self._actions, self._rewards)


@kernel
def _checked_round(world: Any, actions: Ints, rewards: Floats) -> tuple[bool, float, float, bool]:
    if not all_within(actions, 0, world.table.n_actions - 1):
        return False, 0.0, 0.0, False
    reward, regret, over = play_round(world, 0, actions, rewards)
    return True, reward, regret, over
