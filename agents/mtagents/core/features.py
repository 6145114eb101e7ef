"""The features of `observe` on the agent's side: reading an environment's, or working them out from plain play."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mtagents.core.inputs import split
from mtagents.core.observed import Observed
from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.buffers import copy_into
from mtkernel.history import History, begin_episode, forget, new_history, note_action, note_matched, write_features
from mtkernel.jit import HoldsKernels, bind, kernel


def n_actions_in(public: Mapping[str, Any]) -> int:
    """The number of one player's actions."""
    return int(public.get("n_arms") or public["n_actions"])


def history_for(public: Mapping[str, Any], observe: str, copies: int, shows_activity: bool) -> History:
    """An empty history, as the environment with this public knowledge would keep it."""
    observed = Observed.in_public(public)
    return new_history(
        observe,
        copies,
        public["n_players"],
        n_actions_in(public),
        public["horizon"],
        episodes=public.get("episodes"),
        n_observations=observed.n_values or 0,
        observation_shape=observed.shape,
        shows_activity=shows_activity,
    )


def activity_column(public: Mapping[str, Any]) -> int | None:
    """Where the features of an environment with `observe` say whether a player is active, if it has a schedule."""
    history = history_for(public, public["observe"], 0, True)
    return history.time_column + 1 if history.n_features == public["n_features"] else None


class FeatureTracker(HoldsKernels):
    """Keeps the history of a batch of copies from their plain observations, and makes the features from it."""

    def __init__(self, history: History, observed: Observed, by_turns: bool) -> None:
        self.history, self._observed, self._by_turns = history, observed, by_turns
        copies, n_players = history.last_rewards.shape
        width = 1 if by_turns else n_players
        self._seen = np.zeros((copies, n_players, max(history.size, 1)))
        # Each of these has an entry for each player of a step.
        self._players = np.tile(np.arange(width), (copies, 1))
        self._active, self._actions = np.ones_like(self._players), np.zeros_like(self._players)
        self._rewards = np.zeros((copies, width))

    def begin_episode(self, past_episodes: int) -> None:
        """Begin an episode. The first of a trial has no history."""
        begin_episode(self.history, copies := np.arange(len(self._seen)), past_episodes)
        if not past_episodes:
            forget(self.history, copies)

    def features(self, observation: Any, clock: int) -> np.ndarray:
        """A row of features for each player of the coming step, in each copy."""
        self._read(observation)
        features = np.empty((self._players.size, self.history.n_features), np.float32)
        self._write(clock, features)
        return features

    def note_actions(self, actions: Ints, clock: int) -> None:
        """Record the actions that followed the latest features."""
        self._take(actions)
        self._note(clock, False)

    def note_rewards(self, observation: Any, actions: Any, rewards: Any, clock: int) -> None:
        """Record what the actions of this or an earlier step earned."""
        self._read(observation)
        self._take(actions)
        _fill(self._rewards, 'rewards (pass info["rewards"], not their sum)', rewards)
        if not np.isfinite(self._rewards[self._active != 0]).all():
            raise ValueError("Rewards must be finite numbers.")
        self._note(clock, True)

    def _take(self, actions: Any) -> None:
        _fill(self._actions, "action", actions)
        _require_below("Actions", self._actions, self.history.n_actions)

    def _read(self, observation: Any) -> None:
        who, seen = split(observation, self._observed, self._by_turns)
        if who is not None:
            _fill(self._players if self._by_turns else self._active, "observation", who)
        if self._by_turns:
            _require_below("Observed players", self._players, self._seen.shape[1])
        if seen is not None:
            _fill(values := np.empty((*self._players.shape, self._seen.shape[2])), "observation", seen)
            if self.history.n_values:
                _require_below("Observed states", values, self.history.n_values)
            self._seen[np.arange(len(values))[:, None], self._players] = values

    @cached_property
    def _write(self) -> Callable[[int, np.ndarray], None]:
        fixed = self.history, self._seen, self._players, self._active
        return bind(_write, *fixed, then=(0, np.zeros((0, 0), np.float32)))

    @cached_property
    def _note(self) -> Callable[[int, bool], None]:
        fixed = self.history, self._seen, self._players, self._active, self._actions, self._rewards
        return bind(_note, *fixed, then=(0, False))


def _fill(buffer: np.ndarray, name: str, values: object) -> None:
    array = checks.rectangular(name, values)
    copy_into(buffer, name, array.reshape(buffer.shape) if array.size == buffer.size else array)


def _require_below(name: str, values: np.ndarray, count: int) -> None:
    if not (values.min() >= 0 and values.max() < count):
        raise ValueError(f"{name} must be from 0 to {count - 1}, not from {values.min()} to {values.max()}.")


@kernel
def _write(history: History, seen: Floats, players: Ints, active: Ints, clock: int, features: np.ndarray) -> None:
    for copy in range(len(players)):
        for place in range(players.shape[1]):
            row = features[copy * players.shape[1] + place]
            write_features(history, seen, copy, players[copy, place], clock, active[copy, place] != 0, row)


@kernel
def _note(
    history: History, seen: Floats, players: Ints, active: Ints, actions: Ints, rewards: Floats, clock: int, paid: bool
) -> None:
    for copy in range(len(players)):
        for place in range(players.shape[1]):
            player, action = players[copy, place], actions[copy, place]
            if active[copy, place] and paid:
                note_matched(history, seen, copy, player, action, rewards[copy, place], clock)
            elif active[copy, place]:
                note_action(history, seen, copy, player, action, clock)
