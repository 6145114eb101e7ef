"""Notices when a file that an experiment names is opened, since a library such as PyArrow does that without Python."""

import ast
import ctypes
import os
import re
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, islice

from mtenvs.bench.experiment.user_code import Source

_HAS_A_NAME = re.compile(r"[^\w\0]*\w[^\0]*")  # Texts such as "." and "/" are mostly separators.
_MOST_IN_A_FOLDER = 1000
_IN_CLOSE_NOWRITE, _IN_OPEN = 0x10, 0x20
_EVENT = struct.Struct("iIII")  # the watch, the kind of event, and two fields that are 0 for a file


class NamedFiles:
    """Watches files through Linux's inotify. Elsewhere it finds nothing."""

    def __init__(self, folder: str) -> None:
        self._folder, self._searched, self._opened = folder, set[str](), set[str]()
        self._watched: dict[int, set[str]] = {}

    def watch(self, texts: Iterable[str], sources: Iterable[Source]) -> None:
        """Watch the files and folders that these texts, or strings in these modules, lead to."""
        texts, bases = set(texts), {os.curdir, self._folder}
        for source in sources:
            texts |= _strings(source)
            bases.add(os.path.dirname(source.path))
        # In f"{folder}/weights.h5" the name comes with a separator.
        names = {name for text in filter(_HAS_A_NAME.fullmatch, texts) for name in (text, text.lstrip("/"))}
        names |= {os.path.expanduser(name) for name in names if name.startswith("~/")}
        paths = {os.path.join(base, name) for base in bases for name in names} - self._searched
        self._searched |= paths
        for path in filter(os.path.exists, paths if sys.platform == "linux" else ()):
            for file in filter(os.path.isfile, islice(_with_contents(os.path.abspath(path)), 1 + _MOST_IN_A_FOLDER)):
                watch = self._libc.inotify_add_watch(self._events, os.fsencode(file), _IN_OPEN | _IN_CLOSE_NOWRITE)
                if watch >= 0:
                    self._watched.setdefault(watch, set()).add(file)
                elif os.access(file, os.R_OK):  # The system has no watch left, and redoing a run is the lesser harm.
                    self._opened.add(file)

    def opened(self) -> dict[str, bool]:
        """The watched files that some process has opened since the last call, and whether it was only to read."""
        opened, self._opened = dict.fromkeys(self._opened, False), set()
        with suppress(BlockingIOError):
            while self._watched:
                for watch, kind, _, _ in _EVENT.iter_unpack(os.read(self._events, 4096 * _EVENT.size)):
                    # The watch is -1 if the queue has overflowed, and then any file may have been opened.
                    for file in self._watched.get(watch) or chain.from_iterable(self._watched.values()):
                        opened[file] = opened.get(file) or kind == _IN_CLOSE_NOWRITE
        return opened

    @cached_property
    def _libc(self) -> ctypes.CDLL:
        return ctypes.CDLL(None)

    @cached_property
    def _events(self) -> int:
        return self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)


def _with_contents(path: str) -> Iterator[str]:
    yield path
    for folder, folders, files in os.walk(path):
        if "manifests" in folders and "manifest.json" in files:  # The runner itself opens a results folder's files.
            del folders[:], files[:]
        yield from (os.path.join(folder, name) for name in (*files, *folders))


@cache
def _strings(source: Source) -> set[str]:
    with suppress(SyntaxError, ValueError):  # Such a module fails in its own runs, with its traceback.
        constants = (node.value for node in ast.walk(ast.parse(source.text)) if isinstance(node, ast.Constant))
        return {text for text in constants if isinstance(text, str)}
    return set()
