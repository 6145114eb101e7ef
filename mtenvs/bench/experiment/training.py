"""The phase that meta-trains agents, or finds them in the store, and freezes them."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from itertools import islice
from pathlib import Path

from mtagents.adapters.trained import Trained
from mtenvs.bench.experiment import training_jobs
from mtenvs.bench.experiment.cells import Cell, Part, Training
from mtenvs.bench.experiment.fingerprint import Fingerprint
from mtenvs.bench.experiment.jobs import FINISHED, Row
from mtenvs.bench.experiment.pools import Pool
from mtenvs.bench.experiment.store import Store
from mtenvs.bench.experiment.workers import Job

_WAIT_SECONDS = 0.25


def with_frozen_agents(
    cells: list[Cell], pool: Pool, store: Store, log: Callable[[str], None], on_wait: Callable[[], None]
) -> list[Cell]:
    """The cells, with each agent that has a `train` table replaced by its trained policy for that task."""
    needed = {cell.training.payload.digest: (cell, cell.training) for cell in cells if cell.training}
    stored = {key: store.trained(key) for key in needed}
    outdated = pool.changed(store.modules_of({imports for files in stored.values() for imports in files.values()}))
    paths = {key: path for key in needed for path, imports in reversed(stored[key].items()) if imports not in outdated}
    archives = {key: store.read_trained(path) for key, path in paths.items()}
    faults = {}
    for key, row in _train([needed[key] for key in needed if key not in paths], pool, log, on_wait):
        if row["status"] == FINISHED:
            paths[key] = store.add_trained(key, row)
            archives[key] = store.read_trained(paths[key])
        else:
            faults[key] = f"The agent could not be trained.\n{row['message']}"

    def agent_of(cell: Cell) -> Part:
        if cell.training is None:
            return cell.agent
        if (key := cell.training.payload.digest) in faults:
            record = cell.agent.record | {"digest": key, "training": cell.training.record}
            return cell.agent._replace(record=record, fault=faults[key])
        trained = Trained(archives[key].state, **archives[key].settings)
        return _frozen(cell.agent, cell.training, trained, paths[key].relative_to(store.folder))

    return [cell._replace(agent=agent_of(cell)) for cell in cells]


def _train(
    missing: list[tuple[Cell, Training]], pool: Pool, log: Callable[[str], None], on_wait: Callable[[], None]
) -> Iterator[tuple[str, Row]]:
    """Each training's key and row, as it ends."""
    waiting, under_way = iter(missing), dict[Future[Row], str]()
    while True:
        for cell, training in islice(waiting, pool.capacity - len(under_way)):
            log(f"Training {cell.agent.label} for {cell.task.label}.")
            job, name = Job(training_jobs.train, [training.payload], cell.group), f"The training of {cell.agent.label}"
            under_way[pool.submit(job, (name, cell.task.label))] = training.payload.digest
        if not under_way:
            return
        for future in wait(under_way, _WAIT_SECONDS, FIRST_COMPLETED).done:
            yield under_way.pop(future), pool.collect(future)
        on_wait()


def _frozen(agent: Part, training: Training, trained: Trained, path: Path) -> Part:
    """Its runs are known by the weights and not by the time that training took, so equal trainings share them."""
    content = training.payload.digest, agent.n_copies, trained.settings, trained.steps, sorted(trained.arrays.items())
    used = {name: value for name, value in trained.settings.items() if isinstance(value, str | int | float)}
    record = used | training.record | {"steps": trained.steps, "seconds": trained.seconds, "file": path.as_posix()}
    digest = Fingerprint(content).hash.hexdigest()[:32]
    # The network may have classes from the user's modules, so the agent's sources go along.
    payload = replace(agent.payload, digest=digest, content=pickle.dumps((trained, {})))
    return agent._replace(payload=payload, record=agent.record | {"digest": digest, "training": record})
