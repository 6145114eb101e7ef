"""Keeps each step's observation and action until its late rewards arrive."""

import copy
import json
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

import numpy as np

from mtkernel.payments import Arrival, Payment

_SUSPECT_UPDATES = 20


class Pairing:
    """Notices a loop that copies late rewards into a plain array or dict, and takes them for the latest step's.

    If every reward is late, one such update is proof. Otherwise a few may have come at once by chance.
    """

    def __init__(self, always_late: bool) -> None:
        self.unanswered = self.updates = 0
        self.suspect_updates = 1 if always_late else _SUSPECT_UPDATES

    def note_act(self, n_pulls: int) -> None:
        """Count an act with this many pulls. An empty round counts as one, since a reward can wait through it."""
        self.unanswered += max(n_pulls, 1)

    def note_update(self, n_pulls: int) -> bool:
        """Count an update with this many pulls. Returns False once some pull is seen to wait, as it should."""
        self.unanswered, self.updates = self.unanswered - max(n_pulls, 1), self.updates + (n_pulls > 0)
        if not self.unanswered and self.updates >= self.suspect_updates:
            raise ValueError(
                "Rewards are late in this environment, but each update has answered the latest act, so the agent has "
                'credited the wrong pulls. Start again, and pass info["rewards"] or PettingZoo\'s dict of rewards as '
                'it is, without copying it. Or match info["arrivals"] with the earlier steps yourself.'
            )
        return not self.unanswered


class Backlog:
    """The steps whose rewards are in flight, for a team of `n_players` or for a turns view."""

    def __init__(self, n_players: int, by_turns: bool) -> None:
        self.n_players, self.by_turns = n_players, by_turns
        self.steps: dict[int, list[tuple[Any, Any, Any]]] = {}
        self.follows_steps = False  # whether the loop has been seen to hand over each step as it happens

    def to_json(self) -> str:
        """The steps as text, with lists for arrays. An agent reads those as it does the arrays."""
        return json.dumps((self.by_turns, list(self.steps.items())), default=lambda array: array.tolist())

    @classmethod
    def from_json(cls, n_players: int, text: str) -> Self:
        """The backlog that `to_json` wrote."""
        by_turns, rounds = json.loads(text)
        backlog = cls(n_players, by_turns)
        backlog.steps, backlog.follows_steps = {round_: list(map(tuple, steps)) for round_, steps in rounds}, True
        return backlog

    def deliver(self, agent: Any, observation: Any, action: Any, payment: Payment, next_observation: Any) -> None:
        """Keep this step, and call the agent's `update` for each step that it pays. An empty round is paid at once."""
        if not (self.follows_steps or payment.is_first) and self._is_paid_for(action, payment.arrivals):
            # This loop skipped the first rounds, and has itself looked up the step that these rewards are for.
            if payment.arrivals:
                self._update(agent.update, (observation, action, next_observation), payment.arrivals)
            return
        self.follows_steps = True
        if payment.is_first and self.steps:
            self.steps.clear()
            getattr(agent, "forget_waiting", tuple)()
            if hasattr(agent, "wait_for"):  # The new episode's first pulls had been counted already.
                agent.wait_for(observation, action)
        # An agent may write its next action into the same array.
        kept = action if type(action) is int else action.copy() if type(action) is np.ndarray else copy.deepcopy(action)
        if payment.has_pulls:
            self.steps.setdefault(payment.round, []).append((observation, kept, next_observation))
        else:
            self._update(agent.update, (observation, kept, next_observation), [])
        for round_, arrivals in groupby(payment.arrivals, itemgetter(0)):
            steps, paid = self.steps.pop(round_, []), list(arrivals)
            # An agent that joined in the middle of an episode lacks the earlier steps.
            for place, step in enumerate(steps, len(paid) - len(steps)):
                self._update(agent.update, step, paid[place : place + 1] if self.by_turns else paid)

    def _is_paid_for(self, action: Any, arrivals: list[Arrival]) -> bool:
        if self.by_turns or len({arrival[0] for arrival in arrivals}) > 1:
            return False
        if isinstance(action, dict):
            return all(action.get(f"player_{player}") == arm for _, player, arm, _ in arrivals)
        return all(np.ravel(action)[player] == arm for _, player, arm, _ in arrivals)

    def _update(self, update: Callable[..., object], step: tuple[Any, Any, Any], paid: list[Arrival]) -> None:
        observation, action, following = step
        rewards: Any = np.zeros(1 if self.by_turns else self.n_players)
        for _, player, _, reward in paid:
            rewards[0 if self.by_turns else player] = reward
        if isinstance(action, dict):
            rewards = {f"player_{player}": reward for player, reward in enumerate(rewards.tolist())}
        update(observation, action, rewards, following)
