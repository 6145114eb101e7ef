"""Declares kernels, and calls their machine code with little overhead.

A kernel is a function over scalars, arrays and NamedTuples of those. It checks no bounds, and is fastest
if it allocates nothing. With NUMBA_DISABLE_JIT=1 it runs as plain Python.
"""

from collections.abc import Callable
from functools import cached_property, partial, wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np

from mtkernel.backend import cache
from mtkernel.backend.casts import signed, unsigned
from mtkernel.backend.compiler import machine_code, outline
from mtkernel.backend.failures import CompileError
from mtkernel.backend.hooks import Dispatcher, seed_numba, watch_compiling
from mtkernel.backend.loops import by_eights, independent
from mtkernel.backend.lowering import ROLLED
from mtkernel.backend.reach import KERNEL, STUB
from mtkernel.backend.rows import row

__all__ = [
    "CompileError",
    "Dispatcher",
    "HoldsKernels",
    "bind",
    "by_eights",
    "call",
    "each_of",
    "independent",
    "inlined",
    "is_compiling",
    "kernel",
    "method",
    "outline",
    "rolled",
    "row",
    "seed_numba",
    "signed",
    "unsigned",
    "watch_compiling",
]

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

each_of = numba.literal_unroll  # A kernel's loop needs this around a tuple whose entries differ in type.


def kernel(function: Function) -> Function:
    """Make a function callable from compiled code."""
    setattr(function, KERNEL, True)
    return function


def inlined(function: Function) -> Function:
    """Make a kernel that returns a view of an array, which an ordinary one cannot."""
    return cast(Function, numba.njit(inline="always")(function))


def method(stub: Function) -> Function:
    """Make `stub(state, ...)` call the method of that name on the state's class, or else the stub's own body."""

    @wraps(stub)
    def dispatch(state: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(type(state), stub.__name__, stub)(state, *args, **kwargs)

    setattr(dispatch, STUB, stub)
    return cast(Function, dispatch)


def rolled(state_class: Class) -> Class:
    """Leave loops as they are in kernels that take this state. Unrolling takes long, and helps only short loops."""
    setattr(state_class, ROLLED, True)
    return state_class


def bind(function: Callable[..., Any], *fixed: Any, then: tuple[Any, ...] = ()) -> Callable[..., Any]:
    """Compile a kernel and fix its first arguments. `then` holds examples of the remaining ones.

    The result skips Numba's type dispatch, which costs more than most kernels do, so later arguments
    must have exactly the examples' types: arrays need the same dtype and rank, and C order.
    """
    if numba.config.DISABLE_JIT:
        return partial(_interpret, function, *fixed)
    return partial(machine_code(function, (*fixed, *then)), *fixed)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Compile a kernel and run it once."""
    return bind(function, *arguments)()


class HoldsKernels:
    """Leaves cached properties out of pickles and copies, so that a copy binds to its own arrays."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def _unbind(self) -> None:
        self.__dict__ = self.__getstate__()


def is_compiling() -> bool:
    """Whether some process has begun a kernel that is not in the cache yet."""
    return not numba.config.DISABLE_JIT and cache.is_announced()


def _interpret(function: Callable[..., Any], *arguments: Any) -> Any:
    with np.errstate(all="ignore"):  # Machine code wraps integers and makes infinities without a word.
        return _to_python(function(*arguments))


def _to_python(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_to_python, value))
    return value.item() if isinstance(value, np.generic) else value
