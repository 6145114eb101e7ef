"""Finds the header and the labels of a table of means, and notices what is no player or arm."""

import re

import numpy as np

from mtenvs.data.labels import COUNTS, TOTALS, Names, as_labels, find, fold, words
from mtenvs.data.numbers import RewardScale, is_missing, to_numbers
from mtenvs.data.table import Row, Table
from mtkernel.arrays import Floats

_INDEX = re.compile(r"|index|unnamed: \d+")
_LABELS = re.compile(r"players?|task|user|segment|name|label|(player|task|user|segment|.* )?id")
_SUMMARIES = re.compile(
    rf"(.* )?({TOTALS.pattern})|(total|average|avg\.?|mean) (.*rank|score|result|of .*)"
    r"|sum|mean|average|avg\.?|all|overall|median|rank|wins|std|stdev|std\.? dev\.?"
)


def find_header(table: Table, scale: RewardScale, header: bool | None) -> tuple[Row, int]:
    """The columns' titles, and the first row of means. Without a header, the titles are numbers."""
    # Titles above the table fill one cell only.
    top = [place for place, row in enumerate(table.head) if any(row)]
    place = next((place for place in top if table.is_typed or any(table.head[place][1:])), top[0])
    first = table.head[place]
    if (header := table.has_header(header)) is None and not _names_labels(first[0]):
        cells = list(filter(None, first))
        numbers = to_numbers(cells, scale.percent)
        is_numeric, could_be_means = ~np.isnan(numbers), (numbers >= scale.low) & (numbers <= scale.high)
        counts_up = len(cells) > 1 and all(map(str.isdigit, cells)) and (np.diff(numbers) == 1).all()
        if is_numeric.all() and not counts_up:
            header = False
        elif len(cells) > 1 and could_be_means[1:].all() and (could_be_means[0] or not is_numeric[0]):
            raise ValueError(
                f"{table.name}: the first row, {', '.join(first)[:80]!r}, may be a header or a player. "
                "Set header to True or False (--header or --no-header)."
            )
    if header is False:
        return [str(column) * bool(cell) for column, cell in enumerate(first)], place
    return first, place + 1


def find_players(
    table: Table, titles: Row, start: int, player: Names | None, free: list[int]
) -> tuple[list[int], list[int]]:
    """The columns that label the players, and the other `free` columns that may be arms."""
    sample = [row for row in table.head[start:] if any(row)]
    cells = {column: [row[column] for row in sample if column < len(row) and row[column]] for column in free}
    free = [column for column in free if titles[column] or cells[column]]
    # A frame that was saved with its default index starts with an unnamed column of row numbers.
    has_index = bool(free) and bool(_INDEX.fullmatch(words(titles[free[0]]))) and all(map(str.isdigit, cells[free[0]]))
    candidates = free[has_index:]
    if player is not None:
        labelled = [find(table.name, "column", name, titles) for name in as_labels(player) if name]
    elif table.index_columns:
        labelled = list(range(table.index_columns))
    elif candidates and (_names_labels(titles[candidates[0]]) or np.isnan(to_numbers(cells[candidates[0]])).all()):
        labelled = candidates[:1]
    else:
        labelled = [column for column in free if fold(titles[column]) == "player"][:1] or free[:has_index]
        if not labelled and free and not titles[free[0]].isdigit():
            _refuse_ids(table.name, titles[free[0]], cells[free[0]])
    return labelled, [column for column in candidates if column not in labelled and not _is_prose(cells[column])]


def refuse_summaries(name: str, kind: str, labels: list[str], values: Floats) -> None:
    """Refuse a column of `values` that seems to sum up or count the others. `kind` says what it is in the file."""
    is_whole = abs(values - values.round()) < 1e-9
    suspects = [
        text
        for column, text in enumerate(labels)
        if _SUMMARIES.fullmatch(words(text)) or (COUNTS.fullmatch(words(text)) and is_whole[:, column].all())
    ]
    if len(values) > 1 and len(labels) > 2 and not np.isin(values, (0, 1)).all():
        # In any language, a total is the sum or the mean of the others, far more closely than they agree.
        last, others = values[:, -1], values[:, :-1]
        spread = others.std(axis=1).mean()
        error = abs(last - others.mean(axis=1)).max()
        is_mean = len(values) > 2 and (error < 0.02 * min(spread, last.std()) or _is_rounding(error, last, spread))
        if is_mean or abs(last - others.sum(axis=1)).max() < 0.02 * spread:
            suspects.append(labels[-1])
    only_whole = np.flatnonzero(is_whole.all(axis=0))
    if kind == "column" and len(values) > 2 and len(only_whole) == 1 and len(labels) > 1:
        column = only_whole[0]
        if values[:, column].max() > 1 and np.delete(is_whole, column, axis=1).mean() < 0.25:
            suspects.append(labels[column])
    if suspects := list(dict.fromkeys(suspects)):
        raise ValueError(
            f"{name}: the {kind} {suspects[0]!r} looks like a summary, a count or an id. Leave it out with "
            f"ignore={suspects!r}, or list the {kind}s to use in {kind}s."
        )


def _is_rounding(error: float, column: Floats, spread: float) -> bool:
    """Whether the column's rounding explains an error, which arms with this spread would hardly have by chance."""
    digits = next((digits for digits in range(9) if np.allclose(column, column.round(digits), rtol=0, atol=1e-9)), 9)
    half = 0.5001 * 10.0**-digits
    return bool(error < half < min(spread, column.std()) and (half / spread) ** len(column) < 1e-4)


def _names_labels(title: str) -> bool:
    return bool(_LABELS.fullmatch(words(re.sub(r"(?<=[a-z])I[dD]$", " id", title))) or _INDEX.fullmatch(words(title)))


def _is_prose(cells: list[str]) -> bool:
    """Whether a column holds only words, so that it cannot be an arm. A formula or its error is no word."""
    if re.search(r"\d", "".join(cells)):
        return False
    texts = [cell for cell, missing in zip(cells, is_missing(cells), strict=True) if not missing]
    return bool(texts) and not any(text[0] in "#=" for text in texts) and bool(np.isnan(to_numbers(texts)).all())


def _refuse_ids(name: str, title: str, cells: list[str]) -> None:
    if len(cells) > 1 and all(map(str.isdigit, cells)) and len(set(cells)) == len(cells):
        numbers = to_numbers(cells)
        if (np.diff(numbers) > 0).all() or numbers.max() > 1:
            raise ValueError(
                f"{name}: column {title!r} counts up or has no number twice, so it may number the players or be an "
                f'arm. Set player={title!r}, or player=[] (--player "") if no column names the players.'
            )
