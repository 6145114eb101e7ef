"""The Kullback–Leibler divergence between Bernoulli distributions."""

import math

from mtkernel.jit import kernel

_EDGE = 1e-15
_NEARLY_ONE = 1.0 - _EDGE


@kernel
def inside(mean: float) -> float:
    """The mean, kept far enough from 0 and 1 to stand under a logarithm."""
    return min(max(mean, _EDGE), _NEARLY_ONE)


@kernel
def entropy(mean: float) -> float:
    """The entropy of a Bernoulli distribution, in nats."""
    if mean <= 0.0 or mean >= 1.0:
        return 0.0
    return -mean * math.log(mean) - (1.0 - mean) * math.log(1.0 - mean)


@kernel
def cross_entropy(mean: float, other: float) -> float:
    """The cross-entropy of two Bernoulli distributions, in nats."""
    return -mean * math.log(other) - (1.0 - mean) * math.log(1.0 - other)


@kernel
def kl(mean: float, other: float) -> float:
    """The divergence of one Bernoulli distribution from another, whose mean lies in (0, 1)."""
    return cross_entropy(mean, other) - entropy(mean)


@kernel
def shortfall(mean: float, target: float) -> float:
    """kl(mean, target) for a mean below a target in (0, 1), and 0 otherwise."""
    return kl(mean, target) if mean < target else 0.0


@kernel
def upper_bound(mean: float, radius: float) -> float:
    """The largest q with kl(mean, q) ≤ radius, by Newton's method from above."""
    if mean >= 1.0 or radius <= 0.0:
        return mean
    mean_entropy = entropy(mean)
    bound = min(mean + math.sqrt(radius / 2.0), 1.0 - math.exp(-(radius + mean_entropy) / (1.0 - mean)))
    if bound >= _NEARLY_ONE:
        return 1.0
    for _ in range(50):
        step = (cross_entropy(mean, bound) - mean_entropy - radius) * bound * (1.0 - bound) / (bound - mean)
        bound -= step
        if step < 1e-7 * (1.0 - bound):
            break
    return bound
