"""Thompson sampling with Beta posteriors, each player alone."""

from typing import NamedTuple

import numpy as np

from mtagents.bandit.base import TallyLearner
from mtagents.bandit.beta_screen import (
    ALLOWANCE,
    LOWEST,
    ROUND,
    THRESHOLD,
    Screen,
    draw_screened,
    new_screen,
    note_change,
    posterior,
    visit,
)
from mtagents.bandit.tally import Tally, counts_waiting, new_tally, record
from mtagents.core.learner import new_stream
from mtagents.core.protocol import Round, active_players
from mtkernel import checks
from mtkernel.arrays import Floats, Streams
from mtkernel.jit import rolled, unsigned
from mtkernel.random.batches import betas

_BATCH = 256  # Players join a batch until it has this many contenders, which are then drawn at once.
_VECTOR = 8
_HITS, _MISSES, _DRAWS, _HIGHEST = range(4)


@counts_waiting
@rolled
class BetaState(NamedTuple):
    """The state of `IndBetaTS`."""

    tally: Tally
    screen: Screen
    batch: Floats  # (4, place) each contender's shapes and draw, and each player's highest draw from an attempt
    stream: Streams
    sharpness: float

    def unsaved(self) -> tuple[str, ...]:
        return ("batch",)

    def act(self, round_: Round) -> None:
        tally, screen, batch, players, stop = self.tally, self.screen, self.batch, active_players(round_), 0
        while stop < len(players):
            start, count = stop, 0
            while stop < len(players) and max(count, stop - start) < _BATCH:
                player, best, highest = players[unsigned(stop)], 0, -1.0
                own = screen.players[player]
                if screen.next_visits[player] < own[ROUND] + 1.0 or own[ALLOWANCE] <= 0.0:
                    best, highest = visit(screen, tally, self.stream, player, self.sharpness)
                round_.actions[player], batch[_HIGHEST, unsigned(stop - start)] = best, highest
                for place in range(screen.contenders[player, 0]):
                    hits, misses = posterior(
                        tally, player, screen.contenders[player, unsigned(1 + place)], self.sharpness, round_.delayed
                    )
                    batch[_HITS, unsigned(count)], batch[_MISSES, unsigned(count)] = hits, misses
                    count += 1
                stop += 1
            # Whole vectors are quicker. Large shapes fill them up, because their first attempts seldom fail.
            while count > 2 and count % _VECTOR:
                batch[_HITS, unsigned(count)] = batch[_MISSES, unsigned(count)] = 1e6
                count += 1
            betas(self.stream, 0, batch[_HITS, :count], batch[_MISSES, :count], batch[_DRAWS, :count])
            count = 0
            for member in range(stop - start):
                player = players[unsigned(start + member)]
                own, best, highest = screen.players[player], round_.actions[player], batch[_HIGHEST, member]
                for place in range(screen.contenders[player, 0]):
                    draw, arm = batch[_DRAWS, unsigned(count)], screen.contenders[player, unsigned(1 + place)]
                    best, highest, count = best + (draw > highest) * (arm - best), max(highest, draw), count + 1
                if highest < own[THRESHOLD]:
                    rival, draw = draw_screened(screen, tally, self.stream, player, self.sharpness)
                    if draw > highest:
                        best, highest = rival, draw
                own[ROUND], own[LOWEST] = own[ROUND] + 1.0, min(own[LOWEST], highest)
                own[ALLOWANCE] -= screen.contenders[player, 0]
                round_.actions[player] = best

    def update(self, round_: Round) -> bool:
        for player in active_players(round_):
            note_change(self.screen, player, record(self.tally, round_, player)[0])
        return False

    def waiting_changed(self, player: int, arm: int, change: float) -> None:
        note_change(self.screen, player, arm)


class IndBetaTS(TallyLearner):
    """Thompson sampling with Beta posteriors, each player alone.

    A player pulls the arm with the largest draw from Beta(1 + s Σr, 1 + s Σ(1 − r)) over its own rewards r.
    A `sharpness` s of 1 is Thompson's rule, and a larger one explores less. It refuses Gaussian `noise`.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        *,
        sharpness: float = 1.0,
        noise: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, noise)
        self._refuse_gaussian()
        sharpness, batch = checks.positive("sharpness", sharpness), np.zeros((4, _BATCH + self.n_actions + _VECTOR))
        self.state = BetaState(new_tally(self.shape), new_screen(self.shape), batch, new_stream(seed), sharpness)
