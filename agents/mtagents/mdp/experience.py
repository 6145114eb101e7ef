"""What every MDP learner keeps: visits, rewards, the transitions seen so far, and its policy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtagents.core.learner import Learner
from mtagents.core.observed import Observed
from mtagents.core.protocol import LearnerState, Round, active_players
from mtagents.core.team import UNIT_RANGE
from mtagents.saving.snapshots import COUNT, Ranges
from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel, method

NO_EDGE = -1


class Experience(NamedTuple):
    """A *pair* is state × n_actions + action. The row after the last player's pools everyone.

    Each pair has a linked list of *edges*, the successors seen from it, so memory follows what exists.
    """

    layer_starts: Ints  # (layer + 1,)
    visits: Floats  # (player + 1, pair)
    reward_sums: Floats
    first_edge: Ints  # (pair,)
    next_edge: Ints  # (edge,)
    successors: Ints
    transition_counts: Floats  # (player + 1, edge)
    n_edges: Ints  # (1,)
    policy: Ints  # (player, state)
    values: Floats  # (state,) of the plan that is being made

    def unsaved(self) -> tuple[str, ...]:
        return "layer_starts", "values"

    def ranges(self) -> Ranges:
        n_states, edges = self.policy.shape[1], np.arange(len(self.next_edge))
        return {
            "visits": COUNT,
            "reward_sums": (0, self.visits),
            "transition_counts": COUNT,
            "n_edges": (0, len(edges)),
            "first_edge": (NO_EDGE, self.n_edges - 1),
            # An edge leads only to older ones, so no list is a circle.
            "next_edge": (NO_EDGE, np.where(edges < self.n_edges, edges - 1, 0)),
            "successors": (0, n_states - 1),
            "policy": (0, len(self.first_edge) // n_states - 1),
        }


@method
def plan(state: LearnerState, player: int, n_actions: int) -> None:
    """Write the player's policy for the coming episode."""


@kernel
def follow_plans(state: LearnerState, experience: Experience, round_: Round) -> None:
    """A player plans when its episode starts, so what others see meanwhile waits for the next one."""
    for player in active_players(round_):
        if round_.observations[player] < experience.layer_starts[1]:
            plan(state, player, round_.n_actions)
        round_.actions[player] = experience.policy[player, round_.observations[player]]


@kernel
def pair_of(round_: Round, player: int) -> int:
    """The number of the player's state and action in this round."""
    return round_.observations[player] * round_.n_actions + round_.actions[player]


@kernel
def record(experience: Experience, round_: Round) -> bool:
    """Count the round. Returns whether the next one could run out of edges."""
    everyone = len(round_.actions)
    for player in active_players(round_):
        pair, following = pair_of(round_, player), round_.next_observations[player]
        edge = NO_EDGE if following == experience.policy.shape[1] else _edge(experience, pair, following)
        for row in (np.int64(player), np.int64(everyone)):
            experience.visits[row, pair] += 1.0
            experience.reward_sums[row, pair] += round_.rewards[player]
            if edge != NO_EDGE:
                experience.transition_counts[row, edge] += 1.0
    return needs_room(experience)


@kernel
def needs_room(experience: Experience) -> bool:
    """Whether one more round could run out of edges."""
    n_players, n_states = experience.policy.shape
    return experience.n_edges[0] + min(n_players, len(experience.first_edge) * n_states) > len(experience.successors)


@kernel
def _edge(experience: Experience, pair: int, following: int) -> int:
    edge = experience.first_edge[pair]
    while edge != NO_EDGE and experience.successors[edge] != following:
        edge = experience.next_edge[edge]
    if edge == NO_EDGE:
        edge = experience.n_edges[0]
        experience.n_edges[0] += 1
        experience.successors[edge], experience.next_edge[edge] = following, experience.first_edge[pair]
        experience.first_edge[pair] = edge
    return edge


@kernel
def beats(value: float, visits: float, best: float, best_visits: float) -> bool:
    """Ties go to the less-tried action."""
    return (value > best) | ((value == best) & (visits < best_visits))


class MDPLearner(Learner):
    """The base of the MDP learners. States are numbered through the layers, as the environment shows them."""

    def __init__(self, n_players: int, layer_sizes: Sequence[int], n_actions: int) -> None:
        sizes = [checks.whole("Each of layer_sizes", size) for size in layer_sizes]
        self.horizon, self.n_states = checks.whole("The number of layers", len(sizes)), sum(sizes)
        super().__init__(n_players, n_actions, Observed.of(sizes), UNIT_RANGE)
        self.layer_sizes, self.n_pairs = tuple(sizes), self.n_states * self.n_actions

    @property
    def policy(self) -> Ints:
        """Each player's action in each state, for the episode that it is playing."""
        return self.state.experience.policy.copy()

    def new_experience(self) -> Experience:
        """The experience before any episode."""
        room = self.n_pairs + min(self.n_players, self.n_pairs * self.n_states)
        return Experience(
            layer_starts=np.cumsum([0, *self.layer_sizes], dtype=np.int64),
            visits=np.zeros((self.n_players + 1, self.n_pairs)),
            reward_sums=np.zeros((self.n_players + 1, self.n_pairs)),
            first_edge=np.full(self.n_pairs, NO_EDGE, np.int64),
            next_edge=np.zeros(room, np.int64),
            successors=np.zeros(room, np.int64),
            transition_counts=np.zeros((self.n_players + 1, room)),
            n_edges=np.zeros(1, np.int64),
            policy=np.zeros((self.n_players, self.n_states), np.int64),
            values=np.zeros(self.n_states),
        )

    def upkeep(self) -> None:
        """Make room for more edges, if they are running out."""
        if needs_room(self.state.experience):
            self._grow()

    def _grow(self) -> None:
        old = self.state.experience
        arrays = {name: getattr(old, name) for name in ("next_edge", "successors", "transition_counts")}
        doubled = {name: np.concatenate([array, np.zeros_like(array)], axis=-1) for name, array in arrays.items()}
        self.state = self.state._replace(experience=old._replace(**doubled))

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Take back a snapshot, which may have more edges than a new learner has room for."""
        while len(self.state.experience.successors) < len(arrays.get("experience.successors", ())):
            self._grow()
        super().restore(arrays)
        if needs_room(self.state.experience):
            self._grow()
