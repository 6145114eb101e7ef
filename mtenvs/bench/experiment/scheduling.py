"""Cuts the missing runs into jobs, and keeps a pool busy with them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from mtenvs.bench.experiment import playing
from mtenvs.bench.experiment.cells import Cell
from mtenvs.bench.experiment.jobs import FINISHED, Call, Job, Row, unfinished
from mtenvs.bench.experiment.paths import Paths
from mtenvs.bench.experiment.payloads import group_of
from mtenvs.bench.experiment.pools import Pool

_CHUNK = 64  # A job has at most so many runs. Handing out each short run alone would cost as much as playing it.
_WAIT_SECONDS = 0.25

Tag = TypeVar("Tag")
Runs = Iterable[tuple[Cell, Sequence[int]]]  # Cells with different keys, each with some seeds.


class Scheduler:
    """Has a pool do a launch's jobs, and names those that take long."""

    def __init__(self, pool: Pool, paths: Paths, timeout: float | None, log: Callable[[str], None]) -> None:
        self.pool, self.log, self._paths, self._timeout = pool, log, paths, timeout
        self._longest: dict[str, float] = {}

    def answers(self, take: Callable[[], tuple[Tag, Job] | None]) -> Iterator[list[tuple[Tag, list[Row]]]]:
        """Submit what `take` gives. A few times a second, yield the tag and the answer of each job that has ended."""
        under_way: dict[Future[list[Row]], Tag] = {}
        while True:
            while len(under_way) < self.pool.capacity and (taken := take()):
                under_way[self.pool.submit(taken[1])] = taken[0]
            if not under_way:
                return
            done = wait(under_way, _WAIT_SECONDS, FIRST_COMPLETED).done
            yield [(under_way.pop(future), self.pool.collect(future)) for future in done]
            self._name_slow_calls()

    def play(self, runs: Runs) -> Iterator[list[Row]]:
        """Play these runs. A few times a second, yield the rows of those that have ended, as they are to be stored."""
        queue = _Queue(runs, self.pool.capacity, self._timeout)
        for ended in self.answers(queue.take):
            yield [self.without_paths(row) for orders, answer in ended for row in queue.rows(orders, answer)]

    def without_paths(self, row: Row) -> Row:
        """A run's row without any path of this machine."""
        hidden = {name: self._paths.hide_in_json(row[name]) for name in ("defaults", "told") if name in row}
        return row | hidden | ({"message": self._paths.hide(row["message"])} if "message" in row else {})

    def _name_slow_calls(self) -> None:
        """Only an agent's slowest run so far is named, so that one that is always slow takes few lines."""
        while self.pool.slow:
            who, where, seconds = self.pool.slow.popleft()
            if seconds > self._longest.get(who, 0):
                self._longest[who] = seconds
                self.log(f"{who} is still running on {where}, after {seconds:g} s.")


class _Order(NamedTuple):
    """Runs of one cell: one, or those of a batched agent's `block` of seeds."""

    cell: Cell
    group: object  # Orders that are equal in this can share a job.
    seeds: Sequence[int]
    block: range | None = None


class _Queue:
    """The runs that are not under way. Only a worker can tell that an agent is batched, so it learns that."""

    def __init__(self, runs: Runs, capacity: int, timeout: float | None) -> None:
        groups: dict[tuple[frozenset[str], str], list[tuple[Cell, Sequence[int]]]] = defaultdict(list)
        self._missing: dict[str, set[int]] = {}
        for cell, seeds in runs:
            groups[group_of(cell.payloads), cell.data.digest].append((cell, seeds))
            self._missing[cell.key] = set(seeds)
        self._left, self._capacity, self._timeout = sum(map(len, self._missing.values())), capacity, timeout
        # A worker is replaced after a group with libraries, so those come last. Within a group the runs come seed by
        # seed, and the agents on a task then share its environment.
        self._new = (
            _Order(cell, group, [seed])
            for group in sorted(groups, key=lambda group: bool(group[0]))
            for seeds in zip_longest(*(seeds for _, seeds in groups[group]))
            for (cell, _), seed in zip(groups[group], seeds, strict=True)
            if seed is not None
        )
        self._returned, self._agents_begun = deque[_Order](), set[str]()
        self._blocks: dict[str, set[int]] = {}  # For each batched cell, the starts of the blocks that were handed out.

    def take(self) -> tuple[list[_Order], Job] | None:
        """The next job, with its orders. Chunks are smaller if few runs are left, so that no worker stands idle."""
        orders: list[_Order] = []
        size = min(_CHUNK, max(1, self._left // (2 * self._capacity)))
        while len(orders) < size and (order := self._next()):
            # An agent's first run has a job to itself, so that the workers compile different agents.
            is_alone = order.block is not None or order.cell.agent.payload.digest not in self._agents_begun
            if orders and (is_alone or order.group != orders[0].group):
                self._returned.appendleft(order)
                break
            orders.append(order)
            if is_alone:
                self._agents_begun.add(order.cell.agent.payload.digest)
                break
        return (orders, Job(list(map(_call_for, orders)), self._timeout)) if orders else None

    def rows(self, orders: list[_Order], answer: list[Row]) -> Iterator[Row]:
        """The rows that a job has given. What it has left is handed out again."""
        self._returned.extendleft(reversed(orders[len(answer) :]))
        for order, outcome in zip(orders, answer, strict=False):
            cell, rows = order.cell, outcome.get("rows")
            if outcome["status"] != FINISHED:
                rows = [playing.in_block(unfinished(outcome["message"]), order.block or ())] * len(order.seeds)
            elif not rows:
                self._blocks.setdefault(cell.key, set())
                self._returned.append(order)
            for seed, row in zip(order.seeds, rows or (), strict=False):
                if seed in self._missing[cell.key]:  # A seed may fail by itself while its block is under way.
                    self._missing[cell.key].remove(seed)
                    self._left -= 1
                    yield cell.names(seed) | row | {"versions": outcome.get("versions")}

    def _next(self) -> _Order | None:
        while order := self._returned.popleft() if self._returned else next(self._new, None):
            if order.block is not None or (key := order.cell.key) not in self._blocks:
                return order
            # Blocks begin at multiples of their size, so they stay the same when the experiment gets other seeds.
            size = order.cell.agent.n_copies
            if (start := order.seeds[0] // size * size) not in self._blocks[key]:
                self._blocks[key].add(start)
                block = range(start, start + size)
                return order._replace(seeds=[seed for seed in block if seed in self._missing[key]], block=block)
        return None


def _call_for(order: _Order) -> Call:
    cell, _, seeds, block = order
    request = playing.Request(seeds, block, cell.takes_instance_seed, cell.agent.n_copies > 1)
    which = f"seed {seeds[0]}" if block is None else f"seeds {block[0]} to {block[-1]}"
    return Call(partial(playing.play, request), cell.payloads, cell.agent.label, f"{cell.task.label} with {which}")
