"""The Python shell around a compiled learner."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mtagents.protocol import NEEDS_UPKEEP, decide, decide_turn, learn, learn_turn
from mtagents.views import UNIT_RANGE, TeamAgent
from mtkernel import checks
from mtkernel.arrays import Streams
from mtkernel.jit import bind

_AGENT_STREAM = 2


class Learner(TeamAgent):
    """Subclasses set `state`; see `mtagents.protocol`."""

    state: Any

    def compile(self) -> Any:
        """Get the kernels ready now, not at the first step."""
        self.upkeep()
        return (self._decide_turn, self._learn_turn) if self.turns else (self._decide, self._learn)

    def attend(self, report: int) -> None:
        """Act on what a kernel reported, other than that all is fine."""
        if report != NEEDS_UPKEEP:
            raise self.refuse(report)
        self.upkeep()

    def upkeep(self) -> None:
        """Rare work between rounds. Outside the loop it may allocate, and is compiled once, not in every caller."""

    def snapshot(self) -> dict[str, np.ndarray]:
        return {"turns": np.array(self.turns), **dict(_arrays(self.state))}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.turns = bool(arrays["turns"])
        for name, array in _arrays(self.state):
            if name not in arrays or arrays[name].shape != array.shape:
                raise ValueError(f"The saved agent's {name} does not fit its settings; the file is damaged.")
            array[...] = arrays[name]

    def _act(self) -> None:
        if report := self._decide():
            self.attend(report)

    def _update(self) -> None:
        if report := self._learn():
            self.attend(report)

    def _act_turn(self, player: int, seen: int) -> int:
        return self._decide_turn(player, seen)

    def _update_turn(
        self, player: int, seen: int, action: int, reward: float, next_player: int, next_seen: int
    ) -> None:
        if report := self._learn_turn(player, seen, action, reward, next_player, next_seen):
            self.attend(report)

    @cached_property
    def _decide(self) -> Callable[..., int]:
        return bind(decide, self.state, self.desk)

    @cached_property
    def _learn(self) -> Callable[..., int]:
        return bind(learn, self.state, self.desk)

    @cached_property
    def _decide_turn(self) -> Callable[..., int]:
        return bind(decide_turn, self.state, self.desk, then=(0, 0))

    @cached_property
    def _learn_turn(self) -> Callable[..., int]:
        return bind(learn_turn, self.state, self.desk, then=(0, 0, 0, 0.0, 0, 0))


class BanditLearner(Learner):
    def __init__(self, n_players: int, n_arms: int, reward_range: tuple[float, float] = UNIT_RANGE) -> None:
        super().__init__(n_players, n_arms, None, reward_range)
        self.shape = (self.n_players, self.n_actions)


def new_stream(seed: int | None) -> Streams:
    return checks.generator(seed, _AGENT_STREAM).integers(2**64, size=1, dtype=np.uint64)


def log_horizon(horizon: int) -> float:
    """ln T, kept above 0 so that confidence widths exist at T = 1."""
    return math.log(max(checks.whole("horizon", horizon), 2))


def _arrays(state: Any, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in state._asdict().items():
        if isinstance(value, tuple):
            yield from _arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray):
            yield prefix + name, value
