"""A digest of settings, data and code that is equal in every process, and changes when any of those does."""

import dis
import hashlib
import pickle
import sys
from functools import cache, cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

from mtenvs.bench.experiment.user_code import module_named_by
from mtkernel.jit import Dispatcher

_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl", "__doc__"}
_BOOKKEEPING |= {"__dataclass_fields__", "__dataclass_params__", "__annotations__", "__orig_bases__", "__parameters__"}
_TRANSPARENT: Any = (staticmethod, classmethod, type(cache(print)), Dispatcher)  # wrappers with no settings
_PLAIN = {type(None), bool, int, float, str, bytes, tuple, list, dict}


class Fingerprint(pickle.Pickler):
    """Hashes a value's pickle, leaving out what differs between processes, such as the order of a set.

    Attributes:
        modules: The homes of the classes and functions in the value. "__main__" stands for code without a file.
        named: The modules in its strings of the form "module:name".
        texts: All its strings and paths.
    """

    def __init__(self, value: object) -> None:
        self.hash, self.modules, self.named = hashlib.sha256(), set[str](), set[str]()
        self.texts: set[str] = set()
        self._seen: dict[int, tuple[int, object]] = {}  # It holds each object, so that its id is not reused.
        super().__init__(SimpleNamespace(write=self.hash.update), protocol=5)
        self.fast = True  # Equal strings and lists then give equal bytes, whether or not they are one object.
        self.dump(value)

    def persistent_id(self, value: Any) -> object:
        """What to hash in place of the value, or None for its ordinary pickle."""
        if module := module_named_by(value):
            self.named.add(module)
        if isinstance(value, str | PurePath):
            self.texts.add(str(value))
        if type(value) in _PLAIN:
            return None
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        match value:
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
        return [value.__wrapped__] if isinstance(value, _TRANSPARENT) else None

    def _code(self, value: type | FunctionType) -> object:
        """Importable code counts by its name, and code from a notebook or a script by its content."""
        self.modules.add(module := value.__module__ or "__main__")
        if module != "__main__" and module in sys.modules and "<" not in value.__qualname__:
            return module, value.__qualname__
        self.modules.add("__main__")
        if isinstance(value, type):
            return (
                value.__qualname__,
                value.__bases__,
                sorted(i for i in vars(value).items() if i[0] not in _BOOKKEEPING),
            )
        used = [(name, value.__globals__[name]) for name in sorted(_names(value.__code__) & value.__globals__.keys())]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), cells, used


def _names(code: CodeType) -> set[str]:
    """The globals that the code reads."""
    own = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return own.union(*(_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)))
