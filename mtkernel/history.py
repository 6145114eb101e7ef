"""What the players have done and earned, as features from which a network can learn.

Environments show these features with `observe`, and a frozen policy works them out from the same code.
"""

from typing import NamedTuple

import numpy as np

from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import by_eights, kernel, unsigned

OBSERVE = ("last", "own-statistics", "statistics")
_LAST, _OWN, _ALL = range(len(OBSERVE))
_FEATURES_OF_AN_ACTION = 1, 2, 4


class History(NamedTuple):
    """The history of a batch of copies. A *trial* is the time on one instance: an episode, or an MDP's `episodes`."""

    kind: int  # a place in `OBSERVE`
    n_actions: int
    n_values: int  # how many numbers a player can observe, or 0
    size: int  # how many floats it observes, or 0
    shows_activity: bool
    horizon: int
    n_episodes: int  # of a trial
    past_episodes: Ints  # (copy,) of this trial
    trail: Ints  # (copy, player, round) each action of an MDP's episode, or else the last, as 1 + its place in `sums`
    last_rewards: Floats  # (copy, player)
    sums: Floats  # (copy, player or all players, pulls or reward, observation × action)

    @property
    def n_features(self) -> int:
        """The length of one player's features."""
        of_actions = self.n_actions * _FEATURES_OF_AN_ACTION[self.kind] + (self.kind == _LAST)
        return of_actions + 1 + self.shows_activity + self.n_values + self.size


def new_history(
    observe: str,
    copies: int,
    n_players: int,
    n_actions: int,
    horizon: int,
    *,
    episodes: int | None = None,
    n_observations: int = 0,
    observation_size: int = 0,
    shows_activity: bool = False,
) -> History:
    """The history before any pull. `episodes` is an episodic problem's budget."""
    kind = OBSERVE.index(checks.one_of("observe", observe, OBSERVE))
    if kind != _LAST and observation_size:
        raise ValueError(f'observe="{observe}" counts pulls by action, which ignores the contexts. Use "last".')
    cells, span = (kind != _LAST) * max(n_observations, 1) * n_actions, horizon if episodes and kind != _LAST else 1
    width = max(cells, span, n_actions + n_observations + observation_size)
    checks.within_limit("copies × players × the size of a player's history", copies * n_players * width)
    sizes = kind, n_actions, n_observations, observation_size, shows_activity, horizon, episodes or 1
    return History(
        *sizes,
        past_episodes=np.zeros(copies, np.int64),
        trail=np.zeros((copies, n_players, span), np.int64),
        last_rewards=np.zeros((copies, n_players)),
        sums=np.zeros((copies, n_players + 1, 2, cells)),
    )


def forget(history: History, copies: np.ndarray) -> None:
    """Begin a new trial in these copies."""
    history.trail[copies], history.last_rewards[copies], history.sums[copies] = 0, 0.0, 0.0


def begin_episode(history: History, copies: np.ndarray, past_episodes: Ints | int) -> None:
    """Begin an episode in these copies. A round in which a player is idle must not keep an earlier episode's action."""
    history.past_episodes[copies] = past_episodes
    if history.trail.shape[2] > 1:
        history.trail[copies] = 0


@kernel
def note_action(
    history: History | None, observations: np.ndarray, copy: int, player: int, action: int, clock: int
) -> None:
    """Record an action, while `observations` (copy, player, ...) still holds what led to it."""
    if history is not None:
        place = _observed(history, observations, copy, player) * history.n_actions + action
        history.trail[copy, player, clock if history.trail.shape[2] > 1 else 0] = 1 + place
        history.last_rewards[copy, player] = 0.0


@kernel
def note_reward(history: History | None, copy: int, player: int, action: int, reward: float, clock: int) -> None:
    """Record a reward when it is paid. In an MDP it counts for all the player's actions of the episode so far."""
    if history is not None:
        history.last_rewards[copy, player] += reward
        sums, span = history.sums[copy], history.trail.shape[2]
        newest = clock if span > 1 else 0
        for round_ in range(newest + 1 if history.kind != _LAST else 0):
            place = history.trail[copy, player, round_] - 1 if history.n_values or span > 1 else action
            if place < 0:  # The player was idle.
                continue
            for row in (np.int64(player), len(sums) - 1):
                sums[row, 0, place] += round_ == newest
                sums[row, 1, place] += reward / (span - round_)


@kernel
def write_features(
    history: History, observations: np.ndarray, copy: int, player: int, clock: int, is_active: bool, out: np.ndarray
) -> None:
    """Fill one player's features: those of each action first, then the time, and then what the problem shows."""
    n_actions, seen = history.n_actions, _observed(history, observations, copy, player)
    if history.kind == _LAST:
        last = history.trail[copy, player, 0]
        _one_hot(out, 0, n_actions, (last - 1) % n_actions if last else -1)
        out[n_actions], end = history.last_rewards[copy, player], n_actions + 1
    else:
        own, everyone = history.sums[copy, player], history.sums[copy, history.sums.shape[1] - 1]
        first, end = unsigned(seen * n_actions), n_actions * (4 if history.kind == _ALL else 2)
        # Each kind has a loop without branches, in which the compiler works on several actions at once.
        for action in by_eights(n_actions if history.kind == _OWN else 0):
            out[2 * action], out[2 * action + 1] = _statistics(own[0, first + action], own[1, first + action])
        for action in by_eights(n_actions if history.kind == _ALL else 0):
            pulls, earned = own[0, first + action], own[1, first + action]
            others = _statistics(everyone[0, first + action] - pulls, everyone[1, first + action] - earned)
            out[4 * action], out[4 * action + 1] = _statistics(pulls, earned)
            out[4 * action + 2], out[4 * action + 3] = others
    out[end] = (history.past_episodes[copy] + clock / history.horizon) / history.n_episodes
    if history.shows_activity:
        end += 1
        out[end] = is_active
    _one_hot(out, end + 1, history.n_values, seen)
    first = (copy * observations.shape[1] + player) * history.size
    for column in range(history.size):
        out[end + 1 + column] = observations.flat[first + column]


@kernel
def _observed(history: History, observations: np.ndarray, copy: int, player: int) -> int:
    return int(observations.flat[copy * observations.shape[1] + player]) if history.n_values else 0


@kernel
def _statistics(pulls: float, earned: float) -> tuple[np.float32, np.float32]:
    """The posterior mean under a uniform prior and 1/√(n + 1) exist before the first pull, and stay in [0, 1]."""
    return np.float32(earned + 1.0) / np.float32(pulls + 2.0), np.float32(1.0) / np.sqrt(np.float32(pulls + 1.0))


@kernel
def _one_hot(out: np.ndarray, start: int, count: int, chosen: int) -> None:
    for place in range(count):
        out[start + place] = place == chosen
