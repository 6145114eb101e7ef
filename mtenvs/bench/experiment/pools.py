"""Where jobs run. Each thread, here or on a Dask cluster, hands its jobs to a worker process of its own."""

import threading
import time
import uuid
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from joblib import cpu_count

from mtenvs.bench.experiment.jobs import Job, Row, unfinished
from mtenvs.bench.experiment.paths import Paths
from mtenvs.bench.experiment.payloads import Payload, libraries_of
from mtenvs.bench.experiment.versions import Versions
from mtenvs.bench.experiment.workers import OnSlow, Worker
from mtkernel import checks

_SENT_ONCE_BYTES = 16_384
_ABANDONED_SECONDS = 300


class Pool(Protocol):
    """Runs jobs in parallel."""

    capacity: int  # How many jobs may be submitted and unfinished.
    slow: deque[tuple[str, str, float]]  # The `who` and `where` of calls that take long, with their seconds so far.

    def submit(self, job: Job) -> Future[list[Row]]:
        """Start a job."""

    def collect(self, future: Future[list[Row]]) -> list[Row]:
        """The answer to a job that is done. Each row has the `versions` of its worker."""

    def versions(self, libraries: frozenset[str]) -> str:
        """The `versions` that a job with these libraries would get now."""

    def close(self) -> None:
        """Stop all jobs and workers."""


class _Launch(NamedTuple):
    """One call of `run`. No worker serves two, so none runs a library that has been replaced since."""

    id: str
    folder: str


_workers: dict[tuple[_Launch, int], Worker] = {}
_ended: set[_Launch] = set()


@lru_cache(maxsize=16)
def _installed(launch: _Launch) -> Versions:
    return Versions()


def _versions(launch: _Launch, libraries: frozenset[str]) -> str:
    return _installed(launch).of(libraries)


def _execute(launch: _Launch, job: Job, on_slow: OnSlow) -> list[Row]:
    place = launch, threading.get_ident()
    worker = _workers.get(place)
    if worker is None or not worker.suits(job):
        # A runner that was killed has left its idle workers on the cluster.
        for other, old in list(_workers.items()):
            if other == place or (other[1] == place[1] and old.idle_since < time.monotonic() - _ABANDONED_SECONDS):
                _stop(other)
        worker = _workers[place] = Worker(launch.folder)
    if launch in _ended:
        _stop(place)
        return [unfinished("The experiment was stopped.")]
    versions = {"versions": _versions(launch, libraries_of(job.calls[0].payloads))}
    return [row | versions for row in worker.do(job, on_slow)]


def _end(launch: _Launch) -> None:
    _ended.add(launch)
    for place in list(_workers):
        if place[0] == launch:
            _stop(place)


def _stop(place: tuple[_Launch, int]) -> None:
    if worker := _workers.pop(place, None):
        worker.stop()


class LocalPool(Pool):
    """A `Pool` on this machine. It starts no process before it needs one."""

    def __init__(self, workers: int | None, folder: Path) -> None:
        size = cpu_count() if workers is None else checks.whole("workers", workers, 1, 4096)
        self._launch, self.slow = _Launch(uuid.uuid4().hex, str(folder)), deque()
        self._threads, self.capacity = ThreadPoolExecutor(size), 4 * size

    def submit(self, job: Job) -> Future[list[Row]]:
        return self._threads.submit(_execute, self._launch, job, lambda *slow: self.slow.append(slow))

    def collect(self, future: Future[list[Row]]) -> list[Row]:
        return future.result()

    def versions(self, libraries: frozenset[str]) -> str:
        return _versions(self._launch, libraries)

    def close(self) -> None:
        _end(self._launch)
        self._threads.shutdown(cancel_futures=True)


class ClusterPool(Pool):
    """A `Pool` on a Dask cluster. Jobs carry their data and the user's code, so no disk is shared."""

    def __init__(self, address: str, folder: Path) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise ImportError(
                "A cluster needs the cluster extra: pip install 'mtenvs[cluster]', or '.[cluster]' in a clone."
            ) from error
        try:
            self._client = Client(address, set_as_default=False, timeout=15)
        except OSError as error:
            raise ValueError(f"No Dask scheduler answers at {address}. Start one, or correct the address.") from error
        self.capacity, self.slow = max(256, 4 * sum(self._client.nthreads().values())), deque()
        self._launch, self._order = _Launch(uuid.uuid4().hex, str(folder)), count()
        self._executor = self._client.get_executor(pure=False)
        self._uploaded: dict[str, Any] = {}
        self._client.subscribe_topic(self._launch.id, lambda event: self.slow.append(tuple(event[1])))

    def submit(self, job: Job) -> Future[list[Row]]:
        payloads = {payload.digest: payload for call in job.calls for payload in call.payloads}
        digests = [[payload.digest for payload in call.payloads] for call in job.calls]
        bare = job._replace(calls=[call._replace(payloads=()) for call in job.calls])
        task = partial(_execute_on_cluster, self._launch, _installed(self._launch).source, bare, digests)
        # In their order, jobs come group by group, and workers are seldom replaced.
        return self._executor.submit(task, *map(self._upload, payloads.values()), priority=-next(self._order))

    def collect(self, future: Future[list[Row]]) -> list[Row]:
        if future.cancelled():
            raise ConnectionError("The Dask scheduler went away. Finished runs are stored; run again to resume.")
        error = future.exception()
        return future.result() if error is None else [unfinished(f"Dask could not finish this run: {error!r}")]

    def versions(self, libraries: frozenset[str]) -> str:
        return self._client.submit(partial(_versions, self._launch, libraries), pure=False).result()

    def close(self) -> None:
        with suppress(OSError):
            if self._client.status == "running":
                self._client.run(partial(_end, self._launch), on_error="ignore")
        self._client.close()

    def _upload(self, payload: Payload) -> Any:
        """A large payload becomes a task's result. Unlike scattered data, that outlives a lost worker."""
        if payload.size > _SENT_ONCE_BYTES and payload.digest not in self._uploaded:
            self._uploaded[payload.digest] = self._client.submit(partial(_same, payload), pure=False)
        return self._uploaded.get(payload.digest, payload)


def _same(payload: Payload) -> Payload:
    return payload


def _execute_on_cluster(launch: _Launch, source: str, job: Job, digests: list[list[str]], *sent: Payload) -> list[Row]:
    from distributed import get_worker

    if source != _installed(launch).source:
        refusal = unfinished("This worker has another version of mtenvs than the runner. Install the same on both.")
        return [refusal] * len(job.calls)
    payloads = {payload.digest: payload for payload in sent}
    calls = [
        call._replace(payloads=[payloads[key] for key in own]) for call, own in zip(job.calls, digests, strict=True)
    ]
    answers = _execute(launch, job._replace(calls=calls), lambda *slow: get_worker().log_event(launch.id, slow))
    # Only this machine knows its own paths.
    failures = [row for answer in answers for row in answer.get("rows", [answer]) if "message" in row]
    for row in failures:
        row["message"] = Paths().hide(row["message"])
    return answers
