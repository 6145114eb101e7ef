"""Writes a table as CSV that is safe to open in a spreadsheet."""

import re

import pandas as pd


def as_csv(table: pd.DataFrame) -> str:
    """Without timings, so that equal runs give equal files. Labels are the user's text, and stay text."""
    table = table.drop(columns="seconds", errors="ignore").rename(columns=_inert)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(_inert)
    return table.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def _inert(value: object) -> object:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe leads."""
    return "'" + value if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value
