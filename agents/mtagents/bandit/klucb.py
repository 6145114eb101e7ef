"""KL-UCB (Garivier and Cappé, 2011), each player alone."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.base import TallyLearner
from mtagents.bandit.tally import Tally, counts_waiting, credit, new_tally, record
from mtagents.core.divergence import entropy, upper_bound
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import COUNT, FINITE, Ranges
from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel

_MARGIN, _LEAST_ROOM = 1e-9, 1e-5  # With this much room, rounding moves a bound by far less than the margin.
_MOST_TRIES = 4


@counts_waiting
class KLUCBState(NamedTuple):
    """The state of `IndKLUCB`."""

    tally: Tally
    means: Floats
    entropies: Floats
    rounds: Floats  # (player,)
    latest: Ints  # (player,) the arm pulled last
    counts: Floats  # (arm,) scratch
    anchors: Floats  # (player, 3) the latest bound q that was solved for, −ln q and −ln(1 − q)
    c: float
    variance: float  # of Gaussian rewards

    def unsaved(self) -> tuple[str, ...]:
        return ("counts", "anchors")

    def ranges(self) -> Ranges:
        means = FINITE if self.tally.gaussian else (0, 1)
        return {"means": means, "entropies": (0, 1), "rounds": COUNT, "latest": (0, self.means.shape[1] - 1)}

    def act(self, round_: Round) -> None:
        rounds = level = 0.0
        for player in active_players(round_):
            if self.rounds[player] != rounds:  # Players have mostly played equally often.
                rounds, level = self.rounds[player], self.c * math.log(max(self.rounds[player], 1.0))
            pulls, waiting = self.tally.pulls[player], self.tally.waiting[player]
            counts = self.counts if round_.delayed else pulls
            for arm in range(len(pulls) * round_.delayed):
                counts[arm] = pulls[arm] + credit(pulls[arm], waiting[arm])
            round_.actions[player] = _choose(self, player, counts, level)

    def update(self, round_: Round) -> bool:
        for player in active_players(round_):
            arm, pulls, earned = record(self.tally, round_, player)
            self.means[player, arm], self.entropies[player, arm] = earned / pulls, entropy(earned / pulls)
            self.rounds[player] += 1.0
            self.latest[player] = arm
        return False


@kernel
def _choose(state: KLUCBState, player: int, counts: Floats, level: float) -> int:
    """Until its first reward, an arm has the highest possible mean. Of such arms, the least awaited comes first."""
    pulls, means, untried = state.tally.pulls[player], state.means[player], -1
    for arm in range(len(pulls)):
        if pulls[arm] == 0.0 and (untried < 0 or counts[arm] < counts[untried]):
            untried = arm
            if counts[arm] == 0.0:
                break
    if untried >= 0:
        return untried
    if not state.tally.gaussian:
        entropies, anchor, latest = state.entropies[player], state.anchors[player], state.latest[player]
        best = _clear_winner(counts, means, entropies, level, latest, anchor)
        return best if best >= 0 else _largest_bound(counts, means, entropies, level, latest, anchor)
    best, highest = 0, -math.inf
    for arm in range(len(pulls)):
        bound = means[arm] + math.sqrt(2.0 * state.variance * level / counts[arm])
        if bound > highest:
            best, highest = arm, bound
    return best


@kernel
def _clear_winner(pulls: Floats, means: Floats, entropies: Floats, level: float, best: int, anchor: Floats) -> int:
    """The arm with the largest bound if the tangents at the anchor prove which it is, and otherwise −1."""
    point, hit, miss = anchor[0], anchor[1], anchor[2]
    for _ in range(_MOST_TRIES):
        mean = means[best]
        room = min(point - mean, 1.0 - point)
        if room < _LEAST_ROOM:
            break
        excess = mean * hit + (1.0 - mean) * miss - entropies[best] - level / pulls[best]
        # No division here waits for another.
        step = -excess * (point * (1.0 - point) / (point - mean))
        if not abs(step) < 0.1 * room:
            break
        # So short a Newton step overshoots by less than 3 step² / room. The tangents understate every divergence.
        step -= step * step * (3.0 / room) + _MARGIN
        floor, rival = point + step, -1
        low_hit, low_miss = hit - step * (1.0 / point), miss + step * (1.0 / (1.0 - point))
        for arm in range(len(pulls)):
            divergence = means[arm] * low_hit + (1.0 - means[arm]) * low_miss - entropies[arm]
            if (arm != best) & ((means[arm] > floor) | (pulls[arm] * divergence < level)):
                rival = arm
        if rival < 0:
            return best
        best = rival
    return -1


@kernel
def _largest_bound(pulls: Floats, means: Floats, entropies: Floats, level: float, best: int, anchor: Floats) -> int:
    """Solve for the given arm's bound, and for another's only if a test without logarithms says it is higher."""
    arm = 0
    while True:
        bound = upper_bound(means[best], entropies[best], level / pulls[best])
        hit, miss = -np.log(bound), -np.log(1.0 - bound)  # Unlike math.log, it takes 0 without compilation too.
        while arm < len(pulls):
            divergence = means[arm] * hit + (1.0 - means[arm]) * miss - entropies[arm]
            if arm != best and (means[arm] > bound or pulls[arm] * divergence < level):
                break
            arm += 1
        if arm == len(pulls):
            anchor[0], anchor[1], anchor[2] = bound, hit, miss
            return best
        best, arm = arm, arm + 1


class IndKLUCB(TallyLearner):
    """KL-UCB (Garivier and Cappé, 2011), each player alone.

    A player pulls each arm once, and then the one with the largest q such that n kl(mean, q) ≤ `c` ln t. Here n counts
    its pulls of the arm, and t its own rewards. With Gaussian `noise` σ, the divergence is (mean − q)² / 2σ².
    """

    def __init__(self, n_players: int, n_arms: int, *, c: float = 1.0, noise: float | None = None) -> None:
        super().__init__(n_players, n_arms, noise)
        self.state = KLUCBState(
            tally=new_tally(self.shape, self.gaussian),
            means=np.zeros(self.shape),
            entropies=np.zeros(self.shape),
            rounds=np.zeros(self.n_players),
            latest=np.zeros(self.n_players, np.int64),
            counts=np.zeros(self.n_actions),
            anchors=np.zeros((self.n_players, 3)),
            c=checks.positive("c", c),
            variance=self.variance,
        )
