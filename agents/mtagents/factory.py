"""Builds agents from an environment's public knowledge."""

import copy
import inspect
from collections.abc import Callable
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

from mtagents.catalogue import AGENTS, ORACLES
from mtagents.views import TeamAgent
from mtkernel import checks

_SPACE_STREAM = 5


class Briefing(SimpleNamespace):
    """Stands in for the environment when an agent is built: spaces and public knowledge, no ground truth."""

    @property
    def unwrapped(self) -> "Briefing":
        return self


def brief(env: Any) -> Briefing:
    public = getattr(getattr(env, "unwrapped", None), "public", None)
    if public is None:
        raise ValueError(f"{env!r} is not an mtenvs environment. Make one with gym.make('mtenvs/...').")
    if hasattr(env, "num_envs"):
        raise ValueError("An agent plays one environment, not a vector of them. Use gym.make, not make_vec.")
    env = getattr(env, "team", env)
    return Briefing(public=public, observation_space=env.observation_space, action_space=env.action_space, **public)


def find(name: str, problem: str) -> Any:
    """The class of a built-in agent."""
    known = AGENTS[problem]
    if name not in known and (suited := [other for other in AGENTS if name in AGENTS[other]]):
        raise ValueError(
            f"{name} is for {suited[0]} problems, not this {problem} one. Choose from: {', '.join(known)}."
        )
    return resolve_name(f"mtagents.{known[checks.one_of('agent', name, known)].path}")


def make(agent: str | Callable[..., Any], env: Any, seed: int | None = None, **params: Any) -> Any:
    """Build an agent for an environment, from a built-in name, `module:Class`, a class or a function.

    It is called with `params`, and with whichever it names of `env` (a `Briefing`), `seed`,
    `observation_space`, `action_space` and the entries of `env.unwrapped.public`.
    """
    briefing = brief(env)
    truth = {}
    factory = agent
    if isinstance(agent, str) and ":" in agent:
        factory = resolve_name(agent)
    elif isinstance(agent, str):
        factory = find(agent, briefing.problem)
        if agent in ORACLES:
            truth = _truth(factory, env.unwrapped.instance)
    assert not isinstance(factory, str)
    per_player = params.pop("per_player", False)
    if _is_sb3_algorithm(factory):
        factory, params = resolve_name("mtagents.sb3.agent:SB3Agent"), {"algorithm": factory, **params}
    if per_player:
        factory, params = resolve_name("mtagents.per_player:PerPlayer"), {"agent": factory, "params": params}
    built = call_with(factory, briefing, seed, params, **truth)
    if isinstance(built, TeamAgent):
        built.turns = briefing.public.get("turns", False)
    return built


def call_with(
    factory: Callable[..., Any], briefing: Briefing, seed: int | None, params: dict[str, Any], **extra: Any
) -> Any:
    """Call a factory with the user's parameters and with what it names of the rest."""
    if not callable(factory):
        raise ValueError(f"{factory!r} cannot build an agent. Give a class or a function.")
    check_parameters(factory, params)
    names, required, _ = _signature(factory)
    if {"env", "action_space"} & set(names):
        # A space of the agent's own, so that `sample` follows its seed.
        briefing = Briefing(**vars(briefing) | {"action_space": copy.deepcopy(briefing.action_space)})
        briefing.action_space.seed(int(checks.generator(seed, _SPACE_STREAM).integers(2**32)))
    offered = {**vars(briefing), "env": briefing, "seed": seed, **extra}
    arguments = {name: offered[name] for name in names if name in offered} | params
    if missing := [name for name in required if name not in arguments]:
        raise ValueError(
            f"{_title(factory)} needs {missing[0]!r}. Give it as a parameter, or rename the argument to what the "
            f"environment supplies. {checks.suggestion(missing[0], offered)}"
        )
    return factory(**arguments)


def check_parameters(factory: Callable[..., Any], params: dict[str, Any]) -> None:
    names, _, takes_any = _signature(factory)
    for name in () if takes_any else params:
        checks.one_of(f"{_title(factory)} parameter", name, names)


def _title(factory: Callable[..., Any]) -> str:
    return getattr(factory, "__name__", type(factory).__name__)


def _signature(factory: Any) -> tuple[list[str], list[str], bool]:
    if factory is object:
        return [], [], False
    is_class = isinstance(factory, type)
    if not is_class or factory.__init__ is object.__init__:
        return _parameters(inspect.signature(factory))
    signature = inspect.signature(factory.__init__)
    names, required, takes_any = _parameters(signature.replace(parameters=list(signature.parameters.values())[1:]))
    # **kwargs is taken to reach the parent, whose runs would not repeat without their seed.
    if takes_any and "seed" not in names and "seed" in _signature(factory.__mro__[1])[0]:
        names.append("seed")
    return names, required, takes_any


def _parameters(signature: inspect.Signature) -> tuple[list[str], list[str], bool]:
    """The names taken, those without a default, and whether any other keyword is taken too."""
    every = signature.parameters.values()
    named = [p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in every)
    return [p.name for p in named], [p.name for p in named if p.default is p.empty], takes_any


def _truth(factory: Any, instance: Any) -> dict[str, Any]:
    """What an oracle names of the instance."""
    return {name: getattr(instance, name) for name in _signature(factory)[0] if hasattr(instance, name)}


def _is_sb3_algorithm(factory: Any) -> bool:
    return any(base.__module__ == "stable_baselines3.common.base_class" for base in getattr(factory, "__mro__", ()))
