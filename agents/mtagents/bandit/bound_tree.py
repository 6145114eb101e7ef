"""A tournament among blocks of arms for all players at once, because one pull changes an arm's bound for everyone.

Node j stands above the nodes 2j and 2j + 1, and the second half of the nodes are the blocks. The players lie side by
side, so a match is one loop that the compiler vectorises.
"""

from typing import NamedTuple

import numpy as np

from mtkernel.arrays import Flags, Floats, Ints
from mtkernel.jit import kernel

BLOCK = 12  # arms, which a scan takes in three groups of four


class BoundTree(NamedTuple):
    """Each player's largest bound under each node, and the first arm that has it."""

    highest: Floats  # (node, player)
    arms: Ints
    fresh: Flags  # (node,) If a node is up to date, so are all below it.


def new_tree(shape: tuple[int, int]) -> BoundTree:
    """A tree in which no node is up to date."""
    n_players, n_arms = shape
    n_nodes = 2 << ((n_arms - 1) // BLOCK).bit_length()
    return BoundTree(np.zeros((n_nodes, n_players)), np.zeros((n_nodes, n_players), np.int64), np.zeros(n_nodes, bool))


@kernel
def outdate(tree: BoundTree, first: int, last: int) -> None:
    """Mark the nodes above the arms from `first` to `last`, which may lie one past the end."""
    half = len(tree.fresh) // 2
    for block in range(first // BLOCK, min(last // BLOCK + 1, half)):
        node = half + block
        while tree.fresh[node]:  # Node 0 never is.
            tree.fresh[node] = False
            node //= 2


@kernel
def merge(tree: BoundTree, node: int) -> None:
    """Work out a node from the two below it."""
    left, right, highest = tree.highest[2 * node], tree.highest[2 * node + 1], tree.highest[node]
    left_arms, right_arms, arms = tree.arms[2 * node], tree.arms[2 * node + 1], tree.arms[node]
    for player in range(len(arms)):
        arms[player] = left_arms[player] + (right[player] > left[player]) * (right_arms[player] - left_arms[player])
        highest[player] = max(left[player], right[player])
