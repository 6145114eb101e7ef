"""Any Stable-Baselines3 algorithm as an ordinary agent, so its regret counts while it learns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from stable_baselines3 import A2C, DQN, PPO

from mtagents.factory import check_parameters
from mtagents.protocol import find_fault
from mtagents.sb3.relay import Relay, Training
from mtagents.sb3.settings import default_settings
from mtagents.views import ANY_REWARD, TeamAgent
from mtkernel import checks

_SB3_STREAM = 4


class SB3Agent(TeamAgent):
    """One policy for all players, which observes (player, state). Other keywords go to the algorithm."""

    algorithm: Any = None

    def __init__(
        self,
        n_players: int,
        horizon: int,
        n_arms: int | None = None,
        *,
        n_actions: int | None = None,
        layer_sizes: Sequence[int] | None = None,
        episodes: int = 1,
        algorithm: Any = None,
        policy: Any = "MlpPolicy",
        seed: int | None = None,
        **hyperparameters: Any,
    ) -> None:
        n_states = None if layer_sizes is None else sum(layer_sizes)
        super().__init__(n_players, checks.whole("n_arms", n_arms or n_actions), n_states, ANY_REWARD)
        self.algorithm = algorithm or self.algorithm
        check_parameters(self.algorithm, hyperparameters)
        self._steps = self.n_players * checks.whole("horizon", horizon) * checks.whole("episodes", episodes)
        self._policy, self._hyperparameters = policy, hyperparameters
        self._seed = int(checks.generator(seed, _SB3_STREAM).integers(2**31))
        self._outcome: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def model(self) -> Any:
        """The Stable-Baselines3 model."""
        return self._training.model

    def __getstate__(self) -> dict[str, Any]:
        if "_training" in vars(self):
            raise TypeError("A Stable-Baselines3 agent cannot be copied mid-run. Use agent.model.save.")
        return super().__getstate__()

    def snapshot(self) -> dict[str, np.ndarray]:
        raise TypeError("Stable-Baselines3 saves with pickle, which mtagents never loads. Use agent.model.save.")

    @cached_property
    def _training(self) -> Training:
        lanes = 1 if self.turns else self.n_players
        defaults = default_settings(self.algorithm, lanes, self._steps, self.episodic)
        settings = {name: value for name, value in defaults.items() if name in checks.keywords(self.algorithm)}
        settings |= self._hyperparameters
        relay = Relay(lanes, self.n_players, self.desk.n_observations, self.n_actions)
        self._outcome = np.zeros(lanes, np.float32), np.zeros(lanes, bool)
        return Training(relay, lambda env: self.algorithm(self._policy, env, seed=self._seed, **settings), self._steps)

    def _lanes(self) -> np.ndarray:
        if self.turns:
            return np.array([np.argmax(self.desk.observations != self.desk.idle)])
        return np.arange(self.n_players)

    def _act(self) -> None:
        training, lanes = self._training, self._lanes()
        if self._outcome is None:
            raise ValueError("A Stable-Baselines3 agent needs one update after each act, for all players at once.")
        outcome, self._outcome = self._outcome, None
        self.desk.actions[lanes] = training.step(np.column_stack([lanes, self.desk.observations[lanes]]), *outcome)

    def _update(self) -> None:
        desk, lanes = self.desk, self._lanes()
        if fault := find_fault(desk):
            raise self.refuse(fault)
        rewards = np.where(desk.observations == desk.idle, 0.0, desk.rewards)[lanes].astype(np.float32)
        self._outcome = rewards, (desk.next_observations[lanes] == desk.idle) & self.episodic


class SB3PPO(SB3Agent):
    algorithm = PPO


class SB3A2C(SB3Agent):
    algorithm = A2C


class SB3DQN(SB3Agent):
    algorithm = DQN
