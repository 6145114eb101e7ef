"""Thompson sampling with Gaussian posteriors (Wang, 2024, chapter 3): RobustAgg-TS, TS-V and Ind-TS."""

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
from mtagents.core.learner import log_horizon, new_stream
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import COUNT, FINITE, Ranges
from mtkernel import checks
from mtkernel.arrays import Floats, Streams
from mtkernel.jit import independent, kernel
from mtkernel.largest_draw import largest_normal


@counts_waiting
class GaussianState(NamedTuple):
    """The state of the Gaussian Thompson samplers: a normal posterior for each player and arm."""

    tally: Tally
    means: Floats  # (player, arm)
    deviations: Floats
    narrowed: Floats  # (arm,) scratch, for one player's deviations with its waiting pulls
    pooled_pulls: Floats  # (arm,) as of the latest exchange
    pooled_earned: Floats
    sent: Floats
    exchange: Exchange
    stream: Streams
    epsilon: float
    variance: float  # c₂
    threshold: float  # own pulls from which a player trusts only itself
    always_fresh: bool

    def unsaved(self) -> tuple[str, ...]:
        return ("narrowed",)

    def optional(self) -> tuple[str, ...]:
        return ("sent",)

    def ranges(self) -> Ranges:
        # Exchanges add differences of sums, whose rounding may lift the earnings above the pulls.
        is_bounded = is_free(self.exchange) and not self.tally.gaussian
        return {"pooled_pulls": COUNT, "pooled_earned": (0, self.pooled_pulls) if is_bounded else FINITE}

    def act(self, round_: Round) -> None:
        tally = self.tally
        if start_round(self.exchange, round_):
            numbers = 0
            for sender in senders(self.exchange):
                own = tally.pulls[sender], tally.earned[sender], self.sent[sender]
                numbers += send(*own, self.pooled_pulls, self.pooled_earned)
            finish_exchange(self.exchange, numbers)
        for player in active_players(round_):
            if self.always_fresh:
                for arm in independent(round_.n_actions):
                    if tally.pulls[player, arm] < self.threshold:
                        _adopt_pooled(self, player, arm)
            deviations = self.narrowed if round_.delayed else self.deviations[player]
            for arm in range(round_.n_actions * round_.delayed):
                deviations[arm] = self.deviations[player, arm]
                if tally.waiting[player, arm] > 0.0:
                    count = self.variance / deviations[arm] ** 2
                    deviations[arm] = math.sqrt(self.variance / (count + credit(count, tally.waiting[player, arm])))
            # A normal takes the same part of the stream whatever the data, so the stream carries no news.
            round_.actions[player] = largest_normal(self.stream, 0, self.means[player], deviations)

    def update(self, round_: Round) -> bool:
        note_rewards(self.exchange, round_, NUMBERS_AN_ARM)
        if is_free(self.exchange):
            for player in active_players(round_):
                self.pooled_pulls[round_.actions[player]] += 1.0
                self.pooled_earned[round_.actions[player]] += round_.rewards[player]
        for player in active_players(round_):
            arm, pulls, earned = record(self.tally, round_, player)
            if pulls < self.threshold:
                _adopt_pooled(self, player, arm)
            else:
                self.means[player, arm] = earned / pulls
                self.deviations[player, arm] = math.sqrt(self.variance / pulls)
        return False


@kernel
def _adopt_pooled(state: GaussianState, player: int, arm: int) -> None:
    pulls, earned = state.pooled_pulls[arm], state.pooled_earned[arm]
    if not is_free(state.exchange):
        pulls += state.tally.pulls[player, arm] - state.sent[player, 0, arm]
        earned += state.tally.earned[player, arm] - state.sent[player, 1, arm]
    state.means[player, arm] = (earned + (state.tally.gaussian & (pulls == 0.0))) / max(pulls, 1.0) + state.epsilon
    state.deviations[player, arm] = math.sqrt(state.variance / max(pulls - len(state.means), 1.0))


class GaussianTS(TallyLearner):
    """The base of the Gaussian Thompson samplers."""

    always_fresh = False

    def _start(self, epsilon: float, c2: float, threshold: float, seed: int | None, sync: Sync = None) -> None:
        variance, exchange = 4 * self.variance * checks.positive("c2", c2), new_exchange(self.n_players, sync)
        self.state = GaussianState(
            tally=new_tally(self.shape, self.gaussian),
            # The paper's first mean of 0 would keep an arm untried for ever where there is little noise.
            means=np.full(self.shape, (1.0 + epsilon) * self.gaussian),
            deviations=np.full(self.shape, math.sqrt(variance)),
            narrowed=np.zeros(self.n_actions),
            pooled_pulls=np.zeros(self.n_actions),
            pooled_earned=np.zeros(self.n_actions),
            sent=new_sent(exchange, self.shape),
            exchange=exchange,
            stream=new_stream(seed),
            epsilon=epsilon,
            variance=variance,
            threshold=threshold,
            always_fresh=self.always_fresh,
        )


class IndTS(GaussianTS):
    """Gaussian Thompson sampling, each player alone (Wang, 2024, section 3.2.3).

    A player pulls the arm with the largest draw from N(own mean, `c2` / max(n, 1)), where n counts its pulls.
    Gaussian `noise` σ multiplies the variance by 4σ².
    """

    def __init__(
        self, n_players: int, n_arms: int, *, c2: float = 1.0, noise: float | None = None, seed: int | None = None
    ) -> None:
        super().__init__(n_players, n_arms, noise)
        self._start(0.0, c2, 0.0, seed)


class RobustAggTS(Communicating, GaussianTS):
    """Gaussian Thompson sampling that shares rewards, given ε (Wang, 2024, Algorithm 2).

    A player draws from the pooled posterior, raised by `epsilon`, until it has `c1` ln T / ε² + 2M pulls of an arm,
    and from its own after that. `c2` scales the variances. The defaults are those of the paper's experiments, and
    the proof has c₁ = 40 and c₂ = 4. Gaussian `noise` σ multiplies both by 4σ². `sync` limits communication to an
    exchange every so many rounds, or to "adaptive" ones.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        horizon: int,
        epsilon: float,
        *,
        c1: float = 0.5,
        c2: float = 1.0,
        sync: Sync = None,
        noise: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, noise)
        epsilon = checks.real("epsilon", epsilon, 0.0, 1.0)
        confidence = 4 * self.variance * checks.real("c1", c1) * log_horizon(horizon)
        threshold = confidence / epsilon**2 + 2 * self.n_players if epsilon**2 else math.inf
        self._start(epsilon, c2, threshold, seed, sync)

    def _estimates(self) -> Floats:
        state, own = self.state, np.stack(self.state.tally[:2], axis=1)
        return self._shared_means(own, state.sent, (state.pooled_pulls, state.pooled_earned), state.epsilon)


class RobustAggTSV(RobustAggTS):
    """`RobustAggTS` with every posterior up to date, and not only the pulled arm's (Wang, 2024, B.5.1)."""

    always_fresh = True
