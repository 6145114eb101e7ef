"""LinUCB, on each player's own data or on that of all."""

import math
from typing import NamedTuple

from mtagents.contextual.choice import optimistic_arm
from mtagents.contextual.policy import USUAL_NOISE, ContextualLearner, Policy, ridge_and_error
from mtagents.contextual.pools import Pools, new_pools, view
from mtagents.contextual.regression import Regressions, new_regressions
from mtagents.core.exchange import Communicating, Sync, new_exchange
from mtagents.core.learner import log_horizon
from mtkernel import checks
from mtkernel.arrays import Floats


class IndLinUCBRule(NamedTuple):
    """The largest xᵀθ̂ + α √(xᵀA⁻¹x), on the player's own data."""

    alpha: float

    def choose_arm(self, own: Regressions, pools: None, player: int, features: Floats) -> int:
        return optimistic_arm(own, player, features, self.alpha)


class NaiveLinUCBRule(NamedTuple):
    """The same on all the data that the player knows."""

    alpha: float

    def choose_arm(self, own: None, pools: Pools, player: int, features: Floats) -> int:
        return optimistic_arm(pools.fits, view(pools, player), features, self.alpha)


class IndLinUCB(ContextualLearner):
    """LinUCB (Li, Chu, Langford and Schapire, 2010), each player alone.

    With A = ridge × I + Σ xxᵀ and θ̂ = A⁻¹ Σ rx over its own pulls, a player pulls the first arm with the largest
    xᵀθ̂ + α √(xᵀA⁻¹x).

    Args:
        n_players: The number of players.
        n_arms: The number of arms on offer.
        dim: The number of features.
        horizon: The number of rounds, T. It only sets the default α.
        noise: The standard deviation σ of a reward. It only sets the default α.
        alpha: The width α.
        ridge: The penalty on ‖θ‖², by default 1 / `theta_length`².
        theta_length: Roughly ‖θ‖. It only sets defaults.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        dim: int,
        horizon: int = 1000,
        noise: float = USUAL_NOISE,
        *,
        alpha: float | None = None,
        ridge: float | None = None,
        theta_length: float = 1.0,
    ) -> None:
        super().__init__(n_players, n_arms, dim)
        ridge, error = ridge_and_error(ridge, noise, theta_length, self.dim)
        own = new_regressions(self.n_players, self.dim, ridge, self.n_actions)
        self.state = Policy(IndLinUCBRule(_alpha(alpha, error, horizon)), own)


class NaiveLinUCB(Communicating, ContextualLearner):
    """`IndLinUCB` with one regression for all players, as if they had the same θ.

    It has the same arguments. `sync` limits communication to an exchange every so many rounds, or to "adaptive" ones.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        dim: int,
        horizon: int = 1000,
        noise: float = USUAL_NOISE,
        *,
        alpha: float | None = None,
        ridge: float | None = None,
        theta_length: float = 1.0,
        sync: Sync = None,
    ) -> None:
        super().__init__(n_players, n_arms, dim)
        ridge, error = ridge_and_error(ridge, noise, theta_length, self.dim)
        exchange = new_exchange(self.n_players, sync)
        pools = new_pools(1, self.n_players, self.dim, ridge, self.n_actions, exchange)
        self.state = Policy(NaiveLinUCBRule(_alpha(alpha, error, horizon)), None, pools, exchange)


def _alpha(alpha: float | None, error: float, horizon: int) -> float:
    usual = 0.7 * error * math.sqrt(log_horizon(horizon))
    return usual if alpha is None else checks.real("alpha", alpha)
