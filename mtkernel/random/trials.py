"""Many Bernoulli draws from one stream at once. They equal `uniform` draws that are compared one by one."""

import numpy as np

from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import independent, kernel
from mtkernel.random import STRIDE, scramble


def as_thresholds(chances: Floats) -> Ints:
    """The chances as rows of up to 64 integers. Rows are padded to whole vectors, which the processor takes at once."""
    width = min(64, -(-len(chances) // 8) * 8)
    return np.pad(np.ceil(chances * 2.0**53).astype(np.int64), (0, -len(chances) % width)).reshape(-1, width)


@kernel
def trials(streams: Streams, stream: int, thresholds: Ints, count: int) -> int:
    """A bit for each of a row's first `count` chances, which says whether its draw falls below it."""
    word, outcomes = streams[stream], np.int64(0)
    for place in independent(len(thresholds)):
        word += STRIDE
        outcomes |= np.int64(np.int64(scramble(word) >> np.uint64(11)) < thresholds[place]) << place
    streams[stream] += STRIDE * np.uint64(count)
    return int(outcomes)
