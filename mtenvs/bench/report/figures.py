"""Chooses the panels and the notes of each figure, for a paper and for the report."""

import io
import math
import warnings
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from mtenvs.bench.report import tables, wording
from mtenvs.bench.report.drawing import LONGEST_NAME, MAX_LINES, MAX_PANELS, Lines, Panel, PaperFigure, compose
from mtenvs.bench.report.files import figure_mark, figure_path
from mtenvs.bench.report.fonts import FallbackFonts
from mtenvs.bench.report.plots import Plotter, band_notes
from mtenvs.bench.report.summary import BaseResults, Names, Row
from mtenvs.bench.report.sweeps import Sweep, sweeps_of
from mtkernel import checks

_WIDTHS = {"column": 3.3, "page": 6.8}  # All sizes are in inches.
_LEAST_PANEL, _SCREEN_HEIGHT = 1.6, 4.0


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
        panels = [
            Panel(board.task, partial(self.plotter.curves, ranked_by=board.ranked_by, rows=rows, rates=rates))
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
        panels = [
            Panel(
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
        panels = [Panel(task, partial(self.plotter.scores, pairs=own)) for task, own in pairs.items()]
        notes = tables.interval_notes(row for own in pairs.values() for _, row in own)
        if any(math.isnan(row["mean"]) for own in pairs.values() for row, _ in own):
            notes.insert(0, f"A level line is an agent that has no {wording.words(x)}.")
        return self._figure(panels, [f"{self.means}. Bars and bands are 95% intervals.", *notes])

    def profile(self, table: pd.DataFrame) -> PaperFigure:
        """See `Results.plot_profile`."""
        table = _in_order(table, self.results.summary["agent"].unique())
        if table.empty:
            raise ValueError("The reference has no positive mean to divide by. Choose another, or an agent as zero.")
        parts = table.groupby(["metric", "higher_is_better"], sort=False)
        note = "Each run's score is divided by the reference's mean on its task."
        return self._figure([Panel("", partial(self.plotter.profile, table=part)) for _, part in parts], [note])

    def _rows(self, score: str | None) -> list[Row]:
        is_worst = score == "worst" and score not in self.results.score_columns | self.results.metric_columns
        summary = (self.results if score is None or is_worst else self.results.rank_by(score)).summary
        if is_worst:
            names = summary["metric"] + " of the worst seed"
            summary = summary.assign(metric=names, mean=summary["worst"], low=math.nan, high=math.nan, interval_note="")
        return summary.assign(cell=range(len(summary))).to_dict("records")

    def _figure(self, panels: list[Panel], notes: list[str]) -> PaperFigure:
        if not panels:
            raise ValueError("There is no finished run to draw. Run the experiment again.")
        if len(panels) > MAX_PANELS:
            raise ValueError(f"That would be {len(panels)} panels, and {MAX_PANELS} is the most. Choose some tasks.")
        columns = math.ceil(len(panels) / math.ceil(len(panels) / max(1, self.width // _LEAST_PANEL)))
        self.plotter.ticks = 3 if self.width / columns < 2.2 else 5
        shared, titles = tables.task_titles([panel.title for panel in panels])
        shared, titles = (shared, titles) if len(panels) > 1 else (titles[0], [""])
        panels, fonts = (
            [panel._replace(title=title) for panel, title in zip(panels, titles, strict=True)],
            FallbackFonts(),
        )
        figure = compose(panels, columns, self.width, self.height, fonts=fonts)
        # Guides have no marker.
        if (count := sum(line.get_marker() != "None" for line in figure.legends[0].get_lines())) > MAX_LINES:
            raise ValueError(f"That would be {count} agents, and {MAX_LINES} is the most. Choose some agents.")
        figure.caption = " ".join(
            [f"{shared}."] * bool(shared) + notes + tables.tuning_notes(self.results, figure.names)
        )
        if fonts.missing:
            warnings.warn(fonts.warning, stacklevel=4)
        return figure


class Picture(NamedTuple):
    """A figure as the page shows it."""

    svg: bytes
    caption: str


class ReportFigures:
    """Draws the report's figures into `files`, by their paths. Where a paper's would be too full, these show a part."""

    def __init__(self, results: BaseResults) -> None:
        self.files: dict[str, bytes] = {}
        self.fonts, self.plotter = FallbackFonts(), Plotter(results)

    def task(self, board: tables.Board) -> Picture:
        """The score's curves, then each agent's pulls and regret by class of action where those are known."""
        drawable = self.plotter.with_curves(board)
        rows = drawable[:MAX_LINES]
        has_classes = not any(math.isnan(row["pulls_optimal"]) for row in rows)

        def curves(axes: Axes) -> Lines:
            """The best agent is drawn last, on top, and is named first."""
            lines = self.plotter.curves(axes, board.ranked_by, rows[::-1])
            return {} if has_classes else dict(reversed(lines.items()))

        panels, width = [Panel(board.task, curves, 3)], 7.0
        if has_classes:
            is_log = self.plotter.scale_of(board.ranked_by, [row["mean"] for row in rows]) == "log"
            bars = partial(self.plotter.breakdown, rows=rows)
            panels += [Panel("", partial(bars, quantity="pulls", as_shares=True))]
            panels += [Panel("", partial(bars, quantity="regret", as_shares=is_log))]
            width = 9.6 + 0.07 * min(LONGEST_NAME, max(len(row["agent"]) for row in rows))
        notes = band_notes(rows) + self._tuned([row["agent"] for row in rows])
        return self._add("task", board.task, panels, width, notes, _best_of(len(drawable)))

    def sweep(self, sweep: Sweep) -> Picture:
        """The score against a setting."""
        shown = list(sweep.panels.items())[:MAX_PANELS]
        first = [(title, own._replace(agents=dict(list(own.agents.items())[:MAX_LINES]))) for title, own in shown]
        panels = [
            Panel(title or sweep.group, partial(self.plotter.sweep, sweep=sweep, panel=own)) for title, own in first
        ]
        is_cut = len(sweep.panels) > MAX_PANELS or any(len(own.agents) > MAX_LINES for _, own in shown)
        caption = f"At most {MAX_PANELS} panels of {MAX_LINES} lines are drawn." * is_cut
        notes = tables.interval_notes(sweep.rows) + self._tuned([name for _, own in first for name in own.agents])
        return self._add(
            "sweep", f"{sweep.group} {sweep.setting}", panels, 3.4 * min(len(panels) + 1, 3), notes, caption
        )

    def profile(self, table: pd.DataFrame, agents: list[str]) -> Picture:
        """The performance profile of one score, for the first of these agents."""
        panels = [Panel("", partial(self.plotter.profile, table=_in_order(table, agents[:MAX_LINES])))]
        notes = self._tuned(agents[:MAX_LINES])
        return self._add("profile", table["metric"].iloc[0], panels, 6.8, notes, _best_of(len(agents)))

    def _tuned(self, agents: list[str]) -> list[str]:
        return tables.tuning_notes(self.plotter.results, agents)

    def _add(self, kind: str, title: str, panels: list[Panel], width: float, notes: list[str], caption: str) -> Picture:
        """The notes go into the figure itself, as it may travel without the page."""
        columns = min(len(panels), 3)
        height = max(_SCREEN_HEIGHT, 3.3 * math.ceil(len(panels) / columns))
        figure = compose(panels, columns, width, height, fonts=self.fonts, on_screen=True, note=" ".join(notes))
        path = figure_path(kind, len(self.files) // 2 + 1, title)
        for suffix in ("pdf", "svg"):
            figure.savefig(buffer := io.BytesIO(), format=suffix, metadata={"Creator": f"mtenvs, {figure_mark(path)}"})
            self.files[f"{path}.{suffix}"] = buffer.getvalue()
        return Picture(self.files[f"{path}.svg"], f"{caption} {figure_mark(path)}")


def _best_of(count: int) -> str:
    return f"The best {MAX_LINES} of {count} agents." * (count > MAX_LINES)


def _in_order(table: pd.DataFrame, agents: Sequence[str]) -> pd.DataFrame:
    """The rows of these agents, in this order."""
    places = {agent: place for place, agent in enumerate(agents)}
    return table[table["agent"].isin(places)].sort_values("agent", key=lambda by: by.map(places), kind="stable")


def _size(size: str | float | Sequence[float]) -> tuple[float, float | None]:
    if isinstance(size, str):
        return _WIDTHS[checks.one_of("size", size, _WIDTHS)], None
    if not isinstance(size, Sequence):
        return checks.real("The width in inches", size, 1, 40), None
    if len(size) != 2:
        raise ValueError(f'size must be "column", "page", a width, or a width and a height in inches, not {size!r}.')
    return checks.real("The width in inches", size[0], 1, 40), checks.real("The height in inches", size[1], 1, 40)
