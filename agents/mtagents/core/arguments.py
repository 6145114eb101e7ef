"""What an agent may know of an environment, and which of that its constructor is given."""

import copy
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from mtagents.core.backlog import MatchesRewards, require_off_policy
from mtagents.core.team import TeamAgent
from mtagents.saving.snapshots import is_built_in
from mtkernel import checks
from mtkernel.seeds import Stream, generator
from mtkernel.signatures import inherited_keywords, keywords, takes_any_keyword

# Agents often use these names for constants of their own, such as a rate of exploring or a temperature.
_TWO_MEANINGS = {
    "epsilon": "how far the players differ",
    "noise": "the standard deviation of a reward",
    "tau": "the rounds that the drift takes",
}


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
    public, view = getattr(env.unwrapped, "public", {}), view_of(env)
    public = public if isinstance(public, Mapping) else {}
    shown = env if view is None or view is env.unwrapped else view
    if not callable(shown.action_space):
        return EnvInfo(public, shown.observation_space, shown.action_space)
    by_name = (
        {name: space(name) for name in env.possible_agents} for space in (env.observation_space, env.action_space)
    )
    return EnvInfo(public, *by_name)


def agent_seed(env: Any, seed: int | None) -> int | None:
    """An environment from elsewhere draws from `default_rng(seed)`, so an agent with that seed would mirror it."""
    if seed is None or isinstance(env, EnvInfo) or view_of(env) is not None:
        return seed
    return int(generator(seed, Stream.AGENT_SEED).integers(2**31))


def call_with(factory: Any, info: EnvInfo, seed: int | None, params: Mapping[str, object], **extra: object) -> Any:
    """Call a factory with the user's parameters and with what it names of the rest."""
    if not callable(factory):
        raise ValueError(f"{factory!r} cannot build an agent. Give a class or a function.")
    check_parameters(factory, params)
    named = keywords(factory)
    for name in sorted(_TWO_MEANINGS.keys() & named.keys() & info.public.keys() - params.keys()):
        _require_one_meaning(factory, name, named[name].default)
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


def told_to(factory: Any, info: EnvInfo, params: Mapping[str, object]) -> dict[str, object]:
    """The entries of the public knowledge that `call_with` gives a factory, itself or through `env` or `public`."""
    named = keywords(factory).keys() - params.keys()
    return {name: value for name, value in info.public.items() if named & {name, "env", "public"}}


def expect_delay(agent: object, public: Mapping[str, object]) -> None:
    """Tell an agent whether rewards will be late, or refuse it if it could not learn from them."""
    if delayed := bool(public.get("delayed")):
        require_off_policy(agent)
    if isinstance(agent, MatchesRewards):
        agent.backlog = None
    if isinstance(agent, TeamAgent):
        agent.delayed = delayed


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


def view_of(env: Any) -> Any:
    """Our own Gymnasium view behind an environment, or None for one from elsewhere."""
    inner = env.unwrapped
    return getattr(inner, "team", inner) if hasattr(type(inner), "problem_class") else None


def _require_one_meaning(factory: Callable[..., object], name: str, default: object) -> None:
    parents = getattr(factory, "__mro__", ())
    author = next((parent for parent in parents if "__init__" in vars(parent)), factory)
    if isinstance(default, Real) and not is_built_in(author):
        raise ValueError(
            f"{_title(factory)} has {name}={default!r} as a default, but here {name} is also {_TWO_MEANINGS[name]}. "
            f"If it is a constant of your own, pass {name}={default!r} as a parameter, or rename it. To be told the "
            "environment's value, remove the default or make it None."
        )


def _seeded(space: Any, seed: int | None) -> Any:
    """The agent gets a space of its own, so that `sample` follows its seed."""
    space, rng = copy.deepcopy(space), generator(seed, Stream.ACTION_SPACE)
    for own in space.values() if isinstance(space, dict) else [space]:
        own.seed(int(rng.integers(2**32)))
    return space


def _title(factory: object) -> str:
    return getattr(factory, "__name__", type(factory).__name__)
