"""Chooses a log's rows, batch by batch, and collects them as events."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from mtenvs.data.names import fold, natural_order, refuse_case_variants, whole_spelling
from mtenvs.data.numbers import is_missing
from mtenvs.data.row_batch import Labels, RowBatch, RowRules
from mtenvs.data.tables import MAX_ROWS, Batch
from mtenvs.data.tally import MAX_PAIRS, Events
from mtkernel import checks, limits
from mtkernel.arrays import Ints

_MAX_REWARDS, _MAX_FEATURE_ROWS = 10**12, 5_000_000


@dataclass
class LogRows:
    """All usable rows of a log. Players and arms are numbered as they appear."""

    rules: RowRules
    events: list[Events] = field(default_factory=list)
    numbers: dict[str, dict[tuple[str, ...], int]] = field(default_factory=lambda: {"player": {}, "arm": {}})
    rows: Counter[str] = field(default_factory=Counter)  # how many were used, unchosen and without a reward
    seen: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))  # in the columns of `where`
    met_ignored: set[str] = field(default_factory=set)
    # Each feature column has an array of cells for each entry of `events`.
    features: defaultdict[int, list[pa.Array]] = field(default_factory=lambda: defaultdict(list))
    rewards: float = 0.0

    @classmethod
    def read(cls, rules: RowRules, batches: Iterable[Batch]) -> "LogRows":
        """Read batches of the layout's used columns."""
        log, held = cls(rules), 0
        for batch in batches:
            checks.within_limit(f"The number of rows in {rules.name}", held := held + len(batch[0]), MAX_ROWS)
            log._add(batch)
            if n_features := len(rules.layout.columns["features"]):
                used = log.rows["used"]
                checks.within_limit(f"The number of rows with features in {rules.name}", used, _MAX_FEATURE_ROWS)
                checks.within_limit(f"Rows × features in {rules.name}", used * n_features)
            n_players, n_arms = map(len, log.numbers.values())
            if n_players > limits.MAX_PLAYERS or n_arms > limits.MAX_ACTIONS or n_players * n_arms > MAX_PAIRS:
                raise ValueError(
                    f"{rules.name} has at least {n_players:,} players and {n_arms:,} arms, above the limit of "
                    f"{limits.MAX_PLAYERS:,} each and {MAX_PAIRS:,} pairs. Group them, or choose rows with where."
                )
        for column, wanted in rules.where.items():
            for text in sorted(wanted - log.seen[column]):
                advice = checks.suggestion(text, sorted(log.seen[column])[:100])
                raise ValueError(f"{rules.name} has no {text!r} in column {rules.layout.titles[column]!r}. {advice}")
        for text in sorted(rules.ignored - log.met_ignored - set(map(fold, rules.layout.titles))):
            raise ValueError(f"{rules.name} has no player, arm or column {text!r} to ignore. Check its spelling.")
        if not log.rewards:
            which = " that are chosen and have a reward" * any(log.rows.values())
            raise ValueError(f"{rules.name} has a header but no rows{which}.")
        return log

    def labels(self, role: str) -> tuple[list[str], Ints]:
        """The players' or the arms' labels in natural order, and the place in it of each number."""
        labels = [" / ".join(parts) or "everyone" for parts in self.numbers[role]]
        refuse_case_variants(f"{self.rules.name}: the {role}s", labels)
        order = sorted(range(len(labels)), key=lambda number: natural_order(labels[number]))
        return [labels[number] for number in order], np.argsort(order)

    def _add(self, batch: Batch) -> None:
        roles, cells = self.rules.layout.columns, dict(zip(self.rules.layout.used, batch, strict=False))
        labels = {column: Labels.of(cells[column]) for column in (*roles["player"], *roles["arm"], *roles["where"])}
        rows = self._chosen(
            RowBatch(self.rules, cells, labels, batch[-1].to_numpy() if len(batch) > len(cells) else None)
        )
        for column in (*roles["player"], *roles["arm"]):
            rows.check_labels(column)
        for rewards, counts in rows.outcomes():
            self.rewards += len(rewards) if counts is None else counts.sum()
            checks.within_limit(f"The sum of the counts in {self.rules.name}", int(self.rewards), _MAX_REWARDS)
            some, repeats = rows, None
            if counts is not None:
                some, rewards, repeats = rows.only(counts > 0), rewards[counts > 0], counts[counts > 0].astype(np.int64)
            self.events.append(Events(self._number("player", some), self._number("arm", some), rewards, repeats))
            for column in roles["features"]:
                self.features[column].append(some.cells[column])

    def _chosen(self, rows: RowBatch) -> RowBatch:
        """The rows to use. The others are counted by their reason, unless they are empty or repeat the header."""
        layout, ignored = self.rules.layout, self.rules.ignored
        rows = rows.only(~rows.equal([""] * len(layout.titles)))
        if layout.start:
            rows = rows.only(~rows.equal(layout.titles))  # files that were joined repeat their header
        before = rows.size()
        for column, wanted in self.rules.where.items():
            values = rows.labels[column]._replace(distinct=list(map(whole_spelling, rows.labels[column].distinct)))
            self.seen[column].update(wanted.intersection(values.distinct), values.distinct[:100])
            rows = rows.only(values.flags(wanted.__contains__))
        for column in (*layout.columns["player"], *layout.columns["arm"]) if ignored else ():
            self.met_ignored |= ignored.intersection(map(fold, rows.labels[column].distinct))
            rows = rows.only(rows.labels[column].flags(lambda text: fold(text) not in ignored))
        chosen = rows.size()
        if self.rules.skips_missing:
            rows = rows.only(~is_missing(rows.cells[layout.columns["reward"][0]]))
        self.rows.update(unchosen=before - chosen, missing=chosen - rows.size(), used=rows.size())
        return rows

    def _number(self, role: str, rows: RowBatch) -> np.ndarray:
        """Each row's number as a player or an arm, whose label has a part from each of the role's columns."""
        codes = np.zeros(len(next(iter(rows.cells.values()))), np.int64)
        found: list[tuple[str, ...]] = [()] if len(codes) else []
        for column in self.rules.layout.columns[role]:
            places, distinct = rows.labels[column]
            codes, combined = _factorize(codes * len(distinct) + places, len(found) * len(distinct))
            found = [(*found[code // len(distinct)], distinct[code % len(distinct)]) for code in combined.tolist()]
        numbers = self.numbers[role]
        known = [numbers.setdefault(parts, len(numbers)) for parts in found]
        return np.array(known, np.min_scalar_type(len(numbers)))[codes]


def _factorize(keys: Ints, n_possible: int) -> tuple[Ints, Ints]:
    """Each key's place among those that occur, and those. Where few are possible, a table is faster than hashing."""
    if n_possible > len(keys):
        return pd.factorize(keys)
    occurs = np.bincount(keys, minlength=n_possible) > 0
    return keys if occurs.all() else (occurs.cumsum() - 1)[keys], np.flatnonzero(occurs)
