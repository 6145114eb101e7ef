"""What a bandit player sends in an exchange: the arm, the pulls and the summed reward of each arm with news."""

import numpy as np

from mtagents.core.exchange import Exchange, is_free
from mtkernel.arrays import Floats
from mtkernel.jit import kernel

NUMBERS_AN_ARM = 3


def new_sent(exchange: Exchange, shape: tuple[int, int]) -> Floats:
    """Room for the pulls and earnings that each player has sent, as (player, 2, arm). Free sharing needs none."""
    return np.zeros((0 if is_free(exchange) else shape[0], 2, shape[1]))


@kernel
def send(pulls: Floats, earned: Floats, sent: Floats, pooled_pulls: Floats, pooled_earned: Floats) -> int:
    """Add to the pool what one player has not sent yet. Returns how many numbers that takes."""
    numbers = 0
    for arm in range(len(pulls)):
        if pulls[arm] != sent[0, arm]:
            pooled_pulls[arm] += pulls[arm] - sent[0, arm]
            pooled_earned[arm] += earned[arm] - sent[1, arm]
            sent[0, arm], sent[1, arm] = pulls[arm], earned[arm]
            numbers += NUMBERS_AN_ARM
    return numbers
