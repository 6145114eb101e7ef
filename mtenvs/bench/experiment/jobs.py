"""What the runner asks of a worker, and the rows that it gets back."""

import json
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from mtenvs.bench.experiment.payloads import Payload

FINISHED, FAILED = "finished", "failed"

Row = dict[str, Any]


class Call(NamedTuple):
    """A function that a worker calls with some payloads. `who` and `where` name it if it takes long."""

    function: Callable[..., Row]
    payloads: Sequence["Payload"]
    who: str = ""
    where: str = ""


class Job(NamedTuple):
    """Calls that one worker makes in turn, each with its own timeout. They need the same libraries.

    The answer is a row for each of the first calls. The worker leaves the rest if those took long, or one ended it.
    """

    calls: Sequence[Call]
    timeout: float | None = None


def unfinished(message: str, status: str = FAILED) -> Row:
    """The columns of a run that has no result."""
    return {"status": status, "message": message.encode(errors="replace").decode()}


def to_json(value: object, largest_array: int = 1000, **options: Any) -> str:
    """Any value as JSON text. Only small arrays are written out, and an object is named by its class."""

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist() if value.size <= largest_array else f"array of shape {value.shape}"
        if isinstance(value, range | PurePath):
            return str(value)
        return f"<{getattr(value, '__qualname__', type(value).__qualname__)}>"

    return json.dumps(value, default=plain, skipkeys=True, **options)
