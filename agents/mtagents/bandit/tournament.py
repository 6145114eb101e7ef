"""Keeps each player's arm with the largest value, as long as few values change at a time. Ties go to the lowest arm.

For K arms there are 2K nodes. Those from K on are the arms, and each node j below K holds the better of the nodes 2j
and 2j + 1. So node 1 is the winner. From left to right, the arms lie in rising order.
"""

from typing import NamedTuple

import numpy as np

from mtagents.bandit.counts import Order
from mtkernel.arrays import Floats
from mtkernel.jit import independent, kernel, signed, unsigned

ROOT = 1


class Tournament(NamedTuple):
    """The best arm under each node, and its value."""

    values: Floats  # (node, player)
    arms: np.ndarray
    first_leaf: int  # the node of arm 0


def new_tournament(n_players: int, n_arms: int, order: Order) -> Tournament:
    """Room for one. It holds nothing until every arm has been entered and its matches have been played."""
    shape = 2 * n_arms, n_players
    return Tournament(np.zeros(shape, order=order), np.zeros(shape, np.int32, order), 1 << (n_arms - 1).bit_length())


@kernel
def beats(value: float, arm: int, other_value: float, other_arm: int) -> bool:
    """Whether one value is larger than another, or equal and that of a lower arm."""
    return (value > other_value) | ((value == other_value) & (arm < other_arm))


@kernel
def leaf_of(tournament: Tournament, arm: int) -> int:
    """An arm's node."""
    node, n_nodes = tournament.first_leaf + arm, len(tournament.values)
    return unsigned(node if node < n_nodes else node - n_nodes // 2)


@kernel
def enter(tournament: Tournament, arm: int, player: int, value: float) -> None:
    """Set a value. Its matches must then be played again."""
    leaf = leaf_of(tournament, arm)
    tournament.values[leaf, player], tournament.arms[leaf, player] = value, arm


@kernel
def replay(tournament: Tournament, arm: int, player: int) -> None:
    """Play again one player's matches that depend on one arm."""
    node, best = leaf_of(tournament, arm), signed(arm)
    largest = tournament.values[node, player]
    while node > ROOT:
        value, rival = tournament.values[unsigned(node ^ 1), player], tournament.arms[unsigned(node ^ 1), player]
        best = rival if beats(value, rival, largest, best) else best
        node, largest = unsigned(node >> 1), max(largest, value)
        tournament.values[node, player], tournament.arms[node, player] = largest, best


@kernel
def replay_for_all(tournament: Tournament, arm: int) -> None:
    """The same for all players at once."""
    node = leaf_of(tournament, arm) >> 1
    while node >= ROOT:
        for player in independent(tournament.values.shape[1]):
            _play(tournament, unsigned(node), player)
        node >>= 1


@kernel
def play_all(tournament: Tournament, player: int) -> None:
    """Play all of one player's matches."""
    for node in range(len(tournament.values) // 2 - 1, 0, -1):
        _play(tournament, unsigned(node), player)


@kernel
def first_rival(tournament: Tournament, player: int, start: int, value: float, arm: int) -> int:
    """The first arm from `start` on that beats this value of this arm, or else the number of arms."""
    values, arms, n_arms = tournament.values, tournament.arms, len(tournament.values) // 2
    if start >= n_arms:
        return n_arms
    node = signed(leaf_of(tournament, start))
    while not beats(values[unsigned(node), player], arms[unsigned(node), player], value, arm):
        while node & 1:  # Climb to the nearest node that has a sibling on its right.
            node >>= 1
        if node == 0:
            return n_arms
        node += 1
    while node < n_arms:
        left = unsigned(2 * node)
        node = 2 * node + (not beats(values[left, player], arms[left, player], value, arm))
    return arms[unsigned(node), player]


@kernel
def _play(tournament: Tournament, node: int, player: int) -> None:
    values, arms, left, right = tournament.values, tournament.arms, unsigned(2 * node), unsigned(2 * node + 1)
    left_arm, right_arm = arms[left, player], arms[right, player]
    arms[node, player] = right_arm if values[right, player] > values[left, player] else left_arm
    values[node, player] = max(values[left, player], values[right, player])
