"""The settings that an environment and an agent really run with, defaults included, for the manifest."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from inspect import Parameter
from pkgutil import resolve_name
from typing import Any

import numpy as np

from mtagents.core.agent import Agent
from mtenvs.bench.experiment.jobs import to_json
from mtenvs.bench.play.batched import SUPPLIED, is_batched
from mtenvs.core.families import given_only
from mtenvs.core.problem import Problem
from mtenvs.interfaces.base import ProblemEnv
from mtkernel.plugins import installed
from mtkernel.signatures import inherited_keywords, keywords, takes_any_keyword

VARIES = "varies with the seed"
_SUPPLIED = {"seed", "env", "observation_space", "action_space", "player", "steps"}
# An agent for several problems takes the sizes of each, and leaves at None those that this one lacks.
_SIZES = ("n_arms", "n_actions", "layer_sizes", "n_observations", "observation_shape", "episodes")


def environment_settings(env: Any, creator: Callable[..., object], given: Mapping[str, object]) -> dict[str, Any]:
    """All the arguments of an environment that `creator` has made from the given ones, in JSON's types."""
    inner, spec = env.unwrapped, getattr(env, "spec", None)
    if isinstance(inner, ProblemEnv):
        settings = _problem_settings(inner, {**given, **inner.problem.arguments})
    else:
        inherited = _defaults(type(inner)) if takes_any_keyword(creator) else {}
        limit = given_only({"max_episode_steps": getattr(spec, "max_episode_steps", None)})
        settings = inherited | _defaults(creator) | dict(given) | limit
    return json.loads(to_json(settings))


def _problem_settings(env: ProblemEnv, given: Mapping[str, object]) -> dict[str, object]:
    problem, given = env.problem, given_only(given)
    defaults = _defaults(type(problem)) | _defaults(type(env))
    has_own_instance = any(name in given for name in problem.instance_arguments)
    if family := (defaults | given).get("family"):
        defaults |= {"family": None} if has_own_instance else _family_defaults(problem, family, defaults)
    for name, default in defaults.items():
        # A finished instance overrides the defaults that would have described a drawn one.
        if default is None or ("instance" in given and hasattr(problem.instance, name)):
            holder = next((holder for holder in (problem, problem.instance) if hasattr(holder, name)), None)
            used = env.public.get(name) if holder is None else getattr(holder, name)
            defaults[name] = used if isinstance(used, int | float | str | np.generic) else default
    if getattr(env, "resamples", False):
        defaults["instance_seed"] = VARIES
    return {name: value for name, value in (defaults | given).items() if name != "problem"}


def _family_defaults(problem: Problem, family: Any, defaults: Mapping[str, object]) -> dict[str, object]:
    """The defaults of the family's parameters, apart from those that the problem sets."""
    if isinstance(family, str):
        family = problem.families.get(family) or resolve_name(installed("families", problem.name).get(family, family))
    shared = {name: value for name, value in problem.family_defaults.items() if name in keywords(family)}
    own = shared | _defaults(family)
    return {
        name: value for name, value in own.items() if defaults.get(name) is None and name not in ("rng", *vars(problem))
    }


def agent_defaults(agent: Any, factory: Any, params: Mapping[str, object], env: Any) -> str:
    """As JSON, those of a new agent's parameters that are not its seed, in `params` or supplied by the environment."""
    factory = resolve_name(factory) if isinstance(factory, str) and ":" in factory else factory
    is_prebuilt = agent is factory
    # The copies of a single-task agent all have the same parameters.
    if type(agent).__module__ == "mtagents.adapters.per_player":
        agent = next(iter(agent.copies.values() if isinstance(agent.copies, dict) else agent.copies))
    found = _parameters_of(agent, is_prebuilt)
    if isinstance(factory, partial):
        found |= factory.keywords
    elif not (is_prebuilt or isinstance(factory, str | type)):
        # Only a built-in agent can tell what a function has passed to it.
        found = (found if isinstance(agent, Agent) else {}) | _defaults(factory)
    public = getattr(env.unwrapped, "public", None)
    supplied = _SUPPLIED.union(params, public if isinstance(public, Mapping) else ())
    supplied |= {*SUPPLIED, "scheduled"} if is_batched(agent) else set()
    supplied |= {name for name in _SIZES if found.get(name) is None}
    return to_json({name: value for name, value in found.items() if name not in supplied and not name.startswith("_")})


def _parameters_of(agent: Any, is_prebuilt: bool) -> dict[str, object]:
    kind = type(agent)
    if kind.__module__ == "mtagents.sb3.agent":
        # The adapter hands its keywords on to the algorithm, and replaces some of the algorithm's defaults.
        defaults = _defaults(agent.algorithm)
        return defaults | {name: value for name, value in agent._setting()[1].items() if name in defaults}
    if isinstance(agent, Agent):
        named = keywords(kind)
        return {name: value for name, value in agent.settings.items() if not _is_required(named.get(name))}
    if is_prebuilt:
        return {name: value for name, value in getattr(agent, "__dict__", {}).items() if name in keywords(kind)}
    return _defaults(kind)


def _is_required(parameter: Parameter | None) -> bool:
    return parameter is not None and parameter.default is parameter.empty


def _defaults(function: Callable[..., object]) -> dict[str, object]:
    named = inherited_keywords(function) if isinstance(function, type) else keywords(function)
    return {name: parameter.default for name, parameter in named.items() if not _is_required(parameter)}
