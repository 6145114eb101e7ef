"""UCBVI (Azar, Osband and Munos, 2017), each player alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtagents.core.protocol import Round
from mtagents.mdp.experience import NO_EDGE, Experience, MDPLearner, beats, follow_plans, remember
from mtkernel import checks
from mtkernel.arrays import Floats


class UCBVIState(NamedTuple):
    """The state of `IndUCBVI`."""

    experience: Experience
    values: Floats  # (state,) scratch
    scale: float
    lower_order: float

    def act(self, round_: Round) -> None:
        follow_plans(self, round_)

    def update(self, round_: Round) -> bool:
        return remember(self.experience, round_)

    def plan(self, player: int, n_actions: int) -> None:
        experience = self.experience
        horizon = len(experience.layer_starts) - 1
        for layer in range(horizon - 1, -1, -1):
            most = float(horizon - layer)
            for state in range(experience.layer_starts[layer], experience.layer_starts[layer + 1]):
                best, highest, fewest = 0, -1.0, 0.0
                for action in range(n_actions):
                    pair = state * n_actions + action
                    visits, total = experience.visits[player, pair], experience.earned[player, pair]
                    edge = experience.first_edge[pair]
                    while edge != NO_EDGE:
                        total += experience.crossings[player, edge] * self.values[experience.successors[edge]]
                        edge = experience.next_edge[edge]
                    bonus = self.scale * math.sqrt(visits) + self.lower_order * most
                    value = min(most, (total + bonus) / visits) if visits > 0.0 else most
                    if beats(value, visits, highest, fewest):
                        best, highest, fewest = action, value, visits
                experience.policy[player, state], self.values[state] = best, highest


class IndUCBVI(MDPLearner):
    """UCBVI (Azar, Osband and Munos, 2017), each player alone.

    A player plans with the bonus `bonus_scale` / √n + `lower_order` × (steps left) / n, where n counts its visits.
    """

    def __init__(
        self,
        n_players: int,
        layer_sizes: Sequence[int],
        n_actions: int,
        *,
        bonus_scale: float = 0.5,
        lower_order: float = 0.5,
    ) -> None:
        super().__init__(n_players, layer_sizes, n_actions)
        scales = checks.real("bonus_scale", bonus_scale), checks.real("lower_order", lower_order)
        self.state = UCBVIState(self.new_experience(), np.zeros(self.n_states), *scales)
