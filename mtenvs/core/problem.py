"""What a problem tells the interfaces, and how its instance is chosen from keyword arguments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mtenvs.core.world import Table
from mtkernel import checks
from mtkernel.arrays import Floats, Ints

_INSTANCE_STREAM = 1


class Problem(ABC):
    """An instance together with its protocol."""

    instance: Any
    public: dict[str, Any]  # all that a learner may know
    n_players: int
    n_actions: int
    n_observations: int = 2
    idle: int = 0
    budget: int
    episodic: bool = False  # if so, episodes terminate and make up the budget, and players have states

    @abstractmethod
    def world(self, table: Table) -> Any:
        """The problem's kernel state around a table."""

    @abstractmethod
    def picture(self, world: Any, copy: int) -> tuple[Floats, Ints]:
        """A row of values in [0, 1] for each player, and the place to mark in each row."""


class Frozen:
    """Base of the frozen instance dataclasses. It makes their arrays read-only, also in copies."""

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)


def instance_generator(instance_seed: int) -> np.random.Generator:
    return checks.generator(checks.whole("instance_seed", instance_seed, 0), _INSTANCE_STREAM)


def generate(
    families: Mapping[str, Callable[..., Any]],
    family: str,
    instance_seed: int,
    options: dict[str, Any],
    builder: Callable[..., Any],
    **context: Any,
) -> Any:
    """Call a family's generator with the user's options, and with whatever else it names."""
    make = families[checks.one_of("family", family, families)]
    context["rng"] = instance_generator(instance_seed)
    accepted = checks.keywords(make)
    reject_unknown(options, [name for name in accepted if name not in context], builder)
    given = {name: value for name, value in options.items() if value is not None}
    return make(**given, **{name: value for name, value in context.items() if name in accepted})


def reject_unknown(options: dict[str, Any], known: list[str], builder: Callable[..., Any]) -> None:
    for name in options:
        checks.one_of("argument", name, [*known, *checks.keywords(builder)])


def require_sizes(options: dict[str, Any], builder: Callable[..., Any], **sizes: Any) -> None:
    """Beside a given instance, the only options allowed are sizes that agree with it."""
    reject_unknown(options, list(sizes), builder)
    for name, value in options.items():
        if value is not None and value != sizes[name]:
            raise ValueError(f"{name} is {value}, but the given instance has {sizes[name]}. Leave {name} out.")


def declared_epsilon(epsilon: float, true_epsilon: float, high: float) -> float:
    # Arrays typed to a few digits, or kept as float32, overshoot their intended ε by rounding alone.
    if checks.real("epsilon", epsilon, 0.0, high) < true_epsilon - 1e-6:
        raise ValueError(
            f"epsilon is {epsilon}, but the players differ by {true_epsilon:.6g}. Leave epsilon out to have "
            "it computed. To misinform a learner, pass epsilon to the agent instead."
        )
    return float(epsilon)


def beta_concentration(distribution: str, concentration: float) -> float:
    """The `draw_reward` argument for a named reward distribution."""
    checks.one_of("distribution", distribution, ("bernoulli", "beta"))
    return checks.positive("concentration", concentration) * (distribution == "beta")
