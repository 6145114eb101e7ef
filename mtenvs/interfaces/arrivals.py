"""How the views pay late rewards."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mtenvs.core.active import ActiveSet, n_active
from mtenvs.core.delays import ARRIVAL, InFlight, has_arrival, n_in_flight, take, with_slots
from mtenvs.core.rules import State
from mtkernel.arrays import Floats, Ints
from mtkernel.history import note_reward
from mtkernel.jit import HoldsKernels, bind, kernel, unsigned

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

    def _pay_copies(self, rewards: Floats, totals: Floats) -> np.ndarray:
        """Add what is due to the rewards (copy, player or turn) and their totals. Returns a padded row of it a copy."""
        rows = np.empty((len(totals), self._collect_due(rewards, totals)[0]), ARRIVAL)
        self._pad_rows(rows)
        return rows

    @cached_property
    def _arrivals(self) -> np.ndarray:
        """What the latest step paid, one copy after another."""
        return np.zeros(len(self.state.clock) * self._slots, ARRIVAL)

    @cached_property
    def _n_arrivals(self) -> Ints:
        return np.zeros(len(self.state.clock), np.int64)

    @cached_property
    def _count_slots(self) -> Callable[[], tuple[int, int]]:
        return bind(_count_slots, self.state.in_flight, self.state.active)

    @cached_property
    def _collect_due(self) -> Callable[[Floats, Floats], tuple[int, int, int]]:
        return bind(_collect_due, self.state, self._arrivals, self._n_arrivals, then=(np.zeros((0, 0)), np.zeros(0)))

    @cached_property
    def _pad_rows(self) -> Callable[[np.ndarray], None]:
        return bind(_pad_rows, self._arrivals, self._n_arrivals, then=(np.zeros((0, 0), ARRIVAL),))


@kernel
def _count_slots(queue: InFlight, active: ActiveSet) -> tuple[int, int]:
    needed = pulls = 0
    for copy in range(len(queue.counts)):
        needed = max(needed, n_in_flight(queue, copy) + n_active(active, copy))
        pulls = max(pulls, n_active(active, copy))
    return needed, pulls


@kernel
def _collect_due(
    state: State, arrivals: np.ndarray, counts: Ints, rewards: Floats, totals: Floats
) -> tuple[int, int, int]:
    """Returns the most arrivals that a copy has, and what `_count_slots` says of the coming round."""
    queue: Any = state.in_flight
    widest, stride, place = 0, int(rewards.shape[1] > 1), 0
    for copy in range(len(counts)):
        first, totals[copy] = place, 0.0
        while has_arrival(queue, copy, state.clock[copy]):
            round_, player, action, reward, _, _ = take(queue, copy)
            _write(arrivals[unsigned(place)], round_, player, action, reward)
            note_reward(state.history, copy, player, action, reward, 0)
            rewards[copy, unsigned(stride * player)] += reward
            totals[copy] += reward
            place += 1
        counts[copy], widest = place - first, max(widest, place - first)
    needed, pulls = _count_slots(queue, state.active)
    return widest, needed, pulls


@kernel
def _pad_rows(arrivals: np.ndarray, counts: Ints, rows: np.ndarray) -> None:
    first = 0
    for copy in range(len(counts)):
        for place in range(counts[copy]):
            rows[copy, place] = arrivals[unsigned(first + place)]
        for place in range(counts[copy], rows.shape[1]):
            _write(rows[copy, unsigned(place)], -1, -1, -1, 0.0)
        first += counts[copy]


@kernel
def _write(arrival: np.void, round_: int, player: int, action: int, reward: float) -> None:
    arrival["round"], arrival["player"], arrival["action"], arrival["reward"] = round_, player, action, reward
