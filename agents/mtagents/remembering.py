"""Refuses an agent that would credit a late reward to its latest step."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from inspect import getattr_static, unwrap
from itertools import pairwise
from types import FunctionType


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
    in_act, in_update = (dict(reversed(list(_uses(agent_class, name, set())))) for name in ("act", "update"))
    if kept := [name for name, use in in_act.items() if use == "STORE_ATTR" and in_update.get(name) == "LOAD_ATTR"]:
        return f"act sets self.{min(kept)} and its update reads it"
    update = getattr_static(agent_class, "update", None)
    if isinstance(update, FunctionType) and (code := unwrap(update).__code__).co_argcount >= 4:
        used = {*code.co_cellvars, *(name for step in dis.get_instructions(code) for name in _variables(step))}
        if code.co_varnames[3] in used and code.co_varnames[2] not in used:
            return "update uses its rewards and ignores its action"
    return ""


def _uses(agent_class: type, method: str, followed: set[FunctionType]) -> Iterator[tuple[str, str]]:
    """The agent's own attributes in a method and in those that it calls, in their order, each with its operation."""
    # A method that names itself is taken to call its parent's.
    versions = (vars(parent).get(method) for parent in agent_class.__mro__)
    function = next((own for own in versions if isinstance(own, FunctionType) and own not in followed), None)
    if function is None:
        return
    followed.add(function)
    code = unwrap(function).__code__
    for before, step in pairwise(dis.get_instructions(code)):
        # A name in quotes counts too, since `hasattr(self, "counts")` shows that it is set only once.
        if isinstance(step.argval, str) and (step.opcode in dis.hasname or step.opname == "LOAD_CONST"):
            if _variables(before)[-1:] == code.co_varnames[:1]:
                yield step.argval, step.opname
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
                yield from _uses(agent_class, step.argval, followed)


def _variables(step: dis.Instruction) -> tuple[str, ...]:
    """The local variables that an instruction names. From Python 3.13 on, it may name two."""
    if step.opcode not in (*dis.haslocal, *dis.hasfree):
        return ()
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)
