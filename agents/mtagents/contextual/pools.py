"""Regressions that several players feed, with or without free communication.

Without it, a pool holds its members' data as of the latest exchange. Each player then acts on a *view*: a copy of its
pool, to which it adds its own observations.
"""

from typing import NamedTuple

import numpy as np

from mtagents.contextual.factor import absorb_sums, add_outer, copy_matrix, set_diagonal
from mtagents.contextual.regression import Regressions, new_regressions, observe, renew
from mtagents.core.exchange import Exchange, finish_exchange, is_free, senders
from mtagents.saving.snapshots import COUNT, Ranges
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel


class Pools(NamedTuple):
    """The arrays with an entry a view are empty under free communication."""

    fits: Regressions  # The pools come first, and then the views.
    pool_of: Ints  # (player,)
    news: Floats  # (view, d, d + 1) the sums of the observations that the player has not sent yet
    news_counts: Floats  # (view,)
    versions: Ints  # (view + 1,) the exchange after which each view was copied, and then the latest exchange

    def ranges(self) -> Ranges:
        return {"pool_of": (0, len(self.fits.counts) - len(self.news) - 1), "news_counts": COUNT, "versions": COUNT}


def new_pools(n_pools: int, n_players: int, dim: int, ridge: float, n_arms: int, exchange: Exchange) -> Pools:
    """Pools without data. Every player starts in the first."""
    views = 0 if is_free(exchange) else n_players
    fits, news = new_regressions(n_pools + views, dim, ridge, n_arms), np.zeros((views, dim, dim + 1))
    return Pools(fits, np.zeros(n_players, np.int64), news, np.zeros(views), np.zeros(views + 1, np.int64))


@kernel
def view(pools: Pools, player: int) -> int:
    """The slot that holds what the player knows of its pool."""
    fits, pool, n_views = pools.fits, pools.pool_of[player], len(pools.news)
    if n_views == 0:
        return pool
    slot = len(fits.counts) - n_views + player
    if pools.versions[player] != pools.versions[n_views]:
        pools.versions[player] = pools.versions[n_views]
        copy_matrix(fits.factors[slot], fits.factors[pool])
        renew(fits, slot, fits.counts[pool])
    return slot


@kernel
def contribute(pools: Pools, player: int, weight: float) -> None:
    """Learn from the player's observation in `pools.fits.row`."""
    if len(pools.news):
        add_outer(pools.news[player], pools.fits.row, weight)
        pools.news_counts[player] += 1.0
    observe(pools.fits, view(pools, player), weight)


@kernel
def send_news(pools: Pools, exchange: Exchange) -> int:
    """Add the senders' news to their pools. Returns how many numbers that takes."""
    fits, numbers = pools.fits, 0
    for player in senders(exchange):
        pool = pools.pool_of[player]
        absorb_sums(fits.factors[pool], pools.news[player], fits.work, fits.row)
        renew(fits, pool, fits.counts[pool] + pools.news_counts[player])
        numbers += numbers_for(pools.news_counts[player], len(fits.work))
        set_diagonal(pools.news[player], 0.0)
        pools.news_counts[player] = 0.0
    pools.versions[len(pools.news)] += 1
    return numbers


@kernel
def exchange_news(pools: Pools, exchange: Exchange) -> None:
    """Hold a whole exchange."""
    finish_exchange(exchange, send_news(pools, exchange))


@kernel
def numbers_for(count: float, dim: int) -> int:
    """The numbers that convey `count` observations: as rows, or as their sums if those are fewer."""
    return min(int(count) * (dim + 1), dim * (dim + 3) // 2)


def viewed_estimates(pools: Pools) -> Floats:
    """The estimate that each player has of its pool. No view is copied, so looking changes nothing."""
    slots, n_views = pools.pool_of, len(pools.news)
    if n_views:
        own = np.arange(n_views) + len(pools.fits.counts) - n_views
        slots = np.where(pools.versions[:-1] == pools.versions[-1], own, slots)
    return pools.fits.estimates[slots]
