"""Finds the first largest of a player's indices in logarithmic time, as long as they change one at a time.

For n values, `winners` has 2n entries. Entry n + i is the place i, and each entry j below n is the better of the
entries 2j and 2j + 1. So entry 1 is the first place of the largest value.
"""

import numpy as np

from mtagents.bandit.memory import spare_zeros
from mtkernel.arrays import Floats, Players
from mtkernel.jit import kernel, unsigned


def new_winners(shape: tuple[int, int]) -> Players:
    """Room for a tournament among the arms of each player."""
    return spare_zeros((shape[0], 2 * shape[1]), np.uint32)


@kernel
def play_all(values: Floats, winners: Players) -> None:
    """Play every match."""
    for place in range(len(values)):
        winners[len(values) + place] = place
    for match in range(len(values) - 1, 0, -1):
        left, right = winners[unsigned(2 * match)], winners[unsigned(2 * match + 1)]
        winners[unsigned(match)] = right if beats(values[right], right, values[left], left) else left


@kernel
def replay(values: Floats, winners: Players, place: int) -> None:
    """Play again the matches that depend on one value."""
    match, best, largest = len(values) + place, unsigned(place), values[unsigned(place)]
    while match > 1:
        rival = winners[unsigned(match ^ 1)]
        best = rival if beats(values[rival], rival, largest, best) else best
        match, largest = match >> 1, max(largest, values[rival])
        winners[unsigned(match)] = best


@kernel
def beats(value: float, place: int, other_value: float, other_place: int) -> bool:
    """Whether one value is larger than another, or equal and in an earlier place."""
    return (value > other_value) | ((value == other_value) & (place < other_place))
