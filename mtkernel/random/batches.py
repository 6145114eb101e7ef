"""Many random draws at once, in loops that the compiler vectorises.

Each draw has its own stretch of the stream, so none waits for another. A first loop without branches makes every
draw's first attempt. The few that it cannot settle are then made by `mtkernel.random`, from the same stretch. So each
result is exactly what the single draw gives there.
"""

import math

import numpy as np

from mtkernel.arrays import Floats, Streams
from mtkernel.jit import kernel
from mtkernel.random import EDGES, LAYERS, STRIDE, beta, scramble, to_unit

STRETCH = np.uint64(257 * int(STRIDE) % 2**64)  # A draw takes about four of these 257 words.
_TWO_WORDS = np.uint64(2 * int(STRIDE) % 2**64)


@kernel
def betas(streams: Streams, stream: int, successes: Floats, failures: Floats, out: Floats) -> None:
    """Fill `out` with Beta draws. It is fastest for 32 draws or more, with shapes of at least 1.

    The three vectors are equally long, and `out` is neither of the others.
    """
    start = word = streams[stream]
    for place in range(len(out)):
        left = _first_gamma(word, successes[place])
        out[place] = left / (left + _first_gamma(word + _TWO_WORDS, failures[place]))
        word += STRETCH
    for place in range(len(out)):
        if math.isnan(out[place]):
            streams[stream] = start + np.uint64(place) * STRETCH
            out[place] = beta(streams, stream, successes[place], failures[place])
    streams[stream] = word


@kernel
def _first_gamma(word: np.uint64, shape: float) -> float:
    """What `gamma` draws from a stream in this state, or NaN if that takes more than its quick tests."""
    first, level = scramble(word + STRIDE), to_unit(scramble(word + _TWO_WORDS))
    layer = first & np.uint64(LAYERS - 1)
    draw = float(np.int64(first) >> 11) * 2.0**-52 * EDGES[layer]
    centre = max(shape, 1.0) - 1.0 / 3.0
    root, square = 1.0 + 1.0 / math.sqrt(9.0 * centre) * draw, draw * draw
    is_normal = abs(draw) < EDGES[layer + np.uint64(1)]
    is_settled = is_normal & (shape >= 1.0) & ((1.0 - level) * 108.0 * centre * min(root, 1.0) > square * square)
    return centre * (root * root * root) if is_settled else math.nan
