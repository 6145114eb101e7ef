"""When a player tries a choice that seems worse than its best, although the others advise against it.

An index is the logarithm of the round in which a choice is due. The evidence against a choice is a count times
kl(its mean, the best mean), and its effort is the logarithm of what the player has spent on it. docs/sharing.md
explains the rule.
"""

import numpy as np

from mtkernel.arrays import Floats

_SCOUTS = 0.25


def draw_patience(n_players: int, rng: np.random.Generator) -> Floats:
    """Each player's share of the full trust. A few scouts check early, and what they find warns the rest."""
    return np.sqrt((1.0 + rng.permutation(n_players)) / (_SCOUTS * n_players)).clip(max=1.0)
