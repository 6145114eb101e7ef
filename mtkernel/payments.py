"""What a step pays where rewards are late. An agent needs it to match each reward with the pull that earned it."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Arrival: TypeAlias = tuple[int, int, int, float]  # a pull's round, player, action and reward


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
        raise ValueError(
            'These rewards no longer say which pulls earned them. Pass info["rewards"] as it is, or match '
            'info["arrivals"] with the earlier steps yourself.'
        )
    return rewards.payment
