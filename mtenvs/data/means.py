"""A table of mean rewards, a row a player and a column an arm."""

import numpy as np
import pandas as pd

from mtenvs.bandit.instance import BanditInstance, checked_sizes
from mtenvs.data.cells import Cells, Source, checked_range, fold, read_cells, read_rewards, to_numbers
from mtkernel import checks

_LABEL_TITLES = (
    "",
    "player",
    "players",
    "playerid",
    "task",
    "taskid",
    "user",
    "userid",
    "id",
    "index",
    "name",
    "label",
)
_SUMMARY_LABELS = ("total", "sum", "mean", "average")


def read_means(
    source: Source, player: str | None = None, reward_range: tuple[float, float] = (0.0, 1.0)
) -> BanditInstance:
    """The header names the arms. Column `player` names the players; by default the first, if it holds labels."""
    cells, ends = read_cells(source), checked_range(reward_range)
    name, (header, rows) = cells.name, _split_header(cells, ends)
    label_column = 0 if cells.is_indexed and player is None else _label_column(name, header, rows, player)
    columns = [column for column in range(len(header)) if column != label_column]
    if not all(header[column] for column in columns):
        raise ValueError(f"{name} has a column without a name, or a row with too many cells. Name each arm.")
    checked_sizes(len(rows), len(columns))
    means = np.column_stack([read_rewards(name, rows, column, header[column], ends) for column in columns])
    players = None if label_column is None else rows.iloc[:, label_column].tolist()
    if players and fold(players[-1]) in _SUMMARY_LABELS:
        raise ValueError(f"{name}: the last row, {players[-1]!r}, looks like a summary. Remove or rename it.")
    arms = [header[column] for column in columns]
    for kind, labels in (("player", pd.Series(players or [], dtype=object)), ("arm", pd.Series(arms))):
        if labels.duplicated().any():
            raise ValueError(f"{name} lists the {kind} {labels[labels.duplicated()].iloc[0]!r} twice. Rename one.")
    return BanditInstance(means, players=players, arms=arms)


def _split_header(cells: Cells, ends: tuple[float, float]) -> tuple[list[str], pd.DataFrame]:
    """Titles above the table fill its first cell only. A table of bare numbers gets numbered arms."""
    is_title = cells.rows.iloc[:, 1:].eq("").all(axis=1).to_numpy(bool)
    rows = cells.rows.iloc[int(is_title.argmin()) :]
    first = rows.iloc[0]
    numbers = to_numbers(first)
    is_numeric, could_be_means = ~np.isnan(numbers), (numbers >= ends[0]) & (numbers <= ends[1])
    if not (cells.is_typed or fold(first.iloc[0]) in _LABEL_TITLES):
        counts_up = len(first) > 1 and first.str.isdigit().all() and (np.diff(numbers) == 1).all()
        if is_numeric.all() and not counts_up:
            return [str(column) for column in range(len(first))], rows
        if len(first) > 1 and could_be_means[1:].all() and (could_be_means[0] or not is_numeric[0]):
            raise ValueError(
                f"{cells.name}: the first row, {', '.join(first)[:80]!r}, may be a header or a player. "
                "Name the arms in words, or label the players in a column titled 'player'."
            )
    if len(rows) < 2:
        raise ValueError(f"{cells.name} has a header but no rows.")
    return first.tolist(), rows.iloc[1:]


def _label_column(name: str, header: list[str], rows: pd.DataFrame, player: str | None) -> int | None:
    titles = [fold(title) for title in header]
    if player is not None:
        if fold(player) not in titles:
            raise ValueError(f"{name} has no column {player!r}. {checks.suggestion(player, header)}")
        return titles.index(fold(player))
    first = rows.iloc[:, 0]
    if titles[0] in _LABEL_TITLES or np.isnan(to_numbers(first)).all():
        return 0
    if "player" in titles:
        return titles.index("player")
    if (
        len(rows) > 1
        and first.str.isdigit().all()
        and (np.diff(to_numbers(first)) > 0).all()
        and not header[0].isdigit()
    ):
        raise ValueError(
            f"{name}: column {header[0]!r} counts up, so it may number the players or be an arm. "
            "Name it as the player column, or add a column 'player'."
        )
    return None
