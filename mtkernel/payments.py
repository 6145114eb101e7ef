"""What a step pays each player, and for which pulls, as it reaches an agent through any wrappers."""

import math
from typing import Any, NamedTuple, SupportsFloat, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mtkernel.arrays import Floats

Arrival: TypeAlias = tuple[int, int, int, float]  # a pull's round, player, action and reward
UNMATCHED = (
    "Rewards are late in this environment, and these do not say which pulls earned them. Give update the step's own "
    'info["rewards"], or PettingZoo\'s dict of rewards, without copying or changing it. Or match info["arrivals"] with '
    "the earlier steps yourself, and call update_matched."
)


class Payment(NamedTuple):
    """The rewards that arrive in one step."""

    arrivals: list[Arrival]
    round: int  # the round of the step's own pulls
    has_pulls: bool
    is_first: bool  # whether the step is its episode's first


class LateRewards(np.ndarray):
    """`info["rewards"]` under delay. Arithmetic on it gives an array whose `payment` is None."""

    payment: Payment | None = None

    def __array_wrap__(self, array: np.ndarray, *_: object, **__: object) -> Any:
        return array.view(LateRewards) if array.ndim else np.asarray(array)[()]


class LateRewardsByName(dict[str, float]):
    """PettingZoo's dict of rewards under delay."""

    payment: Payment | None = None


def payment_of(rewards: object) -> Payment | None:
    """What a step's late rewards pay for, or None for ordinary rewards."""
    if not isinstance(rewards, (LateRewards, LateRewardsByName)):
        return None
    if rewards.payment is None:
        raise ValueError(UNMATCHED)
    return rewards.payment


def own_rewards(reward: SupportsFloat, rewards: ArrayLike) -> Floats:
    """`info["rewards"]`, if it still adds up to the step's reward. A lone player gets the step's reward."""
    each = np.asarray(rewards, float)
    if each.size == 1:
        return np.array([float(reward)])
    if not math.isclose(reward, each.sum(), rel_tol=1e-5, abs_tol=1e-9):
        raise ValueError(
            'A wrapper changed the reward but not info["rewards"], from which each player learns. Change both, '
            "or wrap the turns view, where a step's reward is one player's."
        )
    return each


def own_arrivals(arrivals: list[Arrival], rewards: Floats) -> list[Arrival]:
    """The pulls that a step pays for, with the `rewards` (an entry a player, or one for a turn) that wrappers left."""
    entries = [player if len(rewards) > 1 else 0 for _, player, _, _ in arrivals]
    if np.allclose(np.bincount(entries, [arrival[3] for arrival in arrivals], len(rewards)), rewards, 1e-5, 1e-9):
        return arrivals
    if len(set(entries)) < len(entries) or np.delete(rewards, entries).any():
        raise ValueError(
            'A wrapper changed the rewards of a step, but not those in info["arrivals"], so it is unknown which '
            "pulls earned them. Change both."
        )
    return [(*arrival[:3], rewards.item(entry)) for arrival, entry in zip(arrivals, entries, strict=True)]
