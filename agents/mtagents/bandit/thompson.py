"""Thompson sampling (Thompson, 1933), each player alone, with normal or Beta posteriors."""

from dataclasses import KW_ONLY

from mtagents.bandit.counts import Sample, pseudo_count
from mtagents.bandit.posteriors import Beta, BetaPosterior, Normal, NormalPosterior
from mtagents.bandit.rule import Rule
from mtkernel import checks


class IndTS(Rule):
    """Gaussian Thompson sampling, each player alone (Wang, 2024, section 3.2.3).

    A player pulls the arm with the largest draw from N(own mean, `c2` / max(n, 1)), where n counts its pulls.
    Gaussian `noise` σ multiplies the variance by 4σ².
    """

    _: KW_ONLY
    c2: float = 1.0

    def prepare(self) -> None:
        """Scale c₂ to the noise."""
        self.scaled_c2 = 4 * self.variance * checks.positive("c2", self.c2)

    def posterior(self, own: Sample) -> NormalPosterior:
        """An arm's posterior, which waiting pulls narrow."""
        n = max(own.n, 1.0)
        return Normal(own.mean, self.scaled_c2 / (n + pseudo_count(n, own.waiting)))


class IndBetaTS(Rule):
    """Thompson sampling with Beta posteriors, each player alone.

    A player pulls the arm with the largest draw from Beta(1 + s Σr, 1 + s Σ(1 − r)) over its own rewards r.
    A `sharpness` s of 1 is Thompson's rule, and a larger one explores less. It refuses Gaussian `noise`.
    """

    _: KW_ONLY
    sharpness: float = 1.0

    def prepare(self) -> None:
        """Refuse Gaussian rewards."""
        self.refuse_gaussian()
        self.sharpness = checks.positive("sharpness", self.sharpness)

    def posterior(self, own: Sample) -> BetaPosterior:
        """An arm's posterior, which waiting pulls narrow around its mean."""
        s, growth = self.sharpness, 1.0 + own.pending / (own.n + 2.0)
        return Beta(growth * (1.0 + s * own.total), growth * (1.0 + s * (own.n - own.total)))
