"""Runs whatever part of an experiment its folder does not hold yet."""

import os
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mtenvs.bench.experiment import training, tuning
from mtenvs.bench.experiment.cells import Cell
from mtenvs.bench.experiment.manifest import Manifest
from mtenvs.bench.experiment.phases import Phase
from mtenvs.bench.experiment.planning import plan
from mtenvs.bench.experiment.pools import ClusterPool, LocalPool, Pool, RunName
from mtenvs.bench.experiment.spec import Experiment
from mtenvs.bench.experiment.store import Store
from mtenvs.bench.report.files import refuse_foreign_files

if TYPE_CHECKING:
    from mtenvs.bench.report.results import Results


def _print_to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


def run(
    experiment: Experiment | dict[str, Any] | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    timeout: float | None = None,
    progress: Callable[[int, int], None] | None = None,
    log: Callable[[str], None] = _print_to_stderr,
) -> "Results":
    """Run an experiment, and return its results. Failed runs are in `Results.failures`, and are tried again next time.

    Args:
        experiment: A suite's name, a TOML file, or a dict with the same keys.
        out: The folder that keeps every finished run, so that none is repeated. Without it, nothing is kept.
        workers: The number of local processes. By default there is one for each core.
        cluster: The address of a Dask scheduler to run on instead.
        timeout: The seconds after which a run is stopped and counts as failed. Compiling is not counted, and
            neither is meta-training. A batched agent's block of seeds counts as one run.
        progress: Is called with the numbers of stored runs and of all runs, a few times a second.
        log: Is called with each line that says what was read from a data file, names a training or a slow
            run, or warns about tuning.
    """
    if cluster and workers:
        raise ValueError("Give workers or cluster, not both: a cluster brings its own workers.")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    with ExitStack() as stack:
        store = Store(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        experiment = Experiment.load(experiment)
        refuse_foreign_files(store.folder)
        if (store.folder / "manifest.json").exists():
            store.manifest()  # A foreign or newer one is refused before it can be replaced.
        cells = plan(experiment, timeout)
        for notes in dict.fromkeys(tuple(cell.task.record["notes"]) for cell in cells):
            for line in notes:
                log(line)
        slow = _SlowRuns(log)
        pool = (
            ClusterPool(cluster, experiment.folder, slow.add)
            if cluster
            else LocalPool(workers, experiment.folder, slow.add)
        )
        stack.enter_context(closing(pool))
        runner = _Runner(experiment, pool, store, timeout, progress, slow)
        manifest = runner.play_reported(runner.tune(runner.train(cells, log), log))
        from mtenvs.bench.report.results import Results  # The workers should not wait for pandas and SciPy.

        return Results(manifest, store)


@dataclass
class _Runner:
    """Plays an experiment's phases on one pool, and counts the progress over all of them."""

    experiment: Experiment
    pool: Pool
    store: Store
    timeout: float | None
    progress: Callable[[int, int], None] | None
    slow: "_SlowRuns"
    earlier_runs: int = 0

    def train(self, cells: list[Cell], log: Callable[[str], None]) -> list[Cell]:
        """Train the agents that ask for it, or find them in the store, and return the cells with them frozen."""
        return training.with_frozen_agents(cells, self.pool, self.store, log, self.slow.announce)

    def tune(self, cells: list[Cell], log: Callable[[str], None]) -> list[Cell]:
        """Play all settings of the tuned agents, and return the cells with only the best ones."""
        if not (candidates := [cell for cell in cells if cell.agent.tuned]):
            return cells
        phase = Phase(candidates, self.experiment.seeds_for_tuning, self.pool, self.store)
        reported = {(cell.task.record["digest"], cell.agent.tuned or cell.key) for cell in cells}
        self._play(phase, later_runs=len(reported) * self.experiment.seeds)
        return tuning.keep_chosen(cells, phase.read(*tuning.COLUMNS), phase.seeds, log)

    def play_reported(self, cells: list[Cell]) -> Manifest:
        """Play the runs that are reported. The manifest is written first, so that a killed run can be reported on."""
        phase = Phase(cells, self.experiment.reported_seeds, self.pool, self.store)
        description = self.experiment.model_dump(include={"title", "description"}) | phase.description
        self.store.describe(description, phase.versions, phase.defaults)
        try:
            self._play(phase)
        finally:
            manifest = self.store.describe(description, phase.versions, phase.defaults)
        return manifest

    def _play(self, phase: Phase, later_runs: int = 0) -> None:
        # Only the last phase knows how many of all runs are stored, so an earlier one that is complete stays silent.
        if phase.done < phase.total or not later_runs:
            with closing(phase.play(self.timeout)) as batches:
                for _ in batches:
                    self.slow.announce()
                    if self.progress:
                        self.progress(self.earlier_runs + phase.done, self.earlier_runs + phase.total + later_runs)
        self.earlier_runs += phase.total


class _SlowRuns:
    """Names a slow run if it is its agent's slowest so far, so that an agent that is always slow takes few lines."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self.log, self.reported, self.longest = log, deque[tuple[RunName, float]](), dict[str, float]()

    def add(self, name: RunName, seconds: float) -> None:
        self.reported.append((name, seconds))  # This is called in the pool's threads.

    def announce(self) -> None:
        while self.reported:
            (agent, task), seconds = self.reported.popleft()
            if seconds > self.longest.get(agent, 0):
                self.longest[agent] = seconds
                self.log(f"{agent} is still running on {task}, after {seconds:g} s.")
