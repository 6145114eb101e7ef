"""Posterior sampling (Osband, Russo and Van Roy, 2013), by each player alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtagents.core.learner import new_stream
from mtagents.core.protocol import Round
from mtagents.mdp.experience import NO_EDGE, Experience, MDPLearner, follow_plans, remember
from mtagents.mdp.renewal import Renewal, new_renewal, note_growth, renews
from mtkernel import checks
from mtkernel.arrays import Floats, Streams
from mtkernel.jit import kernel
from mtkernel.random import below, beta, gamma


class PSRLState(NamedTuple):
    """The state of `IndPSRL`."""

    experience: Experience
    renewal: Renewal
    values: Floats  # (state,) scratch
    stream: Streams
    sharpness: float
    unseen: float  # the prior's pseudo-count for successors not seen yet

    def act(self, round_: Round) -> None:
        follow_plans(self, round_)

    def update(self, round_: Round) -> bool:
        is_full = remember(self.experience, round_)
        note_growth(self.renewal, self.experience, round_)
        return is_full

    def plan(self, player: int, n_actions: int) -> None:
        if not renews(self.renewal, player):
            return
        starts = self.experience.layer_starts
        for layer in range(len(starts) - 2, -1, -1):
            for state in range(starts[layer], starts[layer + 1]):
                best, highest = 0, -1.0
                for action in range(n_actions):
                    value = _sample_value(self, player, state * n_actions + action, layer)
                    if value > highest:
                        best, highest = action, value
                self.experience.policy[player, state], self.values[state] = best, highest


@kernel
def _sample_value(state: PSRLState, player: int, pair: int, layer: int) -> float:
    experience, stream, sharpness = state.experience, state.stream, state.sharpness
    earned = experience.earned[player, pair]
    reward = beta(stream, 0, 1.0 + sharpness * earned, 1.0 + sharpness * (experience.visits[player, pair] - earned))
    starts = experience.layer_starts
    if layer + 2 == len(starts):
        return reward
    # One random state stands in for all the successors not seen yet, so cost follows the edges.
    total = gamma(stream, 0, state.unseen) + 1e-300
    future = total * state.values[starts[layer + 1] + below(stream, 0, starts[layer + 2] - starts[layer + 1])]
    edge = experience.first_edge[pair]
    while edge != NO_EDGE:
        count = experience.crossings[player, edge]
        if count > 0.0:
            mass = gamma(stream, 0, sharpness * count)
            total, future = total + mass, future + mass * state.values[experience.successors[edge]]
        edge = experience.next_edge[edge]
    return reward + future / total


class IndPSRL(MDPLearner):
    """Each player draws an MDP from its own posterior, and follows that MDP's optimal policy.

    Mean rewards have Beta posteriors, and transitions Dirichlet ones. `hold=1, sharpness=1` is the paper's rule.

    Args:
        n_players: The number of players.
        layer_sizes: The number of states in each layer.
        n_actions: The number of actions in each state.
        sharpness: How many times each observation counts. More explores less.
        unseen: The prior's pseudo-count for successors that have not been seen.
        hold: The most episodes that one draw serves. At 1, a player draws for every episode.
        seed: The seed of its draws.
    """

    def __init__(
        self,
        n_players: int,
        layer_sizes: Sequence[int],
        n_actions: int,
        *,
        sharpness: float = 2.15,
        unseen: float = 1.0,
        hold: int = 3,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, layer_sizes, n_actions)
        self.state = PSRLState(
            experience=self.new_experience(),
            renewal=new_renewal(self.n_players, hold),
            values=np.zeros(self.n_states),
            stream=new_stream(seed),
            sharpness=checks.positive("sharpness", sharpness),
            unseen=checks.positive("unseen", unseen),
        )

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Take back a snapshot. One from before `hold` existed goes on drawing for every episode."""
        if "renewal.plans" not in arrays:
            self.settings["hold"], self.state = 1, self.state._replace(renewal=new_renewal(self.n_players, 1))
        super().restore(arrays)
