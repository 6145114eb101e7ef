"""What the problems' instances share."""

from collections.abc import Callable, Iterable

import numpy as np

from mtenvs.core.log_error import LogError
from mtkernel import checks


class Frozen:
    """Base of the frozen instance dataclasses. It makes their arrays read-only, also in copies."""

    # An instance that was drawn from what a log supports can measure that log's error, for the report.
    log_error: Callable[[], LogError] | None = None

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    def __setstate__(self, state: dict[str, object]) -> None:
        self._set(**state)


def declared_epsilon(epsilon: float, true_epsilon: float, high: float) -> float:
    """The ε that a user declared, if the players really lie within it."""
    # Arrays typed to a few digits, or kept as float32, overshoot their intended ε by rounding alone.
    if checks.real("epsilon", epsilon, 0.0, high) < true_epsilon - 1e-6:
        raise ValueError(
            f"epsilon is {epsilon}, but the players differ by {true_epsilon:.6g}. Leave epsilon out to have "
            "it computed. To misinform a learner, pass epsilon to the agent instead."
        )
    return float(epsilon)


def checked_labels(name: str, labels: Iterable[object] | None, count: int) -> tuple[str, ...]:
    """The labels as text, if each of `count` has its own. By default they are the numbers."""
    texts = tuple(map(str, range(count) if labels is None else labels))
    if len(texts) != count or len(set(texts)) != count:
        raise ValueError(f"{name} must hold {count} different labels; it has {len(set(texts))} in {len(texts)}.")
    return texts
