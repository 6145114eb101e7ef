"""The players' actions and rewards so far, as features from which a network can learn.

Environments show these features with `observe`, and a frozen policy works them out from the same code.
"""

import math
from typing import NamedTuple

import numpy as np

from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import by_eights, kernel, unsigned

OBSERVE = ("last", "own-statistics", "statistics")
_LAST, _OWN, _ALL = range(len(OBSERVE))
_FEATURES_OF_AN_ACTION = 1, 2, 4


class Ridge(NamedTuple):
    """The statistics where players observe floats: ridge regressions of the reward on an action's inputs x.

    If the observation has a row for each action, that row is x, and all actions share one regression. Otherwise each
    action has its own, and x is the whole observation followed by 1.
    """

    by_rows: bool
    inverses: Floats  # (copy, player or all players, regression, input, input) V⁻¹, where V = I + Σ x xᵀ
    moments: Floats  # (copy, player or all players, regression, input) b = Σ reward × x
    pulled: Floats  # (copy, player, round, input) the x of each action in the history's `trail`
    scratch: Floats  # (x or V⁻¹x, input)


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
    ridge: Ridge | None

    @property
    def time_column(self) -> int:
        """The place of the time in one player's features. Those of the actions come before it."""
        return self.n_actions * _FEATURES_OF_AN_ACTION[self.kind] + (self.kind == _LAST)

    @property
    def n_features(self) -> int:
        """The length of one player's features."""
        return self.time_column + 1 + self.shows_activity + self.n_values + self.size * (self.kind == _LAST)


def new_history(
    observe: str,
    copies: int,
    n_players: int,
    n_actions: int,
    horizon: int,
    *,
    episodes: int | None = None,
    n_observations: int = 0,
    observation_shape: tuple[int, ...] | None = None,
    shows_activity: bool = False,
) -> History:
    """The history before any pull. `episodes` is an episodic problem's budget."""
    kind = OBSERVE.index(checks.one_of("observe", observe, OBSERVE))
    size = 0 if observation_shape is None else math.prod(observation_shape)
    cells, span = (kind != _LAST) * max(n_observations, 1) * n_actions, horizon if episodes and kind != _LAST else 1
    width = max(cells, span, n_actions + n_observations + size)
    checks.within_limit("copies × players × the size of a player's history", copies * n_players * width)
    ridge = None
    if kind != _LAST and observation_shape is not None:
        ridge = _new_ridge(copies, n_players, n_actions, span, observation_shape)
    sizes = kind, n_actions, n_observations, size, shows_activity, horizon, episodes or 1
    return History(
        *sizes,
        past_episodes=np.zeros(copies, np.int64),
        trail=np.zeros((copies, n_players, span), np.int64),
        last_rewards=np.zeros((copies, n_players)),
        sums=np.zeros((copies, n_players + 1, 2, cells)),
        ridge=ridge,
    )


def _new_ridge(copies: int, n_players: int, n_actions: int, span: int, shape: tuple[int, ...]) -> Ridge:
    by_rows = len(shape) == 2 and shape[0] == n_actions
    n_regressions, dim = (1, shape[1]) if by_rows else (n_actions, math.prod(shape) + 1)
    cells = copies * (n_players + 1) * dim * max(n_regressions * dim, span)
    checks.within_limit("copies × players × the size of a player's regressions", cells)
    inverses = np.tile(np.eye(dim), (copies, n_players + 1, n_regressions, 1, 1))
    pulled = np.zeros((copies, n_players, span, dim))
    return Ridge(by_rows, inverses, np.zeros(inverses.shape[:-1]), pulled, np.zeros((2, dim)))


def forget(history: History, copies: np.ndarray) -> None:
    """Begin a new trial in these copies."""
    history.trail[copies], history.last_rewards[copies], history.sums[copies] = 0, 0.0, 0.0
    if ridge := history.ridge:
        ridge.inverses[copies], ridge.moments[copies] = np.eye(ridge.moments.shape[-1]), 0.0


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
        round_ = clock if history.trail.shape[2] > 1 else 0
        place = _observed(history, observations, copy, player) * history.n_actions + action
        history.trail[copy, player, round_], history.last_rewards[copy, player] = 1 + place, 0.0
        _keep_inputs(history.ridge, history, observations, copy, player, action, round_)


@kernel
def note_reward(history: History | None, copy: int, player: int, action: int, reward: float, clock: int) -> None:
    """Record a reward when it is paid. In an MDP it counts for all the player's actions of the episode so far.

    Where players observe something, the statistics take it for the reward of the player's latest action.
    """
    if history is not None:
        history.last_rewards[copy, player] += reward
        sums, span = history.sums[copy], history.trail.shape[2]
        newest = clock if span > 1 else 0
        for round_ in range(newest + 1 if history.kind != _LAST else 0):
            place = history.trail[copy, player, round_] - 1 if history.n_values or span > 1 else action
            if place < 0:  # The player was idle.
                continue
            share = reward / (span - round_)
            for row in (np.int64(player), len(sums) - 1):
                sums[row, 0, place] += round_ == newest
                sums[row, 1, place] += share
                _regress(history.ridge, copy, player, round_, int(row), place, share, round_ == newest)


@kernel
def note_matched(
    history: History, observations: np.ndarray, copy: int, player: int, action: int, reward: float, clock: int
) -> None:
    """Record a reward that may be late, while `observations` holds what led to its action."""
    if history.kind != _LAST:
        note_action(history, observations, copy, player, action, clock)
    note_reward(history, copy, player, action, reward, clock)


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
        _write_statistics(history.ridge, history, observations, copy, player, out)
        end = n_actions * (4 if history.kind == _ALL else 2)
    out[end] = (history.past_episodes[copy] + clock / history.horizon) / history.n_episodes
    if history.shows_activity:
        end += 1
        out[end] = is_active
    _one_hot(out, end + 1, history.n_values, seen)
    first = (copy * observations.shape[1] + player) * history.size
    for column in range(history.size if history.kind == _LAST else 0):
        out[end + 1 + column] = observations.flat[first + column]


@kernel
def _write_statistics(
    ridge: Ridge | None, history: History, observations: np.ndarray, copy: int, player: int, out: np.ndarray
) -> None:
    """An estimate and its width for each action. Numba compiles only the branch that fits the type of `ridge`."""
    n_actions, everyone = history.n_actions, history.sums.shape[1] - 1
    if ridge is None:
        own, total = history.sums[copy, player], history.sums[copy, everyone]
        first = unsigned(_observed(history, observations, copy, player) * n_actions)
        # Each kind has a loop without branches, in which the compiler works on several actions at once.
        for action in by_eights(n_actions if history.kind == _OWN else 0):
            out[2 * action], out[2 * action + 1] = _statistics(own[0, first + action], own[1, first + action])
        for action in by_eights(n_actions if history.kind == _ALL else 0):
            pulls, reward_sum = own[0, first + action], own[1, first + action]
            others = _statistics(total[0, first + action] - pulls, total[1, first + action] - reward_sum)
            out[4 * action], out[4 * action + 1] = _statistics(pulls, reward_sum)
            out[4 * action + 2], out[4 * action + 3] = others
    else:
        x, place = ridge.scratch[0], 0
        for action in range(n_actions):
            _write_inputs(ridge, history, observations, copy, player, action, x)
            for source in range(2 if history.kind == _ALL else 1):
                out[place], out[place + 1] = _predict(ridge, copy, everyone if source else player, action, x)
                place += 2


@kernel
def _write_inputs(
    ridge: Ridge, history: History, observations: np.ndarray, copy: int, player: int, action: int, x: Floats
) -> None:
    first = (copy * observations.shape[1] + player) * history.size + ridge.by_rows * action * len(x)
    for column in range(len(x)):
        x[column] = observations.flat[first + column] if column < history.size else 1.0


@kernel
def _keep_inputs(
    ridge: Ridge | None, history: History, observations: np.ndarray, copy: int, player: int, action: int, round_: int
) -> None:
    if ridge is not None:
        _write_inputs(ridge, history, observations, copy, player, action, ridge.pulled[copy, player, round_])


@kernel
def _regress(
    ridge: Ridge | None, copy: int, player: int, round_: int, row: int, action: int, reward: float, is_new: bool
) -> None:
    """Add a pull's reward to a row's regression. A new pull also joins V, by the formula of Sherman and Morrison."""
    if ridge is not None:
        regression, x, solved = 0 if ridge.by_rows else action, ridge.pulled[copy, player, round_], ridge.scratch[1]
        inverse = ridge.inverses[copy, row, regression]
        variance = _solve(inverse, x, solved)
        for i in range(len(x)):
            ridge.moments[copy, row, regression, i] += reward * x[i]
            for j in range(len(x) if is_new else 0):
                inverse[i, j] -= solved[i] * solved[j] / (1.0 + variance)


@kernel
def _predict(ridge: Ridge, copy: int, row: int, action: int, x: Floats) -> tuple[float, float]:
    """The estimate bᵀV⁻¹x and the width √(xᵀV⁻¹x)."""
    regression, solved, estimate = 0 if ridge.by_rows else action, ridge.scratch[1], 0.0
    variance = _solve(ridge.inverses[copy, row, regression], x, solved)
    for i in range(len(x)):
        estimate += ridge.moments[copy, row, regression, i] * solved[i]
    return estimate, math.sqrt(variance)


@kernel
def _solve(inverse: Floats, x: Floats, solved: Floats) -> float:
    """Write V⁻¹x, and return xᵀV⁻¹x."""
    variance = 0.0
    for i in range(len(x)):
        total = 0.0
        for j in range(len(x)):
            total += inverse[i, j] * x[j]
        solved[i] = total
        variance += x[i] * total
    return max(variance, 0.0)


@kernel
def _observed(history: History, observations: np.ndarray, copy: int, player: int) -> int:
    return int(observations.flat[copy * observations.shape[1] + player]) if history.n_values else 0


@kernel
def _statistics(pulls: float, reward_sum: float) -> tuple[np.float32, np.float32]:
    """The posterior mean under a uniform prior and 1/√(n + 1) exist before the first pull, and stay in [0, 1]."""
    return np.float32(reward_sum + 1.0) / np.float32(pulls + 2.0), np.float32(1.0) / np.sqrt(np.float32(pulls + 1.0))


@kernel
def _one_hot(out: np.ndarray, start: int, count: int, chosen: int) -> None:
    for place in range(count):
        out[start + place] = place == chosen
