"""Records the files that a worker has imported or read, and tells later whether any of them has changed.

Whatever is in `sys.modules` counts, so it does not matter when or how a library was imported.
"""

import hashlib
import json
import os
import platform
import re
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import invalidate_caches, metadata
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import mtenvs
from mtenvs.bench.experiment.named_files import NamedFiles
from mtenvs.bench.experiment.payloads import Payload
from mtenvs.bench.experiment.user_code import Modules, copies
from mtkernel import PACKAGES

# The last three are start-up hooks that installers leave.
_NO_PART_IN_RUNS = ("mtenvs.cli", "mtenvs.bench.report", "__editable__", "_distutils_hack", "_virtualenv")
# Code counts as a module, and the system's folders, libraries and caches hold no input of the user's.
_NO_INPUT = re.compile(
    r"\.pyc?$|^/(proc|sys|dev(?!/shm)|etc)/|\.(dist|egg)-info/"
    r"|/(\.git|\.cache|__pycache__|mtenvs-kernels|(site|dist)-packages)/"
)
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).parent  # Python also looks for a zip of it there.


class ImportRecord:
    """What this process has imported, apart from the standard library and the copies of the user's modules."""

    def __init__(self, folder: str, started: float) -> None:
        self._files, self._started = _Files(folder), started
        self._loaded: object = None
        self._columns: dict[str, str] = {}
        self._at_start = _packages(list(sys.modules))
        self.has_new_packages = False
        self._folder = Path(os.path.abspath(folder))
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._named, self._searched = NamedFiles(folder), set[str]()
        sys.addaudithook(self._note_opening)

    def watch_named(self, payloads: Sequence[Payload]) -> None:
        """Look out for the files that a job names, before it begins."""
        for payload in payloads:
            if payload.digest not in self._searched:
                self._searched.add(payload.digest)
                self._named.watch(payload.texts, payload.sources.values())

    def columns(self) -> dict[str, str]:
        """A run's `modules`, their digest as `imports`, and its `versions`."""
        for file, was_read in self._named.opened().items():
            if was_read or not self._was_edited(file):  # Otherwise it was opened for writing.
                self._note(file, self._read)
        loaded, inputs = frozenset(sys.modules.keys() - copies.sources.keys()), self._read - self._written
        if (loaded, inputs) != self._loaded:
            self._loaded, self.has_new_packages = (loaded, inputs), bool(inputs or _packages(loaded) - self._at_start)
            # A package that was looked for in vain counts too, because installing it may change the run.
            absent = {name for name in copies.others - loaded if "." not in name} - sys.stdlib_module_names
            modules = sorted(absent.union(inputs, filter(None, map(self._name_or_path, loaded))))
            # Nobody can tell which text of a file ran if it was edited meanwhile, so that run is never reused.
            digest = "edited" if any(map(self._was_edited, modules)) else self._files.digest(modules)
            self._columns = {"imports": digest, "modules": "\n".join(modules), "versions": self._files.versions(loaded)}
        return self._columns

    def _note_opening(self, event: str, arguments: tuple[Any, ...]) -> None:
        """The user's code may read weights or settings from files. What it writes is no input."""
        if event == "open" and not isinstance(arguments[0], int):
            is_output = arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            self._note(os.fsdecode(arguments[0]), self._written if is_output else self._read)

    def _note(self, file: str, files: set[str]) -> None:
        path = Path(os.path.abspath(file))
        # The experiment's own folder counts wherever it lies.
        name = path.as_posix().replace(f"{self._folder.as_posix()}/", "./", path.is_relative_to(self._folder))
        if not (_NO_INPUT.search(name) or path.is_relative_to(_STANDARD_LIBRARY) or path.is_dir()):
            files.add(str(path))

    def _name_or_path(self, key: str) -> str | None:
        """A module's name if the search path leads to it, which also holds on other machines. Otherwise its path."""
        members = getattr(sys.modules.get(key), "__dict__", {})  # Reading an attribute could import more.
        name, file = getattr(members.get("__spec__"), "name", key), members.get("__file__")
        if not isinstance(file, str) or not _packages([key]):
            return None
        if self._files.path(name) == file:
            return name
        # Libraries such as torch generate modules in a temporary folder of each process's own.
        generated = Path(file).parent.parent == Path(tempfile.gettempdir()) and self._was_edited(file)
        return None if generated or not os.path.isabs(file) else file

    def _was_edited(self, module: str) -> bool:
        path = self._files.path(module)
        return os.path.isfile(path) and self._started < os.path.getmtime(path) <= time.time()


def changed(records: dict[str, str], folder: str) -> set[str]:
    """Those keys that do not start with the digest that their list of modules now has on this machine."""
    invalidate_caches()
    files = _Files(folder)
    return {key for key, modules in records.items() if not key.startswith(files.digest(modules.splitlines()))}


class _Files:
    """The modules on this machine, each as it was when first asked for."""

    def __init__(self, folder: str) -> None:
        self._modules, self._content = Modules([*sys.path, folder]), cache(self._content_digest)
        self._distributions, self._version = cache(metadata.packages_distributions), cache(metadata.version)

    def path(self, module: str) -> str:
        return module if os.path.isabs(module) else getattr(self._modules.locate(module), "origin", None) or ""

    def versions(self, modules: Iterable[str]) -> str:
        names = {name for package in _packages(modules) for name in self._distributions().get(package, ()) if name}
        versions = dict(sorted((name.lower().replace("_", "-"), str(self._version(name))) for name in names))
        return json.dumps({"python": platform.python_version(), **versions, "mtenvs": mtenvs.__version__})

    def digest(self, modules: list[str]) -> str:
        """The versions stand for a library's other files, such as its data and its shared libraries."""
        parts = [self.versions(modules), *modules, *map(self._content, modules)]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]

    def _content_digest(self, module: str) -> str | None:
        path = Path(self.path(module))
        # A module in a zip archive counts by the archive.
        if holder := next(filter(os.path.isfile, chain([path], path.parents)), None):
            with holder.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        return None


def _packages(modules: Iterable[str]) -> set[str]:
    """The top-level packages of these modules, apart from the standard library."""
    packages = {name.partition(".")[0] for name in modules if not name.startswith(_NO_PART_IN_RUNS)}
    return packages - sys.stdlib_module_names - {"__main__", "__mp_main__"}


@cache
def own_source_digest() -> str:
    """A digest of all of mtenvs that can take part in a run, by which a cluster's workers are compared."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        root = Path(str(getattr(find_spec(package), "origin", None))).parent
        for name, path in sorted((".".join(p.relative_to(root.parent).parts), p) for p in root.rglob("*.py")):
            if not name.startswith(_NO_PART_IN_RUNS):
                digest.update(path.read_text("utf-8").encode())
    return digest.hexdigest()
