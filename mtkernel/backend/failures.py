"""Shortens Numba's nested errors to the cause, and the line of the user's code that met it."""

import linecache
import re
from types import FunctionType
from typing import NamedTuple, Self

from mtkernel import PACKAGES

_MAX_CAUSE = 400
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PREAMBLE = re.compile(r"Failed in \w+ mode pipeline.*|No implementation of function .* found for signature:")
_DETAILS = re.compile(r"There are \d+ candidate|During: |File \"|raised from ")
_REJECTION = re.compile(r"raised a specific error:\s+\w+: (?!Failed in)(.*)")
_UNUSABLE = (
    "which compiled code cannot. Keep to numbers, arrays, math, most of NumPy, and functions with the decorator "
    "mtkernel.jit.kernel."
)
_PLAIN_WORDS = {
    r"Untyped global name '(\w+)'.*'function'": r"It calls a plain function. Decorate \1 with mtkernel.jit.kernel.",
    r"Untyped global name '(\w+)'": rf"It uses \1, {_UNUSABLE}",
    r"name '(\w+)' is not defined": r"It uses \1, which is not defined. Import it, or correct its spelling.",
    r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'": rf"It uses \2.\1, {_UNUSABLE}",
    r"Unknown attribute '(\w+)' of type (\w+)": r"It reads \1 of a value of type \2, which has no such field.",
    r"Can't unify return type": "It must return the same type of value on every path, such as a float.",
    r"Cannot unify .* for '([^.']+)": r"The variable \1 gets values of different types. Give each its own variable.",
}


class CompileError(TypeError):
    """A kernel uses something that Numba cannot compile."""


class Failure(NamedTuple):
    """Where and why one function did not compile."""

    name: str
    path: str
    line: int
    is_users: bool
    message: str

    @classmethod
    def of(cls, function: FunctionType, error: Exception) -> Self:
        """The error's own line if that is in the function's file, else the function's first."""
        code, place = function.__code__, getattr(error, "loc", None)
        line = place.line if place and place.filename == code.co_filename else code.co_firstlineno
        is_users = str(function.__module__).partition(".")[0] not in PACKAGES
        return cls(function.__qualname__, code.co_filename, line, is_users, _COLOUR.sub("", str(error)))


def explain(failures: list[Failure], error: Exception) -> CompileError:
    """One short error from the failures of a compilation, which come callees first."""
    # Numba tries several types for a call, so only the failures that the last error quotes were fatal.
    quoted = " ".join(_COLOUR.sub("", str(error)).split())
    fatal = [failure for failure in failures if _headline(failure.message) in quoted] or failures
    cause = _headline(fatal[0].message).removeprefix(">>> ")
    if "No implementation of function" in fatal[0].message:
        call = cause if len(cause) < _MAX_CAUSE // 2 else f"{cause.partition('(')[0]}(...)"
        cause = " ".join([f"Compiled code cannot call {call}.", *_REJECTION.findall(fatal[0].message)[:1]])
    for pattern, sentence in _PLAIN_WORDS.items():
        if found := re.search(pattern, cause):
            cause = found.expand(sentence)
            break
    place = next((failure for failure in fatal if failure.is_users), fatal[0])
    return CompileError(
        f"{place.path}, line {place.line}: {place.name} cannot be compiled. {cause[:_MAX_CAUSE]}\n"
        f"    {linecache.getline(place.path, place.line).strip()}\n"
        "Set NUMBA_DISABLE_JIT=1 to run it as plain Python, or NUMBA_FULL_TRACEBACKS=1 for Numba's whole message."
    )


def _headline(message: str) -> str:
    return " ".join(_DETAILS.split(_PREAMBLE.sub("", message))[0].split())
