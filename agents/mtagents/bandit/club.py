"""CLUB on a plain bandit, whose arms are unit vectors. Every regression is then a count and a sum for each arm."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.base import TallyLearner
from mtagents.bandit.news import NUMBERS_AN_ARM, new_sent, send
from mtagents.bandit.tally import Tally, counts_waiting, credit, new_tally, record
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
from mtagents.sharing.graph import Graph, by_size, new_graph, newest_cluster, next_split, note_move
from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel
from mtkernel.scans import first_largest


@counts_waiting
class BanditCLUBState(NamedTuple):
    """The state of `BanditCLUB`."""

    tally: Tally
    estimates: Floats  # (player, arm) from the player's own rewards
    rewards: Floats  # (player + 1,) the number that each player has had, and then that of all
    cluster_of: Ints
    pooled_pulls: Floats  # (cluster, arm) as of the latest exchange
    pooled_earned: Floats
    sent: Floats
    graph: Graph
    exchange: Exchange
    indices: Floats  # (arm,) scratch
    alpha: float
    ridge: float

    def act(self, round_: Round) -> None:
        tally = self.tally
        if start_round(self.exchange, round_):
            numbers = 0
            for sender in senders(self.exchange):
                own, cluster = (tally.pulls[sender], tally.earned[sender], self.sent[sender]), self.cluster_of[sender]
                numbers += send(*own, self.pooled_pulls[cluster], self.pooled_earned[cluster])
            for sender in senders(self.exchange):
                _cut_edges(self, sender)
            finish_exchange(self.exchange, numbers)
        width = self.alpha * math.sqrt(math.log(2.0 + self.rewards[-1]))
        for player in active_players(round_):
            cluster = self.cluster_of[player]
            for arm in range(round_.n_actions):
                pulls, earned = self.ridge + self.pooled_pulls[cluster, arm], self.pooled_earned[cluster, arm]
                if not is_free(self.exchange):
                    pulls += tally.pulls[player, arm] - self.sent[player, 0, arm]
                    earned += tally.earned[player, arm] - self.sent[player, 1, arm]
                waiting = credit(pulls, tally.waiting[player, arm]) if round_.delayed else 0.0
                self.indices[arm] = earned / pulls + width / math.sqrt(pulls + waiting)
            round_.actions[player] = first_largest(self.indices)

    def update(self, round_: Round) -> bool:
        note_rewards(self.exchange, round_, NUMBERS_AN_ARM)
        self.rewards[-1] += round_.n_active[0]
        for player in active_players(round_):
            arm, pulls, earned = record(self.tally, round_, player)
            before, self.estimates[player, arm] = self.estimates[player, arm], earned / (self.ridge + pulls)
            self.rewards[player] += 1.0
            note_move(self.graph, player, abs(self.estimates[player, arm] - before), self.rewards[player])
            if is_free(self.exchange):
                self.pooled_pulls[self.cluster_of[player], arm] += 1.0
                self.pooled_earned[self.cluster_of[player], arm] += round_.rewards[player]
        if is_free(self.exchange):
            for player in active_players(round_):
                _cut_edges(self, player)
        return False

    def unsaved(self) -> tuple[str, ...]:
        return ("indices",)

    def ranges(self) -> Ranges:
        return {"rewards": COUNT, "pooled_pulls": COUNT, "cluster_of": (0, len(self.cluster_of) - 1)}


@kernel
def _cut_edges(state: BanditCLUBState, player: int) -> None:
    """At each split, the players who leave take their data with them."""
    while True:
        size = next_split(state.graph, state.estimates, player)
        if size == 0:
            return
        old, new = state.cluster_of[player], newest_cluster(state.graph)
        for member in state.graph.queues[0, :size]:
            state.cluster_of[member] = new
            for arm in range(len(state.indices)):
                for cluster, sign in (old, -1.0), (new, 1.0):
                    state.pooled_pulls[cluster, arm] += sign * state.tally.pulls[member, arm]
                    state.pooled_earned[cluster, arm] += sign * state.tally.earned[member, arm]


class BanditCLUB(Communicating, TallyLearner):
    """`CLUB` (Gentile, Li and Zappella, 2014) where the K arms are the unit vectors, at a cost of O(K) a pull.

    It takes the same arguments, with defaults of its own. Give `noise` only for Gaussian rewards.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        *,
        alpha: float | None = None,
        alpha2: float | None = None,
        ridge: float | None = None,
        degree: int = 100,
        sync: Sync = None,
        noise: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, noise)
        exchange = new_exchange(self.n_players, sync)
        ridge = 4 * self.variance if ridge is None else checks.real("ridge", ridge, 1e-12, 1e12)
        scale = math.sqrt(self.variance + 0.1 * ridge)
        radius = 0.3 * scale * self.n_actions if alpha2 is None else checks.real("alpha2", alpha2)
        self.state = BanditCLUBState(
            tally=new_tally(self.shape, self.gaussian),
            estimates=np.zeros(self.shape),
            rewards=np.zeros(self.n_players + 1),
            cluster_of=np.zeros(self.n_players, np.int64),
            pooled_pulls=np.zeros(self.shape),
            pooled_earned=np.zeros(self.shape),
            sent=new_sent(exchange, self.shape),
            graph=new_graph(self.n_players, degree, radius, np.random.default_rng(new_stream(seed))),
            exchange=exchange,
            indices=np.zeros(self.n_actions),
            alpha=0.55 * scale if alpha is None else checks.real("alpha", alpha),
            ridge=ridge,
        )

    def clusters(self) -> Ints:
        """Each player's cluster, numbered by falling size."""
        return by_size(self.state.cluster_of)

    def _estimates(self) -> Floats:
        state = self.state
        pulls, earned = state.pooled_pulls[state.cluster_of], state.pooled_earned[state.cluster_of]
        if not is_free(state.exchange):
            pulls, earned = pulls + state.tally.pulls - state.sent[:, 0], earned + state.tally.earned - state.sent[:, 1]
        return earned / (state.ridge + pulls)
