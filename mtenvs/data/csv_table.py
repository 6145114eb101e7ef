"""CSV files. Arrow splits them into cells, once their quotes are known to be in order."""

import gzip
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mtenvs.data.table import HEAD_ROWS, Batch, Table

_SEPARATORS = ("\t", "::", ";", ",", "|")
_BLOCK, _LONGEST_QUOTED_ROW = 2**21, 2**22  # in characters
_QUOTED = r'"(?:[^"]|"")*"'


def open_text(path: Path, encoding: str) -> TextIO:
    """A text file, which may be compressed."""
    try:
        return (
            gzip.open(path, "rt", encoding=encoding) if path.suffix.lower() == ".gz" else path.open(encoding=encoding)
        )
    except LookupError:
        raise ValueError(f"Unknown encoding {encoding!r}. Use a name such as 'cp1252' or 'utf-16'.") from None


class CsvTable(Table):
    """A CSV file. Only the double quote quotes."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.name, self.path, self.encoding = str(path), path, encoding
        with open_text(path, encoding) as file:
            lines = list(islice(file, HEAD_ROWS))
        self.head_size = sum(map(len, lines))
        lines = [re.sub(r'"[^"]*"', "", line) for line in lines]
        # The separator splits the most lines alike. A tie goes to the first, as the comma may be a decimal mark.
        counts = {mark: Counter(line.count(mark) for line in lines if mark in line) for mark in _SEPARATORS}
        self.separator = max(counts, key=lambda mark: max(counts[mark].values(), default=0))
        self.usual_width = 1 + max(counts[self.separator], key=counts[self.separator].__getitem__, default=0)
        self.delimiter = "\x1f" if len(self.separator) > 1 else self.separator  # Arrow takes one character.

    def first_rows(self) -> Iterator[Sequence[object]]:
        for block in self._blocks(self.head_size):
            yield from map(_cells, self._parse(block).slice(0, HEAD_ROWS).to_pylist())

    def batches(self, start: int, width: int, columns: Sequence[int]) -> Iterator[Batch]:
        unused = set(range(width)) - set(columns)
        # Each column of a block has a fixed cost, so a wide table gets longer blocks.
        blocks = self._blocks(_BLOCK + 2**10 * len(columns))
        with ThreadPoolExecutor(1) as parser:
            jobs = ((block, parser.submit(self._parse, block, width, unused)) for block in blocks)
            # Looking one ahead lets the next block be parsed while this one is used.
            for (block, job), _ in pairwise(chain(jobs, [(b"", Future[pa.Table]())])):
                table = job.result()
                table, start = table.slice(min(start, len(table))), max(start - len(table), 0)
                for extra in table.columns[width - len(unused) :]:
                    if (place := pc.index(pc.not_equal(pc.utf8_trim_whitespace(extra), ""), True).as_py()) >= 0:
                        self.refuse_long_row(_cells(self._parse(block).to_pylist()[place - len(table)]))
                yield [table[str(column)].combine_chunks() for column in columns]

    def _blocks(self, size: int) -> Iterator[bytes]:
        """Whole rows with sound quotes. After a stray quote, Arrow would swallow rows without an error."""
        mark = re.escape(self.delimiter)
        cell = rf'(?: *{_QUOTED} *| *(?:[^ "{mark}\n][^{mark}\n]*)?)'
        sound_rows = rf"\A(?:{cell}(?:{mark}{cell})*\n)*"
        line, rest = 1, b""
        with open_text(self.path, self.encoding) as file:
            while len(rest) <= _LONGEST_QUOTED_ROW and (text := file.read(size) + file.readline()):
                text = text.replace("\ufeff", "")
                if len(self.separator) > 1:
                    text = text.replace(self.separator, self.delimiter)
                block = rest + text.encode() + b"\n" * (not text.endswith("\n"))
                if b'"' in block:
                    # What is left is a row with a stray quote, or one whose quoted cell goes on in the next block.
                    rest = _replaced(block, sound_rows, "")
                    block = block[: len(block) - len(rest)]
                    if b' "' in block:  # Arrow sees a quote only at the very start of a cell.
                        block = _replaced(block, rf"(\A|[{mark}\n]) *({_QUOTED})", r"\1\2")
                line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                if block:
                    yield block
        if rest:
            raise ValueError(
                f"{self.name} cannot be read from line {line} on. A cell that starts with a double quote must end "
                "with one, and any inside it must be doubled."
            )

    def _parse(self, block: bytes, least_width: int = 0, unused: Container[int] = ()) -> pa.Table:
        """A block's rows in their order, with the columns named by place. Short rows end in nulls."""
        odd_rows: dict[int, dict[int, str]] = defaultdict(dict)  # by their width, and then by their place

        def set_aside(row: csv.InvalidRow) -> str:
            odd_rows[row.actual_columns][row.number - 1] = row.text
            return "skip"

        def split(text: bytes, width: int) -> pa.Table:
            names = list(map(str, range(width)))
            chosen = [str(column) for column in range(max(width, least_width)) if column not in unused]
            return csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(use_threads=False, column_names=names, block_size=len(text) + 1),
                csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(chosen, pa.string()),
                    include_columns=chosen,
                    include_missing_columns=True,
                ),
            )

        table = split(block, self.usual_width)
        if odd_rows:
            odd_places = [place for rows in odd_rows.values() for place in rows]
            places = np.append(np.delete(np.arange(len(table) + len(odd_places)), odd_places), odd_places)
            parts = [split("\n".join([*rows.values(), ""]).encode(), width) for width, rows in odd_rows.items()]
            table = pa.concat_tables([table, *parts], promote_options="default").take(places.argsort())
        return table


def _replaced(text: bytes, pattern: str, replacement: str) -> bytes:
    """Arrow's regular expressions take linear time, and are many times as fast as Python's."""
    return bytes(pc.replace_substring_regex(pa.scalar(text), pattern, replacement).as_py())


def _cells(row: dict[str, str | None]) -> list[str]:
    return [cell for cell in row.values() if cell is not None]
