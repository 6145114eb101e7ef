"""The state of play, and the kernels that run a round or a turn of any problem.

A *world* is a problem's NamedTuple of arrays. It has a `table` and the four methods declared below, and
holds a batch of copies of one instance; a single environment is a batch of one.
"""

from typing import Any, NamedTuple

import numpy as np

from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import kernel, method, unsigned
from mtkernel.random import beta, scramble, uniform

ACTION_CLASSES = ("optimal", "near_optimal", "subpar")
OPTIMAL, NEAR_OPTIMAL, SUBPAR = range(3)
NOBODY = -1


class Table(NamedTuple):
    observations: Ints  # (copy, player)
    streams: Streams  # (copy, player + 1): a stream a player makes all views agree; the last is the world's
    clock: Ints  # (copy,) rounds into the episode
    spent: Ints  # (copy,) budget used since seeding: rounds of a bandit, episodes of an MDP
    turn: Ints  # (copy,) who moves next in a turns view
    last_actions: Ints  # (copy, player) for rendering; without that it has no columns
    last_gaps: Floats  # (player,) in the latest round
    pulls: Ints  # (player, action class) since seeding, over all copies
    regret: Floats  # (player, action class)
    idle: int  # the observation of a player who does not act
    n_actions: int


def new_table(copies: int, n_players: int, n_actions: int, idle: int, renders: bool) -> Table:
    return Table(
        observations=np.zeros((copies, n_players), np.int64),
        streams=np.zeros((copies, n_players + 1), np.uint64),
        clock=np.zeros(copies, np.int64),
        spent=np.zeros(copies, np.int64),
        turn=np.zeros(copies, np.int64),
        last_actions=np.full((copies, n_players * renders), NOBODY, np.int64),
        last_gaps=np.zeros(n_players),
        pulls=np.zeros((n_players, len(ACTION_CLASSES)), np.int64),
        regret=np.zeros((n_players, len(ACTION_CLASSES))),
        idle=idle,
        n_actions=n_actions,
    )


def action_classes(gaps: Floats, subpar: np.ndarray) -> np.ndarray:
    return np.where(gaps == 0, OPTIMAL, np.where(subpar, SUBPAR, NEAR_OPTIMAL)).astype(np.uint8)


@method
def begin(world: Any, copy: int) -> None:
    """Set the first observations of an episode."""


@method
def move(world: Any, copy: int, player: int, action: int) -> Any:
    """Take one player's action. Returns its reward, its gap and its class."""


@method
def advance(world: Any, copy: int) -> Any:
    """End the round. Returns whether the episode is over."""


@method
def next_turn(world: Any, copy: int, player: int) -> Any:
    """Who moves after this player, ending rounds as needed; NOBODY once the episode is over."""


@kernel
def draw_reward(streams: Streams, player: int, mean: float, concentration: float) -> float:
    """A Bernoulli draw at concentration 0, else a Beta draw with this mean."""
    if concentration == 0.0:
        return 1.0 if uniform(streams, player) < mean else 0.0
    if mean <= 0.0 or mean >= 1.0:
        return mean
    return beta(streams, player, concentration * mean, concentration * (1.0 - mean))


@kernel
def tick(table: Table, copy: int, horizon: int) -> bool:
    """Count a round of a problem whose budget is its horizon. Returns whether that was the last."""
    table.clock[copy] += 1
    table.spent[copy] += 1
    return table.clock[copy] >= horizon


@kernel
def first_acting(table: Table, copy: int, start: int) -> int:
    for player in range(start, table.observations.shape[1]):
        if table.observations[copy, player] != table.idle:
            return player
    return NOBODY


@kernel
def seed_copies(table: Table, copies: Ints, seeds: Streams) -> None:
    for place in range(len(copies)):
        copy, key = copies[place], scramble(seeds[place] ^ np.uint64(0x6D74656E7673))
        table.spent[copy] = 0
        for stream in range(table.streams.shape[1]):
            table.streams[copy, stream] = scramble(key + np.uint64(stream))


@kernel
def start_episode(world: Any, copy: int, by_turns: bool) -> None:
    world.table.clock[copy] = 0
    for player in range(world.table.last_actions.shape[1]):
        world.table.last_actions[copy, player] = NOBODY
    begin(world, copy)
    if by_turns:
        world.table.turn[copy] = next_turn(world, copy, NOBODY)


@kernel
def play(world: Any, signed_copy: int, signed_player: int, signed_action: int) -> tuple[float, float]:
    # Unsigned indices spare every array access its test for a negative one.
    copy, player, action = unsigned(signed_copy), unsigned(signed_player), unsigned(signed_action)
    reward, gap, action_class = move(world, copy, player, action)
    if world.table.last_actions.shape[1]:
        world.table.last_actions[copy, player] = action
    world.table.pulls[player, action_class] += 1
    world.table.regret[player, action_class] += gap
    return reward, gap


@kernel
def play_round(world: Any, copy: int, actions: Ints, rewards: Floats) -> tuple[float, float, bool]:
    """Everyone who is active moves. Returns the summed reward and regret, and whether the episode ended."""
    total = regret = 0.0
    for player in range(len(actions)):
        reward = gap = 0.0
        if world.table.observations[copy, player] != world.table.idle:
            reward, gap = play(world, copy, player, actions[player])
        rewards[player], world.table.last_gaps[player] = reward, gap
        total += reward
        regret += gap
    return total, regret, advance(world, copy)


@kernel
def play_turn(world: Any, copy: int, action: int) -> tuple[float, float, bool]:
    """The player whose turn it is moves. Returns the reward and regret, and whether the episode ended."""
    player = world.table.turn[copy]
    if player == NOBODY:  # nobody is active in the whole episode
        return 0.0, 0.0, True
    reward, gap = play(world, copy, player, action)
    world.table.turn[copy] = next_turn(world, copy, player)
    return reward, gap, world.table.turn[copy] == NOBODY


@kernel
def whose_turn(table: Table, copy: int) -> tuple[int, int]:
    """The next player and what that player sees. After the last turn it names player 0."""
    player = max(table.turn[copy], 0)
    return player, table.observations[copy, player]
