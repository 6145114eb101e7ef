"""How the views pay late rewards."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mtenvs.core.active import ActiveSet, n_active
from mtenvs.core.delays import ARRIVAL, InFlight, has_arrival, n_in_flight, take, with_slots
from mtenvs.core.rules import State
from mtkernel.arrays import Floats, Ints
from mtkernel.history import History, note_reward
from mtkernel.jit import HoldsKernels, bind, kernel

NO_ARRIVAL = np.array((-1, -1, -1, 0.0), ARRIVAL)  # It pads the rows of a vector environment's `info["arrivals"]`.


class PaysLate(HoldsKernels):
    """A view's part in late rewards: it makes room before a step, and collects what is due after it."""

    state: State
    _slots = 0

    def make_room(self) -> int:
        """Let the queue hold the coming round's pulls. Returns the most that a copy has."""
        needed, pulls = self._count_slots()
        if needed > self._slots:
            queue: Any = self.state.in_flight
            self.state = self.state._replace(in_flight=(queue := with_slots(queue, needed)))
            self._slots = queue.rewards.shape[1]
            self._unbind()
        return pulls

    @cached_property
    def _arrivals(self) -> np.ndarray:
        return np.zeros((len(self.state.clock), self._slots), ARRIVAL)

    @cached_property
    def _count_slots(self) -> Callable[[], tuple[int, int]]:
        return bind(_count_slots, self.state.in_flight, self.state.active)

    @cached_property
    def _collect_due(self) -> Callable[[Floats], int]:
        """It adds what is due to rewards (copy, player or turn), and returns the width that `_arrivals` now has."""
        state, counts = self.state, np.zeros(len(self.state.clock), np.int64)
        fixed = state.in_flight, state.history, state.clock, self._arrivals, counts
        return bind(_collect_due, *fixed, then=(np.zeros((0, 0)),))


@kernel
def _count_slots(queue: InFlight, active: ActiveSet) -> tuple[int, int]:
    needed = pulls = 0
    for copy in range(len(queue.counts)):
        needed = max(needed, n_in_flight(queue, copy) + n_active(active, copy))
        pulls = max(pulls, n_active(active, copy))
    return needed, pulls


@kernel
def _collect_due(
    queue: InFlight, history: History | None, clock: Ints, arrivals: np.ndarray, counts: Ints, rewards: Floats
) -> int:
    widest, stride = 0, int(rewards.shape[1] > 1)
    for copy in range(len(clock)):
        counts[copy] = 0
        while has_arrival(queue, copy, clock[copy]):
            round_, player, action, reward, _, _ = take(queue, copy)
            _write(arrivals, copy, counts[copy], round_, player, action, reward)
            note_reward(history, copy, player, action, reward, 0)
            rewards[copy, stride * player] += reward
            counts[copy] += 1
        widest = max(widest, counts[copy])
    for copy in range(len(clock)):
        for place in range(counts[copy], widest):
            _write(arrivals, copy, place, -1, -1, -1, 0.0)
    return widest


@kernel
def _write(arrivals: np.ndarray, copy: int, place: int, round_: int, player: int, action: int, reward: float) -> None:
    arrival = arrivals[copy, place]
    arrival["round"], arrival["player"], arrival["action"], arrival["reward"] = round_, player, action, reward
