"""What meta-training leaves behind: a network's weights, as plain arrays."""

import os
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np

from mtagents.adapters.factory import Preset
from mtagents.adapters.frozen import FrozenPolicy
from mtagents.saving.archive import Archive, read_archive, write_archive


@dataclass(frozen=True, eq=False)
class Trained(Preset):
    """A meta-trained policy. Give it to `evaluate`, `evaluate_many` or an experiment as the agent.

    Attributes:
        arrays: The network's weights.
        settings: How it was trained and how its network is built, as plain values that JSON can hold.
        seconds: The CPU time of the training.
        steps: The players' steps in the training, idle ones too.
    """

    arrays: dict[str, np.ndarray] = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    seconds: float
    steps: int
    batched: ClassVar[bool] = True

    def agent(self) -> tuple[type[FrozenPolicy], dict[str, object]]:
        """The class of the frozen agent, and its parameters."""
        policy = resolve_name("mtagents.sb3.policies:rebuilt")(self.settings["network"], self.arrays)
        params = {name: self.settings[name] for name in ("observe", "shows_activity")}
        costs = {"training_seconds": self.seconds, "training_steps": self.steps}
        return FrozenPolicy, {"policy": policy, **params, **costs}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy archive, which holds no pickle, to exactly this path. `mtagents.load` reads it."""
        header = {"settings": self.settings, "seconds": self.seconds, "steps": self.steps}
        write_archive(path, Archive(Trained.__name__, header, {}, (), self.arrays))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trained":
        """Read what `save` wrote."""
        archive = read_archive(path)
        if archive.kind != Trained.__name__:
            raise ValueError(f"{path} holds a {archive.kind}, not a trained policy. Use mtagents.load.")
        try:
            trained = cls(archive.state, **archive.settings)
            resolve_name("mtagents.sb3.policies:require_imported")(trained.settings["network"])
            trained.agent()
        except (ValueError, TypeError, LookupError, AttributeError, RuntimeError, AssertionError) as error:
            raise ValueError(f"{path} cannot be loaded: {error}") from error
        return trained
