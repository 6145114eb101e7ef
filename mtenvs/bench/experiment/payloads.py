"""Packs tasks, agents and data for the workers."""

import io
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import cloudpickle

from mtenvs.bench.experiment.fingerprint import Fingerprint
from mtenvs.bench.experiment.user_code import Modules, Source, current_constants, set_constant
from mtkernel.plugins import entry_points


@dataclass(frozen=True, eq=False)
class Payload:
    """A value that the runner pickled for its own workers, with the user's code that it needs."""

    digest: str
    content: bytes
    modules: frozenset[str]
    sources: dict[str, Source]
    constants: list[tuple[str, str, object]]
    texts: frozenset[str]  # its strings, any of which may name a file

    @property
    def has_user_code(self) -> bool:
        """Whether opening it would run or redefine the user's code, which only a worker may do."""
        return bool(self.sources) or "__main__" in self.modules

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes to send."""
        return len(self.content) + sum(len(source.text) for source in self.sources.values())

    def open(self) -> Any:
        """A fresh copy of the value."""
        return self._reader().load()

    def open_with_parts(self) -> tuple[Any, Iterable[object]]:
        """A fresh copy of the value, and the objects that it is made of."""
        reader = self._reader()
        return reader.load(), reader.memo.copy().values()

    def _reader(self) -> pickle.Unpickler:
        for owner, key, value in self.constants:
            set_constant(resolve_name(owner), key, value)
        return pickle.Unpickler(io.BytesIO(self.content))


def pack(value: object, label: str, modules: Modules) -> Payload:
    """The digest covers the value and the user's modules. Libraries are recorded by each run, in `imports`."""
    try:
        content, found = cloudpickle.dumps(value), Fingerprint(value)
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise ValueError(
            f"{label} cannot be sent to a worker ({error}). Pass a class or a function that builds it."
        ) from error
    needed = frozenset(found.modules | {name for name in found.named if modules.locate(name)})
    # Code that is named by its path is its file, but an object is what this process has made of it.
    sources, constants = modules.sources(needed), current_constants(modules.sources(found.modules))
    # An installed name may come to stand for other code.
    paths = sorted(
        entry
        for kind in ("agents", "families")
        for entry in entry_points(kind)
        if entry[0].rpartition("/")[2] in found.texts
    )
    code = Fingerprint(
        [found.hash.digest(), paths, [(name, source.text) for name, source in sources.items()], constants]
    )
    return Payload(code.hash.hexdigest()[:32], content, needed, sources, constants, frozenset(found.texts | code.texts))
