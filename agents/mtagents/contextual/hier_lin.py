"""Learns how the players' θ are spread and shares that far, while each player still checks its arms for itself."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from mtagents.contextual.evidence import sweeper
from mtagents.contextual.hier_state import (
    DEVIATION,
    LOG_DELAY,
    N_DUE,
    NEXT_REFIT,
    NEXT_REVIEW,
    PATIENCE,
    SEEN,
    SHARED,
    SMALL_DIM,
    HierLinState,
    SmallHierLinState,
    replace_factors,
)
from mtagents.contextual.learner import ContextualLearner
from mtagents.contextual.population import ALONE, Weighed
from mtagents.contextual.regression import new_regressions
from mtagents.contextual.reviews import Review, new_knowledge, refit_team, review_alone, shared_posteriors
from mtagents.core.exchange import Communicating, Sync, is_free, new_exchange
from mtagents.core.learner import new_stream
from mtagents.saving.snapshots import COUNT, restored, saved_arrays
from mtagents.sharing.checks import draw_patience
from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import bind

MAX_DIM = 200
# Work recurs when a count has grown by these factors, so its share of the time fades. Priors matter most early on.
_REFIT_GROWTH, _REVIEW_GROWTH, _LATE_GROWTH = 1.4, 1.5, 2.0
_LATE = 5.0  # rewards for each player and feature
_MOST_PEERS, _DELAY_POWER = 100.0, 0.5  # The team puts off a check by its peers for each lone player, to this power.


class HierLin(Communicating, ContextualLearner):
    """Shares data as far as the players prove alike. It needs neither ε, nor the noise level, nor the horizon.

    Each player runs LinUCB under a prior that is learned from the team: a mixture of tight groups, a cloud with a few
    strong directions, and being alone. The others can put off a player's own checks of an arm by a bounded factor
    only. The manual explains it under "Agents for contextual bandits".

    Args:
        n_players: The number of players.
        n_arms: The number of arms on offer.
        dim: The number of features, at most 200.
        sync: The rounds between exchanges, or "adaptive". By default communication is free.
        seed: The seed of the draws that found groups and time the checks.
    """

    learns_from_pulled_row = False

    def __init__(self, n_players: int, n_arms: int, dim: int, *, sync: Sync = None, seed: int | None = None) -> None:
        super().__init__(n_players, n_arms, checks.whole("dim", dim, 1, MAX_DIM))
        rows, size, stream = self.n_players + 1, self.dim + 2, new_stream(seed)
        exchange, players, totals = new_exchange(self.n_players, sync), np.zeros((rows, 5)), np.zeros(6)
        players[:-1, PATIENCE] = draw_patience(self.n_players, np.random.default_rng(stream))
        totals[NEXT_REFIT] = 0 if self.n_players > 1 else COUNT[1]
        self._knowledge = new_knowledge(self.n_players, self.dim)
        self.state = (SmallHierLinState if self.dim <= SMALL_DIM else HierLinState)(
            fits=new_regressions(rows, size - 1, 1.0, self.n_actions),
            ridges=np.ones((rows, size - 1)),
            own=np.zeros((size - 1, size)),
            sums=np.zeros((rows, size + 1, size)),
            sent=np.zeros((0 if is_free(exchange) else rows, size + 1, size)),
            players=players,
            listed=np.zeros((2, self.n_players), np.int64),
            totals=totals,
            exchange=exchange,
            stream=stream,
        )

    def estimates(self) -> Floats:
        """Each player's posterior mean of θ without the intercept, as a new players × dim array."""
        fits = self.state.fits
        return fits.estimates[np.where(fits.counts[:-1] > 0, np.arange(self.n_players), self.n_players), :-1]

    def upkeep(self) -> None:
        """Refit the population if that is due, and renew the posteriors of the players who need it."""
        state, totals, fitted = self.state, self.state.totals, None
        players = state.listed[1, : int(totals[N_DUE])]
        if totals[SHARED] > totals[NEXT_REFIT]:
            players = np.append(state.listed[0, : int(totals[SEEN])], self.n_players)
            fitted = self._refit(players)
        if fitted is None or not is_free(state.exchange):
            self._renew(review_alone(self._knowledge, players, *_unpacked(state.sums[players])))
        else:
            self._renew(*fitted)
        totals[N_DUE] = 0

    def compile_upkeep(self) -> None:
        """Get the kernels of `upkeep` ready."""
        sweeper(), self._replace_factors

    def snapshot(self) -> dict[str, np.ndarray]:
        """What the learner has learned, as named arrays."""
        return super().snapshot() | saved_arrays(self._knowledge)

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Take back a snapshot. Raises `ValueError` if it cannot be one of this learner."""
        super().restore(arrays)
        self._knowledge = restored(self._knowledge, arrays)

    def _refit(self, players: Ints) -> tuple[Review, Weighed] | None:
        state, sizes, (pulls, seen) = self.state, self._knowledge.population.sizes, self.state.totals[[SHARED, SEEN]]
        shared = (state.sums if is_free(state.exchange) else state.sent)[players]
        fitted = refit_team(self._knowledge, players, *_unpacked(shared), np.random.default_rng(state.stream))
        peers = sizes.sum() / (1.0 + sizes[ALONE])
        state.totals[LOG_DELAY] = _DELAY_POWER * math.log(min(max(peers, 1.0), _MOST_PEERS))
        growth = _LATE_GROWTH if seen == self.n_players and pulls >= _LATE * self.dim * seen else _REFIT_GROWTH
        # A refit visits every player who has had a reward, so the next one also waits for half as many new rewards.
        state.totals[NEXT_REFIT] = max(growth * pulls, pulls + 0.5 * seen)
        return fitted

    def _renew(self, review: Review, evidence: Weighed | None = None) -> None:
        state, players, counts = self.state, review.players, self.state.fits.counts[review.players]
        self._replace_factors(players, review.as_sums(shared_posteriors(self._knowledge, review, evidence)))
        state.ridges[players], state.players[players, DEVIATION] = review.weak_ridges(), np.sqrt(review.noise)
        # With the team's prior a player can wait longer, and mostly gets its reviews along with the refits.
        slack = 2 * self._knowledge.population.sizes.any()
        growth = np.where(counts < _LATE * self.dim, _REVIEW_GROWTH, _LATE_GROWTH)
        state.players[players, NEXT_REVIEW] = growth * counts + slack

    @cached_property
    def _replace_factors(self) -> Callable[[Ints, Floats], None]:
        return bind(replace_factors, self.state.fits, then=(np.zeros(1, np.int64), np.zeros((1, 1, 1))))


def _unpacked(rows: Floats) -> tuple[Floats, Floats]:
    """The full sums from their upper triangles, and the offered features' squares with their number."""
    upper = rows[:, :-1]
    return np.where(np.tri(len(upper.T), dtype=bool), upper.mT, upper), rows[:, -1, :-1]
