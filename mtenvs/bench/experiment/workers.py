"""A process that takes jobs one at a time. A crash or a hang in it costs only the job that caused it."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from joblib.externals.loky.backend.process import LokyProcess
from joblib.externals.loky.backend.utils import kill_process_tree

from mtenvs.bench.experiment.imports import ImportRecord
from mtenvs.bench.experiment.jobs import Row, unfinished
from mtenvs.bench.experiment.payloads import Payload
from mtenvs.bench.experiment.user_code import copies
from mtkernel.jit import watch_compiling

SLOW_SECONDS = 10.0
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS")}
_ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"
_PR_SET_PDEATHSIG = 1


class Job(NamedTuple):
    """A call of `function` with the payloads. The jobs of one `group` use the same code."""

    function: Callable[..., Row]
    payloads: Sequence[Payload]
    group: str = ""
    timeout: float | None = None


class Worker:
    """The runner's end of a worker process. Only `stop` may be called from another thread than its creator."""

    def __init__(self, folder: str) -> None:
        self.idle_since = float("inf")
        self._group: str | None = None
        self._held: list[Payload] = []
        self._connection, theirs = multiprocessing.Pipe()
        watched, self._lifeline = multiprocessing.Pipe(duplex=False)
        multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may have no children.
        arguments = theirs, watched, folder, time.time()
        self._process = LokyProcess(target=_serve, args=arguments, daemon=True, env=_ONE_THREAD)
        self._process.start()
        theirs.close()
        watched.close()

    def suits(self, job: Job) -> bool:
        """A worker that has imported a library serves no other group, whose runs would seem to depend on it."""
        return self._group in (None, job.group) and self._process.is_alive()

    def do(self, job: Job, on_slow: Callable[[float], object] = float) -> Row:
        """The job's row. `on_slow` gets the seconds so far after `SLOW_SECONDS`, and each time that they double."""
        held = {payload.digest: place for place, payload in enumerate(self._held)}
        self._held, self.idle_since = list(job.payloads), float("inf")
        try:
            self._connection.send((job.function, [held.get(payload.digest, payload) for payload in job.payloads]))
            row = self._wait(job.timeout or float("inf"), on_slow)
        except (EOFError, ConnectionError):
            self._process.join(5)
            code = self._process.exitcode
            row = unfinished(f"The worker process died with exit code {code}: it crashed, exited or ran out of memory.")
        self._group, self.idle_since = job.group if row.pop("has_new_packages", False) else None, time.monotonic()
        return row

    def stop(self) -> None:
        """End the process, and any that it has started."""
        if self._process.is_alive():
            kill_process_tree(self._process)

    def _wait(self, timeout: float, on_slow: Callable[[float], object]) -> Row:
        """The process says when its clock runs, so that starting and compiling do not count."""
        seconds, slow, running = 0.0, SLOW_SECONDS, False
        while seconds < timeout:
            start = time.monotonic()
            answered = self._connection.poll(min(1, timeout - seconds))
            seconds += (time.monotonic() - start) * running
            if answered and not isinstance(running := self._connection.recv(), bool):
                return running
            if not answered and not self._process.is_alive():  # A child of its own may keep the pipe open.
                raise EOFError
            if seconds >= slow:
                on_slow(slow)
                slow *= 2
        self.stop()
        return unfinished(f"The run timed out: it took more than the timeout of {timeout:g} s, and was stopped.")


def _serve(connection: Connection, lifeline: Connection, folder: str, started: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The runner handles Ctrl-C.
    _exit_with_parent(lifeline)
    multiprocessing.current_process().daemon = False
    warnings.filterwarnings("ignore", ".*Overriding environment")  # Each run imports the user's modules afresh.
    record, payloads = ImportRecord(folder, started), list[Payload]()
    sys.path.append(folder)
    watch_compiling(_PauseWhileCompiling(connection))
    gc.freeze()  # What is imported by now stays, so it need not be searched for garbage.
    with suppress(EOFError, ConnectionError):
        while True:
            function, sent = connection.recv()
            payloads = [payloads[item] if isinstance(item, int) else item for item in sent]
            copies.install({name: source for payload in payloads for name, source in payload.sources.items()})
            record.watch_named(payloads)
            connection.send(True)
            row = function(*payloads)
            connection.send(False)
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
            connection.send(row | record.columns() | {"has_new_packages": record.has_new_packages})


def _exit_with_parent(lifeline: Connection) -> None:
    """Every system closes a dead process's end of a pipe. Linux can also end code that never leaves its loop."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class _PauseWhileCompiling:
    def __init__(self, connection: Connection) -> None:
        self.connection, self.depth, self.thread = connection, 0, (os.getpid(), threading.get_ident())

    def __call__(self, step: int) -> None:
        if self.thread == (os.getpid(), threading.get_ident()):
            self.depth += step
            if self.depth == max(step, 0):
                self.connection.send(self.depth == 0)
