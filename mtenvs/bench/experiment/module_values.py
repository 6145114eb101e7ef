"""Gives a worker's fresh import of the user's modules the values that they hold in the calling script."""

import inspect
import pickle
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from mtenvs.bench.experiment.fingerprint import Fingerprint, dumps
from mtenvs.bench.experiment.paths import Roots
from mtenvs.bench.experiment.user_code import Source

Address = tuple[str, str]  # A module, class or function, as in "lab:Agent.act", and the name of a value in it.


class ModuleValues(NamedTuple):
    """The values in some modules, and in the classes and functions that those define."""

    modules: tuple[str, ...]
    digests: dict[Address, str | None]
    content: bytes  # One pickle of all that can be pickled, so that two names for one object stay so.
    roots: Roots

    @classmethod
    def of(cls, sources: Mapping[str, Source], roots: Roots) -> "ModuleValues":
        """As they are now, for those of these modules that this process has imported."""
        modules = tuple(name for name in sources if name in sys.modules)
        for name in modules:
            _require_current_code(name, sources[name])
        values = _values(modules)
        digests = {address: _digest(value, roots) for address, value in values.items()}
        return cls(modules, digests, dumps({key: value for key, value in values.items() if _pickles(value)}), roots)

    def restore(self) -> None:
        """Import the modules, and replace each value that the import did not give."""
        for name in self.modules:
            import_module(name)
        fresh, owners = _values(self.modules), dict(pair for name in self.modules for pair in _owners_in(name))
        changed = [
            address
            for address, digest in self.digests.items()
            if address[0] in owners
            and not (digest and address in fresh and _digest(fresh[address], self.roots) == digest)
        ]
        values = pickle.loads(self.content) if changed else {}
        for owner, name in changed:
            if (owner, name) not in values:
                raise ValueError(
                    f"{name} in {owner.removesuffix(':')} is not what importing the module gives, and cannot be sent "
                    'to a worker. Build it in a constructor, or name your code as "module:Class" to run its file.'
                )
            setattr(owners[owner], name, values[owner, name])


def _values(modules: Iterable[str]) -> dict[Address, object]:
    owners = dict(pair for name in modules for pair in _owners_in(name))
    return {
        (path, name): value
        for path, owner in owners.items()
        for name, value in _members(owner).items()
        if _inside(path, name) not in owners
    }


def _owners_in(module: str) -> Iterator[tuple[str, Any]]:
    """The module, and each class and function that it defines, by their paths."""
    waiting: list[tuple[str, Any]] = [(f"{module}:", sys.modules[module])]
    while waiting:
        path, owner = waiting.pop()
        yield path, owner
        for name, member in _members(owner).items():
            code = member.__func__ if type(member) in (staticmethod, classmethod) else member
            if isinstance(code, type | FunctionType) and f"{code.__module__}:{code.__qualname__}" == _inside(
                path, name
            ):
                waiting.append((_inside(path, name), code))


def _members(owner: object) -> dict[str, Any]:
    """Python's own entries are left out, since they follow from the text."""
    members = {
        name: value
        for name, value in vars(owner).items()
        if name.isidentifier() and (name in ("__init__", "__call__") or not name.startswith("__"))
    }
    if isinstance(owner, FunctionType):
        members |= {"__defaults__": owner.__defaults__, "__kwdefaults__": owner.__kwdefaults__}
    return members


def _inside(path: str, name: str) -> str:
    return f"{path}{name}" if path.endswith(":") else f"{path}.{name}"


def _digest(value: object, roots: Roots) -> str | None:
    with suppress(Exception):  # A list may hold itself, for example.
        return Fingerprint(value, roots).digest
    return None


def _pickles(value: object) -> bool:
    with suppress(Exception):
        return bool(dumps(value))
    return False


def _require_current_code(module: str, source: Source) -> None:
    """Workers run the file, so it must still hold the code that the script has."""
    if type(getattr(sys.modules[module], "__loader__", None)) is not SourceFileLoader:
        return  # Another loader, such as pytest's, compiles the text in its own way.
    in_file = defaultdict(set)
    with suppress(SyntaxError):  # Such a module fails in its own runs, with its traceback.
        waiting = [compile(source.text, source.path, "exec", dont_inherit=True)]
        while waiting:
            code = waiting.pop()
            waiting += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
            in_file[code.co_qualname].add(Fingerprint(code).digest)
    for path, owner in _owners_in(module):
        own = getattr(inspect.unwrap(owner), "__code__", None) if isinstance(owner, FunctionType) else None
        digests = in_file[own.co_qualname] if own and own.co_filename == source.path else None
        if digests and Fingerprint(own).digest not in digests:
            raise ValueError(
                f"{path} has been edited since this process imported it. Reload the module, or name your code "
                'as "module:Class" to run its file.'
            )
