"""Refuses an agent that would credit a late reward to its latest step."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from inspect import unwrap
from types import FunctionType

# A name in quotes, as in `hasattr(self, "counts")`, is read too.
_NAMING = ("STORE_ATTR", "LOAD_ATTR", "LOAD_SUPER_ATTR", "LOAD_METHOD", "LOAD_CONST")


def require_off_policy(agent: object) -> None:
    """Refuse an agent that could not learn from late rewards. If it has no `off_policy` flag, its code is read."""
    agent_class: type = type(agent)
    name, declared = agent_class.__name__, getattr(agent, "off_policy", None)
    if declared is None and (kept := _kept_for_update(agent_class)):
        raise ValueError(
            f"{name}.act sets {kept!r} and its update reads it, but under delay update comes after later acts. Learn "
            f"from update's own observation and action. If {kept!r} says nothing of the latest step, give the agent "
            "the attribute off_policy = True."
        )
    if declared is not None and not declared:
        raise ValueError(
            f"{name} learns only from the reward of its latest action, so it cannot take late rewards. Remove delay "
            "and batch, or choose another agent."
        )


@lru_cache(maxsize=64)
def _kept_for_update(agent_class: type) -> str | None:
    """An attribute that `act` sets before it reads it, and that `update` reads before it sets it."""
    in_act, in_update = (dict(reversed(list(_uses(agent_class, name, set())))) for name in ("act", "update"))
    return min((name for name, is_set in in_act.items() if is_set and in_update.get(name) is False), default=None)


def _uses(agent_class: type, method: str, followed: set[FunctionType]) -> Iterator[tuple[str, bool]]:
    """The attributes in a method and in the methods that it calls, in their order, and whether each is being set."""
    # A method that names itself is taken to call its parent's.
    versions = (vars(parent).get(method) for parent in agent_class.__mro__)
    function = next((own for own in versions if isinstance(own, FunctionType) and own not in followed), None)
    if function is None:
        return
    followed.add(function)
    for step in dis.get_instructions(unwrap(function)):
        if step.opname in _NAMING and isinstance(step.argval, str):
            yield step.argval, step.opname == "STORE_ATTR"
            yield from _uses(agent_class, step.argval, followed)
