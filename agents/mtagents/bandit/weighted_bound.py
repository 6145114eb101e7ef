"""RobustAgg's upper bound on one mean. It is kept as a fraction, because divisions take most of the learner's time."""

import math
from typing import TypeAlias

from mtkernel.jit import kernel

Fraction: TypeAlias = tuple[float, float]  # Both parts are positive if no reward is negative.

_ROUNDING = 1.0 + 1e-14


@kernel
def upper_bound(
    own: float, earned: float, others: float, others_earned: float, confidence: float, epsilon: float
) -> Fraction:
    """The λ-weighted mean plus √(confidence (λ²/own + (1−λ)²/others)) + (1−λ)ε, at the λ that minimises that width.

    With `root` as below, that λ is own (1 + ε others / root) / (own + others), or 1 once the others cannot help (A.8).
    """
    shares = epsilon * epsilon * own < confidence
    pulls, total, bias = (own + others, earned + others_earned, epsilon * others) if shares else (own, earned, 0.0)
    root = math.sqrt(confidence * pulls - bias * (epsilon * own))
    shift = bias * earned - epsilon * own * (others_earned + bias) if shares else 0.0
    return (total + bias) * root + (confidence * pulls + shift), pulls * root


@kernel
def pooled_bound(
    pulls: float, earned: float, all_pulls: float, all_earned: float, confidence: float, epsilon: float
) -> Fraction:
    """The same from a player's counts and the whole team's."""
    return upper_bound(max(pulls, 1.0), earned, max(all_pulls - pulls, 1.0), all_earned - earned, confidence, epsilon)


@kernel
def value(bound: Fraction) -> float:
    """The bound as a number."""
    return bound[0] / bound[1]


@kernel
def may_reach(bound: Fraction, other: Fraction) -> bool:
    """False only if a positive bound's value is below the other's. It takes no division."""
    return bound[0] * (other[1] * _ROUNDING) >= other[0] * bound[1]
