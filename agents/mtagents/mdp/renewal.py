"""Decides when a player makes a new plan, since a plan costs far more than an episode does."""

from typing import NamedTuple

import numpy as np

from mtagents.core.protocol import Round, active_players
from mtagents.mdp.experience import Experience, pair_of
from mtagents.saving.snapshots import COUNT, Ranges
from mtkernel import checks, limits
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel

_GROWTH = 0.1  # The growth that ends a plan. A visit to a pair with at most ten visits is enough.
_RAMP = 128  # After each this many plans, a plan may serve one more episode.


class Renewal(NamedTuple):
    """A plan serves up to `hold` episodes, and fewer if the player is new or has since visited rarely tried pairs."""

    plans: Ints  # (player,) how many it has made
    episodes_left: Ints
    growth: Floats  # the sum of 1/n over the visits since the plan, where n counts the visits to that pair
    hold: int

    def optional(self) -> tuple[str, ...]:
        return self._fields

    def ranges(self) -> Ranges:
        return {"plans": COUNT, "episodes_left": (0, self.hold - 1), "growth": COUNT}


def new_renewal(n_players: int, hold: int) -> Renewal:
    """Every player is due to plan."""
    plans, episodes_left = np.zeros((2, n_players), np.int64)
    return Renewal(plans, episodes_left, np.zeros(n_players), checks.whole("hold", hold, 1, limits.MAX_ROUNDS))


@kernel
def note_growth(renewal: Renewal, experience: Experience, round_: Round) -> None:
    """Count a round that the experience already holds."""
    for player in active_players(round_):
        renewal.growth[player] += 1.0 / experience.visits[player, pair_of(round_, player)]


@kernel
def renews(renewal: Renewal, player: int) -> bool:
    """Begin one of the player's episodes. Returns whether it needs a new plan."""
    if renewal.episodes_left[player] > 0 and renewal.growth[player] < _GROWTH:
        renewal.episodes_left[player] -= 1
        return False
    renewal.episodes_left[player] = min(renewal.hold - 1, renewal.plans[player] // _RAMP)
    renewal.plans[player] += 1
    renewal.growth[player] = 0.0
    return True
