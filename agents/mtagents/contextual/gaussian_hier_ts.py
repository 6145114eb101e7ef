"""Hierarchical Thompson sampling with a Gaussian prior of known width."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.contextual.choice import greedy_arm
from mtagents.contextual.factor import apply_inverse, dot
from mtagents.contextual.policy import USUAL_NOISE, ContextualLearner, Policy, checked_length
from mtagents.contextual.pools import Pools, contribute, new_pools, view, viewed_estimates
from mtagents.contextual.regression import Regressions, add_draw, estimate, new_regressions, observe
from mtagents.core.exchange import Communicating, Sync, new_exchange
from mtagents.core.learner import new_stream
from mtkernel import checks, limits
from mtkernel.arrays import Floats, Streams
from mtkernel.jit import call, kernel

_LEAST_NOISE, _LEAST_SPREAD = 1e-3, 1e-6  # Smaller values count as these, so that every precision is finite.


class GaussianHierRule(NamedTuple):
    """Draw μ, then θ given μ, and pull the best arm for that θ.

    With the ridge λ = σ² / σ₀², a player's posterior given μ is N(θ̂ + λA⁻¹μ, σ²A⁻¹). So its next reward, less xᵀθ̂, is
    an observation of μ with the features λA⁻¹x and the variance σ²(1 + xᵀA⁻¹x). One pool learns μ from those.
    """

    ridge: float
    sigma: float  # the noise, times the scale of the draws
    stream: Streams

    def choose_arm(self, own: Regressions, pools: Pools, player: int, features: Floats) -> int:
        slot, mu, theta = view(pools, player), pools.fits.space.theta, own.space.theta
        estimate(pools.fits, slot, mu)
        add_draw(pools.fits, slot, mu, self.sigma, self.stream)
        _mean_given(own, player, self.ridge, mu, theta)
        add_draw(own, player, theta, self.sigma, self.stream)
        return greedy_arm(own, features, theta)

    def learn_reward(self, own: Regressions, pools: Pools, player: int, x: Floats, reward: float) -> None:
        theta, shrunk = own.space.theta, pools.fits.space.theta
        estimate(own, player, theta)
        for column in range(len(x)):
            shrunk[column] = self.ridge * x[column]
        variance = apply_inverse(own.factors[player], shrunk) / self.ridge**2
        contribute(pools, player, shrunk, reward - dot(x, theta), 1.0 / (1.0 + variance))
        observe(own, player, x, reward, 1.0)


@kernel
def _mean_given(own: Regressions, player: int, ridge: float, mu: Floats, theta: Floats) -> None:
    """θ ← θ̂ + λA⁻¹μ. This overwrites μ."""
    estimate(own, player, theta)
    apply_inverse(own.factors[player], mu)
    for column in range(len(mu)):
        theta[column] += ridge * mu[column]


@kernel
def _all_means_given(own: Regressions, ridge: float, mus: Floats, thetas: Floats) -> None:
    for player in range(len(mus)):
        _mean_given(own, player, ridge, mus[player], thetas[player])


class GaussianHierTS(Communicating, ContextualLearner):
    """HierTS (Hong, Kveton, Zaheer and Ghavamzadeh, 2022), which is not this package's `HierTS`.

    The model is μ ~ N(0, `prior`² I) and θ ~ N(μ, σ₀² I) for each player, with Gaussian noise. A player draws μ from
    its posterior, then θ given that μ and its own data, and pulls the best arm for that θ.

    Args:
        n_players: The number of players.
        n_arms: The number of arms on offer.
        dim: The number of features, d.
        epsilon: The largest distance between two players' θ. It only sets the default σ₀.
        noise: The standard deviation of a reward.
        spread: The standard deviation σ₀, by default 0.5 ε / √d.
        prior: By default `theta_length` / √d.
        theta_length: Roughly ‖θ‖. It only sets the default prior.
        scale: It multiplies the standard deviations of both draws. At 1 they are exact, as in the paper.
        sync: The rounds between exchanges, or "adaptive". By default communication is free.
        seed: The seed of the draws.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        dim: int,
        epsilon: float,
        noise: float = USUAL_NOISE,
        *,
        spread: float | None = None,
        prior: float | None = None,
        theta_length: float = 1.0,
        scale: float = 0.45,
        sync: Sync = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, dim)
        most, root, exchange = limits.MAX_MAGNITUDE, math.sqrt(self.dim), new_exchange(self.n_players, sync)
        noise = max(checks.real("noise", noise, 0.0, most), _LEAST_NOISE)
        usual = 0.5 * checks.real("epsilon", epsilon, 0.0, 2 * most * root) / root
        spread = max(usual if spread is None else checks.real("spread", spread, 0.0, most), _LEAST_SPREAD)
        prior = (
            checked_length(theta_length) / root if prior is None else checks.real("prior", prior, _LEAST_SPREAD, most)
        )
        ridge = (noise / spread) ** 2
        self.state = Policy(
            rule=GaussianHierRule(ridge, noise * checks.real("scale", scale, 0.0, most), new_stream(seed)),
            own=new_regressions(self.n_players, self.dim, ridge, self.n_actions),
            pools=new_pools(1, self.n_players, self.dim, (noise / prior) ** 2, 0, exchange),
            exchange=exchange,
        )

    def estimates(self) -> Floats:
        """Each player's posterior mean of θ, as a new players × dim array."""
        state, thetas = self.state, np.zeros((self.n_players, self.dim))
        call(_all_means_given, state.own, state.rule.ridge, viewed_estimates(state.pools), thetas)
        return thetas
