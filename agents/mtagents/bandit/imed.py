"""IMED (Honda and Takemura, 2015), each player alone."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.base import TallyLearner
from mtagents.bandit.memory import spare_zeros
from mtagents.bandit.tally import Tally, counts_waiting, credit, new_tally, record
from mtagents.bandit.tournament import new_winners, play_all, replay
from mtagents.core.divergence import entropy, inside
from mtagents.core.protocol import Round, active_players
from mtkernel.arrays import Floats, Ints, Players
from mtkernel.jit import kernel, unsigned

_BEST, _HIT, _MISS = range(3)


@counts_waiting
class IMEDState(NamedTuple):
    """The state of `IndIMED`.

    A tournament ranks the indices as they are at an earlier best mean, the *anchor*. A higher best mean lowers no
    index, and leaves that of the best arm as it is. So the ranking holds for as long as that arm wins it.
    Until a player has tried every arm, only its tally is kept.
    """

    tally: Tally
    means: Floats  # (player, arm) infinitely low before the first reward
    entropies: Floats
    counts: Floats  # the rewards, with the credit for waiting pulls
    efforts: Floats  # ln(pulls), with the waiting ones
    scores: Floats  # minus the indices at the anchor
    by_score: Players
    by_mean: Players
    anchors: Floats  # (player, 3) the anchor, −ln of it, and −ln(1 − it)
    untried: Ints  # (player,) No earlier arm is untried. The tournaments begin when it has passed them all.
    precision: float  # 1 / 2σ²

    def unsaved(self) -> tuple[str, ...]:
        return self._fields[1:]

    def rederive(self) -> None:
        self.untried[:] = 0

    def act(self, round_: Round) -> None:
        for player in active_players(round_):
            means, anchor, by_score = self.means[player], self.anchors[player], self.by_score[player]
            if self.untried[player] < len(means):
                first = self.untried[player] = _next_untried(self.tally, player, self.untried[player], round_.delayed)
                if first < len(means):
                    round_.actions[player] = first
                    continue
                for arm in range(len(means)):
                    _derive(self, player, arm, round_.delayed)
                play_all(means, self.by_mean[player])
                anchor[_BEST] = math.nan
            best = means[self.by_mean[player, 1]]
            if not (best == anchor[_BEST] or anchor[_BEST] < best == means[by_score[1]]):
                anchor[_BEST], anchor[_HIT], anchor[_MISS] = (
                    best,
                    -math.log(inside(best)),
                    -math.log(1.0 - inside(best)),
                )
                for arm in range(len(means)):
                    self.scores[player, arm] = -_index(self, player, arm)
                play_all(self.scores[player], by_score)
            round_.actions[player] = by_score[1]

    def update(self, round_: Round) -> bool:
        for player in active_players(round_):
            _rerank(self, player, record(self.tally, round_, player)[0], round_.delayed)
        return False

    def waiting_changed(self, player: int, arm: int, change: float) -> None:
        if self.tally.pulls[player, arm] + self.tally.waiting[player, arm] == 0.0:
            self.untried[player] = min(self.untried[player], arm)
        _rerank(self, player, arm, True)


@kernel
def _next_untried(tally: Tally, player: int, arm: int, delayed: bool) -> int:
    """The first arm from this one on that the player has not pulled, or else the number of arms."""
    pulls, waiting = tally.pulls[player], tally.waiting[player]
    while arm < len(pulls) and (pulls[unsigned(arm)] > 0.0 or (delayed and waiting[unsigned(arm)] > 0.0)):
        arm += 1
    return arm


@kernel
def _rerank(state: IMEDState, player: int, arm: int, delayed: bool) -> None:
    if state.untried[player] == state.means.shape[1]:
        _derive(state, player, arm, delayed)
        state.scores[player, arm] = -_index(state, player, arm)
        replay(state.means[player], state.by_mean[player], arm)
        replay(state.scores[player], state.by_score[player], arm)


@kernel
def _derive(state: IMEDState, player: int, arm: int, delayed: bool) -> None:
    """Work out the parts of a tried arm's index from the tally."""
    pulls, waiting = state.tally.pulls[player, arm], state.tally.waiting[player, arm] if delayed else 0.0
    mean = state.tally.earned[player, arm] / pulls if pulls > 0.0 else -math.inf
    state.means[player, arm], state.entropies[player, arm] = mean, entropy(mean)
    state.counts[player, arm] = pulls + credit(pulls, waiting) if waiting > 0.0 else pulls
    state.efforts[player, arm] = math.log(pulls + waiting)


@kernel
def _index(state: IMEDState, player: int, arm: int) -> float:
    mean, index, anchor = state.means[player, arm], state.efforts[player, arm], state.anchors[player]
    bernoulli = mean * anchor[_HIT] + (1.0 - mean) * anchor[_MISS] - state.entropies[player, arm]
    divergence = state.precision * (anchor[_BEST] - mean) ** 2 if state.tally.gaussian else bernoulli
    return index + state.counts[player, arm] * divergence if -math.inf < mean < anchor[_BEST] else index


class IndIMED(TallyLearner):
    """The indexed minimum empirical divergence rule (Honda and Takemura, 2015), each player alone.

    A player pulls each arm once, and then the one with the least n kl(mean, best mean) + ln n, where n counts its
    pulls of the arm. With Gaussian `noise` σ, the divergence is (mean − best mean)² / 2σ².
    """

    def __init__(self, n_players: int, n_arms: int, *, noise: float | None = None) -> None:
        super().__init__(n_players, n_arms, noise)
        self.state = IMEDState(
            tally=new_tally(self.shape, self.gaussian),
            means=spare_zeros(self.shape),
            entropies=spare_zeros(self.shape),
            counts=spare_zeros(self.shape),
            efforts=spare_zeros(self.shape),
            scores=spare_zeros(self.shape),
            by_score=new_winners(self.shape),
            by_mean=new_winners(self.shape),
            anchors=np.zeros((self.n_players, 3)),
            untried=np.zeros(self.n_players, np.int64),
            precision=0.5 / self.variance,
        )
