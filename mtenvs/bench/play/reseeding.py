"""Gives each run's copy of a ready-built agent random numbers of its own.

Copies would otherwise all draw the same, and an interval over the seeds would leave out the agent's own randomness.
"""

import copy
import random
import sys
from collections.abc import Iterable

import numpy as np

from mtagents.core.learner import Learner


def copy_for(agent: object, seed: int) -> object:
    """A copy of the agent for the run with this seed."""
    copies: dict[int, object] = {}
    agent = copy.deepcopy(agent, copies)
    reseed(copies.values(), seed)
    return agent


def reseed(parts: Iterable[object], seed: int) -> None:
    """Give each generator among an agent's parts a new state, which follows from its old one and the seed."""
    torch = sys.modules.get("torch")
    for part in parts:
        stream = getattr(part.state, "stream", None) if isinstance(part, Learner) else None
        if isinstance(stream, np.ndarray) and stream.dtype == np.uint64:
            stream.flat[:] = _words(stream.ravel(), seed, stream.size)
        elif isinstance(part, np.random.BitGenerator):
            type(part).__init__(part, [part.random_raw(), seed])  # Setting its state would not change what it spawns.
        elif isinstance(part, random.Random):
            part.seed(f"{part.getrandbits(64)} {seed}")
        elif torch and isinstance(part, torch.Generator):
            part.manual_seed(_words(part.get_state().numpy(), seed, 1).item())


def _words(state: np.ndarray, seed: int, count: int) -> np.ndarray:
    return np.random.SeedSequence([*state.tolist(), seed]).generate_state(count, np.uint64)
