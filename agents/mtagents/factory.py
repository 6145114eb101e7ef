"""Builds agents from an environment's public knowledge."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

from mtagents.backlog import Pairing
from mtagents.base import Agent
from mtagents.catalogue import AGENTS, ANY_ENVIRONMENT, ANY_PROBLEM, ORACLES
from mtagents.suitability import expect_delay, require_whole_rounds
from mtagents.team import TeamAgent
from mtagents.trained import Trained
from mtkernel import checks, plugins
from mtkernel.seeds import Stream, generator
from mtkernel.signatures import inherited_keywords, keywords, takes_any_keyword


class EnvInfo:
    """Stands in for the environment when an agent is built. It has the spaces and each entry of `public`, and no truth.

    For a PettingZoo environment from elsewhere, each space is a dict by agent name.
    """

    def __init__(self, public: Mapping[str, Any], observation_space: Any, action_space: Any) -> None:
        vars(self).update(public)
        self.public, self.observation_space, self.action_space = public, observation_space, action_space

    @property
    def unwrapped(self) -> "EnvInfo":
        """Itself, for code that is written for a real environment."""
        return self

    @property
    def has_players(self) -> bool:
        """Whether steps follow the protocol of our team and turns views."""
        return {"n_players", "turns"} <= self.public.keys()


def env_info(env: Any) -> EnvInfo:
    """What an agent may know of an environment."""
    if isinstance(env, EnvInfo):
        return env
    if not hasattr(env, "action_space"):
        raise ValueError(f"{env!r} is not an environment. Make one with gym.make or pettingzoo.make.")
    if hasattr(env, "num_envs"):
        raise ValueError("An agent plays one environment, not a vector of them. Use gym.make, not make_vec.")
    public, view = getattr(env.unwrapped, "public", {}), _view(env)
    public = public if isinstance(public, Mapping) else {}
    shown = env if view is None or view is env.unwrapped else view
    if not callable(shown.action_space):
        return EnvInfo(public, shown.observation_space, shown.action_space)
    by_name = (
        {name: space(name) for name in env.possible_agents} for space in (env.observation_space, env.action_space)
    )
    return EnvInfo(public, *by_name)


def make(agent: str | Callable[..., object], env: object, seed: int | None = None, **params: object) -> Any:
    """Build an agent for an environment.

    Args:
        agent: A name such as "hier-ts", a "module:Class" path, a class or a function.
        env: Any Gymnasium or PettingZoo environment.
        seed: The agent's own seed. On an environment from elsewhere, the agent gets one that is derived from it.
        **params: The agent's parameters. With `per_player=True`, each player gets its own copy of the agent.

    The agent is also given whichever it names of `seed`, `observation_space`, `action_space`, the entries of
    `env.unwrapped.public`, and `env`, which is a stand-in without the ground truth.
    """
    built = build(agent, env, env_info(env), agent_seed(env, seed), params)
    if isinstance(built, TeamAgent) and built.delayed:  # The user's own loop drives it.
        view = _view(env)
        built.pairing = Pairing(bool(view and view.problem.conditions.delay.low))
    return built


def agent_seed(env: Any, seed: int | None) -> int | None:
    """An environment from elsewhere draws from `default_rng(seed)`, so an agent with that seed would mirror it."""
    if seed is None or isinstance(env, EnvInfo) or _view(env) is not None:
        return seed
    return int(generator(seed, Stream.AGENT_SEED).integers(2**31))


def build(agent: Any, env: Any, info: EnvInfo, seed: int | None, params: Mapping[str, object]) -> Any:
    """What `make` does, where the caller has something to add to the environment's information."""
    params, problem, by_name = dict(params), info.public.get("problem"), isinstance(info.action_space, dict)
    per_player = checks.flag("per_player", params.pop("per_player", False))
    factory, extra, view = agent, {}, _view(env)
    is_reshaped = view is not None and (info.observation_space, info.action_space) != (
        view.observation_space,
        view.action_space,
    )
    if agent == "random" and info.has_players and is_reshaped and not per_player:
        agent = "mtagents.reference:Sampler"
    if isinstance(agent, str):
        factory = resolve_name(agent if ":" in agent else path_of(agent, problem, info.has_players))
        per_player |= by_name and agent in ANY_ENVIRONMENT
        if agent in ORACLES:
            instance = env.unwrapped.instance
            extra = {name: getattr(instance, name) for name in keywords(factory) if hasattr(instance, name)}
    if isinstance(factory, partial) and not factory.args:
        params, factory = factory.keywords | params, factory.func
    elif isinstance(factory, Trained):
        factory, own = factory.agent()
        params = own | params
    if _inherits(factory, "stable_baselines3.common.base_class") or _inherits(factory, "mtagents.sb3.agent"):
        factory, params = resolve_name("mtagents.sb3.agent:adapted")(
            factory, params, info, is_reshaped and not per_player
        )
        per_player |= by_name
    if per_player:
        on_features = "observe" in info.public and not getattr(factory, "ignores_features", False)
        team = "PerAgent" if by_name else "PerPlayerOnFeatures" if on_features and info.has_players else "PerPlayer"
        factory, params = resolve_name(f"mtagents.per_player:{team}"), {"agent": factory, "params": params}
    if _inherits(factory, "mtagents.frozen"):
        extra = {"public": info.public, "scheduled": getattr(view and view.problem, "schedule", None) is not None}
    built = call_with(factory, info, seed, params, **extra)
    if isinstance(built, Agent):
        built.labels = getattr(view and view.problem, "labels", {})
        offered = extra if agent in ORACLES else {name: info.public[name] for name in info.public.keys() & {"epsilon"}}
        # A function or a subclass may have passed on another value than it was given.
        taken = (offered.keys() & built.settings.keys()) - params.keys()
        built.told = tuple(sorted(name for name in taken if built.settings[name] is offered[name]))
    if isinstance(built, TeamAgent):
        built.turns = info.public.get("turns", False)
        require_whole_rounds(built, view)
    return built


def call_with(factory: Any, info: EnvInfo, seed: int | None, params: Mapping[str, object], **extra: object) -> Any:
    """Call a factory with the user's parameters and with what it names of the rest."""
    if not callable(factory):
        raise ValueError(f"{factory!r} cannot build an agent. Give a class or a function.")
    check_parameters(factory, params)
    named = keywords(factory)
    names = list(named)
    # **kwargs is taken to reach the parent class, whose runs would not repeat without their seed.
    if isinstance(factory, type) and "seed" in inherited_keywords(factory):
        names.append("seed")
    if {"env", "action_space"} & named.keys():
        info = EnvInfo(info.public, info.observation_space, _seeded(info.action_space, seed))
    offered = {**vars(info), "env": info, "seed": seed, **extra}
    arguments = {name: offered[name] for name in names if name in offered} | dict(params)
    if missing := [name for name, p in named.items() if p.default is p.empty and name not in arguments]:
        raise ValueError(
            f"{_title(factory)} needs {missing[0]!r}. Give it as a parameter, or rename the argument to what the "
            f"environment supplies. {checks.suggestion(missing[0], offered)}"
        )
    expect_delay(agent := factory(**arguments), info.public)
    return agent


def check_parameters(factory: Callable[..., object], params: Mapping[str, object]) -> None:
    """Refuse a parameter that the factory does not take, and text for one that is true or false."""
    if not params:
        return
    named, takes_any = keywords(factory), takes_any_keyword(factory)
    for name, value in params.items():
        if not takes_any:
            checks.one_of(f"{_title(factory)} parameter", name, named)
        is_switch = name in named and isinstance(named[name].default, bool)
        if is_switch and isinstance(value, str) and value.casefold() in ("true", "false", "yes", "no", "0", "1"):
            checks.flag(name, value)


def _view(env: Any) -> Any:
    """Our own Gymnasium view behind an environment, or None for one from elsewhere."""
    inner = env.unwrapped
    return getattr(inner, "team", inner) if hasattr(type(inner), "problem_class") else None


def path_of(name: str, problem: str | None, is_compiled: bool) -> str:
    """The "module:Class" path of a named agent for this problem."""
    known = AGENTS.get(problem or "", ANY_PROBLEM if is_compiled else ANY_ENVIRONMENT)
    if name in known:
        return f"mtagents.{known[name].path}"
    installed = plugins.installed("agents", problem)
    if name not in installed and (suited := [other for other in AGENTS if name in AGENTS[other]]):
        raise ValueError(
            f"{name} is for {suited[0]} problems, not this {problem or 'other'} one. "
            f"Choose from: {', '.join([*known, *installed])}."
        )
    return installed[checks.one_of("agent", name, [*known, *installed])]


def _seeded(space: Any, seed: int | None) -> Any:
    """The agent gets a space of its own, so that `sample` follows its seed."""
    space, rng = copy.deepcopy(space), generator(seed, Stream.ACTION_SPACE)
    for own in space.values() if isinstance(space, dict) else [space]:
        own.seed(int(rng.integers(2**32)))
    return space


def _title(factory: object) -> str:
    return getattr(factory, "__name__", type(factory).__name__)


def _inherits(factory: object, module: str) -> bool:
    """Asking by module spares importing torch."""
    return any(base.__module__ == module for base in getattr(factory, "__mro__", ()))
