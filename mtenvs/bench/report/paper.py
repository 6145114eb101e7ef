"""Figures at the size at which a paper prints them."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import matplotlib
import pandas as pd
from matplotlib.axes import Axes

from mtenvs.bench.report import tables, wording
from mtenvs.bench.report.drawing import MAX_LINES, MAX_PANELS, STYLE, PaperFigure, inches, wrapped
from mtenvs.bench.report.fonts import FallbackFonts
from mtenvs.bench.report.plots import Lines, Plotter, band_notes
from mtenvs.bench.report.summary import BaseResults, Names, Row
from mtenvs.bench.report.sweeps import sweeps_of
from mtkernel import checks

_WIDTHS = {"column": 3.3, "page": 6.8}
_LEAST_PANEL, _LINE, _CHARACTER = 1.6, 0.15, 0.062  # In inches.
_STYLE = STYLE | {"font.size": 7.5, "lines.linewidth": 1.1, "lines.markersize": 3.6, "lines.markeredgewidth": 0.7}
_STYLE |= {"legend.columnspacing": 1, "legend.labelspacing": 0.3, "legend.handletextpad": 0.5, "axes.linewidth": 0.6}

Panels = list[tuple[str, Callable[[Axes], Lines]]]  # Each panel's title, and what draws it.


class Paper:
    """Draws the figures of `Results`, whose `Layout` describes the arguments."""

    def __init__(
        self,
        results: BaseResults,
        agents: Names = None,
        tasks: Names = None,
        size: str | float | Sequence[float] = "column",
        xscale: str | None = None,
        yscale: str | None = None,
    ) -> None:
        for scale in {xscale, yscale} - {None}:
            checks.one_of("scale", scale, ("linear", "log"))
        self.width, self.height = _size(size)
        self.results = results.select(agents, tasks)
        self.plotter = Plotter(self.results, xscale, yscale)
        self.means = f"Means over {results.manifest['seeds']} seeds"

    def curves(self, rates: bool) -> PaperFigure:
        """See `Results.plot_curves`."""
        boards = [board._replace(rows=tables.as_listed(board)) for board in tables.leaderboards(self.results)]
        drawn = [(board, rows) for board in boards if (rows := self.plotter.with_curves(board))]
        if not drawn:
            raise ValueError(
                "These runs have no curve of this score. A run stores only that of the score that ranks its task, "
                "if it grows over time. Draw the final scores against a setting or against each other instead."
            )
        if rates and not any(self.plotter.rates(board.ranked_by, rows) for board, rows in drawn):
            raise ValueError("These runs have no finite rate of regret, such as Lai–Robbins's. Leave out the rates.")
        panels: Panels = [
            (board.task, partial(self.plotter.curves, ranked_by=board.ranked_by, rows=rows, rates=rates))
            for board, rows in drawn
        ]
        rows = [row for _, rows in drawn for row in rows]
        return self._figure(panels, [f"{self.means}. Bands are 95% intervals.", *band_notes(rows)])

    def sweep(self, setting: str | None) -> PaperFigure:
        """See `Results.plot_sweep`."""
        sweeps = sweeps_of(self.results, tables.leaderboards(self.results))
        if not (settings := list(dict.fromkeys(sweep.setting for sweep in sweeps))):
            raise ValueError("These tasks and agents have no sweep. Draw their curves or their scores instead.")
        if setting is None and len(settings) > 1:
            raise ValueError(f"Name the setting to draw against. Choose from: {', '.join(settings)}.")
        setting = checks.one_of("swept setting", setting or settings[0], settings)
        chosen = [sweep for sweep in sweeps if sweep.setting == setting]
        panels: Panels = [
            (
                ": ".join(filter(None, (sweep.group * (len(chosen) > 1), title))),
                partial(self.plotter.sweep, sweep=sweep, panel=panel),
            )
            for sweep in chosen
            for title, panel in sweep.panels.items()
        ]
        notes = tables.interval_notes(row for sweep in chosen for row in sweep.rows)
        return self._figure(panels, [f"{self.means}. Bands are 95% intervals.", *notes])

    def scores(self, x: str, y: str | None) -> PaperFigure:
        """See `Results.plot_scores`."""
        pairs: dict[str, list[tuple[Row, Row]]] = {}
        for pair in zip(self._rows(x), self._rows(y), strict=True):
            if math.isfinite(pair[1]["mean"]):
                pairs.setdefault(pair[0]["task"], []).append(pair)
        panels: Panels = [(task, partial(self.plotter.scores, pairs=own)) for task, own in pairs.items()]
        notes = tables.interval_notes(row for own in pairs.values() for _, row in own)
        if any(math.isnan(row["mean"]) for own in pairs.values() for row, _ in own):
            notes.insert(0, f"A level line is an agent that has no {wording.words(x)}.")
        return self._figure(panels, [f"{self.means}. Bars and bands are 95% intervals.", *notes])

    def profile(self, table: pd.DataFrame) -> PaperFigure:
        """See `Results.plot_profile`."""
        places = {agent: place for place, agent in enumerate(self.results.summary["agent"].unique())}
        table = table[table["agent"].isin(places)].sort_values("agent", key=lambda by: by.map(places), kind="stable")
        if table.empty:
            raise ValueError("The reference has no positive mean to divide by. Choose another, or an agent as zero.")
        parts = table.groupby(["metric", "higher_is_better"], sort=False)
        note = "Each run's score is divided by the reference's mean on its task."
        return self._figure([("", partial(self.plotter.profile, table=part)) for _, part in parts], [note])

    def _rows(self, score: str | None) -> list[Row]:
        is_worst = score == "worst" and score not in self.results.score_columns | self.results.metric_columns
        summary = (self.results if score is None or is_worst else self.results.rank_by(score)).summary
        if is_worst:
            names = summary["metric"] + " of the worst seed"
            summary = summary.assign(metric=names, mean=summary["worst"], low=math.nan, high=math.nan, interval_note="")
        return summary.assign(cell=range(len(summary))).to_dict("records")

    @matplotlib.rc_context(_STYLE)
    def _figure(self, panels: Panels, notes: list[str]) -> PaperFigure:
        if not panels:
            raise ValueError("There is no finished run to draw. Run the experiment again.")
        if len(panels) > MAX_PANELS:
            raise ValueError(f"That would be {len(panels)} panels, and {MAX_PANELS} is the most. Choose some tasks.")
        rows = math.ceil(len(panels) / max(1, self.width // _LEAST_PANEL))
        columns = math.ceil(len(panels) / rows)
        room = self.width / columns
        self.plotter.ticks = 3 if room < 2.2 else 5
        figure = PaperFigure(layout="constrained")
        shared, titles = tables.task_titles([title for title, _ in panels])
        lines: Lines = {}
        for place, ((_, draw), title) in enumerate(zip(panels, titles, strict=True)):
            lines |= draw(axes := figure.add_subplot(rows, columns, place + 1))
            if len(panels) > 1:
                axes.set_title(wrapped(title, max(8, int((room - 0.45) / _CHARACTER))), pad=3)
            else:
                shared = title
        if (count := sum(line.get_marker() != "None" for line in lines.values())) > MAX_LINES:  # Guides have none.
            raise ValueError(f"That would be {count} agents, and {MAX_LINES} is the most. Choose some agents.")
        _label_once(figure.axes, columns)
        height = rows * min(0.55 * room + 0.7, 2.7) + self._add_legend(figure, lines)
        figure.set_size_inches(self.width, self.height or height)
        figure.caption = " ".join([f"{shared}."] * bool(shared) + notes + tables.tuning_notes(self.results, lines))
        figure.font_type = 42 if (fonts := FallbackFonts()).add_to(figure) else 3
        if fonts.missing:
            warnings.warn(fonts.warning, stacklevel=5)
        return figure

    def _add_legend(self, figure: PaperFigure, lines: Lines) -> float:
        """Put it below the panels, in as many columns as fit, and return its height."""
        labels = [wrapped(name, max(8, int((min(self.width, _WIDTHS["column"]) - 0.6) / _CHARACTER))) for name in lines]
        widths = [inches([label]) + 0.48 for label in labels]
        rows = next(
            rows
            for rows in range(1, len(labels) + 1)
            if rows == len(labels) or _legend_width(widths, math.ceil(len(labels) / rows)) <= self.width - 0.05
        )
        figure.legend(list(lines.values()), labels, loc="outside lower center", ncols=math.ceil(len(labels) / rows))
        return _LINE * (rows + sum(label.count("\n") for label in labels))


def _legend_width(widths: list[float], columns: int) -> float:
    """Matplotlib fills a legend column by column, and the first columns take one entry more."""
    size, extra = divmod(len(widths), columns)
    starts = [column * size + min(column, extra) for column in range(columns + 1)]
    return sum(max(widths[start:stop]) for start, stop in pairwise(starts))


def _label_once(panels: list[Axes], columns: int) -> None:
    """Drop an axis's label where the panel to its left, or the one below, has the same."""
    across, up = [axes.get_xlabel() for axes in panels], [axes.get_ylabel() for axes in panels]
    for place, axes in enumerate(panels):
        if place % columns and up[place] == up[place - 1]:
            axes.set_ylabel("")
        if across[place + columns : place + columns + 1] == [across[place]]:
            axes.set_xlabel("")


def _size(size: str | float | Sequence[float]) -> tuple[float, float | None]:
    if isinstance(size, str):
        return _WIDTHS[checks.one_of("size", size, _WIDTHS)], None
    if not isinstance(size, Sequence):
        return checks.real("The width in inches", size, 1, 40), None
    if len(size) != 2:
        raise ValueError(f'size must be "column", "page", a width, or a width and a height in inches, not {size!r}.')
    return checks.real("The width in inches", size[0], 1, 40), checks.real("The height in inches", size[1], 1, 40)
