"""LinUCB on all players' pooled data."""

from typing import NamedTuple

from mtagents.contextual.choice import optimistic_arm
from mtagents.contextual.learner import USUAL_NOISE, ContextualLearner, linucb_width, ridge_and_error
from mtagents.contextual.pools import Pools, contribute, exchange_news, new_pools, view, viewed_estimates
from mtagents.contextual.regression import load_event, stop_all_waiting, wait
from mtagents.core.exchange import Communicating, Exchange, Sync, new_exchange, note_rewards, start_round
from mtagents.core.protocol import Round, active_players
from mtkernel.arrays import Floats


class NaiveState(NamedTuple):
    """The state of `NaiveLinUCB`."""

    pools: Pools
    exchange: Exchange
    alpha: float

    def act(self, round_: Round) -> None:
        if start_round(self.exchange, round_):
            exchange_news(self.pools, self.exchange)
        for player in active_players(round_):
            slot = view(self.pools, player)
            round_.actions[player] = optimistic_arm(self.pools.fits, slot, round_.observations[player], self.alpha)

    def update(self, round_: Round) -> bool:
        note_rewards(self.exchange, round_, len(self.pools.fits.row))
        for player in active_players(round_):
            load_event(self.pools.fits.row, round_, player)
            contribute(self.pools, player, 1.0)
        return False

    def count_waiting(self, round_: Round, change: float) -> None:
        for player in active_players(round_):
            wait(self.pools.fits, view(self.pools, player), round_, player, change)

    def forget_waiting(self, round_: Round) -> None:
        stop_all_waiting(self.pools.fits)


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
        self.state = NaiveState(pools, exchange, linucb_width(alpha, error, horizon))

    def estimates(self) -> Floats:
        """The pooled ridge estimate as each player knows it, as a new players × dim array."""
        return viewed_estimates(self.state.pools)
