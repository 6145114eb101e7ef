"""Reads a file or data frame as a grid of text cells, and cells as labels or numbers."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from mtkernel import checks
from mtkernel.arrays import Floats

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

MAX_BYTES = 2**30


class Cells(NamedTuple):
    name: str
    rows: pd.DataFrame  # the header too, as trimmed text, without empty rows and columns
    is_typed: bool  # a frame or Parquet, whose first row is surely the header
    is_indexed: bool  # its index has become the first column


def read_cells(source: Source) -> Cells:
    if isinstance(source, pd.DataFrame):
        name, frame, is_typed = "The table", source, True
    else:
        name, is_typed = str(source), Path(source).suffix.lower() in (".parquet", ".pq")
        frame = _read_file(Path(source), is_typed)
    index = frame.index
    is_indexed = (any(index.names) or not pd.api.types.is_integer_dtype(index)) and index.name not in frame
    if is_typed:
        frame = _with_header(frame.reset_index() if is_indexed else frame)
    cells = frame.astype("string").fillna("").apply(lambda column: column.str.strip())
    filled = cells.ne("").to_numpy(bool)
    if not filled.any():
        raise ValueError(f"{name} is empty. It needs a header and at least one row.")
    return Cells(name, cells.loc[filled.any(axis=1), filled.any(axis=0)], is_typed, is_indexed)


def _read_file(path: Path, is_parquet: bool) -> pd.DataFrame:
    if not path.exists():
        raise ValueError(f"There is no file {path}. Check the path.")
    checks.within_limit(f"The size of {path} in bytes", path.stat().st_size, MAX_BYTES)
    try:
        if is_parquet:
            return pd.read_parquet(path.resolve())
        # DuckDB gets a copy: it would expand * and [ in the name, and it refuses mixed line endings.
        with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
            (copy := Path(folder, "table.csv")).write_text(path.read_text("utf-8"), "utf-8")
            return database.read_csv(copy, header=False, all_varchar=True, null_padding=True, parallel=False).df()
    except (duckdb.Error, ValueError, IsADirectoryError) as error:
        cause = " ".join(str(error).splitlines()[:4])
        raise ValueError(
            f"{path} cannot be read: {cause} Correct it, and save it as CSV in UTF-8 or as .parquet."
        ) from None


def _with_header(frame: pd.DataFrame) -> pd.DataFrame:
    body = frame.set_axis(range(frame.shape[1]), axis=1)
    body = body.apply(lambda column: column.map(str, "ignore") if column.dtype == object else column)
    return pd.concat([pd.DataFrame([list(map(str, frame.columns))]), body.astype("string")], ignore_index=True)


def fold(name: str) -> str:
    """A column name without the differences that people do not mean."""
    return "".join(name.replace("_", " ").casefold().split())


def to_numbers(texts: pd.Series) -> Floats:
    """NaN where a cell is no number. A comma is taken as the decimal mark."""
    plain = texts.str.replace(",", ".").str.replace("−", "-").str.lower().replace({"true": "1", "false": "0"})
    return plain.where(pd.to_numeric(plain, errors="coerce").notna(), "nan").to_numpy(object).astype(float)


def read_rewards(name: str, rows: pd.DataFrame, column: int, title: str, reward_range: tuple[float, float]) -> Floats:
    """A column's numbers, mapped from the stated range onto [0, 1]."""
    low, high = reward_range
    texts = rows.iloc[:, column]
    values = to_numbers(texts)
    with_comma = texts[texts.str.contains(",")]
    if max(-low, high) >= 1000 and len(with_comma) and with_comma.str.fullmatch(r"[-−+]?[1-9]\d{0,2},\d{3}").all():
        raise ValueError(
            f"{name}: in column {title!r}, {with_comma.iloc[0]!r} may hold a decimal comma or a thousands "
            "separator. Write the numbers with a decimal point and no separator."
        )
    if (wrong := ~((values >= low) & (values <= high))).any():
        place = int(wrong.argmax())
        row = f"{name}: in the row {', '.join(rows.iloc[place])[:80]!r}, column {title!r} has {texts.iloc[place]!r}"
        if np.isnan(values[place]):
            raise ValueError(f"{row}, which is not a number. Correct or remove the row.")
        raise ValueError(f"{row}, outside [{low:g}, {high:g}]. State the true reward range (reward_range).")
    return (values - low) / (high - low)


def checked_range(reward_range: tuple[float, float]) -> tuple[float, float]:
    ends = checks.numbers("reward_range", reward_range)
    if ends.shape != (2,) or not (np.isfinite(ends).all() and ends[0] < ends[1]):
        raise ValueError(f"reward_range must be the lowest and the highest possible reward, not {reward_range!r}.")
    return float(ends[0]), float(ends[1])
