"""Hierarchical Thompson sampling with a Gaussian prior of known width."""

import math
from typing import NamedTuple

from mtagents.contextual.choice import sampled_arm
from mtagents.contextual.factor import apply_inverse, draw
from mtagents.contextual.learner import USUAL_NOISE, ContextualLearner, checked_length
from mtagents.contextual.pools import Pools, contribute, exchange_news, new_pools, view, viewed_estimates
from mtagents.contextual.regression import (
    Regressions,
    counts_waiting,
    load_event,
    new_regressions,
    observe,
)
from mtagents.core.exchange import Communicating, Exchange, Sync, new_exchange, note_rewards, start_round
from mtagents.core.learner import new_stream
from mtagents.core.protocol import Round, active_players
from mtkernel import checks, limits
from mtkernel.arrays import Floats, Streams
from mtkernel.jit import call, kernel

_LEAST_NOISE, _LEAST_SPREAD = 1e-3, 1e-6  # Smaller values count as these, so that every precision is finite.


@counts_waiting
class GaussianHierState(NamedTuple):
    """The state of `GaussianHierTS`.

    With λ = σ² / σ₀², a player's posterior given μ has the mean θ̂ + λA⁻¹μ. So its next reward, less xᵀθ̂, is an
    observation of μ with the features λA⁻¹x and the variance σ²(1 + xᵀA⁻¹x). One pooled regression learns μ from those.
    """

    fits: Regressions  # each player's ridge regression, with the penalty λ
    pools: Pools
    exchange: Exchange
    stream: Streams
    ridge: float
    deviation: float  # of the draws

    def act(self, round_: Round) -> None:
        if start_round(self.exchange, round_):
            exchange_news(self.pools, self.exchange)
        shared, mean = self.pools.fits, self.pools.fits.row[:-1]
        for player in active_players(round_):
            slot, features = view(self.pools, player), round_.observations[player]
            draw(shared.factors[slot], mean, self.deviation, self.stream)
            for column in range(len(mean)):
                mean[column] += shared.estimates[slot, column]
            _condition(self, player, mean)
            round_.actions[player] = sampled_arm(self.fits, player, features, mean, self.deviation, self.stream)

    def update(self, round_: Round) -> bool:
        fits, row = self.fits, self.pools.fits.row
        note_rewards(self.exchange, round_, len(row))
        for player in active_players(round_):
            load_event(row, round_, player)
            for column in range(len(row) - 1):
                row[len(row) - 1] -= row[column] * fits.estimates[player, column]
            variance = apply_inverse(fits.factors[player], row)
            for column in range(len(row) - 1):
                row[column] *= self.ridge
            contribute(self.pools, player, 1.0 / (1.0 + variance))
            load_event(fits.row, round_, player)
            observe(fits, player, 1.0)
        return False


@kernel
def _condition(state: GaussianHierState, player: int, mean: Floats) -> None:
    """Turn a value of μ into the mean of the player's posterior given it."""
    apply_inverse(state.fits.factors[player], mean)
    for column in range(len(mean)):
        mean[column] = state.ridge * mean[column] + state.fits.estimates[player, column]


@kernel
def _condition_all(state: GaussianHierState, means: Floats) -> None:
    for player in range(len(means)):
        _condition(state, player, means[player])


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
        self.state = GaussianHierState(
            fits=new_regressions(self.n_players, self.dim, (noise / spread) ** 2, self.n_actions),
            pools=new_pools(1, self.n_players, self.dim, (noise / prior) ** 2, 0, exchange),
            exchange=exchange,
            stream=new_stream(seed),
            ridge=(noise / spread) ** 2,
            deviation=noise * checks.real("scale", scale, 0.0, most),
        )

    def estimates(self) -> Floats:
        """Each player's posterior mean of θ, as a new players × dim array."""
        call(_condition_all, self.state, means := viewed_estimates(self.state.pools))
        return means
