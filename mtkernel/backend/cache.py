"""Keeps machine code on disk, a file a kernel. A file that cannot be read or written only costs a compilation."""

import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TextIO

from numba.misc.appdirs import user_cache_dir

from mtkernel.files import write_atomically

MAX_BYTES = 200_000_000
_CHECKSUM_BYTES = 32
_MARK_SECONDS = 60  # An older mark was left by a process that was killed.


@cache
def cache_folder() -> Path | None:
    """The folder for machine code, or None where nothing can be written."""
    own = user_cache_dir("mtenvs")
    # An empty XDG_CACHE_HOME gives a relative path, and machine code must not be read from just any folder.
    own = own if os.path.isabs(own) else os.path.expanduser("~/.cache/mtenvs")
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or own, "mtenvs-kernels")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


def read(key: str) -> bytes | None:
    """What was written under the key, or None if that is missing or damaged. It waits for an announced kernel."""
    if folder := cache_folder():
        deadline = time.monotonic() + _MARK_SECONDS  # The other process may have been suspended.
        with suppress(OSError), (folder / f"{key}.compiling").open() as mark:
            while not _try_lock(mark, shared=True) and time.monotonic() < deadline:
                time.sleep(0.02)
        with suppress(OSError):
            stored = (folder / key).read_bytes()
            if stored[:_CHECKSUM_BYTES] == _checksum(key, content := stored[_CHECKSUM_BYTES:]):
                with suppress(OSError):
                    os.utime(folder / key)
                return content
    return None


def write(key: str, content: bytes) -> None:
    """Store the content if possible, and drop the least recently used files beyond `MAX_BYTES`."""
    if folder := cache_folder():
        with suppress(OSError):
            write_atomically(folder / key, _checksum(key, content) + content)
        total = 0
        for _, size, path in sorted(_files(folder, "*"), reverse=True):
            if (total := total + size) > MAX_BYTES:
                _remove(path)


@contextmanager
def announcing(key: str) -> Iterator[None]:
    """Let other processes see that a kernel is being compiled, so that they need not compile it too."""
    with ExitStack() as stack:
        if folder := cache_folder():
            stack.callback(_remove, path := folder / f"{key}.compiling")
            with suppress(OSError):
                _try_lock(stack.enter_context(path.open("w")), shared=False)
        yield


def is_announced(key: str = "*") -> bool:
    """Whether some process is compiling this kernel, or any, as each must where there is no cache."""
    folder = cache_folder()
    return not folder or any(time.time() - used < _MARK_SECONDS for used, _, _ in _files(folder, f"{key}.compiling"))


def _try_lock(file: TextIO, shared: bool) -> bool:
    """False if another process holds the file. The system frees it when that process ends, however it does."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _files(folder: Path, pattern: str) -> Iterator[tuple[float, int, Path]]:
    for path in folder.glob(pattern):
        with suppress(OSError):  # Another process may have just removed it.
            status = path.stat()
            yield status.st_mtime, status.st_size, path
