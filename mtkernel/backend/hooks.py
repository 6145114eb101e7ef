"""What a process that runs users' code must know of Numba."""

from collections.abc import Callable
from importlib import import_module

from numba.core import event
from numba.core.dispatcher import Dispatcher

__all__ = ["Dispatcher", "seed_numba", "watch_compiling"]


def seed_numba(seed: int) -> None:
    """Seed compiled code's own `random` and `np.random` with 32 bits. The documented way would need compiling."""
    helpers = import_module("numba._helperlib")
    for state in (helpers.rnd_get_py_state_ptr(), helpers.rnd_get_np_state_ptr()):
        helpers.rnd_seed(state, seed)


def watch_compiling(on_change: Callable[[int], object]) -> None:
    """Call a function with 1 whenever Numba begins to compile, and with −1 when it ends. These calls may nest."""

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            on_change(1)

        def on_end(self, _: event.Event) -> None:
            on_change(-1)

    event.register("numba:compiler_lock", Listener())
