"""Seeds the generators that a run's code shares with other runs: the global ones, and those in the user's modules."""

import gc
import random
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from mtenvs.bench.experiment.fingerprint import PROCESS_OWN
from mtenvs.bench.experiment.payloads import Payload, import_afresh, libraries_of
from mtenvs.bench.experiment.user_code import copies
from mtenvs.bench.play.reseeding import reseed
from mtkernel.jit import seed_numba

# Seeds lie below 2**62. With the same one as its environment, an agent would repeat the draws of its instance.
_FOR_THE_ENVIRONMENT, _AFTER_AN_IMPORT = 2**63 + 2**31, 2**40 + 2**30


class Generators:
    """Imports the user's modules afresh for a run with this seed, and keeps each generator's first state."""

    def __init__(self, payloads: Sequence[Payload], seed: int) -> None:
        self._first: dict[int, tuple[Any, object]] = {}
        self._seed = seed
        if any(payload.sources for payload in payloads):
            if "torch" in libraries_of(payloads):
                with suppress(ImportError):
                    import_module("torch")  # It must be there to be seeded, since a module may build a network.
            _seed_globals(seed)
        import_afresh(payloads)
        self._add(_held_by_modules())
        copies.on_import = self._after_import

    def open_task(self, task: Payload, seed: int) -> Any:
        """Open a task, and seed all generators for building its environment."""
        value, parts = task.open_with_parts()
        self._add(parts if task.has_user_code else ())
        self.seed_environment(seed)
        return value

    def seed_environment(self, seed: int) -> None:
        """Seed all generators for drawing the instance of this seed."""
        self.seed(seed + _FOR_THE_ENVIRONMENT)

    def seed(self, seed: int, parts: Iterable[object] = ()) -> None:
        """Give each generator a state that follows from its first one and the seed. `parts` are those of an agent."""
        self._seed = seed
        _seed_globals(seed)
        for generator, state in self._first.values():
            generator.__setstate__(state)
        own = (part for part in parts if id(part) not in PROCESS_OWN and id(part) not in self._first)
        reseed([*(generator for generator, _ in self._first.values()), *own], seed)

    def _add(self, parts: Iterable[Any]) -> list[object]:
        """Returns the generators among them that are new."""
        torch = sys.modules.get("torch")
        kinds = np.random.BitGenerator, random.Random, *([torch.Generator] if torch else [])
        found = [part for part in parts if isinstance(part, kinds) and not isinstance(part, random.SystemRandom)]
        new = [part for part in found if id(part) not in self._first and id(part) not in PROCESS_OWN]
        self._first |= {id(part): (part, part.__reduce__()[2]) for part in new}
        return new

    def _after_import(self) -> None:
        """A module that is imported late may bring generators, or seed the global ones."""
        reseed(self._add(_held_by_modules()), self._seed)
        self._seed += _AFTER_AN_IMPORT
        _seed_globals(self._seed)


def use_one_thread() -> None:
    """A worker's libraries all start with one thread, but an agent's module may have given torch more."""
    if "torch" in sys.modules and sys.modules["torch"].get_num_threads() > 1:
        sys.modules["torch"].set_num_threads(1)


def _seed_globals(seed: int) -> None:
    seed_numba(seed % 2**32)
    random.seed(seed)
    np.random.seed([seed % 2**32, seed // 2**32])  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def _held_by_modules() -> Iterator[object]:
    """Every object that the user's imported modules lead to, short of the libraries' own code."""
    waiting: list[Any] = [vars(sys.modules[name]) for name in copies.sources if name in sys.modules]
    seen = {*PROCESS_OWN, id(sys.modules), id(vars(sys.modules["builtins"]))}
    while waiting:
        if id(part := waiting.pop()) in seen or isinstance(part, ModuleType):
            continue
        seen.add(id(part))
        if not isinstance(part, type | FunctionType) or part.__module__ in (*copies.sources, "__main__"):
            yield part
            waiting += gc.get_referents(part)
