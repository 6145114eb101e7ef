"""A table of mean rewards, a row a player and a column an arm."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtenvs.bandit.instance import BanditInstance, checked_sizes
from mtenvs.data import notes
from mtenvs.data.labels import Labels, Names, as_labels, find, fold, label, listing
from mtenvs.data.means_columns import find_header, find_players, refuse_summaries
from mtenvs.data.numbers import RewardScale
from mtenvs.data.sources import Source, open_table
from mtenvs.data.table import Batch, Table
from mtkernel.arrays import Floats

_MEND = "If it is no player or arm, name the row or the column in ignore."


def read_means(
    source: Source,
    player: Names | None = None,
    reward_range: tuple[float, float] = (0.0, 1.0),
    *,
    lower_is_better: bool = False,
    rows: Names | None = None,
    columns: Names | None = None,
    ignore: Names | None = None,
    epsilon: float | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> BanditInstance:
    """Read a table of mean rewards, with a row a player and a column an arm.

    A row or column that looks like totals, counts or ids is an error until `rows`, `columns` or `ignore` settles it.
    The result's `source_notes` say what was read.

    Args:
        source: A data frame, or the path of a CSV, JSON Lines, Excel or Parquet file.
        player: The column or columns that name the players; by default the first, if it holds labels.
        reward_range: The lowest and the highest possible reward, which become 0 and 1.
        lower_is_better: Whether the means are costs or delays. The lowest possible one then becomes 1.
        rows: The players to use; by default all.
        columns: The arms to use; by default all.
        ignore: Rows and columns to leave out.
        epsilon: The ε that agents are told, if it is to be looser than the true one.
        header: Whether the file has a header. Without one, columns are named by position, from 0.
        encoding: The encoding of a CSV or JSON Lines file.
        sheet: The sheet of a workbook that has several.
    """
    scale = RewardScale.of(reward_range, lower_is_better)
    ignored, wanted = set(map(fold, as_labels(ignore))), as_labels(rows)
    with open_table(source, encoding, sheet) as table:
        name, (titles, start) = table.name, find_header(table, scale, header)
        named = [find(name, "column", title, titles) for title in as_labels(columns)]
        left_out = {*named} | {column for column, title in enumerate(titles) if fold(title) in ignored}
        labelled, others = find_players(table, titles, start, player, sorted({*range(len(titles))} - left_out))
        arms = {column: titles[column] for column in named or others}
        if not arms:
            raise ValueError(f"{name} has no column of numbers. It needs one for each arm.")
        if not all(arms.values()):
            raise ValueError(f"{name} has a column without a name. Name each arm, or choose them with columns.")
        choice = _RowChoice(table, scale, list(arms.values()), set(map(fold, wanted)), ignored)
        batches = table.batches(start, len(titles), [*labelled, *arms])
        blocks = [choice.read(batch[: len(labelled)], batch[len(labelled) :]) for batch in batches]

    players = choice.used
    for text in wanted if len(players) < len(wanted) else ():
        find(name, "row", text, players + choice.unused)
    for text in ignored - choice.matched - set(map(fold, titles)):
        find(name, "row or column", text, titles + players * bool(labelled))
    _check_labels(name, players, choice.arms)
    values = np.concatenate(blocks)
    if labelled and not wanted:
        refuse_summaries(name, "row", players, values.T)
    if start and not named:
        refuse_summaries(name, "column", choice.arms, values)
    unused = [title for column, title in enumerate(titles) if title and column not in arms and column not in labelled]
    instance = BanditInstance(scale.rewards(values), epsilon, players=players, arms=choice.arms)
    lines = [*notes.about_labels(len(players), players, choice.arms, unused), *listing("Ignored rows", choice.unused)]
    return instance.with_notes([*lines, *notes.about_scale(scale), notes.about_epsilon(instance)])


@dataclass
class _RowChoice:
    """Labels the rows, reads the chosen ones, and remembers which those were."""

    table: Table
    scale: RewardScale
    arms: list[str]
    wanted: set[str]
    ignored: set[str]
    used: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    matched: set[str] = field(default_factory=set)  # the ignored names that some row had

    def read(self, labels: Batch, means: Batch) -> Floats:
        """The numbers in a batch's chosen rows, from its columns of labels and of means."""
        # The cells lie arm after arm, and this table holds their places.
        cells = pa.concat_arrays([column.cast(pa.string()) for column in means])
        places = np.arange(len(cells)).reshape(len(means), -1).T
        is_filled = pc.not_equal(pc.utf8_trim_whitespace(cells.fill_null("")), "").to_numpy(zero_copy_only=False)
        names, kept, first = [Labels.of(column) for column in labels], [], len(self.used)
        for row, has_means in enumerate(is_filled[places].any(axis=1)):
            parts = [distinct[codes[row]] for codes, distinct in names]
            if (has_means or any(parts)) and self._is_chosen(parts):
                kept.append(row)
        checked_sizes(max(len(self.used), 1), len(self.arms))
        cells = cells.take(places[kept].ravel())

        def locate(place: int) -> str:
            row, column = divmod(place, len(self.arms))
            player, arm, text = self.used[first + row], self.arms[column], label(cells[place].as_py())
            return f"{self.table.name}: in the row {player!r}, column {arm!r} has {text!r}"

        values = self.scale.read(cells, locate, (f"Correct it. {_MEND}", _MEND), self.table.hides_percentages)
        return values.reshape(-1, len(self.arms))

    def _is_chosen(self, parts: list[str]) -> bool:
        text = " / ".join(parts) if parts else str(len(self.used) + len(self.unused))
        self.matched |= (found := self.ignored & {fold(" / ".join(parts)), *map(fold, parts)})
        is_chosen = not found and (not self.wanted or fold(text) in self.wanted)
        (self.used if is_chosen else self.unused).append(text)
        return is_chosen


def _check_labels(name: str, players: list[str], arms: list[str]) -> None:
    if not players:
        raise ValueError(f"{name} has a header but no rows.")
    if "" in players:
        raise ValueError(f"{name} has a row without a player. Name it, or remove it if it is a summary.")
    for kind, labels in (("player", players), ("arm", arms)):
        ((commonest, count),) = Counter(labels).most_common(1)
        if count > 1:
            raise ValueError(f"{name} lists the {kind} {commonest!r} twice. Rename one.")
