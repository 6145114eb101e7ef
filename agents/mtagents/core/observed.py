"""The form of what a player observes, as an agent knows it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

_NOT_SHOWN = -1


class Observed(NamedTuple):
    """What a player observes: one of `n_values` numbers, an array of floats with this `shape`, or nothing."""

    n_values: int | None = None
    shape: tuple[int, ...] | None = None
    end: int = _NOT_SHOWN  # the observation of a player whose episode is over, who then does not act

    @classmethod
    def of(
        cls,
        layer_sizes: Sequence[int] | None = None,
        n_observations: int | None = None,
        observation_shape: Sequence[int] | None = None,
    ) -> "Observed":
        """From the entries of these names in an environment's public knowledge."""
        if layer_sizes is not None:
            return cls(int(sum(layer_sizes)) + 1, None, int(sum(layer_sizes)))
        return cls(n_observations, None if observation_shape is None else tuple(observation_shape))

    @classmethod
    def in_public(cls, public: Mapping[str, Any]) -> "Observed":
        """From the whole of an environment's public knowledge."""
        return cls.of(public.get("layer_sizes"), public.get("n_observations"), public.get("observation_shape"))


NOTHING = Observed()


def refuse_features(agent: object, observation: object) -> None:
    """Name the cause, if an observation that an agent could not read has the form that `observe` gives."""
    seen: Any = next(iter(observation.values()), None) if isinstance(observation, dict) else observation
    if getattr(seen, "dtype", None) == np.float32 and seen.ndim == 1:
        raise ValueError(
            f"{type(agent).__name__} needs the plain observations, but these look like the features of observe. "
            "Leave observe out, use evaluate, or give the agent env.unwrapped.plain_observation()."
        )
