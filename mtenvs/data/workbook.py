"""Excel workbooks, read as the CSV file that Excel would save."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError

from mtenvs.data.labels import find, label
from mtenvs.data.table import BATCH_ROWS, Batch, Row, Table
from mtkernel import checks

MAX_WORKBOOK_BYTES = 2**28
_PERCENT_FORMATS = {"9", "10"}  # These numbers stand for 0% and 0.00% in every workbook.

Place = tuple[int, int]  # a row and a column, from 0


class SheetTable(Table):
    """One sheet. Each cell of a merged range has the range's value, and errors and percentages are their text."""

    def __init__(self, path: Path, sheet: str | None) -> None:
        self.name, self.hides_percentages = str(path), path.suffix.lower() == ".xls"
        if not self.hides_percentages:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            checks.within_limit(f"The unpacked size of {path}", size, MAX_WORKBOOK_BYTES)
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            names = names if sheet is None else [names[find(self.name, "sheet", label(sheet), names)]]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
        self.sheet, *others = [filled for filled in sheets if filled.height] or sheets[:1]
        if others:
            raise ValueError(f"{path} has several sheets. Set sheet to one of: {', '.join(names)}.")
        self.left = (self.sheet.start or (0, 0))[1]  # Calamine leaves out the empty columns before this one.
        self.percentages: set[Place] = set()
        self.uncalculated: dict[Place, str] = {}
        if not self.hides_percentages:
            with zipfile.ZipFile(path) as archive:
                self._read_markup(archive)

    def first_rows(self) -> Iterator[Row]:
        merges: dict[int, list[tuple[Place, Place]]] = {}
        for corners in self.sheet.merged_cell_ranges:
            merges.setdefault(corners[0][0], []).append(corners)
        running: list[tuple[int, slice, str]] = []  # the last row, the columns and the text of each range begun
        left = self.left
        rows: Iterator[Sequence[object]] = self.sheet.iter_rows(preserve_errors=True)
        for number, values in enumerate(rows):
            row = [self._text(value, (number, left + column)) for column, value in enumerate(values)]
            running = [merge for merge in running if merge[0] >= number]
            for (_, first), (bottom, last) in merges.get(number, ()):
                # A title that is merged across the table is alone in its row, and stays one cell.
                is_title = first < last and not running and sum(map(bool, row)) == 1
                if 0 <= first - left < len(row) and not is_title:
                    running.append((bottom, slice(first - left, last + 1 - left), row[first - left]))
            for _, columns, text in running:
                row[columns] = [text] * len(row[columns])
            yield row

    def batches(self, start: int, width: int, columns: Sequence[int]) -> Iterator[Batch]:
        unused = set(range(self.sheet.width)) - set(columns)
        for (number, column), address in self.uncalculated.items():
            if number >= start - 1 and column - self.left not in unused:
                raise ValueError(
                    f"{self.name}: the cell {address} has a formula that was never calculated. Open the workbook in "
                    "Excel or LibreOffice, recalculate it and save it."
                )
        rows = islice(self.first_rows(), start, None)
        while block := list(islice(rows, BATCH_ROWS)):
            for row in block:
                if any(row[width:]):
                    self.refuse_long_row(row)
            yield [pa.array([row[column] for row in block], pa.string()) for column in columns]

    def _text(self, value: object, place: Place) -> str:
        if place in self.uncalculated:
            return "="
        if isinstance(value, CellError):
            return value.value
        if isinstance(value, float) and place in self.percentages:
            return f"{Decimal(repr(value)).scaleb(2).normalize():f}%"
        return label(value)

    def _read_markup(self, archive: zipfile.ZipFile) -> None:
        """Note which cells are percentages or formulas without a result, as Calamine gives their bare numbers."""
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        (entry,) = (entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == self.sheet.name)
        (link,) = (value for name, value in entry.items() if name.endswith("}id"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        part, styles = str(PurePosixPath("/xl", target)).lstrip("/"), _percent_styles(archive)
        if not (styles or re.search(rb"[<:]f[ />]", archive.read(part))):
            return
        # A program that writes formulas without calculating them stores nothing or 0, and asks Excel to do it.
        is_stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        for place, cell in _cells(archive, part):
            if cell.get("s", "0") in styles:
                self.percentages.add(place)
            if cell.find("{*}f") is not None:
                result = cell.findtext("{*}v", "")
                if result in ("", "0") if is_stale else not result and cell.get("t") != "str":
                    self.uncalculated[place] = cell.get("r", f"in row {place[0] + 1}")


def _percent_styles(archive: zipfile.ZipFile) -> set[str]:
    """The numbers of the cell styles that show a hundred times the value."""
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles, formats = ElementTree.fromstring(archive.read("xl/styles.xml")), set(_PERCENT_FORMATS)
    for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
        # A percent sign that is quoted or escaped is only text.
        if "%" in re.sub(r'"[^"]*"|[\\_*].', "", custom.get("formatCode", "")):
            formats.add(custom.attrib["numFmtId"])
    listed = styles.iterfind("{*}cellXfs/{*}xf")
    return {str(number) for number, style in enumerate(listed) if style.get("numFmtId") in formats}


def _cells(archive: zipfile.ZipFile, part: str) -> Iterator[tuple[Place, ElementTree.Element]]:
    """A sheet's cells. A row or a cell without an address follows the one before."""
    number = -1
    with archive.open(part) as file:
        for _, row in ElementTree.iterparse(file):
            if row.tag.endswith("}row"):
                number, column = int(row.get("r", number + 2)) - 1, -1
                for cell in row.iterfind("{*}c"):
                    letters = cell.get("r", "").rstrip("0123456789")
                    digits = (26**power * (ord(letter) - ord("@")) for power, letter in enumerate(reversed(letters)))
                    column = sum(digits) - 1 if letters else column + 1
                    yield (number, column), cell
                row.clear()
