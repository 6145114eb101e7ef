"""Native vector environments: many copies of one instance, stepped in one kernel call."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mtenvs.core.world import play_round, play_turn, start_episode
from mtenvs.interfaces.face import METADATA, EpisodeOver, Face
from mtkernel import checks
from mtkernel.arrays import Flags, Floats, Ints
from mtkernel.jit import bind, kernel
from mtkernel.scans import all_within


class TeamVectorEnv(Face, VectorEnv[Any, Any, Any]):
    """With `reset(seed=s)`, copy i plays as a single environment with seed s + i does."""

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, problem: str, num_envs: int = 1, render_mode: str | None = None, **arguments: Any) -> None:
        self.num_envs = checks.whole("num_envs", num_envs)
        super().__init__(problem, self.num_envs, render_mode, arguments)
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._movers = (self.num_envs, 1 if self.by_turns else self.problem.n_players)
        self._actions = np.zeros(self.num_envs if self.by_turns else self._movers, np.int64)
        self._over = np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Ints, dict[str, Any]]:
        seeds: Sequence[int | None] = [None] * self.num_envs
        if isinstance(seed, Sequence | np.ndarray):
            seeds = seed
        elif seed is not None:
            super().reset(seed=(first := checks.whole("seed", seed, 0)))
            seeds = range(first, first + self.num_envs)
        mask = np.array((options or {}).get("reset_mask", np.ones(self.num_envs)), bool)
        if len(seeds) != self.num_envs or mask.shape != (self.num_envs,):
            raise ValueError(f"A list of seeds, or a reset_mask, must have {self.num_envs} entries.")
        if not (self.running or mask.all()):
            raise ValueError("The first reset must cover every copy. Leave reset_mask out.")
        copies = self._copies[mask]
        self._begin([seeds[copy] for copy in copies.tolist()], copies)
        self._over[mask] = False
        return self._observe(), {"regret": np.zeros(self.num_envs), "_regret": mask}

    def step(self, actions: Any) -> tuple[Ints, Floats, Flags, Flags, dict[str, Any]]:
        if not self.running:
            raise EpisodeOver
        checks.copy_into(self._actions, "actions", actions)
        totals, regrets, rewards = np.empty(self.num_envs), np.empty(self.num_envs), np.empty(self._movers)
        played = ~self._over
        if not self._play(totals, regrets, rewards):
            raise self._refuse(self._actions)
        over, never = self._over.copy(), np.zeros(self.num_envs, bool)
        terminated, truncated = (over, never) if self.problem.episodic else (never, over)
        info = {"regret": regrets, "_regret": ~never, "rewards": rewards, "_rewards": played}
        return self._observe(), totals, terminated, truncated, info

    def render(self) -> Any:
        return self.render_mode and tuple(self._frame(copy) for copy in range(self.num_envs))

    def _observe(self) -> Ints:
        return self.world.table.observations.copy()

    @cached_property
    def _play(self) -> Callable[[Floats, Floats, Floats], bool]:
        outputs = np.zeros(0), np.zeros(0), np.zeros((0, 0))
        step = _turns if self.by_turns else _rounds
        return bind(step, self.world, self._actions.reshape(-1), self._over, then=outputs)


class TurnsVectorEnv(TeamVectorEnv):
    by_turns = True

    def _observe(self) -> Ints:
        players = np.maximum(self.world.table.turn, 0)
        if self.problem.episodic:
            return np.column_stack([players, self.world.table.observations[self._copies, players]])
        return players


@kernel
def _rounds(world: Any, actions: Ints, over: Flags, totals: Floats, regrets: Floats, rewards: Floats) -> bool:
    if not all_within(actions, 0, world.table.n_actions - 1):
        return False
    n_players = rewards.shape[1]
    for copy in range(len(over)):
        if over[copy]:
            start_episode(world, copy, False)
            totals[copy], regrets[copy], over[copy] = 0.0, 0.0, False
            for player in range(n_players):
                rewards[copy, player] = 0.0
        else:
            chosen = actions[copy * n_players : (copy + 1) * n_players]
            totals[copy], regrets[copy], over[copy] = play_round(world, copy, chosen, rewards[copy])
    return True


@kernel
def _turns(world: Any, actions: Ints, over: Flags, totals: Floats, regrets: Floats, rewards: Floats) -> bool:
    if not all_within(actions, 0, world.table.n_actions - 1):
        return False
    for copy in range(len(over)):
        if over[copy]:
            start_episode(world, copy, True)
            totals[copy], regrets[copy], over[copy] = 0.0, 0.0, False
        else:
            totals[copy], regrets[copy], over[copy] = play_turn(world, copy, actions[copy])
        rewards[copy, 0] = totals[copy]
    return True
