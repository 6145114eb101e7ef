"""The base of the learners whose arms have features."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mtagents.core.learner import Learner, log_horizon
from mtagents.core.team import Observed
from mtkernel import checks, limits
from mtkernel.arrays import Floats

MAX_MATRIX_CELLS = 20_000_000  # players × (dim + 1)²
USUAL_NOISE = 0.5  # This stands in where the environment names no noise level. It bounds that of Bernoulli rewards.


class ContextualLearner(Learner):
    """A compiled learner for `n_players`, who each see `n_arms` rows of `dim` features."""

    off_policy = learns_from_pulled_row = True
    largest_feature = limits.MAX_MAGNITUDE

    def __init__(self, n_players: int, n_arms: int, dim: int) -> None:
        self.dim = checks.whole("dim", dim, 1, limits.MAX_DIM)
        n_players, n_arms = checks.whole("n_players", n_players), checks.whole("n_arms", n_arms)
        checks.within_limit("n_players × (dim + 1)²", n_players * (self.dim + 1) ** 2, MAX_MATRIX_CELLS)
        checks.within_limit("n_players × n_arms × dim", n_players * n_arms * self.dim)
        rewards = -(limits.MAX_MAGNITUDE**3), limits.MAX_MAGNITUDE**3
        super().__init__(n_players, n_arms, Observed(shape=(n_arms, self.dim)), rewards)

    def estimates(self) -> Floats:
        """The θ on which each player would act now, as a new players × dim array."""
        raise NotImplementedError

    def _observations(self, name: str, values: ArrayLike | None, count: int) -> np.ndarray:
        if values is None and name == "next_observations":  # No contextual learner looks at them.
            return np.zeros((count, self.n_actions * self.dim))
        return super()._observations(name, values, count)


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
