"""Thompson sampling with Beta posteriors, each player alone."""

from typing import NamedTuple

from mtagents.bandit.tally import Tally, new_tally, record
from mtagents.learner import BanditLearner, new_stream
from mtagents.protocol import Desk, is_active
from mtkernel import checks
from mtkernel.arrays import Streams
from mtkernel.random import beta


class BetaState(NamedTuple):
    tally: Tally
    stream: Streams
    sharpness: float

    def act(self, desk: Desk) -> None:
        for player in range(len(desk.actions)):
            if is_active(desk, player):
                best, highest = 0, -1.0
                for arm in range(desk.n_actions):
                    earned = self.tally.earned[player, arm]
                    missed = self.tally.pulls[player, arm] - earned
                    draw = beta(self.stream, 0, 1.0 + self.sharpness * earned, 1.0 + self.sharpness * missed)
                    if draw > highest:
                        best, highest = arm, draw
                desk.actions[player] = best

    def update(self, desk: Desk) -> bool:
        for player in range(len(desk.actions)):
            if is_active(desk, player):
                record(self.tally, desk, player)
        return False


class IndBetaTS(BanditLearner):
    """Samples Beta(1 + s Σr, 1 + s Σ(1 − r)). Sharpness s = 1 is Thompson's rule; more explores less."""

    def __init__(self, n_players: int, n_arms: int, *, sharpness: float = 1.0, seed: int | None = None) -> None:
        super().__init__(n_players, n_arms)
        self.state = BetaState(new_tally(self.shape), new_stream(seed), checks.positive("sharpness", sharpness))
