"""Gamma draws for Beta Thompson sampling, many at once."""

import math

import numpy as np

from mtkernel.arrays import Floats, Streams
from mtkernel.jit import independent, kernel
from mtkernel.random import (
    EDGES,
    LAYERS,
    STRIDE,
    gamma,
    keeps_gamma,
    normal_at_edge,
    scramble,
    surely_keeps_gamma,
    uniform,
)

_STRETCH = np.uint64(257 * int(STRIDE) % 2**64)  # Most draws take one of these 257 words, and few take ten.
_LEVELS = 2**24


@kernel
def gammas(streams: Streams, stream: int, shapes: Floats, out: Floats) -> None:
    """Fill `out` with Gamma draws of scale 1. It is fastest for 32 draws or more, with shapes of at least 1.

    Each draw has its own stretch of the stream, so none waits for another, and none depends on the others' shapes. A
    first loop without branches makes all first attempts, and a second finishes the few that it cannot settle.
    """
    start = word = streams[stream]
    for place in independent(len(out)):
        layer, draw, level = _parts(scramble(word + STRIDE))
        centre, root = _centre_and_root(max(shapes[place], 1.0), draw)
        is_normal = (abs(draw) < EDGES[layer + np.uint64(1)]) & (shapes[place] >= 1.0)
        is_kept = is_normal & surely_keeps_gamma(centre, root, draw, (level + 1.0) / _LEVELS)
        out[place] = centre * (root * root * root) if is_kept else -1.0
        word += _STRETCH
    for place in range(len(out)):
        if out[place] < 0.0:
            streams[stream] = start + np.uint64(place) * _STRETCH + STRIDE
            out[place] = _finish_gamma(streams, stream, shapes[place])
    streams[stream] = word


@kernel
def _parts(word: np.uint64) -> tuple[np.uint64, float, float]:
    """One word gives a layer of the ziggurat, an attempt at a normal draw in it, and one of `_LEVELS` levels."""
    layer, level = word & np.uint64(LAYERS - 1), np.int32((word >> np.uint64(8)) & np.uint64(_LEVELS - 1))
    return layer, (float(np.int32(np.int64(word) >> 32)) + 0.5) * 2.0**-31 * EDGES[layer], float(level)


@kernel
def _centre_and_root(shape: float, draw: float) -> tuple[float, float]:
    centre = shape - 1.0 / 3.0
    return centre, 1.0 + draw / math.sqrt(9.0 * centre)


@kernel
def _finish_gamma(streams: Streams, stream: int, shape: float) -> float:
    """Go on with the attempt from the stream's latest word, and draw afresh if that is rejected."""
    layer, draw, level = _parts(scramble(streams[stream]))
    if shape >= 1.0:
        if not abs(draw) < EDGES[layer + np.uint64(1)]:
            draw = normal_at_edge(streams, stream, layer, draw)
        centre, root = _centre_and_root(shape, draw)
        if root > 0.0 and keeps_gamma(centre, root, draw, (level + uniform(streams, stream)) / _LEVELS):
            return centre * (root * root * root)
    return gamma(streams, stream, shape)
