"""Pickles of settings, data and code, and a digest of them that is equal in every process."""

import copyreg
import dis
import hashlib
import io
import pickle
import sys
from collections.abc import Iterator
from functools import cache, cached_property, reduce
from pathlib import PurePath
from pkgutil import resolve_name
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from mtenvs.bench.experiment.paths import Roots, within
from mtenvs.bench.experiment.user_code import module_named_by
from mtkernel.jit import Dispatcher

# Each process has its own of these, so they go by name. A copy of a global generator would escape the run's seed.
_OWN_NAMES = "random:random.__self__", "numpy.random:rand.__self__", "os:environ"
PROCESS_OWN = {id(resolve_name(name)): name for name in _OWN_NAMES}

# Python derives these from a class's text, and some of them only on first use.
_DERIVED = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl", "__doc__", "__orig_bases__"}
_DERIVED |= {"__dataclass_params__", "__parameters__", "__static_attributes__"}
_DERIVED |= {"__dataclass_fields__", "__annotations__", "__annotations_cache__", "__annotate__", "__annotate_func__"}
_TRANSPARENT: Any = (staticmethod, classmethod, type(cache(print)), Dispatcher)  # wrappers with no settings
_PLAIN = {type(None), bool, int, float, str, bytes, tuple, list, dict}


def dumps(value: object) -> bytes:
    """A pickle for the runner's own workers. Code without a file, as from a notebook, goes by its content."""
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        return (resolve_name, (name,)) if (name := PROCESS_OWN.get(id(value))) else super().reducer_override(value)


class Fingerprint(pickle.Pickler):
    """Hashes a value's pickle, leaving out what differs between processes, such as the order of a set.

    A path within one of the `roots` counts from there. What cannot be pickled, such as a lock, counts by its class.

    Attributes:
        digest: The result, in hexadecimal digits.
        modules: The homes of the classes and functions in the value. "__main__" stands for code without a file.
        named: The modules in its strings of the form "module:name".
        texts: All its strings.
    """

    def __init__(self, value: object, roots: Roots = ()) -> None:
        self.modules, self.named, self.texts, self._roots = set[str](), set[str](), set[str](), roots
        self._seen: dict[int, tuple[int, object]] = {}  # It holds each object, so that its id is not reused.
        super().__init__(SimpleNamespace(write=(digest := hashlib.sha256()).update), protocol=5)
        self.fast = True  # Equal strings and lists then give equal bytes, whether or not they are one object.
        self.dump(value)
        self.digest = digest.hexdigest()[:32]

    def persistent_id(self, value: Any) -> object:
        """What to hash in place of the value, or None for its ordinary pickle."""
        if isinstance(value, str | PurePath):
            self.texts.add(str(value))
            self.named.update(filter(None, [module_named_by(value)]))
            if place := within(self._roots, str(value)):
                return isinstance(value, str), *(part.encode(errors="replace") for part in place)
        if type(value) in _PLAIN:
            return None
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        match value:
            case _ if id(value) in PROCESS_OWN:
                return PROCESS_OWN[id(value)]
            case set() | frozenset():
                return sorted(value, key=repr), type(value), getattr(value, "__dict__", None)
            case MappingProxyType():
                return dict(value)
            case ModuleType():
                self.modules.add(value.__name__)
                return value.__name__
            case CodeType():
                return value.co_code, value.co_consts, value.co_names, value.co_varnames
            case property():
                return value.fget, value.fset
            case cached_property():
                return [value.func]
            case type() | FunctionType():
                return self._code(value)
            case _ if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
                # A tensor's own pickle holds its address.
                content = value.detach().to_dense().cpu().contiguous().flatten().view(torch.uint8).numpy()
                return type(value), str(value.dtype), tuple(value.shape), value.requires_grad, content
        return [value.__wrapped__] if isinstance(value, _TRANSPARENT) else None

    def reducer_override(self, value: Any) -> Any:
        """How pickle takes the value apart."""
        try:
            return NotImplemented if type(value) in copyreg.dispatch_table else value.__reduce_ex__(5)
        except Exception:
            return str, (type(value).__qualname__,)

    def _code(self, value: type | FunctionType) -> object:
        """Importable code counts by its name, and code from a notebook or a script by its content."""
        self.modules.add(module := value.__module__ or "__main__")
        home = None if module == "__main__" else sys.modules.get(module)
        current = reduce(lambda owner, name: getattr(owner, name, None), value.__qualname__.split("."), home)
        was_replaced = type(current) is type(value) and current is not value  # as by reloading its module
        if home and "<" not in value.__qualname__ and not was_replaced:
            return module, value.__qualname__
        self.modules.add("__main__")
        if isinstance(value, type):
            members = sorted(item for item in vars(value).items() if item[0] not in _DERIVED)
            return value.__qualname__, value.__bases__, members
        steps = list(_instructions(value.__code__))
        self.modules.update(_imported(steps))
        names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        shared = {} if home and value.__globals__ is vars(home) else value.__globals__  # A module counts by itself.
        used = [(name, shared[name]) for name in sorted(names & shared.keys())]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), cells, used


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in (constant for constant in code.co_consts if isinstance(constant, CodeType)):
        yield from _instructions(inner)


def _imported(steps: list[dis.Instruction]) -> Iterator[str]:
    """The modules that a function imports for itself. A name that it takes from a module may be one too."""
    module = ""
    for step in steps:
        if step.opname == "IMPORT_NAME":
            yield (module := step.argval)
        elif step.opname == "IMPORT_FROM":
            yield f"{module}.{step.argval}"
