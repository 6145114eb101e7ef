"""Logged events in the form that a learner's kernel takes."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mtagents.core.protocol import FINE, LearnerState, Round, activate_alone, learn
from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel


class Events(NamedTuple):
    """A row an event. Observations are flat, and have no columns where there is nothing to observe."""

    players: Ints
    actions: Ints
    rewards: Floats
    observations: np.ndarray
    next_observations: np.ndarray


def numbered(name: str, values: ArrayLike, labels: Sequence[str] | None, count: int) -> Ints:
    """The place of each value among the labels. Without labels, the values must be the numbers below `count`."""
    import pandas as pd  # It is slow to import, and nothing else here needs it.

    codes, found = pd.factorize(pd.Series(values), use_na_sentinel=False)
    places = {_spelling(label): place for place, label in enumerate(labels or map(str, range(count)))}
    exact = {label: place for place, label in enumerate(labels or ())}
    known = [exact.get(str(value), places.get(_spelling(value), -1)) for value in found]
    if -1 in known:
        unknown = found[known.index(-1)]
        raise ValueError(f"{name} has the unknown label {unknown!r}. {checks.suggestion(unknown, places)}")
    return np.array(known, np.int64)[codes]


def _spelling(label: object) -> str:
    """Tables turn 3 into 3.0 where a column has gaps, and spell an accented letter in two ways."""
    return unicodedata.normalize(
        "NFC", str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()
    )


@kernel
def replay(
    state: LearnerState, round_: Round, seen: np.ndarray, following: np.ndarray, events: Events, start: int
) -> int:
    """Learn from each event as a round of its own, until the learner's upkeep is due. Returns the next event."""
    for event in range(start, len(events.players)):
        player = events.players[event]
        activate_alone(round_, player)
        round_.actions[player], round_.rewards[player] = events.actions[event], events.rewards[event]
        for column in range(events.observations.shape[1]):
            seen[player, column] = events.observations[event, column]
            following[player, column] = events.next_observations[event, column]
        if learn(state, round_) != FINE:
            return event + 1
    return -1
