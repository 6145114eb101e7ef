"""Turns a rule's methods and numbers into a NamedTuple that kernels can call, and explains a mistake in them."""

import inspect
import linecache
import random
import traceback
from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np

from mtagents.bandit.counts import Constants, Sample
from mtagents.bandit.policy import Now, rule_value
from mtagents.bandit.posteriors import BetaPosterior, NormalPosterior
from mtkernel import checks
from mtkernel.jit import CompileError, kernel

# What a formula may name, and where the policy's own call has it.
_ARGUMENTS = {"own": "own", "others": "others", "rng": "rng"} | {name: f"now.{name}" for name in Now._fields}
_CALLS = {
    "index": ("rule_value", "own, others, now, rng", "as_index({})"),
    "posterior": ("rule_value", "own, others, now, rng", "{}"),
    "exceeds": ("rule_exceeds", "own, others, now, rng, q, wins_ties", "{}"),
    "pool_weight": ("rule_weight", "n", "{}"),
}
_TRIED = (30.0, 11.0), (1.0, 1.0), (1.0, 0.0), (0.0, 0.0)  # the counts and sums on which a formula is tried


def formulas_of(rule: type) -> dict[str, FunctionType]:
    """A rule's methods that are compiled, by name."""
    found = {name: getattr(rule, name) for name in _CALLS if inspect.isfunction(getattr(rule, name, None))}
    if ("index" in found) == ("posterior" in found):
        raise ValueError(
            f"{rule.__name__} needs exactly one of two methods: index(self, own), which returns a number, or "
            "posterior(self, own), which returns a Normal or a Beta."
        )
    return found


def named_by(formula: FunctionType) -> tuple[str, ...]:
    """A formula's arguments, after `self`."""
    return formula.__code__.co_varnames[1 : formula.__code__.co_argcount + formula.__code__.co_kwonlyargcount]


def constants_of(rule: type, values: Mapping[str, object]) -> Constants:
    """The rule as kernels take it. Its arrays cannot be written to, since a value must follow from its arguments."""
    frozen = {name: np.array(value) if isinstance(value, np.ndarray) else value for name, value in values.items()}
    for array in (value for value in frozen.values() if isinstance(value, np.ndarray)):
        array.flags.writeable = False
    return _packed(rule, frozen)


def is_constant(value: object) -> bool:
    """Whether a formula can read this."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    return isinstance(value, int | float | np.number | np.bool_)


def try_out(rule: type, constants: Constants) -> Any:
    """Run a rule as plain Python on a few counts, where a mistake shows its own line. Returns its first value."""
    name, formula = next(iter(formulas_of(rule).items()))
    before, values = _global_draws(), []
    for n, total in np.array(_TRIED):
        sample = Sample(n, total, total / max(n, 1.0), np.float64(0), np.float64(0))
        try:
            with np.errstate(all="ignore"):
                values.append(rule_value(constants, sample, sample, Now(n + 9, n + 9, 0.5), np.ones(1, np.uint64)))
        except Exception as error:
            # Python refuses 1 / 0 and log(0). Compiled, they give an infinity or a NaN, and the policy refuses a NaN.
            if not (values and type(error) in (ZeroDivisionError, OverflowError, ValueError)):
                raise _explained(error, formula, constants) from None
    if _global_draws() != before:
        raise ValueError(
            f"{formula.__qualname__} draws from a global generator, which no seed reaches. Return a Normal or a Beta "
            "from posterior, or name rng and draw with mtkernel.random, as in uniform(rng, 0)."
        )
    kind = (
        Real if name == "index" else type(values[0]) if isinstance(values[0], NormalPosterior | BetaPosterior) else ()
    )
    for value in values:
        if not isinstance(value, kind):
            wanted = "one number" if name == "index" else "the same kind of posterior, Normal or Beta, for every arm"
            raise ValueError(f"{formula.__qualname__} must return {wanted}, but it gave {value!r}.")
    return values[0]


@kernel
def as_index(value: float | None) -> float:
    """A formula that ends without a return gives NaN, which the policy refuses."""
    return np.nan if value is None else value


@lru_cache(maxsize=256)
def _class_for(rule: type, formulas: tuple[tuple[str, FunctionType], ...], fields: tuple[str, ...]) -> Any:
    new_class: Callable[..., Any] = namedtuple
    kind = new_class(f"{rule.__name__}Constants", fields, module=rule.__module__)
    for name, formula in formulas:
        setattr(kind, _CALLS[name][0], _by_name(name, formula))
    # The class cannot be imported by name, so a copy makes it again.
    kind.__reduce__ = lambda constants: (_packed, (rule, constants._asdict()))
    return kind


def _packed(rule: type, values: dict[str, object]) -> Constants:
    formulas = formulas_of(rule)
    # A subclass that changes only numbers shares its parent's machine code.
    same = (kind for kind in rule.__mro__[::-1] if all(getattr(kind, n, None) is f for n, f in formulas.items()))
    return _class_for(next(same), tuple(formulas.items()), tuple(sorted(values)))(**values)


def _by_name(name: str, formula: FunctionType) -> Callable[..., object]:
    """A function with the policy's arguments, which hands the formula those that it names."""
    _, parameters, result = _CALLS[name]
    known = {"n": "n"} if name == "pool_weight" else _ARGUMENTS | ({"q": "q"} if name == "exceeds" else {})
    given = (
        f"{own}={known[checks.one_of(f'argument of {formula.__qualname__}', own, known)]}" for own in named_by(formula)
    )
    # Numba cannot pick arguments by name while it runs, so the call is written out. All its words are from the tables.
    source = f"lambda self, {parameters}: {result.format('formula(self, ' + ', '.join(given) + ')')}"
    function = eval(source, {"formula": kernel(formula), "as_index": as_index, "__name__": __name__})
    function.__qualname__ = f"{formula.__module__}.{formula.__qualname__}"
    return function


def _global_draws() -> object:
    _, keys, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(keys).tobytes(), rest


def _explained(error: Exception, formula: FunctionType, constants: Constants) -> CompileError:
    """The error, at the formula's own line, with what a formula may use."""
    code, cause = formula.__code__, f"{type(error).__name__}: {error}"
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code is code]
    line = lines[-1] if lines else code.co_firstlineno
    fields = constants._fields
    if isinstance(error, AttributeError) and isinstance(error.obj, Sample):
        cause = f"An arm's rewards have no {error.name!r}. {checks.suggestion(error.name, Sample._fields)}"
    elif isinstance(error, AttributeError) and error.obj is constants:
        cause = (
            f"It cannot read self.{error.name}. Here self holds only numbers and arrays that are fields of the class, "
            "or that prepare sets. A helper is a function with the decorator mtkernel.jit.kernel, and not a method. "
            f"{checks.suggestion(error.name, fields)}"
        )
    elif "read-only" in cause or (isinstance(error, AttributeError) and error.obj is None):
        cause = "A rule cannot change self or its arguments. For a state of your own, write a compiled learner."
    text = linecache.getline(code.co_filename, line).strip()
    return CompileError(f"{code.co_filename}, line {line}: {formula.__qualname__} fails. {cause}\n    {text}")
