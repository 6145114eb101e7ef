"""The two ends of every leaderboard: uniform play, and play that is told the truth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mtagents.learner import Learner, new_stream
from mtagents.protocol import Desk, is_active
from mtagents.views import ANY_REWARD
from mtkernel import checks
from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.random import below


class RandomState(NamedTuple):
    stream: Streams

    def act(self, desk: Desk) -> None:
        for player in range(len(desk.actions)):
            if is_active(desk, player):
                desk.actions[player] = below(self.stream, 0, desk.n_actions)

    def update(self, desk: Desk) -> bool:
        return False


class Random(Learner):
    """Uniform actions. Give `n_arms` for a bandit, or `n_actions` and `layer_sizes` for an MDP."""

    def __init__(
        self,
        n_players: int = 1,
        n_arms: int | None = None,
        *,
        n_actions: int | None = None,
        layer_sizes: Sequence[int] | None = None,
        seed: int | None = None,
    ) -> None:
        n_states = None if layer_sizes is None else int(sum(layer_sizes))
        super().__init__(n_players, checks.whole("n_arms", n_arms or n_actions), n_states, ANY_REWARD)
        self.state = RandomState(new_stream(seed))

    @property
    def policy(self) -> Floats:
        return np.full((self.n_players, self.desk.n_observations - 1, self.n_actions), 1 / self.n_actions)


class OracleState(NamedTuple):
    best: Ints  # (player, observation)

    def act(self, desk: Desk) -> None:
        for player in range(len(desk.actions)):
            desk.actions[player] = self.best[player, desk.observations[player]]

    def update(self, desk: Desk) -> bool:
        return False


class Oracle(Learner):
    """Not a learner: plays `optimal_policy`, an arm a player or an action a player and state."""

    def __init__(self, optimal_policy: Any, n_arms: int | None = None, *, n_actions: int | None = None) -> None:
        self.policy = np.array(optimal_policy, np.int64)
        count = checks.whole("n_arms", n_arms or n_actions or self.policy.max() + 1)
        if self.policy.ndim not in (1, 2) or not ((self.policy >= 0) & (self.policy < count)).all():
            raise ValueError(f"optimal_policy must hold an action from 0 to {count - 1} a player (and state).")
        is_bandit = self.policy.ndim == 1
        super().__init__(len(self.policy), count, None if is_bandit else self.policy.shape[1], ANY_REWARD)
        best = np.insert(self.policy.reshape(self.n_players, -1), self.desk.idle, 0, axis=1)
        self.state = OracleState(np.ascontiguousarray(best))
