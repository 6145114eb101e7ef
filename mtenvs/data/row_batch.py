"""A batch of a log's rows, with its cells checked and read as labels, rewards and counts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtenvs.data.log_layout import LogLayout
from mtenvs.data.names import TOTALS, label, words
from mtenvs.data.numbers import Locate, read_counts, read_rewards, refuse
from mtkernel.arrays import Flags, Floats, Ints

_MENDS = (
    "Correct it, or set missing='skip' to leave out rows without a reward.",
    " For clicks out of impressions, name their column in impressions.",
)


class RowRules(NamedTuple):
    """What the user said about the rows."""

    name: str
    layout: LogLayout
    ends: tuple[float, float]
    where: dict[int, set[str]]  # the labels to keep, by column
    ignored: set[str]
    skips_missing: bool


class Labels(NamedTuple):
    """A column's cells, as each one's place among the distinct labels."""

    codes: np.ndarray
    distinct: list[str]

    @classmethod
    def of(cls, cells: pa.Array) -> "Labels":
        """Encode a column."""
        plain = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        encoded = pc.dictionary_encode(plain, "encode")
        return cls(encoded.indices.to_numpy(), list(map(label, encoded.dictionary.to_pylist())))

    def flags(self, test: Callable[[str], object]) -> Flags:
        """Which cells pass a test, which runs once for each distinct label."""
        passes = np.array([bool(test(text)) for text in self.distinct], bool)
        return passes[self.codes] if passes.any() else np.zeros(len(self.codes), bool)


class RowBatch(NamedTuple):
    """A batch of rows, by column."""

    rules: RowRules
    cells: dict[int, pa.Array]
    labels: dict[int, Labels]  # of the columns that hold labels
    repeats: Ints | None

    def only(self, kept: Flags) -> "RowBatch":
        """The flagged rows."""
        if kept.all():
            return self
        cells = {column: array.filter(kept) for column, array in self.cells.items()}
        labels = {column: Labels(codes[kept], distinct) for column, (codes, distinct) in self.labels.items()}
        return RowBatch(self.rules, cells, labels, None if self.repeats is None else self.repeats[kept])

    def size(self) -> int:
        """The number of the file's rows."""
        return len(next(iter(self.cells.values()))) if self.repeats is None else int(self.repeats.sum())

    def equal(self, texts: Sequence[str]) -> Flags:
        """Which rows have these texts in the columns that were read."""
        (arm,) = self.rules.layout.columns["arm"]
        is_equal = self.labels[arm].flags(texts[arm].__eq__)
        for column, array in self.cells.items() if is_equal.any() else ():
            is_equal[is_equal.copy()] = Labels.of(array.filter(is_equal)).flags(texts[column].__eq__)
        return is_equal

    def locate(self, column: int) -> Locate:
        """What an error says about a cell of this column."""

        def describe(place: int) -> str:
            texts = {column: label(array[place].as_py()) for column, array in self.cells.items()}
            row, title = ", ".join(texts.values()), self.rules.layout.titles[column]
            return f"{self.rules.name}: in the row {row[:80]!r}, column {title!r} has {texts[column]!r}"

        return describe

    def check_labels(self, column: int) -> None:
        """Refuse an empty label, and one that names a total."""
        labels, locate = self.labels[column], self.locate(column)
        refuse(labels.flags(lambda text: not text), locate, "which is no label. Fill it in or remove the row.")
        if column not in self.rules.where:
            fault = "which looks like a summary. Name it in ignore to leave it out, or in where to keep it."
            refuse(labels.flags(lambda text: TOTALS.fullmatch(words(text))), locate, fault)

    def outcomes(self) -> list[tuple[Floats, Floats | None]]:
        """Each row's reward and how often it occurred. With impressions, a row has two such outcomes."""
        roles = self.rules.layout.columns
        (reward,), counts = roles["reward"], None if self.repeats is None else self.repeats.astype(float)
        for column in roles["count"]:
            counts = self._counts(column) * (1 if counts is None else counts)
        if not roles["impressions"]:
            return [(read_rewards(self.cells[reward], self.rules.ends, self.locate(reward), *_MENDS), counts)]
        clicks, shown = self._counts(reward), self._counts(roles["impressions"][0])
        refuse(clicks > shown, self.locate(reward), "which is more than its impressions. Correct it.")
        weight = 1 if counts is None else counts
        return [(np.ones(len(shown)), clicks * weight), (np.zeros(len(shown)), (shown - clicks) * weight)]

    def _counts(self, column: int) -> Floats:
        return read_counts(self.cells[column], self.locate(column))
