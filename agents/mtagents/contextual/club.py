"""CLUB: LinUCB on clusters of players, which split as the players' estimates move apart."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.contextual.choice import optimistic_arm
from mtagents.contextual.factor import absorb_sums, add_sums, set_diagonal
from mtagents.contextual.learner import USUAL_NOISE, ContextualLearner, ridge_and_error
from mtagents.contextual.pools import Pools, contribute, new_pools, send_news, view, viewed_estimates
from mtagents.contextual.regression import (
    Regressions,
    load_event,
    new_regressions,
    observe,
    renew,
    stop_all_waiting,
    stop_waiting,
    wait,
)
from mtagents.core.exchange import (
    Communicating,
    Exchange,
    Sync,
    finish_exchange,
    is_free,
    new_exchange,
    note_rewards,
    senders,
    start_round,
)
from mtagents.core.learner import new_stream
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import COUNT, Ranges
from mtagents.sharing.graph import Graph, by_size, distance, new_graph, newest_cluster, next_split, note_move
from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel, rolled


@rolled
class CLUBState(NamedTuple):
    """The state of `CLUB`."""

    own: Regressions
    pools: Pools  # a pool a cluster
    graph: Graph
    exchange: Exchange
    pulls: Floats  # (1,) the rewards of all players
    sums: Floats  # (2, d, d + 1) scratch for the data of those who stay in a cluster, and of those who leave
    alpha: float
    ridge: float

    def act(self, round_: Round) -> None:
        if start_round(self.exchange, round_):
            numbers = send_news(self.pools, self.exchange)
            for player in senders(self.exchange):
                _cut_edges(self, player)
            finish_exchange(self.exchange, numbers)
        width = self.alpha * math.sqrt(math.log(2.0 + self.pulls[0]))
        for player in active_players(round_):
            slot = view(self.pools, player)
            round_.actions[player] = optimistic_arm(self.pools.fits, slot, round_.observations[player], width)

    def update(self, round_: Round) -> bool:
        own, before = self.own, self.own.work[0, :-1]
        note_rewards(self.exchange, round_, len(own.row))
        self.pulls[0] += round_.n_active[0]
        for player in active_players(round_):
            for column in range(len(before)):
                before[column] = own.estimates[player, column]
            load_event(own.row, round_, player)
            observe(own, player, 1.0)
            note_move(self.graph, player, distance(before, own.estimates[player]), own.counts[player])
            load_event(self.pools.fits.row, round_, player)
            contribute(self.pools, player, 1.0)
        if is_free(self.exchange):
            for player in active_players(round_):
                _cut_edges(self, player)
        return False

    def count_waiting(self, round_: Round, change: float) -> None:
        for player in active_players(round_):
            wait(self.own, player, round_, player, change)
            wait(self.pools.fits, view(self.pools, player), round_, player, change)

    def forget_waiting(self, round_: Round) -> None:
        stop_all_waiting(self.own)
        stop_all_waiting(self.pools.fits)

    def unsaved(self) -> tuple[str, ...]:
        return ("sums",)

    def ranges(self) -> Ranges:
        return {"pulls": COUNT}


@kernel
def _cut_edges(state: CLUBState, player: int) -> None:
    """At each split, the players who leave take their data and their waiting pulls with them."""
    own, fits, pool_of = state.own, state.pools.fits, state.pools.pool_of
    while True:
        size = next_split(state.graph, own.estimates, player)
        if size == 0:
            return
        old, new, count = pool_of[player], newest_cluster(state.graph), 0.0
        set_diagonal(state.sums[0], -state.ridge * (1 - size))
        set_diagonal(state.sums[1], -state.ridge * size)
        add_sums(state.sums[0], fits.factors[old], 1.0, own.row)
        for member in state.graph.queues[0, :size]:
            pool_of[member], count = new, count + own.counts[member]
            for side in range(2):
                add_sums(state.sums[side], own.factors[member], 2.0 * side - 1.0, own.row)
            if is_free(state.exchange):
                _move_waiting(own, member, fits, old, new)
        for side, slot in enumerate((old, new)):
            set_diagonal(fits.factors[slot], state.ridge)
            absorb_sums(fits.factors[slot], state.sums[side], fits.work, fits.row)
            renew(fits, slot, count if side else max(fits.counts[old] - count, 0.0))


@kernel
def _move_waiting(own: Regressions, player: int, fits: Regressions, old: int, new: int) -> None:
    for row in range(own.work.shape[0]):
        for column in range(own.work.shape[1]):
            fits.waiting_sums[old, row, column] -= own.waiting_sums[player, row, column]
            fits.waiting_sums[new, row, column] += own.waiting_sums[player, row, column]
    fits.waiting[new] += own.waiting[player]
    if fits.waiting[old] > own.waiting[player]:
        fits.waiting[old] -= own.waiting[player]
    else:
        stop_waiting(fits, old)


class CLUB(Communicating, ContextualLearner):
    """Online clustering of bandits (Gentile, Li and Zappella, 2014).

    A player pulls the first arm with the largest xᵀθ̂ + α √(xᵀA⁻¹x ln(t + 1)) on the pooled data of its component in a
    graph, where t − 1 counts all players' rewards. After each round, an active player's edge is cut if the two players'
    own ridge estimates differ by more than c + c′, where c = α₂ √((1 + ln(1 + n)) / (1 + n)) after n rewards.

    Args:
        n_players: The number of players, M.
        n_arms: The number of arms on offer.
        dim: The number of features.
        noise: The standard deviation of a reward. It only sets the default α and α₂.
        alpha: The width α.
        alpha2: The radius α₂.
        ridge: The penalty on ‖θ‖², by default 1 / `theta_length`².
        theta_length: Roughly ‖θ‖. It only sets defaults.
        degree: The edges that each player starts with. They lead to random others, or to all in a smaller team.
        sync: The rounds between exchanges, or "adaptive". Edges are then cut only at exchanges.
        seed: The seed of the graph.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        dim: int,
        noise: float = USUAL_NOISE,
        *,
        alpha: float | None = None,
        alpha2: float | None = None,
        ridge: float | None = None,
        theta_length: float = 1.0,
        degree: int = 100,
        sync: Sync = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, dim)
        ridge, error = ridge_and_error(ridge, noise, theta_length, self.dim)
        size, exchange = self.n_players, new_exchange(self.n_players, sync)
        radius = 0.26 * error * self.dim * theta_length if alpha2 is None else checks.real("alpha2", alpha2)
        self.state = CLUBState(
            own=new_regressions(size, self.dim, ridge, 0),
            pools=new_pools(size, size, self.dim, ridge, self.n_actions, exchange),
            graph=new_graph(size, degree, radius, np.random.default_rng(new_stream(seed))),
            exchange=exchange,
            pulls=np.zeros(1),
            sums=np.zeros((2, self.dim, self.dim + 1)),
            alpha=0.55 * error if alpha is None else checks.real("alpha", alpha),
            ridge=ridge,
        )

    def estimates(self) -> Floats:
        """The ridge estimate of each player's cluster as it knows it, as a new players × dim array."""
        return viewed_estimates(self.state.pools)

    def clusters(self) -> Ints:
        """Each player's cluster, numbered by falling size."""
        return by_size(self.state.pools.pool_of)
