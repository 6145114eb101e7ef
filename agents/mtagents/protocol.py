"""How compiled code talks to a learner.

A learner's *state* is a NamedTuple of arrays with the two methods declared below. Everything that the
protocol reveals passes through a `Desk`, so a learner cannot see more in the compiled loop than outside it.
"""

from typing import Any, NamedTuple

from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel, method
from mtkernel.scans import all_within

FINE, NEEDS_UPKEEP, BAD_OBSERVATION, BAD_ACTION, BAD_REWARD = range(5)


class Desk(NamedTuple):
    """One round, with an entry a player."""

    observations: Ints
    actions: Ints
    rewards: Floats
    next_observations: Ints
    idle: int  # the observation of a player who does not act
    n_observations: int
    n_actions: int
    lowest_reward: float
    highest_reward: float


@method
def act(state: Any, desk: Desk) -> None:
    """Write each active player's action."""


@method
def update(state: Any, desk: Desk) -> Any:
    """Learn from the active players' round. Returns True if the learner's `upkeep` is due."""


@kernel
def is_active(desk: Desk, player: int) -> bool:
    return desk.observations[player] != desk.idle


@kernel
def decide(state: Any, desk: Desk) -> int:
    if not all_within(desk.observations, 0, desk.n_observations - 1):
        return BAD_OBSERVATION
    for player in range(len(desk.actions)):
        desk.actions[player] = 0
    act(state, desk)
    return FINE


@kernel
def find_fault(desk: Desk) -> int:
    last = desk.n_observations - 1
    if not (all_within(desk.observations, 0, last) and all_within(desk.next_observations, 0, last)):
        return BAD_OBSERVATION
    for player in range(len(desk.actions)):
        if is_active(desk, player):
            if not 0 <= desk.actions[player] < desk.n_actions:
                return BAD_ACTION
            if not desk.lowest_reward <= desk.rewards[player] <= desk.highest_reward:
                return BAD_REWARD
    return FINE


@kernel
def learn(state: Any, desk: Desk) -> int:
    """Update the state, or leave it as it was and say what is wrong."""
    fault = find_fault(desk)
    if fault != FINE:
        return fault
    return NEEDS_UPKEEP if update(state, desk) else FINE


@kernel
def seat_alone(desk: Desk, player: int, seen: int) -> None:
    """In a turns view each move is a round in which one player is active."""
    for other in range(len(desk.observations)):
        desk.observations[other] = desk.next_observations[other] = desk.idle
    desk.observations[player] = seen


@kernel
def decide_turn(state: Any, desk: Desk, player: int, seen: int) -> int:
    seat_alone(desk, player, seen)
    act(state, desk)
    return desk.actions[player] if is_active(desk, player) else 0


@kernel
def note_turn(desk: Desk, player: int, seen: int, action: int, reward: float, next_player: int, next_seen: int) -> None:
    seat_alone(desk, player, seen)
    desk.actions[player], desk.rewards[player] = action, reward
    if next_player == player:
        desk.next_observations[player] = next_seen


@kernel
def learn_turn(
    state: Any, desk: Desk, player: int, seen: int, action: int, reward: float, next_player: int, next_seen: int
) -> int:
    note_turn(desk, player, seen, action, reward, next_player, next_seen)
    return learn(state, desk)
