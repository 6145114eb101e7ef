"""RobustAgg-Agnostic (Wang, 2024, A.6): Corral (Agarwal et al., 2017) over RobustAgg at a grid of ε."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.bounds import Bounds, new_bounds, observe, observe_no_reward, propose, share
from mtagents.bandit.news import NUMBERS_AN_ARM
from mtagents.bandit.robustagg import BoundsLearner
from mtagents.core.exchange import Exchange, Sync, finish_exchange, is_free, new_exchange, note_rewards, start_round
from mtagents.core.learner import log_horizon, new_stream
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import COUNT, FINITE, Ranges
from mtkernel import checks
from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import kernel, rolled
from mtkernel.random import uniform

_FOREIGN_ACTION = (
    "RobustAggAgnostic weighs rewards by its own chances, so it learns only from the actions that it has just "
    "chosen. Pass those to update, or use another learner for logged or late actions."
)


@rolled
class CorralState(NamedTuple):
    """The state of `RobustAggAgnostic`: Corral's own, and a RobustAgg learner for each ε."""

    bounds: Bounds
    proposals: Ints  # (learner, player)
    weights: Floats  # p
    chances: Floats  # p̄, which mixes in a little of the uniform distribution
    rates: Floats  # η
    thresholds: Floats  # ρ
    leader: Ints  # (1,) the learner that plays the coming round
    unsent: Floats  # the players' loss and their pulls since the latest exchange
    exchange: Exchange
    stream: Streams
    confidence: float
    mixing: float  # γ
    rate_growth: float  # β

    def unsaved(self) -> tuple[str, ...]:
        return ("proposals",)

    def optional(self) -> tuple[str, ...]:
        return ("unsent",)

    def ranges(self) -> Ranges:
        chances, positive = (1e-300, 1 + 1e-9), (1e-300, FINITE[1])
        leader = (0, len(self.weights) - 1)
        return {"weights": chances, "chances": chances, "rates": positive, "leader": leader, "unsent": COUNT}

    def act(self, round_: Round) -> None:
        if start_round(self.exchange, round_):
            numbers = 0  # Anyone can work out what the other learners would have pulled, so that is not sent.
            for learner in range(len(self.weights)):
                numbers += share(self.bounds, learner, self.exchange) * (learner == self.leader[0])
            finish_exchange(self.exchange, numbers)
            if self.unsent[1] > 0.0:
                # Steps that each span B rounds call for a rate of η / √B.
                _corral_step(self, self.unsent[0] / math.sqrt(max(self.unsent[1] / len(round_.actions), 1.0)))
                self.unsent[0] = self.unsent[1] = 0.0
        propose(self.bounds, self.leader[0], round_, round_.actions)

    def update(self, round_: Round) -> bool:
        if not len(active_players(round_)):
            return False
        leader, loss = self.leader[0], 0.0
        for learner in range(len(self.weights)):
            propose(self.bounds, learner, round_, self.proposals[learner])
        for player in active_players(round_):
            if round_.actions[player] != self.proposals[leader, player]:
                raise ValueError(_FOREIGN_ACTION)
            loss = loss + 1.0 - round_.rewards[player]
        observe(self.bounds, leader, round_, self.proposals[leader], 1.0 / self.chances[leader])
        for learner in range(len(self.weights)):
            if learner != leader:
                observe_no_reward(self.bounds, learner, round_, self.proposals[learner])
        note_rewards(self.exchange, round_, NUMBERS_AN_ARM)
        if is_free(self.exchange):
            _corral_step(self, loss)
        else:
            self.unsent[0] += loss
            self.unsent[1] += round_.n_active[0]
        return False


@kernel
def _corral_step(state: CorralState, loss: float) -> None:
    """Charge the leader with a loss, and draw the next one."""
    log_barrier_step(state.weights, state.rates, state.leader[0], loss * (1.0 / state.chances[state.leader[0]]))
    level = uniform(state.stream, 0)
    for learner in range(len(state.weights)):
        chance = (1.0 - state.mixing) * state.weights[learner] + state.mixing / len(state.weights)
        state.chances[learner] = chance
        if 1.0 / chance > state.thresholds[learner]:
            _restart(state, learner)
        if level >= 0.0:
            state.leader[0] = learner
        level -= chance


@kernel
def log_barrier_step(weights: Floats, rates: Floats, loser: int, loss: float) -> None:
    """Set pⱼ to 1 / (1/pⱼ + ηⱼ(ℓⱼ − λ)), with the λ that keeps their sum at 1. Only `loser` has a loss."""
    low, high = 0.0, loss
    for learner in range(len(weights)):
        weights[learner] = 1.0 / weights[learner] + rates[learner] * loss * (learner == loser)
        high = min(high, weights[learner] / rates[learner])  # stay below the first pole
    shift = 0.0
    for _ in range(200):
        excess, slope = -1.0, 0.0
        for learner in range(len(weights)):
            weight = 1.0 / (weights[learner] - rates[learner] * shift)
            excess += weight
            slope += rates[learner] * weight * weight
        if abs(excess) < 1e-12:
            break
        low, high = (low, shift) if excess > 0.0 else (shift, high)
        shift -= excess / slope
        if not low < shift < high:
            shift = 0.5 * (low + high)
    for learner in range(len(weights)):
        weights[learner] = 1.0 / (weights[learner] - rates[learner] * shift)


@kernel
def _restart(state: CorralState, learner: int) -> None:
    bounds = state.bounds
    state.thresholds[learner] = 2.0 / state.chances[learner]
    state.rates[learner] *= state.rate_growth
    bounds.confidence[learner] = state.confidence * state.thresholds[learner]
    for arm in range(bounds.pulls.shape[1]):
        bounds.pooled_pulls[learner, arm] = bounds.pooled_earned[learner, arm] = 0.0
        for player in range(bounds.pulls.shape[2]):
            bounds.pulls[learner, arm, player] = bounds.earned[learner, arm, player] = 0.0
            bounds.by_player[learner, player, 0, arm] = bounds.by_player[learner, player, 1, arm] = 0.0
        for player in range(bounds.sent.shape[1]):
            bounds.sent[learner, player, 0, arm] = bounds.sent[learner, player, 1, arm] = 0.0
        bounds.stale[learner, arm] = True


class RobustAggAgnostic(BoundsLearner):
    """RobustAgg without a known ε (Wang, 2024, A.6): Corral chooses among RobustAgg learners on a grid of ε.

    `c` scales their confidence widths, and `seed` sets Corral's draws. Its guarantee is asymptotic, and at practical
    horizons it is weak. It learns only from the actions that it chose, and refuses Gaussian `noise`. With `sync`,
    the players exchange every so many rounds, or at "adaptive" times, and Corral changes its learner only then.
    """

    off_policy = False

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        horizon: int,
        *,
        c: float = 2.0,
        sync: Sync = None,
        noise: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, noise)
        self._refuse_gaussian()
        confidence = checks.positive("c", c) * log_horizon(horizon)
        count = math.ceil(math.log2(self.n_players * horizon)) + 1
        stream, exchange = new_stream(seed), new_exchange(self.n_players, sync)
        self.state = CorralState(
            bounds=new_bounds(self.shape, np.logspace(0, count - 1, count, base=0.5), confidence * 2 * count, exchange),
            proposals=np.zeros((count, self.n_players), np.int64),
            weights=np.full(count, 1 / count),
            chances=np.full(count, 1 / count),
            rates=np.full(count, 1 / (self.n_players * math.sqrt(horizon))),
            thresholds=np.full(count, 2.0 * count),
            leader=np.array([int(stream[0]) % count], np.int64),
            unsent=np.zeros(2),
            exchange=exchange,
            stream=stream,
            confidence=confidence,
            mixing=1 / horizon,
            rate_growth=math.exp(1 / log_horizon(horizon)),
        )

    def _estimates(self, learner: int = 0) -> Floats:
        """Those of the learner that Corral favours."""
        return super()._estimates(int(self.state.weights.argmax()))
