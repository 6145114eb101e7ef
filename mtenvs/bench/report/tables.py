"""The summary as leaderboards, CSV and LaTeX. Labels are the user's text, and stay text in each."""

import math
import re
from typing import Any, NamedTuple

import pandas as pd

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " ", "\r": " "}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"} | {"ε": r"$\varepsilon$", "θ": r"$\theta$", "τ": r"$\tau$"}
_OVERVIEW_AGENTS = 16


class Board(NamedTuple):
    """One task's rows of the summary, best first. A row also has its `mean` score, and its `cell` in the summary."""

    task: str
    metric: str
    rows: list[dict[str, Any]]


def leaderboards(summary: pd.DataFrame) -> list[Board]:
    boards: dict[str, Board] = {}
    ranked = summary.assign(cell=range(len(summary)), mean=summary["regret"].fillna(summary["relative_error"]))
    for task, metric in zip(summary["task"], summary["metric"], strict=True):
        boards.setdefault(task, Board(task, metric, []))
    for row in ranked.sort_values("mean", kind="stable").to_dict("records"):
        boards[row["task"]].rows.append(row)
    return list(boards.values())


def overview(boards: list[Board]) -> list[tuple[list[str], list[tuple[Board, list[Any]]]]]:
    """Grids of tasks × agents: one for each set of agents, cut into widths that fit a page."""
    groups: dict[tuple[str, ...], list[Board]] = {}
    for board in boards:
        groups.setdefault(tuple(row["agent"] for row in _as_listed(board)), []).append(board)
    return [
        (list(agents[cut]), [(board, _as_listed(board)[cut]) for board in group])
        for agents, group in groups.items()
        for cut in (slice(start, start + _OVERVIEW_AGENTS) for start in range(0, len(agents), _OVERVIEW_AGENTS))
    ]


def _as_listed(board: Board) -> list[dict[str, Any]]:
    return sorted(board.rows, key=lambda row: row["cell"])


def failure_groups(failures: pd.DataFrame) -> list[dict[str, Any]]:
    """The first failure of each agent, with the number of its failed runs."""
    counts = failures["agent"].value_counts()
    return [{**row, "count": counts[row["agent"]]} for row in failures.drop_duplicates("agent").to_dict("records")]


def number(value: float) -> str:
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    if math.isnan(seconds):
        return "–"
    return f"{number(seconds * 1e3)} ms" if seconds < 1 else f"{number(seconds)} s"


def as_csv(summary: pd.DataFrame) -> str:
    """Without timings, so that equal runs give equal files."""
    table = summary.drop(columns="seconds").rename(columns=_inert)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(_inert)
    return table.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def _inert(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe leads."""
    return "'" + value if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def as_latex(summary: pd.DataFrame) -> str:
    lines = [r"% Needs \usepackage{booktabs, longtable}.", r"\begin{longtable}{lrrrr}", r"\toprule"]
    lines.append(r"Agent & Mean & 95\% interval & Against the best & Runs \\")
    for board in leaderboards(summary):
        title = f"{board.task}: {board.metric.replace('_', ' ')}"
        lines += [r"\midrule", rf"\multicolumn{{5}}{{l}}{{\emph{{{_latex(title)}}}}} \\"]
        for row in board.rows:
            mean = rf"\textbf{{{number(row['mean'])}}}" if row["agent"] == row["best"] else number(row["mean"])
            span = f"{{[}}{number(row['low'])}, {number(row['high'])}{{]}}"
            cells = (mean, span, number(row["difference"]), str(row["runs"]))
            lines.append(" & ".join([_latex(row["agent"]), *(cell.replace("–", "--") for cell in cells)]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{longtable}", ""])


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)
