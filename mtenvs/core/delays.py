"""Late rewards: when each round's rewards arrive, and the queue in which they wait.

The pulls of a round form a linked list, and the rounds wait in a heap by their due date. A pull that has arrived
gives its slot back, so memory follows the rewards in flight.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from mtkernel import checks, limits
from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import kernel
from mtkernel.random import below, uniform
from mtkernel.signatures import reject_unknown

DelayOption: TypeAlias = int | Mapping[str, object]

ARRIVAL = np.dtype([("round", np.int64), ("player", np.int64), ("action", np.int64), ("reward", np.float64)])
NO_SLOT = -1

_N_ROUNDS, _N_PULLS, _FREE, _UNUSED, _FIRST, _LAST, _N_NEW = range(7)
_DUE, _ROUND, _HEAD = range(3)
_NEXT, _PLAYER, _ACTION = range(3)


class Delay(NamedTuple):
    """A round's rewards wait from `low` to `high` rounds, and then for the end of their batch."""

    low: int
    high: int
    batch: int
    log_stay: float  # If it is below 0, the wait is geometric, and this is the log of the chance to wait on.


def build_delay(delay: DelayOption, batch: int) -> Delay | None:
    """The rule for an environment's `delay` and `batch`, or None if all rewards come at once."""
    batch, longest = checks.whole("batch", batch, 1, limits.MAX_ROUNDS), limits.MAX_ROUNDS
    log_stay = 0.0
    if not isinstance(delay, Mapping):
        try:
            low = high = checks.whole("delay", delay, 0, longest)
        except ValueError as error:
            raise ValueError(f'{error} For a random delay, give {{"name": "geometric", "mean": 50}}.') from None
    elif checks.one_of("delay name", delay.get("name"), ("geometric", "uniform")) == "uniform":
        reject_unknown("A uniform delay", delay, ("name", "low", "high"))
        low = checks.whole("The delay's low", delay.get("low", 0), 0, longest)
        high = checks.whole("The delay's high", delay.get("high"), low, longest)
    else:
        reject_unknown("A geometric delay", delay, ("name", "mean"))
        mean = checks.real("The delay's mean", delay.get("mean"), 0.0, longest)
        low, high, log_stay = (0, longest, -math.log1p(1 / mean)) if mean else (0, 0, 0.0)
    return Delay(low, high, batch, log_stay) if high or batch > 1 else None


class InFlight(NamedTuple):
    """The pulls whose rewards have not arrived."""

    delay: Delay
    counts: Ints  # (copy, 7) the sizes of the heap and the lists, and the lists' ends
    rounds: Ints  # (copy, place, due date or round or first slot) a heap
    pulls: np.ndarray  # (copy, slot, next slot or player or action)
    rewards: Floats  # (copy, slot)


def new_in_flight(delay: Delay, copies: int) -> InFlight:
    """A queue without slots. `with_slots` adds them."""
    rounds, pulls = np.zeros((copies, 0, 3), np.int64), np.zeros((copies, 0, 3), np.int32)
    return InFlight(delay, np.zeros((copies, 7), np.int64), rounds, pulls, np.zeros((copies, 0)))


def with_slots(queue: InFlight, needed: int) -> InFlight:
    """The same queue with room for this many pulls a copy, and some to spare."""
    copies, slots = queue.rewards.shape
    checks.within_limit("The number of rewards in flight", copies * needed)
    added = (0, 0), (0, needed + needed // 2 - slots), (0, 0)
    return queue._replace(
        rounds=np.pad(queue.rounds, added), pulls=np.pad(queue.pulls, added), rewards=np.pad(queue.rewards, added[:2])
    )


@kernel
def n_in_flight(queue: InFlight, copy: int) -> int:
    """How many slots are taken."""
    return queue.counts[copy, _N_PULLS]


@kernel
def drop_all(queue: InFlight | None, copy: int) -> None:
    """Empty the queue. Numba compiles no branch for an argument that is None."""
    if queue is not None:
        for column in range(queue.counts.shape[1]):
            queue.counts[copy, column] = 0
        queue.counts[copy, _FREE] = NO_SLOT


@kernel
def coming_slot(queue: InFlight, copy: int) -> int:
    """The slot that the next pull will take."""
    free = queue.counts[copy, _FREE]
    return free if free != NO_SLOT else queue.counts[copy, _UNUSED]


@kernel
def slot_after(queue: InFlight, copy: int, slot: int) -> int:
    """The slot of the next pull of the same round."""
    return queue.pulls[copy, slot, _NEXT]


@kernel
def hold(queue: InFlight, copy: int, player: int, action: int, reward: float) -> None:
    """Add a pull to the current round."""
    counts, pulls, slot = queue.counts[copy], queue.pulls[copy], coming_slot(queue, copy)
    if slot == counts[_FREE]:
        counts[_FREE] = pulls[slot, _NEXT]
    else:
        counts[_UNUSED] += 1
    if counts[_N_NEW]:
        pulls[counts[_LAST], _NEXT] = slot
    else:
        counts[_FIRST] = slot
    pulls[slot, _NEXT], pulls[slot, _PLAYER], pulls[slot, _ACTION] = NO_SLOT, player, action
    queue.rewards[copy, slot], counts[_LAST] = reward, slot
    counts[_N_NEW] += 1
    counts[_N_PULLS] += 1


@kernel
def draw_due_round(delay: Delay, round_: int, streams: Streams) -> int:
    """The round at whose end the rewards of this one arrive. It is drawn from the last of a copy's streams."""
    if delay.log_stay < 0.0:
        wait = int(math.log(1.0 - uniform(streams, len(streams) - 1)) / delay.log_stay)
    else:
        wait = delay.low + below(streams, len(streams) - 1, delay.high - delay.low + 1)
    return ((round_ + wait) // delay.batch + 1) * delay.batch - 1


@kernel
def send_round(queue: InFlight | None, copy: int, round_: int, horizon: int, streams: Streams) -> None:
    """Give the pulls of a finished round their due date."""
    if queue is None:
        return
    counts, heap = queue.counts[copy], queue.rounds[copy]
    if not counts[_N_NEW]:
        return
    due = draw_due_round(queue.delay, round_, streams[copy])
    if due >= horizon:  # These rewards never arrive, so they need no memory.
        queue.pulls[copy, counts[_LAST], _NEXT], counts[_FREE] = counts[_FREE], counts[_FIRST]
        counts[_N_PULLS] -= counts[_N_NEW]
    else:
        place = counts[_N_ROUNDS]
        while place and heap[(place - 1) // 2, _DUE] > due:
            place = _move(heap, (place - 1) // 2, place)
        heap[place, _DUE], heap[place, _ROUND], heap[place, _HEAD] = due, round_, counts[_FIRST]
        counts[_N_ROUNDS] += 1
    counts[_N_NEW] = 0


@kernel
def has_arrival(queue: InFlight | None, copy: int, clock: int) -> bool:
    """Whether a reward is due, once `clock` rounds are over."""
    if queue is None:
        return False
    return queue.counts[copy, _N_ROUNDS] > 0 and queue.rounds[copy, 0, _DUE] < clock


@kernel
def take(queue: InFlight, copy: int) -> tuple[int, int, int, float, int, bool]:
    """The pull that is due first: its round, player, action, reward and slot, and whether it is its round's last."""
    counts, heap, pulls = queue.counts[copy], queue.rounds[copy], queue.pulls[copy]
    round_, slot = heap[0, _ROUND], heap[0, _HEAD]
    heap[0, _HEAD], pulls[slot, _NEXT], counts[_FREE] = pulls[slot, _NEXT], counts[_FREE], slot
    counts[_N_PULLS] -= 1
    is_last = heap[0, _HEAD] == NO_SLOT
    if is_last:
        counts[_N_ROUNDS] -= 1
        _fill_top(heap, counts[_N_ROUNDS])
    return round_, pulls[slot, _PLAYER], pulls[slot, _ACTION], queue.rewards[copy, slot], slot, is_last


@kernel
def _fill_top(heap: Ints, last: int) -> None:
    """Move the heap's last round up into the places that the removal of its first one leaves free."""
    place = 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        if child + 1 < last and _is_before(heap, child + 1, child):
            child += 1
        if _is_before(heap, last, child):
            break
        place = _move(heap, child, place)
    _move(heap, last, place)


@kernel
def _is_before(heap: Ints, one: int, other: int) -> bool:
    if heap[one, _DUE] == heap[other, _DUE]:
        return heap[one, _ROUND] < heap[other, _ROUND]
    return heap[one, _DUE] < heap[other, _DUE]


@kernel
def _move(heap: Ints, source: int, target: int) -> int:
    for column in range(3):
        heap[target, column] = heap[source, column]
    return source
