"""IMED (Honda and Takemura, 2015), each player alone."""

import math

from mtagents.bandit.counts import Sample
from mtagents.bandit.rule import Rule
from mtagents.core.divergence import inside, kl


class IndIMED(Rule):
    """The indexed minimum empirical divergence rule (Honda and Takemura, 2015), each player alone.

    A player pulls each arm once, and then the one with the least n kl(mean, best mean) + ln n, where n counts its
    pulls of the arm. With Gaussian `noise` σ, the divergence is (mean − best mean)² / 2σ².
    """

    monotone = True

    def index(self, own: Sample, best_mean: float) -> float:
        """Minus the paper's index, since the largest plays here."""
        if own.n + own.waiting == 0.0:
            return math.inf
        if own.n == 0.0 or own.mean >= best_mean:
            divergence = 0.0
        elif self.gaussian:
            divergence = (best_mean - own.mean) ** 2 / (2.0 * self.variance)
        else:
            divergence = kl(own.mean, inside(best_mean))
        return -((own.n + own.pending) * divergence + math.log(own.n + own.waiting))
