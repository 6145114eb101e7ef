"""Batched agents, whose arrays have a leading axis of copies, and how one of those copies looks from outside."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from mtagents.adapters.factory import path_of
from mtagents.catalogue import AGENTS
from mtagents.core.arguments import EnvInfo
from mtkernel import checks
from mtkernel.signatures import keywords

SUPPLIED = ("n_copies", "seeds", "per_copy")  # what a batched agent's constructor may also ask for


def is_factory(agent: object) -> bool:
    """Whether this names or builds an agent, and is not one already."""
    return isinstance(agent, str | type) or (callable(agent) and not hasattr(agent, "act"))


def factory_of(agent: Any, info: EnvInfo) -> Any:
    """The class or function that a name stands for. Anything else stands for itself."""
    if not isinstance(agent, str):
        return agent
    return resolve_name(agent if ":" in agent else path_of(agent, info.public.get("problem"), info.has_players))


def is_batched(agent: Any, params: Mapping[str, object] = {}) -> bool:
    """Whether an agent plays many copies, or a class or function builds one that does.

    A function need not say so, if it cannot be called without `n_copies`.
    """
    if getattr(agent.func if isinstance(agent, partial) else agent, "batched", False) is True:
        return True
    if not (callable(agent) and is_factory(agent)) or "n_copies" in params:
        return False
    parameter = keywords(agent).get("n_copies")
    return parameter is not None and parameter.default is parameter.empty


def builds_batched(agent: object, info: EnvInfo, params: Mapping[str, object]) -> bool:
    """The same for a name too. No built-in name is batched, and looking one up would slow down short runs."""
    is_built_in = isinstance(agent, str) and agent in AGENTS.get(info.public.get("problem", ""), ())
    return not is_built_in and is_batched(factory_of(agent, info), params)


def numbers_in(public: Mapping[str, object]) -> dict[str, object]:
    """The entries of a copy's public knowledge that `per_copy` holds."""
    return {name: value for name, value in public.items() if isinstance(value, int | float | np.number)}


def batch_knowledge(publics: Sequence[Mapping[str, object]], seeds: Sequence[int | None]) -> dict[str, object]:
    """The values of `SUPPLIED`, from each copy's public knowledge and seed."""
    per_copy = {name: np.array([own.get(name, np.nan) for own in publics]) for name in numbers_in(publics[0])}
    return {"n_copies": len(seeds), "seeds": list(seeds), "per_copy": per_copy}


def require_copies(agent: object, n_copies: int) -> None:
    """Refuse an agent that cannot play this many copies."""
    name = type(agent).__name__
    if not is_batched(agent):
        raise ValueError(f"{name} takes n_copies, but lacks `batched = True`. Add it, or give n_copies a value.")
    if (own := getattr(agent, "n_copies", n_copies)) != n_copies:
        raise ValueError(
            f"{name} was built for {own} copies, but has to play {n_copies} at a time here. Pass its class, or a "
            "function that takes n_copies."
        )


def as_array(name: str, value: Any) -> np.ndarray:
    """An array from a list, or from a torch tensor on any device."""
    return checks.rectangular(name, value.detach().cpu() if hasattr(value, "detach") else value)


class CopyOf:
    """One copy of a batched agent, for the scores and metrics of its run. All copies share one dict of `answers`."""

    def __init__(self, agent: Any, copy: int, n_copies: int, answers: dict[str, object]) -> None:
        self.batched_agent, self._copy, self._n_copies, self._answers = agent, copy, n_copies, answers

    def metrics(self) -> object:
        """Each of the agent's metrics is one number, or has one a copy."""
        metrics = self._ask("metrics") if callable(getattr(self.batched_agent, "metrics", None)) else {}
        if not isinstance(metrics, Mapping):
            return metrics
        return {
            name: self._row(f"The metric {name!r}", value) if np.ndim(value) else value
            for name, value in metrics.items()
        }

    def __getattr__(self, name: str) -> Any:
        if name == "batched_agent":
            raise AttributeError(name)
        if callable(value := getattr(self.batched_agent, name)):
            return lambda *args, **kwargs: self._row(f"{name}()", self._ask(name, *args, **kwargs))
        return self._row(name, value) if getattr(value, "shape", ())[:1] == (self._n_copies,) else value

    def _ask(self, name: str, *args: object, **kwargs: object) -> Any:
        if args or kwargs or self._n_copies == 1 or name not in self._answers:
            self._answers[name] = getattr(self.batched_agent, name)(*args, **kwargs)
        return self._answers[name]

    def _row(self, name: str, values: object) -> Any:
        def row(value: object) -> object:
            if (array := as_array(name, value)).shape[:1] != (self._n_copies,):
                raise ValueError(
                    f"{name} of a batched agent needs a leading axis of copies, of length {self._n_copies} here, "
                    f"but has shape {array.shape}."
                )
            return array[self._copy]

        return None if values is None else map_leaves(row, values)


class OneCopy(CopyOf):
    """A batched agent with a single copy, as an ordinary agent."""

    def __init__(self, agent: Any) -> None:
        require_copies(agent, 1)
        super().__init__(agent, 0, 1, {})
        self.end_episode = getattr(agent, "end_episode", lambda terminated: None)

    def act(self, observation: object) -> object:
        """The copy's action."""
        return self._row("The action", self.batched_agent.act(map_leaves(_with_axis, observation)))

    def update(self, *step: object) -> None:
        """Hand on the copy's step."""
        self.batched_agent.update(*map_leaves(_with_axis, step))


def map_leaves(function: Callable[[Any], object], value: Any) -> Any:
    """Apply a function to the arrays and numbers in any nest of dicts and tuples."""
    if isinstance(value, dict):
        return {key: map_leaves(function, own) for key, own in value.items()}
    return tuple(map_leaves(function, own) for own in value) if isinstance(value, tuple) else function(value)


def _with_axis(value: object) -> np.ndarray:
    return np.asarray(value)[None]
