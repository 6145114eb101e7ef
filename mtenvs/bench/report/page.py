"""The report on an experiment: a self-contained page, figures for a paper, and tables."""

import base64
import gc
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader

from mtenvs.bench.report import files, latex, tables, wording
from mtenvs.bench.report.figures import Figures, Picture
from mtenvs.bench.report.results import Results, load_results
from mtenvs.bench.report.sweeps import sweeps_of

MAX_FIGURES = 40
_MAX_ROWS, _MAX_FURTHER_COLUMNS, _MAX_AGGREGATED_AGENTS, _MAX_VALUE = 2000, 20, 50, 400
_OVERVIEW_ROOM, _LEAST_COLUMN = 140, 7  # In characters.
_BREAKS = re.compile(r"(?<=[:/])(?=\S)|(?<=[a-z]{3})(?=[A-Z][a-z])")  # A browser also breaks at spaces and hyphens.


def write_report(
    folder: str | os.PathLike[str],
    results: Results | None = None,
    *,
    max_figures: int = MAX_FIGURES,
    reference: str | None = None,
    zero: str | None = None,
) -> Path:
    """Write `report.html`, with the CSV files, LaTeX tables and `figures/` beside it, and return its path.

    A ValueError is raised, and nothing is written, if a file that mtenvs did not write would be replaced.

    Args:
        folder: Where to write.
        results: By default, the folder's own.
        max_figures: At most this many tasks, and as many sweeps, are drawn.
        reference: The agent that the aggregate and the paired differences are taken from. See `Results.aggregate`.
        zero: As in `Results.aggregate`.
    """
    folder, results = Path(folder), results or load_results(folder)
    boards, figures = tables.leaderboards(results, reference), Figures(results)
    drawable, sweeps = list(filter(figures.plotter.with_curves, boards)), sweeps_of(results, boards)
    aggregate = reported_aggregate(results, reference, zero)
    parts = tables.aggregate_parts(aggregate)
    with _few_collections():
        pictures = {board.task: figures.task(board) for board in drawable[:max_figures]}
        drawn_sweeps = [(sweep, figures.sweep(sweep)) for sweep in sweeps[:max_figures]]
        profiles = (
            dict(_profiles(figures, results.profile(reference, zero=zero), aggregate)) if parts and max_figures else {}
        )
    environment = Environment(loader=PackageLoader("mtenvs.bench.report", ""), autoescape=True, trim_blocks=True)
    environment.filters |= {"embedded": _embedded, "pieces": _BREAKS.split, "listed": _listed}
    shown, tasks = _first_rows(boards), [board.task for board in boards]
    page = environment.get_template("page.html").render(
        tables=tables,
        wording=wording,
        results=results,
        manifest=results.manifest,
        reference=reference,
        boards=shown,
        overview=[(grid, cut) for grid in tables.grids(shown) for cut in _cuts(grid)],
        aggregates=parts,
        profiles=profiles,
        titles=dict(zip(tasks, tables.task_titles(tasks)[1], strict=True)),
        hidden_boards=len(boards) - len(shown),
        max_columns=_MAX_FURTHER_COLUMNS,
        pictures=pictures,
        sweeps=drawn_sweeps,
        undrawn=len(drawable[max_figures:]) + len(sweeps[max_figures:]),
        font_warning=figures.fonts.warning,
        failures=tables.failure_groups(results.failures),
        tunings=tables.tunings(results),
    )
    texts = {"summary.csv": files.as_csv(results.summary), "overview.tex": latex.overview(results)}
    texts["leaderboard.tex"] = latex.leaderboards(results, reference)
    if parts:
        texts |= {"aggregate.csv": files.as_csv(aggregate), "aggregate.tex": latex.aggregate(aggregate, results)}
    files.write_files(folder, {**texts, **figures.files, "report.html": page})
    if figures.fonts.missing:
        warnings.warn(figures.fonts.warning, stacklevel=2)
    return folder / "report.html"


def reported_aggregate(results: Results, reference: str | None, zero: str | None) -> pd.DataFrame:
    """The aggregate, if it is asked for. Otherwise those of its scores that have several tasks and a few agents."""
    if reference is not None or zero is not None:
        return results.aggregate(reference, zero=zero)
    if results.summary["task"].nunique() < 2 or not 1 < results.summary["agent"].nunique() <= _MAX_AGGREGATED_AGENTS:
        return pd.DataFrame(columns=["metric", "higher_is_better"])
    scores = results.aggregate().groupby(["metric", "higher_is_better"])
    return scores.filter(lambda part: (part["tasks"] > 1).sum() > 1)


def _profiles(figures: Figures, table: pd.DataFrame, aggregate: pd.DataFrame) -> Iterator[tuple[object, Picture]]:
    scores = dict(list(aggregate.groupby(["metric", "higher_is_better"])["agent"]))
    for score, part in table.groupby(["metric", "higher_is_better"]):
        if score in scores:
            drawn = set(part["agent"])
            yield score, figures.profile(part, [agent for agent in scores[score] if agent in drawn])


@contextmanager
def _few_collections() -> Iterator[None]:
    """Drawing makes so many objects that the garbage collector would often walk through all that is imported."""
    thresholds = gc.get_threshold()
    gc.set_threshold(max(thresholds[0], 100_000) if thresholds[0] else 0, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _first_rows(boards: list[tables.Board]) -> list[tables.Board]:
    shown, room = [], _MAX_ROWS
    for board in boards:
        if room > 0:
            shown.append(board._replace(rows=board.rows[:room]))
        room -= len(board.rows) + 5
    return shown


def _cuts(grid: tables.Grid) -> Iterator[slice]:
    """A name breaks only between its words, so its longest word sets a column's width."""
    widths = [max(_LEAST_COLUMN, *map(len, re.split(rf"[-\s]|{_BREAKS.pattern}", agent))) + 2 for agent in grid.agents]
    return tables.fitting(widths, _OVERVIEW_ROOM)


def _listed(settings: dict[str, object]) -> str:
    """A very long value is cut, and stands whole in the manifest."""
    texts = {name: str(value) for name, value in settings.items()}
    return ", ".join(f"{name} = {text[:_MAX_VALUE]}{'…' * (len(text) > _MAX_VALUE)}" for name, text in texts.items())


def _embedded(picture: Picture) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(picture.svg).decode()
