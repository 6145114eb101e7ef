"""The one policy under all contextual learners. It keeps their regressions, waiting pulls and exchanges.

A learner adds a *rule*: a NamedTuple with `choose_arm`, and with any of the other methods that are declared below.
Each method is handed the regressions on each player's own data and the pools, or None for what the learner lacks.
A rule learns from the pulled arm's features alone, so nothing else of a round need be kept for a late reward.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mtagents.contextual.factor import solve_all
from mtagents.contextual.pools import Pools, contribute, send_to_pools, view, viewed_estimates
from mtagents.contextual.regression import Regressions, observe, stop_waiting, wait
from mtagents.core.exchange import Exchange, finish_exchange, is_free, note_rewards, senders, start_round
from mtagents.core.learner import Learner
from mtagents.core.protocol import Round, active_players
from mtagents.core.team import Observed
from mtkernel import checks, limits
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel, method, rolled, unsigned

Rule: TypeAlias = tuple[object, ...]

MAX_MATRIX_CELLS = 20_000_000  # players × (dim + 1)²
USUAL_NOISE = 0.5  # This stands in where the environment names no noise level. It bounds that of Bernoulli rewards.


@method
def choose_arm(rule: Rule, own: Regressions | None, pools: Pools | None, player: int, features: Floats) -> int:
    """The row of `features` that the player pulls."""
    return -1


@method
def learn_reward(
    rule: Rule, own: Regressions | None, pools: Pools | None, player: int, x: Floats, reward: float
) -> None:
    """Learn from one pull. By default it is added to the player's own regression and to its pool."""
    if own is not None:
        observe(own, player, x, reward, 1.0)
    if pools is not None:
        contribute(pools, player, x, reward, 1.0)


@method
def send_data(rule: Rule, own: Regressions | None, pools: Pools | None, players: Ints) -> int:
    """In an exchange, make these players' data known to all. Returns how many numbers that takes."""
    return 0 if pools is None else send_to_pools(pools, players)


@method
def after_sharing(rule: Rule, own: Regressions | None, pools: Pools | None, player: int) -> None:
    """This follows once all know the player's rewards: after each round, or with `sync` after each exchange."""


@method
def needs_upkeep(rule: Rule) -> bool:
    """Whether the learner's `upkeep` is due."""
    return False


@rolled
class Policy(NamedTuple):
    """The state of a contextual learner."""

    rule: Rule
    own: Regressions | None = None  # a slot a player
    pools: Pools | None = None
    exchange: Exchange | None = None

    def act(self, round_: Round) -> None:
        _exchange_if_due(self, self.exchange, round_)
        for player in active_players(round_):
            round_.actions[player] = choose_arm(self.rule, self.own, self.pools, player, round_.observations[player])

    def update(self, round_: Round) -> bool:
        for player in active_players(round_):
            x = round_.observations[player, round_.actions[player]]
            learn_reward(self.rule, self.own, self.pools, player, x, round_.rewards[player])
        _share_if_free(self, self.exchange, round_)
        return needs_upkeep(self.rule)

    def count_waiting(self, round_: Round, change: float) -> None:
        for player in active_players(round_):
            _wait(self.own, self.pools, player, round_.observations[player, round_.actions[player]], change)

    def forget_waiting(self, round_: Round) -> None:
        _forget_waiting(self.own, self.pools)


@kernel
def _exchange_if_due(policy: Policy, exchange: Exchange | None, round_: Round) -> None:
    if exchange is None:
        return
    if start_round(exchange, round_):
        numbers = send_data(policy.rule, policy.own, policy.pools, senders(exchange))
        for player in senders(exchange):
            after_sharing(policy.rule, policy.own, policy.pools, unsigned(player))
        finish_exchange(exchange, numbers)


@kernel
def _share_if_free(policy: Policy, exchange: Exchange | None, round_: Round) -> None:
    if exchange is None:
        return
    note_rewards(exchange, round_, round_.observations.shape[2] + 1)
    if is_free(exchange):
        for player in active_players(round_):
            after_sharing(policy.rule, policy.own, policy.pools, player)


@kernel
def _wait(own: Regressions | None, pools: Pools | None, player: int, x: Floats, change: float) -> None:
    if own is not None:
        wait(own, player, x, change)
    if pools is not None and pools.has_arms:
        wait(pools.fits, view(pools, player), x, change)


@kernel
def _forget_waiting(own: Regressions | None, pools: Pools | None) -> None:
    if own is not None:
        for player in range(len(own.counts)):
            stop_waiting(own, player)
    if pools is not None:
        for slot in range(len(pools.fits.counts)):
            stop_waiting(pools.fits, slot)


class ContextualLearner(Learner):
    """A compiled learner for `n_players`, who each see `n_arms` rows of `dim` features. Its state is a `Policy`."""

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
        state = self.state
        return solve_all(state.own.factors) if state.pools is None else viewed_estimates(state.pools)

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
