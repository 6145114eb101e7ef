"""Hierarchical Thompson sampling on a plain bandit, whose arms are unit vectors and so have a model each."""

from dataclasses import KW_ONLY
from typing import TypeVar

from mtagents.bandit.base import others_rewards
from mtagents.bandit.counts import Sample, pseudo_count
from mtagents.bandit.posteriors import Normal, NormalPosterior
from mtagents.bandit.rule import Rule
from mtkernel import checks
from mtkernel.arrays import Floats
from mtkernel.jit import kernel

_PRIOR_MEAN = 0.5
T = TypeVar("T", float, Floats)


class BanditGaussianHierTS(Rule):
    """`GaussianHierTS` (Hong, Kveton, Zaheer and Ghavamzadeh, 2022) where the K arms are the unit vectors.

    An arm has μ ~ N(½, `prior`²), and each player's mean is from N(μ, `spread`²). By default `spread` is 0.35 ε. A pull
    costs O(K). Give `noise` only for Gaussian rewards; others are modelled as having a variance of ¼.
    """

    epsilon: float
    _: KW_ONLY
    spread: float | None = None
    prior: float = 0.5
    scale: float = 0.65

    def prepare(self) -> None:
        """Work out the two levels' variances."""
        usual = 0.35 * checks.real("epsilon", self.epsilon, 0.0, 1.0)
        self.spread_variance = (usual if self.spread is None else checks.real("spread", self.spread, 0.0, 1e6)) ** 2
        self.prior, self.scale = checks.real("prior", self.prior, 1e-6, 1e6), checks.real("scale", self.scale, 0.0, 1e6)

    def pool_weight(self, n: float) -> float:
        """The precision that each of a player's n rewards adds to μ."""
        return 1.0 / (self.variance + n * self.spread_variance)

    def posterior(self, own: Sample, others: Sample) -> NormalPosterior:
        """An arm's posterior, which the player's waiting pulls narrow."""
        mean, variance = _moments(self, own.n, own.total, others.n, others.total)
        n = self.variance / variance
        return Normal(mean, self.scale**2 * self.variance / (n + pseudo_count(n, own.waiting)))

    def _estimates(self) -> Floats:
        counts = self.state.counts
        return _moments(self, counts.n, counts.total, *others_rewards(counts, self.pool_weight(counts.pool.sent_n)))[0]


@kernel
def _moments(rule: BanditGaussianHierTS, n: T, total: T, others_n: T, others_total: T) -> tuple[T, T]:
    """The mean and the variance of a player's mean reward, with μ integrated out. The others' numbers are weighted."""
    weight = 1.0 / (rule.variance + n * rule.spread_variance)
    precision = 1.0 / rule.prior**2 + others_n + weight * n
    mu = (_PRIOR_MEAN / rule.prior**2 + others_total + weight * total) / precision
    share = rule.variance * weight  # of μ in the player's mean
    return share * mu + rule.spread_variance * weight * total, share * (rule.spread_variance + share / precision)
