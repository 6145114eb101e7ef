"""Decides which stored runs are reused, and says why the others are redone.

Rows are never removed, so each belongs to a *revision* of its cell, such as "2-5f3a9c1e". The number rises when a cell
is redone, and only its highest one counts. The rest marks a launch, since two that write at once may differ in what
no key holds. A launch adds to another's revision only if it gets the same result for one of its seeds.
"""

import json
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from mtenvs.bench.experiment.cells import Cell
from mtenvs.bench.experiment.jobs import FAILED, FINISHED, Row
from mtenvs.bench.experiment.payloads import libraries_of
from mtenvs.bench.experiment.scheduling import Scheduler
from mtenvs.bench.experiment.store import Store
from mtenvs.bench.experiment.versions import SOURCE

FORCED = "that was asked for"
DIFFERS = "a stored seed gave another result when played again"
_TEXTS, _MAPS, _CURVES = ("status", "defaults", "told"), ("scores", "metrics"), ("curve", "regret_per_player")
_MOST_NAMES = 3


class Resumption:
    """What a folder holds of the cells, each with the seeds that it may need, once that has been checked.

    Attributes:
        revisions: For each cell's key, the revisions that count. New rows join the last one.
    """

    def __init__(
        self,
        wanted: Iterable[tuple[Cell, Sequence[range]]],
        store: Store,
        scheduler: Scheduler,
        force: bool,
        reuse: bool,
    ) -> None:
        self._store, self._cells, self._seeds = store, dict[str, Cell](), defaultdict[str, set[range]](set)
        for cell, seeds in wanted:
            self._cells.setdefault(cell.key, cell)
            self._seeds[cell.key].update(seeds)
        self._mark, self._numbers = uuid.uuid4().hex[:8], Counter[str]()
        self._kept: dict[str, dict[int, str]] = defaultdict(dict)  # the revision of each seed that need not be played
        self._causes: dict[str, str] = {}  # why the stored runs of a key do not count
        self._stored, self._failed = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
        self._of_labels = defaultdict[tuple[str, str], set[int]](set)
        self._find(scheduler)
        for key in list(self._kept) if force else ():
            self._redo(key, FORCED)
        self._replayed = Counter[str]()
        if not (force or reuse):
            self._replay(scheduler)
        self.revisions = {key: sorted(set(self._kept[key].values())) or [self._new(key)] for key in self._cells}
        for key, cell in self._cells.items() if reuse else ():
            # Nothing has shown that new runs agree with the stored ones, so the next check covers both.
            if not cell.is_built_in and self._kept[key] and any(self.missing(key, own) for own in self._seeds[key]):
                self.revisions[key].append(self._new(key))

    def missing(self, key: str, seeds: range) -> list[int]:
        """Those of a cell's seeds that are still to be played."""
        return [seed for seed in seeds if seed not in self._kept[key]]

    def account(self, cells: Sequence[Cell], seeds: range, noun: str) -> str:
        """A line on which of these runs are reused, and which are redone and why. It is empty if all are new."""
        counts, agents = Counter[str | None](), defaultdict[str | None, dict[str, None]](dict)
        for cell in cells:
            for seed in seeds:
                counts[cause := self._cause(cell, seed)] += 1
                agents[cause][cell.agent.tuned.label if cell.agent.tuned else cell.agent.label] = None
        reused, new = counts.pop("", 0), counts.pop(None, 0)
        if not (reused or counts):
            return ""
        line = f"Reused {reused:,} of {len(cells) * len(seeds):,} {noun}"
        if replayed := sum(self._replayed.pop(cell.key, 0) for cell in cells):
            line += f", after playing {replayed:,} again as a check"
        redone = [f"{count:,} of {_some(agents[cause])}, as {cause}" for cause, count in counts.items()]
        line += f". Redoing {'; '.join(redone)}" * bool(redone) + f". {new:,} are new" * bool(new)
        return f"{line}." + " An agent whose runs never repeat needs a seed, or --reuse." * (DIFFERS in counts)

    def _cause(self, cell: Cell, seed: int) -> str | None:
        """Why a run is redone. That is "" if it is reused, and None if it is new."""
        if seed in self._stored[key := cell.key] and (key in self._causes or seed not in self._kept[key]):
            return self._causes.get(key, "an earlier command found them outdated")
        if seed in self._kept[key]:
            return ""
        if seed in self._failed[key]:
            return "they failed"
        return (
            "their settings, data or code changed"
            if seed in self._of_labels[cell.task.label, cell.agent.label]
            else None
        )

    def _find(self, scheduler: Scheduler) -> None:
        """Keep the wanted seeds of each cell's highest revisions, among those that had today's versions."""
        seeds: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        versions: dict[tuple[str, str], set[str]] = defaultdict(set)
        for key, seed, revision, status, own, task, agent in self._store.every_run(
            "key", "seed", "revision", "status", "versions", "task", "agent"
        ):
            self._of_labels[task, agent].add(seed)
            if key in self._cells and revision:
                (self._failed if status == FAILED else self._stored)[key].add(seed)
                if status != FAILED:
                    seeds[key][revision].append(seed)
                    versions[key, revision].add(own)
        installed = cache(scheduler.pool.versions)
        for key, revisions in seeds.items():
            now = installed(libraries_of(self._cells[key].payloads))
            if not (current := [revision for revision in revisions if versions[key, revision] == {now}]):
                self._causes[key] = _changes(min(versions[key, list(revisions)[-1]] - {now}), now)
                continue
            self._numbers[key] = max(map(_number, current))
            for revision in (revision for revision in current if _number(revision) == self._numbers[key]):
                for seed in revisions[revision]:
                    if any(seed in own for own in self._seeds[key]):
                        self._kept[key].setdefault(seed, revision)

    def _replay(self, scheduler: Scheduler) -> None:
        """Play the first kept seed of each revision that has the user's code, and redo the cells that differ."""
        first: dict[str, dict[str, int]] = defaultdict(dict)
        for key in (key for key in self._kept if not self._cells[key].is_built_in):
            for seed, revision in sorted(self._kept[key].items()):
                first[key].setdefault(revision, seed)
        if not first:
            return
        runs = {(key, seed, revision) for key, own in first.items() for revision, seed in own.items()}
        stored = {(row["key"], row["seed"]): row for row in self._store.rows_of(runs, _TEXTS + _MAPS + _CURVES)}
        again: dict[str, list[Row]] = defaultdict(list)
        for rows in scheduler.play((self._cells[key], sorted(own.values())) for key, own in first.items()):
            for row in rows:
                again[row["key"]].append(row)
        keep = []
        for key, rows in again.items():
            self._replayed[key] = len(rows)
            if not all(_agree(row, stored[key, row["seed"]]) for row in rows):
                self._redo(key, DIFFERS)
                keep += [row | {"revision": self._new(key)} for row in rows if row["status"] != FAILED]
        self._store.add(keep)
        for row in keep:
            self._kept[row["key"]][row["seed"]] = row["revision"]

    def _redo(self, key: str, cause: str) -> None:
        self._numbers[key] += 1
        self._kept[key], self._causes[key] = {}, cause

    def _new(self, key: str) -> str:
        return f"{self._numbers[key]}-{self._mark}"


def _number(revision: str) -> int:
    return int(revision.partition("-")[0])


def _agree(new: Row, stored: Row) -> bool:
    """Whether two rows are equal, but for the rounding in which processors differ."""

    def parts(row: Row) -> tuple[list[object], list[float]]:
        scores, metrics = (dict(sorted(dict(row.get(name) or {}).items())) for name in _MAPS)
        metrics.pop("training_seconds", None)  # Equal trainings share their runs.
        curves = [np.ravel(row[name] if row["status"] == FINISHED else ()) for name in _CURVES]
        texts = [*map(row.get, _TEXTS), *scores, *metrics, *map(len, curves)]
        return texts, [*scores.values(), *metrics.values(), *curves[0], *curves[1]]

    (our_texts, ours), (their_texts, theirs) = parts(new), parts(stored)
    return our_texts == their_texts and np.allclose(ours, theirs, rtol=1e-9, atol=0, equal_nan=True)


def _changes(before: str, now: str) -> str:
    """Which of the installed versions differ."""
    old, new = json.loads(before), json.loads(now)
    changed = ("mtenvs" if name == SOURCE else name for name in old | new if old.get(name) != new.get(name))
    return f"{_some(dict.fromkeys(changed))} changed"


def _some(names: Mapping[str, None]) -> str:
    return ", ".join(list(names)[:_MOST_NAMES]) + " and others" * (len(names) > _MOST_NAMES)
