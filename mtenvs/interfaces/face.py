"""What all faces share: a problem, its world, seeding, spaces and rendering."""

import secrets
from collections.abc import Callable, Sequence
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from mtenvs.core import pictures
from mtenvs.core.problem import Problem
from mtenvs.core.world import new_table, seed_copies, start_episode
from mtkernel import checks
from mtkernel.arrays import Image, Ints
from mtkernel.jit import HoldsKernels, bind, kernel

METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 10}


class EpisodeOver(ResetNeeded, RuntimeError):
    def __init__(self, message: str = "No episode is running. Call reset() before step().") -> None:
        super().__init__(message)


class Face(HoldsKernels):
    by_turns = False

    def __init__(self, problem: str, copies: int, render_mode: str | None, arguments: dict[str, Any]) -> None:
        if render_mode is not None:
            checks.one_of("render_mode", render_mode, METADATA["render_modes"])
        self.render_mode = render_mode
        self.problem: Problem = resolve_name(problem)(**arguments)
        n_players, n_actions = self.problem.n_players, self.problem.n_actions
        checks.within_limit("num_envs × n_players", copies * n_players)
        self.world = self.problem.world(new_table(copies, n_players, n_actions, self.problem.idle, bool(render_mode)))
        self.running = False
        self._seeded = False
        self._copies = np.arange(copies, dtype=np.int64)

    @property
    def instance(self) -> Any:
        """The ground truth."""
        return self.problem.instance

    @property
    def public(self) -> dict[str, Any]:
        """What a learner may know."""
        return {**self.problem.public, "turns": self.by_turns}

    def compile(self) -> Any:
        """Get the step's kernel ready now, not at the first step."""
        return self._play  # type: ignore[attr-defined]

    def _spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        """One copy's observation and action spaces."""
        n_players, n_actions, seen = (self.problem.n_players, self.problem.n_actions, self.problem.n_observations)
        if not self.by_turns:
            return spaces.MultiDiscrete([seen] * n_players), spaces.MultiDiscrete([n_actions] * n_players)
        if self.problem.episodic:
            return spaces.MultiDiscrete([n_players, seen]), spaces.Discrete(n_actions)
        return spaces.Discrete(n_players), spaces.Discrete(n_actions)

    def _begin(self, seeds: Sequence[int | None], copies: Ints | None = None) -> None:
        """Start an episode in these copies, by default in all. Noise continues where the seed is None."""
        if not self._seeded or any(seed is not None for seed in seeds):
            self._reseed(seeds, self._copies if copies is None else copies)
        self._start_episodes(self._copies if copies is None else copies)
        self.running = True

    def _reseed(self, seeds: Sequence[int | None], copies: Ints) -> None:
        if not self._seeded:
            seeds = [secrets.randbits(64) if seed is None else seed for seed in seeds]
        given = [seed if type(seed) is int else seed and checks.whole("seed", seed, 0) for seed in seeds]
        keys = np.array([seed % 2**64 for seed in given if seed is not None], np.uint64)
        self._seed_copies(copies[[seed is not None for seed in given]], keys)
        self.world.table.pulls[:] = self.world.table.regret[:] = 0
        self._seeded = True

    @cached_property
    def _seed_copies(self) -> Callable[..., None]:
        return bind(seed_copies, self.world.table, then=(self._copies, np.zeros(0, np.uint64)))

    @cached_property
    def _start_episodes(self) -> Callable[..., None]:
        return bind(_start_episodes, self.world, self.by_turns, then=(self._copies,))

    def _refuse(self, actions: Ints) -> ValueError:
        count = self.problem.n_actions
        place = np.argwhere((actions < 0) | (actions >= count))[0]
        return ValueError(f"action{place.tolist()} must be from 0 to {count - 1}, not {actions[tuple(place)]}.")

    def _frame(self, copy: int) -> str | Image | None:
        if self.render_mode is None:
            return None
        values, marks = self.problem.picture(self.world, copy)
        if self.render_mode == "rgb_array":
            return pictures.as_pixels(values, marks)
        unit = "episodes" if self.problem.episodic else "rounds"
        return f"{self.world.table.spent[copy]:,} {unit} played\n{pictures.as_text(values, marks)}\n"


@kernel
def _start_episodes(world: Any, by_turns: bool, copies: Ints) -> None:
    for copy in copies:
        start_episode(world, copy, by_turns)
