"""Scans over one row of numbers, for kernels."""

import numpy as np

from mtkernel.arrays import Floats
from mtkernel.jit import kernel


@kernel
def all_within(values: np.ndarray, low: float, high: float) -> bool:
    """Whether every value lies in [low, high]; a NaN does not."""
    inside = True
    for place in range(len(values)):
        inside &= (low <= values[place]) & (values[place] <= high)
    return inside


@kernel
def first_largest(values: Floats) -> int:
    best, largest = 0, values[0]
    for place in range(1, len(values)):
        if values[place] > largest:
            best, largest = place, values[place]
    return best
