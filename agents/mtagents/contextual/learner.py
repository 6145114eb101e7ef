"""The base of the learners whose arms have features."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from mtagents.learner import Learner, log_horizon
from mtagents.protocol import BAD_OBSERVATION
from mtagents.team import Observed
from mtkernel import checks, limits
from mtkernel.arrays import Floats
from mtkernel.jit import bind

MAX_MATRIX_CELLS = 20_000_000  # players × (dim + 1)²
_TEAM, _FLOAT, _INT = -1, np.dtype(np.float64), np.dtype(np.int64)
USUAL_NOISE = 0.5  # This stands in where the environment names no noise level. It bounds that of Bernoulli rewards.


class ContextualLearner(Learner):
    """A compiled learner for `n_players`, who each see `n_arms` rows of `dim` features."""

    def __init__(self, n_players: int, n_arms: int, dim: int) -> None:
        self.dim = checks.whole("dim", dim, 1, limits.MAX_DIM)
        n_players, n_arms = checks.whole("n_players", n_players), checks.whole("n_arms", n_arms)
        checks.within_limit("n_players × (dim + 1)²", n_players * (self.dim + 1) ** 2, MAX_MATRIX_CELLS)
        checks.within_limit("n_players × n_arms × dim", n_players * n_arms * self.dim)
        rewards = -(limits.MAX_MAGNITUDE**3), limits.MAX_MAGNITUDE**3
        super().__init__(n_players, n_arms, Observed(shape=(n_arms, self.dim)), rewards)
        self._shape = self.round.observations.shape

    def estimates(self) -> Floats:
        """The θ on which each player would act now, as a new players × dim array."""
        raise NotImplementedError

    def act(self, observation: Any) -> Any:
        """The players' actions, in the observation's form. A dict may name only some of the players."""
        if not (type(observation) is ndarray and observation.dtype is _FLOAT and observation.shape == self._shape):
            return super().act(observation)
        self.round.observations[...] = observation
        self._marks.fill(1)
        if report := self._act_kernel(_TEAM):
            self.handle(report)
        return self.round.actions.copy()

    def update(self, observation: Any, action: Any, rewards: Any, next_observation: Any) -> None:
        """Learn from one step. `rewards` has an entry a player: `info["rewards"]`, or PettingZoo's dict."""
        round_ = self.round
        # With few players, reading the input is most of a step's time. So the team view's own arrays go straight in.
        if not (
            type(observation) is type(next_observation) is type(action) is type(rewards) is ndarray
            and observation.dtype is next_observation.dtype is rewards.dtype is _FLOAT
            and action.dtype is _INT
            and observation.shape == next_observation.shape == self._shape
            and action.shape == rewards.shape == (self.n_players,)
        ):
            super().update(observation, action, rewards, next_observation)
            return
        round_.observations[...], round_.next_observations[...] = observation, next_observation
        round_.actions[...], round_.rewards[...] = action, rewards
        self._marks.fill(1)
        if report := self._update_kernel(_TEAM):
            self.handle(report)

    def overrides(self, name: str) -> bool:
        """Whether Python code has replaced this method. This class's own only read the usual input faster."""
        return getattr(getattr(self, name), "__func__", None) is not getattr(ContextualLearner, name)

    def handle(self, report: int) -> None:
        """Run the upkeep that a kernel asked for, or raise the fault that it found."""
        if report == BAD_OBSERVATION:
            raise ValueError(
                f"Features must be finite, and within ±{limits.MAX_MAGNITUDE:g}. Fill in missing values such as NaN, "
                "and rescale large ones."
            )
        super().handle(report)

    def _bind(self, function: Callable[..., int]) -> Callable[[int], int]:
        bounds = -limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE, -limits.MAX_MAGNITUDE
        return bind(function, self.state, self.round, self._marks, self._idle_mark, bounds, then=(0,))

    def _read_turn(self, observation: Any, buffer: np.ndarray) -> int:
        player = super()._read_turn(observation, buffer)
        self._check_features(buffer[player])
        return player

    def _observations(self, name: str, values: ArrayLike | None, count: int) -> np.ndarray:
        if values is None and name == "next_observations":  # No contextual learner looks at them.
            return np.zeros((count, self.n_actions * self.dim))
        self._check_features(rows := super()._observations(name, values, count))
        return rows

    def _check_features(self, features: Floats) -> None:
        if abs(features).max(initial=0.0) > limits.MAX_MAGNITUDE:
            self.handle(BAD_OBSERVATION)


def checked_length(theta_length: float) -> float:
    """The length that θ is taken to have, if products with it stay finite."""
    return checks.real("theta_length", theta_length, 1 / limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE)


def ridge_and_error(ridge: float | None, noise: float, theta_length: float, dim: int) -> tuple[float, float]:
    """The ridge or its default, and about how far xᵀθ̂ errs from noise and shrinking, in units of √(xᵀA⁻¹x)."""
    length, most = checked_length(theta_length), limits.MAX_MAGNITUDE
    ridge = length**-2 if ridge is None else checks.real("ridge", ridge, most**-2, most**2)
    return ridge, math.sqrt(checks.real("noise", noise, 0.0, most) ** 2 + 0.75 * ridge * length**2 / dim)


def linucb_width(alpha: float | None, error: float, horizon: int) -> float:
    """LinUCB's α as it was given, or else its default."""
    usual = 0.7 * error * math.sqrt(log_horizon(horizon))
    return usual if alpha is None else checks.real("alpha", alpha)
