"""An environment for each seed, on the instance of that seed."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from mtagents.core.arguments import env_info
from mtenvs.bench.play.environments import Env, make_env, playable
from mtenvs.core.instance_seeds import InstanceSeeds
from mtenvs.core.problem import CompiledProblem
from mtenvs.interfaces.base import SingleEnv
from mtenvs.interfaces.compiled import CompiledEnv
from mtenvs.interfaces.trials import with_instance_seed
from mtkernel.signatures import inherited_keywords, keywords, takes_any_keyword

RESAMPLING = ("resample", "instance_seeds")


class SeededEnvs(NamedTuple):
    """`open(seed)` gives a playable environment for a `with` block. With `is_seeded`, that is its `instance_seed`."""

    open: Callable[[int], AbstractContextManager[Any]]
    is_seeded: bool
    prepare: Callable[[int], object] = int  # It gets a seed before its problem is built. The default does nothing.
    pool: InstanceSeeds | None = None  # what a seed's instance is taken from, in place of resampling

    @classmethod
    def of(cls, env: Env | str) -> "SeededEnvs":
        """From an id, or from an environment that is to stay as it is."""
        given = playable(env)
        env_info(given)  # It refuses what is no single environment.
        inner = given.unwrapped
        if isinstance(inner, SingleEnv):
            is_seeded = "instance_seed" in inherited_keywords(inner.problem_class)
            if is_bare(given):
                pool = given.problem.conditions.instance_seeds if given.resamples else None
                return cls(lambda seed: nullcontext(_anew(given, is_seeded, pool, seed)), is_seeded, pool=pool)
            if is_seeded and not inner.resamples:
                return cls(lambda seed: nullcontext(_ours_with_seed(given, seed)), True)
        creator = getattr(getattr(inner, "spec", None), "entry_point", None) or type(inner)
        is_seeded = not isinstance(inner, SingleEnv) and takes_instance_seed(creator, inner)
        if isinstance(env, str):
            given.close()
            seeded = partial(_made_with_seed, env) if is_seeded else lambda seed: playable(env)
            return cls(lambda seed: closing(seeded(seed)), is_seeded)
        if is_seeded:
            return cls(lambda seed: closing(_other_with_seed(given, seed)), True)
        return cls(lambda seed: nullcontext(copy.deepcopy(given)), False)

    def problem(self, env: CompiledEnv, seed: int) -> CompiledProblem:
        """The problem that a run with this seed plays. `env` is any one of these environments."""
        first = env._first
        self.prepare(seed)
        pool = self.pool or first.conditions.instance_seeds
        return with_instance_seed(first, _instance_seed(pool, seed)) if pool or self.is_seeded else first


def is_bare(env: object) -> bool:
    """Whether this is one of our views, with none of the user's code around its steps."""
    return isinstance(env, SingleEnv) and not env.is_subclassed and not {"step", "reset"} & vars(env).keys()


def takes_instance_seed(creator: Any, env: object) -> bool:
    """Ask an environment's entry point, and through its `**kwargs` the class."""
    creator = resolve_name(creator) if isinstance(creator, str) else creator
    if "instance_seed" in keywords(creator) or not takes_any_keyword(creator):
        return "instance_seed" in keywords(creator)
    return "instance_seed" in inherited_keywords(getattr(env, "problem_class", type(env)))


def _instance_seed(pool: InstanceSeeds | None, seed: int) -> int:
    return pool.at(np.array([pool.place_of(seed)])).item() if pool else seed


def _anew(env: SingleEnv, is_seeded: bool, pool: InstanceSeeds | None, seed: int) -> SingleEnv:
    """A run stays on one instance, so it need not wait for a resampler to be built."""
    arguments = {name: value for name, value in env._arguments.items() if not (pool and name in RESAMPLING)}
    return type(env)(**arguments | ({"instance_seed": _instance_seed(pool, seed)} if is_seeded else {}))  # type: ignore[arg-type]


def _ours_with_seed(env: Any, seed: int) -> Any:
    (other := copy.deepcopy(env)).unwrapped._apply({"instance_seed": seed})
    return other


def _made_with_seed(env_id: str, seed: int) -> Any:
    return playable(make_env(env_id, instance_seed=seed))


def _other_with_seed(env: Any, seed: int) -> Any:
    """The wrappers are copied around a new environment."""
    if (spec := getattr(env.unwrapped, "spec", None)) is None:
        raise ValueError(
            f"{type(env.unwrapped).__name__} takes an instance_seed, but cannot be made again with another. Register "
            "it, and pass its id or what gym.make gives."
        )
    return copy.deepcopy(env, {id(env.unwrapped): gymnasium.make(spec, instance_seed=seed).unwrapped})
