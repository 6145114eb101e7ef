"""What every format gives: its first rows as text, and some of its columns in batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NoReturn, TypeAlias

import pyarrow as pa

from mtenvs.data.labels import label
from mtkernel import checks

Row: TypeAlias = list[str]
Batch: TypeAlias = list[pa.Array]

MAX_ROWS, HEAD_ROWS, BATCH_ROWS = 100_000_000, 100, 2**17


class Table(ABC):
    """A grid of cells, with whatever titles and header it has as its first rows."""

    name: str
    is_typed = False  # The format names its columns, so the first row is surely the header.
    index_columns = 0  # So many of the first columns come from a frame's index.
    hides_percentages = False  # A cell that shows 40% comes as a bare 0.4.

    @abstractmethod
    def first_rows(self) -> Iterator[Sequence[object]]:
        """The rows from the top, also the empty ones. At most `HEAD_ROWS` are asked for."""

    @abstractmethod
    def batches(self, start: int, width: int, columns: Sequence[int]) -> Iterator[Batch]:
        """Some columns of the rows from `start` on, whose header has `width` cells."""

    def has_header(self, stated: bool | None) -> bool | None:
        """What the format or else the user says about a header, if either does."""
        return self.is_typed or (None if stated is None else checks.flag("header", stated))

    @cached_property
    def head(self) -> list[Row]:
        """The first rows, as labels."""
        head = [list(map(label, row)) for row in islice(self.first_rows(), HEAD_ROWS)]
        if not any(map(any, head)):
            raise ValueError(f"{self.name} is empty. It needs a header and at least one row.")
        return head

    def refuse_long_row(self, row: Sequence[object]) -> NoReturn:
        """Raise the error for a row with a cell beyond the header."""
        raise ValueError(
            f"{self.name}: the row {','.join(map(label, row))[:80]!r} has more cells than the header. "
            "Name every column, and quote cells that hold commas."
        )
