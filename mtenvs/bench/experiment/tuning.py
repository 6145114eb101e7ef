"""Chooses one setting of a tuned agent, among its sweep and its defaults, from runs on seeds that are not reported."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from statistics import fmean, geometric_mean
from typing import Any

from mtenvs.bench.experiment.cells import Cell, Tuned
from mtenvs.bench.experiment.jobs import FINISHED, Row
from mtenvs.bench.experiment.labels import listed, setting_name, shown

COLUMNS = ("key", "seed", "status", "message", "ranked_by", "higher_is_better", "scores")
CRITERION = (
    "The geometric mean over the tasks of a setting's mean score relative to the best setting's. Lower is better, "
    "and 1 is best on every task. A setting with more unfinished runs than another has no score, and one that is "
    "worse than the defaults on some task is not chosen."
)
_NO_CRITERION = "No setting could be scored, because too many runs did not finish. The first one is reported."

_LEAST_SCALE = 0.1  # as a share of the best setting's lead over the next
_LARGEST_RATIO = 100.0

Losses = dict[int, float]  # The ranking score of each seed that finished, signed so that less is better.


def keep_chosen(cells: list[Cell], runs: list[Row], seeds: range, log: Callable[[str], None]) -> list[Cell]:
    """The cells to report: of each tuned agent only the best setting, with a record of the choice."""
    losses: dict[str, Losses] = defaultdict(dict)
    messages: dict[str, str] = {}
    for run in sorted(runs, key=lambda run: run["seed"]):
        if run["status"] == FINISHED:
            score = dict(run["scores"])[run["ranked_by"]]
            losses[run["key"]][run["seed"]] = -score if run["higher_is_better"] else score
        else:
            messages.setdefault(run["key"], run["message"].strip().rpartition("\n")[2] or run["status"])
    sweeps: dict[Tuned, dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        if cell.agent.tuned:
            sweeps[cell.agent.tuned][cell.agent.label].append(cell)
    chosen: dict[tuple[Tuned | None, str], dict[str, Any]] = {}
    for tuned, candidates in sweeps.items():
        where = f" on {tuned.task}" if tuned.task else ""
        for label, own in candidates.items():
            if lost := sum(len(seeds) - len(losses[cell.key]) for cell in own):
                cause = next((messages[cell.key] for cell in own if cell.key in messages), "")
                log(f"{label} did not finish {lost} of its {len(own) * len(seeds)} tuning runs{where}: {cause}")
        best, record = _choose(list(candidates.values()), losses)
        record |= {"task": tuned.task, "first_seed": seeds.start, "seeds": len(seeds)}
        for line in _warnings(record):
            log(f"{tuned.label}{where}: {line}")
        chosen[tuned, best] = {"label": tuned.label, "group": tuned.label, "swept": {}, "tuning": record}
    kept = []
    for cell in cells:
        if not (agent := cell.agent).tuned:
            kept.append(cell)
        elif shared := chosen.get((agent.tuned, agent.label)):  # A trained setting is another agent on each task.
            kept.append(
                cell._replace(agent=agent._replace(label=shared["label"], record=agent.record | shared, tuned=None))
            )
    return kept


def relative_scores(losses: Sequence[Sequence[Losses]]) -> list[float | None]:
    """Each setting's value of `CRITERION`, from its losses on each task.

    A setting that finished only its easy runs must not win. So only those with the most finished runs compete, and on
    the seeds that all of them finished.
    """
    finished = [sum(map(len, tasks)) for tasks in losses]
    most = max(finished)
    rivals = [place for place, count in enumerate(finished) if count == most]
    ratios = []
    for task in zip(*(losses[place] for place in rivals), strict=True):
        if seeds := set(task[0]).intersection(*task):
            ratios.append(_ratios([fmean(own[seed] for seed in seeds) for own in task]))
    scores = dict(zip(rivals, map(geometric_mean, zip(*ratios, strict=True)), strict=False))
    return [scores.get(place) for place in range(len(losses))]


def _ratios(means: list[float]) -> list[float]:
    """Each mean over the best one, in a form that holds for either sign and for a best of zero."""
    best = min(means)
    lead = min((mean - best for mean in means if mean > best), default=1.0)
    scale = max(abs(best), _LEAST_SCALE * lead)
    return [min(1 + (mean - best) / scale, _LARGEST_RATIO) for mean in means]


def _choose(settings: list[list[Cell]], losses: dict[str, Losses]) -> tuple[str, dict[str, Any]]:
    """The label of the best setting, and what the manifest says of the choice. Each setting has a cell a task."""
    scores = relative_scores([[losses[cell.key] for cell in cells] for cells in settings])
    points = [cells[0].agent.record["swept"] for cells in settings]
    candidates = [{"params": point, "score": score} for point, score in zip(points, scores, strict=True)]
    if not points[-1] and scores[-1] is not None:  # The defaults come last, and set nothing.
        for candidate, cells in zip(candidates, settings, strict=True):
            pairs = zip(cells, settings[-1], strict=True)
            if tasks := [
                cell.task.label for cell, default in pairs if _is_worse(losses[cell.key], losses[default.key])
            ]:
                candidate["worse_than_defaults"] = tasks
    winners = _winners(candidates)
    best = winners[0] if winners else 0
    record = {"chosen": points[best], "criterion": CRITERION if winners else _NO_CRITERION, "candidates": candidates}
    return settings[best][0].agent.label, record


def _is_worse(ours: Losses, theirs: Losses) -> bool:
    return sum(ours[seed] - theirs[seed] for seed in ours.keys() & theirs.keys()) > 0


def _winners(candidates: list[Row]) -> list[int]:
    """The places of the settings that may be chosen and have the lowest score."""
    scores = {
        place: candidate["score"]
        for place, candidate in enumerate(candidates)
        if candidate["score"] is not None and "worse_than_defaults" not in candidate
    }
    lowest = min(scores.values(), default=None)
    return [place for place, score in scores.items() if score == lowest]


def _warnings(record: dict[str, Any]) -> Iterator[str]:
    candidates = record["candidates"]
    if not (winners := [candidates[place] for place in _winners(candidates)]):
        yield _NO_CRITERION
        return
    leader = min((own for own in candidates if own["score"] is not None), key=lambda own: own["score"])
    if leader["score"] < winners[0]["score"]:
        yield (
            f"{setting_name(leader['params'])} is best over all tasks, but worse than the defaults on "
            f'{leader["worse_than_defaults"][0]}. With tune = "each", each task gets a setting of its own.'
        )
        return
    swept, tied = ([own["params"] for own in group if own["params"]] for group in (candidates, winners))
    if len(tied) > 1:
        yield f"{len(tied)} settings tie, so the first of them is reported."
    for name, value in record["chosen"].items():
        numbers = {point[name] for point in swept if _is_number(point[name])}
        is_decided = all(shown(point[name]) == shown(value) for point in tied)
        if _is_number(value) and is_decided and len(numbers) > 1 and value in (min(numbers), max(numbers)):
            beyond = "smaller" if value == min(numbers) else "larger"
            yield f"{listed({name: value})} lies at the edge of the sweep. A {beyond} value may be better."


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
