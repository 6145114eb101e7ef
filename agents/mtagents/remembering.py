"""Refuses an agent that would credit a late reward to its latest step."""

import dis
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from inspect import getattr_static, unwrap
from types import CodeType, FunctionType


class _Use(Enum):
    """What a method does with an attribute. A counter's `+=` is none of these."""

    SET = auto()
    READ = auto()
    INDEXED = auto()  # It is read in a method that writes an entry somewhere, perhaps into it.
    EXTENDED = auto()
    NAMED = auto()  # As in `hasattr(self, "counts")`, which shows that it is set only once.


def require_off_policy(agent: object, depth: int = 3) -> None:
    """Refuse an agent that could not learn from late rewards.

    If it has no `off_policy` flag, its code is read, and that of the agents that it wraps down to `depth`.
    """
    agent_class: type = type(agent)
    if (declared := getattr(agent, "off_policy", None)) is not None:
        if not declared:
            raise ValueError(
                f"{agent_class.__name__} learns only from the reward of its latest action, so it cannot take late "
                "rewards. Remove delay and batch, or choose another agent."
            )
    elif sign := _sign_of_remembering(agent_class):
        raise ValueError(
            f"{agent_class.__name__}'s {sign}, but under delay update comes after later acts. Learn from update's own "
            "observation and action. If the agent is right as it is, give it the attribute off_policy = True."
        )
    else:
        for part in getattr(agent, "__dict__", {}).values() if depth else ():
            if hasattr(type(part), "act") and hasattr(type(part), "update"):
                require_off_policy(part, depth - 1)


@lru_cache(maxsize=64)
def _sign_of_remembering(agent_class: type) -> str:
    """What suggests that `update` takes a step from `act` and not from its own arguments, or nothing."""
    in_act, in_update = (list(_uses(agent_class, name, set())) for name in ("act", "update"))
    first_in_act, first_in_update = dict(reversed(in_act)), dict(reversed(in_update))
    read = {name for name, use in first_in_update.items() if use in (_Use.READ, _Use.INDEXED)}
    if kept := [name for name in read if first_in_act.get(name) is _Use.SET]:
        return f"act sets self.{min(kept)} and its update reads it"
    changed = read & {name for name, use in in_act if use in (_Use.SET, _Use.EXTENDED, _Use.INDEXED)}
    if changed and _ignores_action(getattr_static(agent_class, "update", None)):
        return "update ignores its action and reads what act has changed"
    return ""


def _ignores_action(update: object) -> bool:
    """Whether this method uses its rewards, but not the action before them."""
    if not isinstance(update, FunctionType) or (code := unwrap(update).__code__).co_argcount < 4:
        return False
    used = {*code.co_cellvars, *(name for step in dis.get_instructions(code) for name in _variables(step))}
    return code.co_varnames[3] in used and code.co_varnames[2] not in used


def _uses(agent_class: type, method: str, followed: set[FunctionType]) -> Iterator[tuple[str, _Use]]:
    """The agent's own attributes in a method and in those that it calls, in their order, each with its use."""
    # A method that names itself is taken to call its parent's.
    versions = (getattr(own := vars(parent).get(method), "fget", own) for parent in agent_class.__mro__)
    function = next((own for own in versions if isinstance(own, FunctionType) and own not in followed), None)
    if function is None:
        return
    followed.add(function)
    code = unwrap(function).__code__
    steps = list(_steps(code))
    reading = _Use.INDEXED if any(step.opname in ("STORE_SUBSCR", "STORE_SLICE") for step in steps) else _Use.READ
    for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
        is_own = _variables(before)[-1:] == code.co_varnames[:1]
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            if is_own:
                yield step.argval, _Use.EXTENDED if after.argval in ("append", "extend", "add") else reading
            yield from _uses(agent_class, step.argval, followed)
        elif is_own and step.opname in ("STORE_ATTR", "LOAD_CONST") and isinstance(step.argval, str):
            yield step.argval, _Use.SET if step.opname == "STORE_ATTR" else _Use.NAMED


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions, with those of each comprehension in its place."""
    for step in dis.get_instructions(code):
        yield from _steps(step.argval) if isinstance(step.argval, CodeType) else [step]


def _variables(step: dis.Instruction) -> tuple[str, ...]:
    """The local variables that an instruction names. From Python 3.13 on, it may name two."""
    if step.opcode not in (*dis.haslocal, *dis.hasfree):
        return ()
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)
