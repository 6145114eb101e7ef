"""A process that takes jobs one at a time. A crash or a hang in it costs only the call that caused it."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection

from joblib.externals.loky.backend.process import LokyProcess
from joblib.externals.loky.backend.utils import kill_process_tree

from mtenvs.bench.experiment.jobs import Call, Job, Row, unfinished
from mtenvs.bench.experiment.payloads import Payload, group_of
from mtkernel.jit import watch_compiling

SLOW_SECONDS = 10.0
_LONGEST_JOB = 0.25  # After this many seconds, a worker hands back the calls that it has not begun.
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS")}
_ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"
_PR_SET_PDEATHSIG = 1

OnSlow = Callable[[str, str, float], object]  # It gets a call's `who` and `where`, and its seconds so far.


class Worker:
    """The runner's end of a worker process. Only `stop` may be called from another thread than its creator."""

    def __init__(self, folder: str) -> None:
        self.idle_since = float("inf")
        self._group, self._held = frozenset[str](), set[str]()
        self._stopping, self._is_stopped = threading.Lock(), False
        self._connection, theirs = multiprocessing.Pipe()
        watched, self._lifeline = multiprocessing.Pipe(duplex=False)
        multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may have no children.
        self._process = LokyProcess(target=_serve, args=(theirs, watched, folder), daemon=True, env=_ONE_THREAD)
        self._process.start()
        theirs.close()
        watched.close()

    def suits(self, job: Job) -> bool:
        """Whether it is alive, and has served no other group than that of this job."""
        return self._group in (frozenset(), group_of(job.calls[0].payloads)) and self._process.is_alive()

    def do(self, job: Job, on_slow: OnSlow) -> list[Row]:
        """The job's answer. `on_slow` is called after `SLOW_SECONDS` of a call, and each time that they double."""
        payloads = {payload.digest: payload for call in job.calls for payload in call.payloads}
        calls = [(call.function, [payload.digest for payload in call.payloads]) for call in job.calls]
        sent = {digest: None if digest in self._held else payload for digest, payload in payloads.items()}
        self._group, self._held, self.idle_since = group_of(job.calls[0].payloads), set(payloads), float("inf")
        rows = []
        try:
            self._connection.send((calls, sent))
            for call in job.calls:
                if (row := self._wait(call, job.timeout or float("inf"), on_slow)) is None:
                    break
                rows.append(row)
        except TimeoutError:
            self.stop()
            cause = f"it took more than the timeout of {job.timeout:g} s, and was stopped"
            rows.append(unfinished(f"The run timed out: {cause}."))
        except (EOFError, ConnectionError):
            self.stop()
            cause = "it crashed, exited or ran out of memory"
            rows.append(unfinished(f"The worker process died with exit code {self._process.exitcode}: {cause}."))
        self.idle_since = time.monotonic()
        return rows

    def stop(self) -> None:
        """End the process, and any that it has started."""
        with self._stopping:
            if self._is_stopped:  # Its id may be another's by now.
                return
            self._is_stopped = True
            if sys.platform == "win32":
                kill_process_tree(self._process)
                return
            # A worker that is still starting has no group yet, and one that has died may have left children in it.
            for kill in [os.kill, os.killpg] if self._process.is_alive() else [os.killpg]:
                with suppress(ProcessLookupError, PermissionError):
                    kill(self._process.pid, signal.SIGKILL)
            self._process.join()

    def _wait(self, call: Call, timeout: float, on_slow: OnSlow) -> Row | None:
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
                on_slow(call.who, call.where, slow)
                slow *= 2
        raise TimeoutError


def answer(function: Callable[..., Row], payloads: Sequence[Payload]) -> Row:
    """The row of a call, which is a failure if it raises an error."""
    try:
        return function(*payloads)
    except (Exception, SystemExit):
        return unfinished(traceback.format_exc())


def _serve(connection: Connection, lifeline: Connection, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The runner handles Ctrl-C.
    if sys.platform != "win32":
        os.setsid()  # One signal then ends it with all its children.
    _exit_with_parent(lifeline)
    multiprocessing.current_process().daemon = False
    warnings.filterwarnings("ignore", ".*Overriding environment")  # Each run imports the user's modules afresh.
    sys.path.append(folder)
    watch_compiling(_PauseWhileCompiling(connection))
    gc.freeze()  # What is imported by now stays, so it need not be searched for garbage.
    payloads: dict[str, Payload] = {}
    with suppress(EOFError, ConnectionError):
        while True:
            calls, sent = connection.recv()
            payloads = {digest: payload or payloads[digest] for digest, payload in sent.items()}
            deadline = time.monotonic() + _LONGEST_JOB
            for place, (function, digests) in enumerate(calls):
                if place and time.monotonic() > deadline:
                    connection.send(None)
                    break
                connection.send(True)
                row = answer(function, [payloads[digest] for digest in digests])
                for stream in (sys.stdout, sys.stderr):
                    stream.flush()
                connection.send(row)


def _exit_with_parent(lifeline: Connection) -> None:
    """Every system closes a dead process's end of a pipe. Linux can also end code that never leaves its loop."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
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
