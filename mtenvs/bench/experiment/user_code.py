"""Takes a copy of the user's modules, so that every worker runs exactly the text that was fingerprinted."""

import ast
import copy
import re
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from functools import cache
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name, spec_from_loader
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from mtkernel import PACKAGES


class Source(NamedTuple):
    """A module's file, as it was when the experiment began."""

    path: str
    text: bytes
    is_package: bool


def module_named_by(value: object) -> str | None:
    """The module in a string such as "module:Class" or "module:namespace/Name-v0"."""
    found = isinstance(value, str) and re.fullmatch(r"(\w+(?:\.\w+)*):[\w./-]+", value)
    return found[1] if found else None


class Modules:
    """Finds modules on a search path without running them. It remembers each, so it sees no later edit."""

    def __init__(self, path: list[str]) -> None:
        self.path, self.locate, self._read = path, cache(self._locate), cache(self._source_and_imports)

    def sources(self, names: Iterable[str]) -> dict[str, Source]:
        """Those of these modules that are the user's own, and all such modules that they import or name."""
        found, waiting = {}, list(names)
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found[name], imported = self._read(name)
                waiting += [name.rpartition(".")[0], *imported]
        return {name: source for name, source in sorted(found.items()) if source}

    def _locate(self, name: str) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if not parent:
            others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not copies)
            return PathFinder.find_spec(name, self.path) or next(filter(None, others), None)
        places = getattr(self.locate(parent), "submodule_search_locations", None)
        return PathFinder.find_spec(last, list(places)) if places else None

    def _source_and_imports(self, name: str) -> tuple[Source | None, list[str]]:
        if name.partition(".")[0] in (*PACKAGES, "__main__") or (spec := self.locate(name)) is None:
            return None, []
        places = list(spec.submodule_search_locations or ())
        path = Path(spec.origin or Path(places[0], "__init__.py"))
        installed = path.is_relative_to(sysconfig.get_path("stdlib")) or {"site-packages", "dist-packages"} & {
            *path.parts
        }
        if path.suffix != ".py" or installed or not path.parent.is_dir():
            return None, []
        text, imported = path.read_bytes() if spec.origin else b"", []
        # A module that does not compile fails in its own runs, with its traceback.
        with suppress(SyntaxError, ValueError, ImportError):
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.Import):
                    imported += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom):
                    base = resolve_name(
                        "." * node.level + (node.module or ""), name if places else name.rpartition(".")[0]
                    )
                    imported += [f"{base}.{alias.name}" for alias in node.names]
                elif isinstance(node, ast.Constant) and (module := module_named_by(node.value)):
                    imported.append(module)
        return Source(str(path), text, bool(places)), imported


class _Copies(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Imports modules from their copies. It reads no bytecode, which can be stale after a quick edit."""

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.others: set[str] = set()  # Every other module that was looked for, found or not.

    def install(self, sources: dict[str, Source]) -> None:
        """Make imports use these copies. Earlier ones are forgotten, so no run inherits a module's state."""
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name in self.sources:
            sys.modules.pop(name, None)
        self.sources = sources

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname in self.sources:
            return spec_from_loader(fullname, self)
        self.others.add(fullname)
        return None

    def is_package(self, fullname: str) -> bool:
        return self.sources[fullname].is_package

    def get_filename(self, fullname: str) -> str:
        return self.sources[fullname].path

    def get_data(self, path: str) -> bytes:
        texts = {source.path: source.text for source in self.sources.values()}
        return texts[path] if path in texts else Path(path).read_bytes()


copies = _Copies()


def current_constants(names: Iterable[str]) -> list[tuple[str, str, object]]:
    """The plain values now in these modules and their classes, which a script may have set after import."""
    found = []
    for name in filter(sys.modules.__contains__, names):
        members = vars(sys.modules[name])
        classes = [key for key, value in members.items() if isinstance(value, type) and value.__module__ == name]
        for owner, values in [("", members), *((key, vars(members[key])) for key in classes)]:
            plain = (item for item in values.items() if isinstance(item[1], int | float | str) or _is_plain(item[1]))
            found += [
                (f"{name}:{owner}", key, copy.deepcopy(value)) for key, value in plain if not key.startswith("__")
            ]
    return found


def set_constant(owner: object, name: str, value: Any) -> None:
    """Give a module or a class this value. A container is refilled, since a default argument may hold it too."""
    old: Any = getattr(owner, name, None)
    if data_equivalence(old, value, exact=True) if _is_plain(old) else isinstance(old, Enum) and old == value:
        return
    value, kind = copy.deepcopy(value), type(old) if type(old) is type(value) else None
    if kind in (dict, set):
        old.clear()
        old.update(value)
    elif kind is list:
        old[:] = value
    elif kind is np.ndarray and old.flags.writeable and (old.shape, old.dtype) == (value.shape, value.dtype):
        old[...] = value
    else:
        setattr(owner, name, value)


def _is_plain(value: Any, depth: int = 10) -> bool:
    """Whether this is data that needs no code of the user's. The depth ends the search of a list that holds itself."""
    if type(value) in (list, tuple, set, dict):
        parts = value.items() if type(value) is dict else value
        return depth > 0 and all(_is_plain(part, depth - 1) for part in parts)
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    return value is None or type(value) in (bool, int, float, str) or isinstance(value, np.generic)
