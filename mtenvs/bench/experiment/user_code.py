"""Takes a copy of the user's modules, so that every worker runs exactly the text that was fingerprinted."""

import ast
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name, spec_from_loader
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

from mtkernel import PACKAGES

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


class Source(NamedTuple):
    """A module's file, as it was when the experiment began."""

    path: str
    text: bytes
    is_package: bool
    imports: tuple[str, ...]  # the modules that its text imports, or names as in "module:Class"


def module_named_by(value: object) -> str | None:
    """The module in a string such as "module:Class" or "module:namespace/Name-v0"."""
    found = isinstance(value, str) and re.fullmatch(r"(\w+(?:\.\w+)*):[\w./-]+", value)
    return found[1] if found else None


class Modules:
    """Finds modules on a search path without running them. It remembers each, so it sees no later edit."""

    def __init__(self, path: list[str]) -> None:
        self.path, self.locate, self._read = path, cache(self._locate), cache(self._source)

    def sources(self, names: Iterable[str]) -> dict[str, Source]:
        """Those of these modules that are the user's own, and all such modules that they import or name."""
        found, waiting = {}, list(names)
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found[name] = source = self._read(name)
                waiting += [name.rpartition(".")[0], *(source.imports if source else ())]
        return {name: source for name, source in sorted(found.items()) if source}

    def _locate(self, name: str) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if not parent:
            others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not copies)
            return PathFinder.find_spec(name, self.path) or next(filter(None, others), None)
        places = getattr(self.locate(parent), "submodule_search_locations", None)
        return PathFinder.find_spec(last, list(places)) if places else None

    def _source(self, name: str) -> Source | None:
        if name.partition(".")[0] in (*PACKAGES, "__main__") or (spec := self.locate(name)) is None:
            return None
        places = list(spec.submodule_search_locations or ())
        path = Path(spec.origin or Path(places[0], "__init__.py"))
        installed = path.is_relative_to(sysconfig.get_path("stdlib")) or _LIBRARY_FOLDERS.intersection(path.parts)
        if path.suffix != ".py" or installed or not path.parent.is_dir():
            return None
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
                    imported += [module] if self.locate(module) else []
        return Source(str(path), text, bool(places), tuple(imported))


class _Copies(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Imports modules from their copies. It reads no bytecode, which can be stale after a quick edit."""

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.on_import: Callable[[], None] | None = None  # It is called when an import has ended, with all within it.
        self._depth = 0

    def install(self, sources: dict[str, Source]) -> None:
        """Make imports use these copies. Earlier ones are forgotten, so no run inherits a module's state."""
        if sources and self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name in self.sources | sources:
            sys.modules.pop(name, None)
        self.sources, self.on_import = sources, None

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(fullname, self) if fullname in self.sources else None

    def exec_module(self, module: ModuleType) -> None:
        self._depth += 1
        try:
            super().exec_module(module)
        finally:
            self._depth -= 1
        if self.on_import and not self._depth:
            self.on_import()

    def get_code(self, fullname: str) -> CodeType:
        return _compiled(self.sources[fullname])

    def is_package(self, fullname: str) -> bool:
        return self.sources[fullname].is_package

    def get_filename(self, fullname: str) -> str:
        return self.sources[fullname].path

    def get_data(self, path: str) -> bytes:
        texts = {source.path: source.text for source in self.sources.values()}
        return texts[path] if path in texts else Path(path).read_bytes()


@cache
def _compiled(source: Source) -> CodeType:
    return compile(source.text, source.path, "exec", dont_inherit=True)


copies = _Copies()
