"""Argument checks whose errors name the cause and the mend."""

import difflib
import inspect
import math
from collections.abc import Callable, Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from mtkernel.arrays import Floats

MAX_PLAYERS = 100_000
MAX_ACTIONS = 100_000
MAX_CELLS = 50_000_000
MAX_ROUNDS = 10**12


def whole(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if isinstance(value, bool) or not is_whole or not low <= value <= high:
        bounds = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def real(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    is_finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_finite or not low <= value <= high:
        bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}.")
    return float(value)


def positive(name: str, value: Any, high: float = math.inf) -> float:
    if real(name, value, 0.0, high) == 0:
        raise ValueError(f"{name} must be above 0.")
    return float(value)


def within_limit(what: str, count: int, limit: int = MAX_CELLS) -> None:
    if count > limit:
        raise ValueError(f"{what} comes to {count:,}, above the limit of {limit:,}. Use a smaller problem.")


def numbers(name: str, values: Any) -> Floats:
    """The values as a float array, without a copy where they are one already."""
    return _as_array(name, values, np.float64)


def _as_array(name: str, values: Any, dtype: Any = None) -> np.ndarray:
    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def unit_interval(name: str, values: Floats) -> None:
    outside = ~((values >= 0) & (values <= 1))
    if outside.any():
        where = [int(index) for index in np.argwhere(outside)[0]]
        raise ValueError(f"{name}{where} is {values[tuple(where)]}. Rescale the values to lie in [0, 1].")


def suggestion(given: Any, known: Iterable[str]) -> str:
    """The near miss for a name, and all the choices."""
    names = list(known)
    close = difflib.get_close_matches(str(given).lower(), [name.lower() for name in names], n=1)
    hint = next((f"Did you mean {name!r}? " for name in names if [name.lower()] == close), "")
    return f"{hint}Choose from: {', '.join(names) or 'nothing'}."


def one_of(what: str, given: Any, known: Collection[str]) -> str:
    if not isinstance(given, str) or given not in known:
        raise ValueError(f"Unknown {what} {given!r}. {suggestion(given, known)}")
    return given


def keywords(function: Callable[..., Any]) -> list[str]:
    """The names that a function or class takes as keywords."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def generator(seed: Any, purpose: int) -> np.random.Generator:
    """A generator that differs for each purpose, and from `default_rng(seed)`, at equal seeds."""
    entropy = None if seed is None else whole("The seed", seed, 0)
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(0x6D74, purpose)))


def copy_into(buffer: np.ndarray, name: str, values: Any) -> None:
    """Fill a kernel's buffer from user input of the same shape. An integer buffer takes no fractions."""
    array = values if type(values) is np.ndarray else _as_array(name, values)
    if array.shape != buffer.shape and not array.size == buffer.size == 1:
        raise ValueError(f"{name} must have shape {buffer.shape}, not {array.shape}.")
    if array.dtype != buffer.dtype and array.dtype.kind not in "iub":
        if array.dtype.kind != "f":
            raise ValueError(f"{name} must be given in numbers, not {values!r}.")
        if buffer.dtype.kind == "i" and not ((array == np.floor(array)) & (abs(array) < np.float64(2**62))).all():
            raise ValueError(f"{name} must be given in whole numbers, not {values!r}.")
    buffer[...] = array


def index(name: str, value: Any, count: int) -> int:
    """One of 0, ..., count - 1, from any integer or from an array or list that holds one."""
    if type(value) is not int:
        if isinstance(value, np.integer):
            value = int(value)
        else:
            buffer = np.empty((), np.int64)
            copy_into(buffer, name, value)
            value = int(buffer)
    if not 0 <= value < count:
        raise ValueError(f"{name} must be from 0 to {count - 1}, not {value}.")
    return value
