"""How far the results of play on a log may lie from those on the true means.

Seeds differ by the means that they draw and by the noise of play, and only the noise averages out. The runs alone
cannot part the two closely enough. So reference policies, whose regret has a formula, are scored on many draws. One
of width w pulls each arm in proportion to 1 / (1 + (gap / w)²), which runs from perfect play to random play as w grows.
It goes by each player's own gaps, or by those of the pooled means. An agent is taken to depend on the draw as much as
the reference policy that has its regret.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mtkernel.arrays import Floats

# Gives the means by situation and arm, and the same for the pooled players. The flag rules out that arms are alike.
Draw = Callable[[np.random.Generator, bool], tuple[Floats, Floats]]

ALIKE = 0.1  # A log tells the arms apart once the probability that they are alike is below this.
MAX_CELLS = 2**14  # So many situations × arms are enough to score a policy.
_DRAWS, _WIDTHS = 48, np.geomspace(1e-3, 30, 20)  # The widths are in units of the average gap.
_MARGIN = 1.25  # for agents that are unlike the reference policies
_MISFIT = 0.3  # the relative error of regret where the model, and not a pair's own rows, decides its mean
_LOOSE_EPSILON = 0.08  # Where ε varies by less than this share, its bias fades faster than its spread does.
_POOLING_SLACK = 0.04  # An agent that pulls the best arm this much more often than the pooled policy does not pool.


class Policies(NamedTuple):
    """Reference policies in order of their regret. All figures are for one pull."""

    regrets: list[float]
    spreads: list[float]  # the standard deviation of the regret over the draws
    best_shares: list[float]  # the share of pulls that go to the best arm


class LogError(NamedTuple):
    """What a report needs to know of a log. All figures are for one pull.

    Attributes:
        own: The reference policies that go by each player's own gaps.
        pooled: Those that go by the pooled means.
        best_spread: The standard deviation of the best arm's mean over the draws.
        misfit: The relative error of regret that the model's assumptions may cause.
        hidden_regret: If the log cannot tell the arms apart, the most that random play may lose on it. Otherwise 0.
        epsilon_misfit: A further relative error of regret, for an agent that is told each draw's ε.
    """

    own: Policies
    pooled: Policies
    best_spread: float
    misfit: float
    hidden_regret: float
    epsilon_misfit: float = 0.0

    @classmethod
    def measure(cls, draw: Draw, arms_alike: float, noise: Floats) -> "LogError":
        """`noise` is the variance with which each pair's own rows alone would estimate its means."""
        rng = np.random.default_rng(0)
        means, pooled = map(np.array, zip(*(draw(rng, False) for _ in range(_DRAWS)), strict=True))
        gaps, hidden = _gaps(means), 0.0
        if arms_alike > ALIKE and means.shape[-1] > 1:
            hidden = max(_gaps(draw(rng, True)[0]).mean() for _ in range(_DRAWS))
        shrinkage = np.mean(1 / (1 + means.var(axis=2).mean() / noise))
        policies = _score(gaps, gaps), _score(gaps, _gaps(pooled))
        return cls(*policies, float(means.max(axis=2).mean(axis=1).std()), float(_MISFIT * shrinkage), float(hidden))

    def with_epsilons(self, epsilons: Floats) -> "LogError":
        """The same, given the ε of some draws. It is a largest difference, so the model's tails can bias it."""
        variation = float(epsilons.std() / (epsilons.mean() or 1))
        return self._replace(epsilon_misfit=variation * min(variation / _LOOSE_EPSILON, 1))

    def regret_spread(self, regret: float, best_share: float) -> float:
        """How much the draw moves an agent that has this regret a pull, and this share of pulls on the best arm."""
        own, pooled = Policies(*self.own), Policies(*self.pooled)  # A manifest keeps them as lists.
        spread = np.interp(regret, [0, *own.regrets], [0, *own.spreads])
        spread *= max(regret / (own.regrets[-1] or np.inf), 1)
        is_within_reach = regret >= 0.8 * pooled.regrets[0]
        if is_within_reach and best_share <= np.interp(regret, pooled.regrets, pooled.best_shares) + _POOLING_SLACK:
            spread = max(spread, np.interp(regret, pooled.regrets, pooled.spreads))
        return float(_MARGIN * spread)


def _gaps(means: Floats) -> Floats:
    return means.max(axis=-1, keepdims=True) - means


def _score(gaps: Floats, believed: Floats) -> Policies:
    """The policies that go by the believed gaps. Both arrays are by draw, situation and arm."""
    rows, squares = [], (believed / (gaps.mean() or 1)) ** 2
    for width in _WIDTHS:
        shares = 1 / (width**2 + squares)
        shares /= shares.sum(axis=2, keepdims=True)
        regrets = (shares * gaps).sum(axis=2).mean(axis=1)
        rows.append((regrets.mean(), regrets.std(ddof=1), (shares * (gaps == 0)).sum(axis=2).mean()))
    return Policies(*np.transpose(sorted(rows)).tolist())
