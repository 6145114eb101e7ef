"""Multi-task-Euler (Wang, 2024, Algorithm 3), and the individual and naive learners that it contains."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtagents.core.protocol import Round, active_players
from mtagents.mdp.experience import NO_EDGE, Experience, MDPLearner, beats, follow_plans, pair_of, remember
from mtkernel import checks
from mtkernel.arrays import Floats
from mtkernel.jit import kernel

BONUS_SCALE = 0.007


class EulerState(NamedTuple):
    """The state of the Euler learners: upper and lower bounds on the optimal values."""

    experience: Experience
    estimates: Floats  # (player + 1, pair, 4): 1/n, the mean reward, √(L(n)/n) and L(n)/n
    upper_q: Floats  # (player, pair)
    lower_q: Floats
    upper: Floats  # (state,) scratch
    lower: Floats
    epsilon: float
    scale: float
    union: float  # MSA/δ, so that L(n) = ln(union × n)
    shares: bool

    def act(self, round_: Round) -> None:
        follow_plans(self, round_)

    def update(self, round_: Round) -> bool:
        is_full = remember(self.experience, round_)
        for player in active_players(round_):
            _estimate(self, player, pair_of(round_, player))
            if self.shares:
                _estimate(self, len(round_.actions), pair_of(round_, player))
        return is_full

    def plan(self, player: int, n_actions: int) -> None:
        experience, everyone = self.experience, len(self.upper_q)
        horizon = len(experience.layer_starts) - 1
        for layer in range(horizon - 1, -1, -1):
            for state in range(experience.layer_starts[layer], experience.layer_starts[layer + 1]):
                best, highest, fewest = 0, -1.0, 0.0
                for action in range(n_actions):
                    pair = state * n_actions + action
                    upper, lower = _bounds(self, player, pair, 0.0, float(horizon - layer), 0.0)
                    if self.shares:
                        upper, lower = _bounds(self, everyone, pair, self.epsilon, upper, lower)
                    self.upper_q[player, pair], self.lower_q[player, pair] = upper, lower
                    if beats(upper, experience.visits[player, pair], highest, fewest):
                        best, highest, fewest = action, upper, experience.visits[player, pair]
                experience.policy[player, state] = best
                self.upper[state], self.lower[state] = highest, self.lower_q[player, state * n_actions + best]


@kernel
def _estimate(state: EulerState, row: int, pair: int) -> None:
    visits, estimates = state.experience.visits[row, pair], state.estimates[row, pair]
    rate = math.log(state.union * visits) / visits
    estimates[0], estimates[1] = 1.0 / visits, state.experience.earned[row, pair] / visits
    estimates[2], estimates[3] = math.sqrt(rate), rate


@kernel
def _bounds(state: EulerState, row: int, pair: int, bias: float, upper: float, lower: float) -> tuple[float, float]:
    """Tighten the bounds on a pair's optimal value with one row's data, which may be off by `bias`."""
    experience, estimates = state.experience, state.estimates[row, pair]
    inverse, reward, root_rate, rate = estimates[0], estimates[1], estimates[2], estimates[3]
    if inverse == 0.0:
        return upper, lower
    high = low = variance = width = 0.0
    edge = experience.first_edge[pair]
    if edge != NO_EDGE:
        while edge != NO_EDGE:
            count, following = experience.crossings[row, edge], experience.successors[edge]
            above, below = state.upper[following], state.lower[following]
            high += count * above
            low += count * below
            variance += count * above * above
            width += count * (above - below) * (above - below)
            edge = experience.next_edge[edge]
        high, low = high * inverse, low * inverse
        variance, width = math.sqrt(max(variance * inverse - high * high, 0.0)), math.sqrt(width * inverse)
    horizon, n_states = float(len(experience.layer_starts) - 1), float(len(state.upper))
    for_reward = min(1.0, bias + state.scale * root_rate)
    for_transition = min(horizon, 2.0 * bias + state.scale * ((variance + width) * root_rate + horizon * rate))
    for_optimism = bias + state.scale * (math.sqrt(n_states) * width * root_rate + horizon * n_states * rate)
    bonus = for_reward + for_transition + for_optimism
    return min(upper, reward + high + bonus), max(lower, reward + low - bonus)


class MultiTaskEuler(MDPLearner):
    """Optimism within both a player's own bounds and the pooled ones, which `epsilon` widens (Wang, 2024, Algorithm 3).

    `bonus_scale` is the constant that the paper's Θ hides. At 1 the bounds hold with probability 1 − `delta`, but
    learning is very slow. `layer_sizes` gives the number of states in each layer.
    """

    shares = True

    def __init__(
        self,
        n_players: int,
        layer_sizes: Sequence[int],
        n_actions: int,
        epsilon: float,
        *,
        bonus_scale: float = BONUS_SCALE,
        delta: float = 0.1,
    ) -> None:
        super().__init__(n_players, layer_sizes, n_actions)
        self.state = EulerState(
            experience=self.new_experience(),
            estimates=np.zeros((self.n_players + 1, self.n_pairs, 4)),
            upper_q=np.zeros((self.n_players, self.n_pairs)),
            lower_q=np.zeros((self.n_players, self.n_pairs)),
            upper=np.zeros(self.n_states),
            lower=np.zeros(self.n_states),
            epsilon=checks.real("epsilon", epsilon),
            scale=checks.positive("bonus_scale", bonus_scale),
            union=self.n_players * self.n_pairs / checks.positive("delta", delta, 1.0),
            shares=self.shares,
        )

    def q_bounds(self) -> tuple[Floats, Floats]:
        """The latest plan's lower and upper bounds on Q*, by player, state and action."""
        shape = self.n_players, self.n_states, self.n_actions
        return self.state.lower_q.reshape(shape).copy(), self.state.upper_q.reshape(shape).copy()


class NaiveEuler(MultiTaskEuler):
    """`MultiTaskEuler` at ε = 0. It trusts the pooled data as if the players were the same."""

    def __init__(
        self,
        n_players: int,
        layer_sizes: Sequence[int],
        n_actions: int,
        *,
        bonus_scale: float = BONUS_SCALE,
        delta: float = 0.1,
    ) -> None:
        super().__init__(n_players, layer_sizes, n_actions, 0.0, bonus_scale=bonus_scale, delta=delta)


class IndEuler(NaiveEuler):
    """`MultiTaskEuler` with each player's own bounds alone: Strong-Euler (Simchowitz and Jamieson, 2019)."""

    shares = False
