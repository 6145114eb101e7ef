"""LinUCB and linear Thompson sampling, each player alone."""

from typing import NamedTuple

from mtagents.contextual.choice import optimistic_arm, sampled_arm
from mtagents.contextual.learner import USUAL_NOISE, ContextualLearner, linucb_width, ridge_and_error
from mtagents.contextual.regression import (
    Regressions,
    counts_waiting,
    load_event,
    new_regressions,
    observe,
)
from mtagents.core.learner import new_stream
from mtagents.core.protocol import Round, active_players
from mtkernel import checks
from mtkernel.arrays import Floats, Streams
from mtkernel.jit import kernel


@kernel
def _learn_alone(fits: Regressions, round_: Round) -> bool:
    for player in active_players(round_):
        load_event(fits.row, round_, player)
        observe(fits, player, 1.0)
    return False


@counts_waiting
class LinUCBState(NamedTuple):
    """The state of `IndLinUCB`."""

    fits: Regressions
    alpha: float

    def act(self, round_: Round) -> None:
        for player in active_players(round_):
            round_.actions[player] = optimistic_arm(self.fits, player, round_.observations[player], self.alpha)

    def update(self, round_: Round) -> bool:
        return _learn_alone(self.fits, round_)


@counts_waiting
class LinTSState(NamedTuple):
    """The state of `IndLinTS`."""

    fits: Regressions
    scale: float
    stream: Streams

    def act(self, round_: Round) -> None:
        for player in active_players(round_):
            features, mean = round_.observations[player], self.fits.estimates[player]
            round_.actions[player] = sampled_arm(self.fits, player, features, mean, self.scale, self.stream)

    def update(self, round_: Round) -> bool:
        return _learn_alone(self.fits, round_)


class IndLinUCB(ContextualLearner):
    """LinUCB (Li, Chu, Langford and Schapire, 2010), each player alone.

    With A = ridge × I + Σ xxᵀ and θ̂ = A⁻¹ Σ rx over its own pulls, a player pulls the first arm with the largest
    xᵀθ̂ + α √(xᵀA⁻¹x).

    Args:
        n_players: The number of players.
        n_arms: The number of arms on offer.
        dim: The number of features.
        horizon: The number of rounds, T. It only sets the default α.
        noise: The standard deviation σ of a reward. It only sets the default α.
        alpha: The width α.
        ridge: The penalty on ‖θ‖², by default 1 / `theta_length`².
        theta_length: Roughly ‖θ‖. It only sets defaults.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        dim: int,
        horizon: int = 1000,
        noise: float = USUAL_NOISE,
        *,
        alpha: float | None = None,
        ridge: float | None = None,
        theta_length: float = 1.0,
    ) -> None:
        super().__init__(n_players, n_arms, dim)
        ridge, error = ridge_and_error(ridge, noise, theta_length, self.dim)
        fits = new_regressions(self.n_players, self.dim, ridge, self.n_actions)
        self.state = LinUCBState(fits, linucb_width(alpha, error, horizon))

    def estimates(self) -> Floats:
        """Each player's ridge estimate, as a new players × dim array."""
        return self.state.fits.estimates.copy()


class IndLinTS(ContextualLearner):
    """Linear Thompson sampling (Agrawal and Goyal, 2013), each player alone.

    With A and θ̂ as in `IndLinUCB`, a player pulls the best arm for a draw from N(θ̂, v²A⁻¹).

    Args:
        n_players: The number of players.
        n_arms: The number of arms on offer.
        dim: The number of features.
        noise: The standard deviation σ of a reward. It only sets the default v.
        scale: The scale v.
        ridge: The penalty on ‖θ‖², by default 1 / `theta_length`².
        theta_length: Roughly ‖θ‖. It only sets defaults.
        seed: The seed of the draws.
    """

    def __init__(
        self,
        n_players: int,
        n_arms: int,
        dim: int,
        noise: float = USUAL_NOISE,
        *,
        scale: float | None = None,
        ridge: float | None = None,
        theta_length: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, n_arms, dim)
        ridge, error = ridge_and_error(ridge, noise, theta_length, self.dim)
        fits = new_regressions(self.n_players, self.dim, ridge, self.n_actions)
        usual = 0.6 * error
        self.state = LinTSState(fits, usual if scale is None else checks.real("scale", scale), new_stream(seed))

    def estimates(self) -> Floats:
        """Each player's ridge estimate, as a new players × dim array."""
        return self.state.fits.estimates.copy()
