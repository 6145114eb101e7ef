"""Late rewards on the agent's side: each step is kept until its rewards arrive, and then learned from."""

import copy
import json
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

import numpy as np

from mtagents.core.inputs import is_by_name, places_of
from mtkernel.payments import UNMATCHED, Arrival, Payment, payment_of

Step = tuple[Any, Any, Any]  # an observation, its action and the next observation


def require_off_policy(agent: object) -> None:
    """Refuse an agent that has not declared that it can learn from late rewards."""
    name, declared = type(agent).__name__, getattr(agent, "off_policy", None)
    if declared is None:
        raise ValueError(
            f"Rewards are late here, so {name} plays only if it declares off_policy = True. That promises that its "
            "update learns from the observation and action that it is given, and from nothing that act remembered: "
            "update comes when a step's rewards arrive, after later acts. If so, add the attribute to its class."
        )
    if not (isinstance(declared, bool | np.bool_) and declared):
        raise ValueError(
            f"{name} has off_policy = {declared!r}, so it cannot take late rewards. Remove delay and batch, or choose "
            "an agent that has off_policy = True."
        )


class Backlog:
    """The steps whose rewards are in flight, for a team of `n_players` or for a turns view.

    With `n_copies`, every array has a leading axis of copies that stay in step, and so has each arrival's reward.
    """

    def __init__(self, n_players: int, by_turns: bool, n_copies: int | None = None) -> None:
        self.by_turns, self.steps = by_turns, dict[int, list[Step]]()
        self._shape = (*([] if n_copies is None else [n_copies]), 1 if by_turns else n_players)

    def to_json(self) -> str:
        """The steps as text, with lists for arrays. An agent reads those as it does the arrays."""
        return json.dumps((self.by_turns, list(self.steps.items())), default=lambda array: array.tolist())

    @classmethod
    def from_json(cls, n_players: int, text: str) -> Self:
        """The backlog that `to_json` wrote."""
        by_turns, rounds = json.loads(text)
        backlog = cls(n_players, by_turns)
        backlog.steps = {round_: list(map(tuple, steps)) for round_, steps in rounds}
        return backlog

    def deliver(self, update: Callable[..., object], step: Step, payment: Payment) -> None:
        """Keep this step, and call `update` for each step that it pays. An empty round is paid at once."""
        observation, action, following = step
        if payment.is_first:
            self.steps.clear()
        # An agent may write its next action into the same array.
        kept = action if type(action) is int else action.copy() if type(action) is np.ndarray else copy.deepcopy(action)
        if payment.has_pulls:
            self.steps.setdefault(payment.round, []).append((observation, kept, following))
        else:
            self._pay(update, (observation, kept, following), [])
        for round_, arrivals in groupby(payment.arrivals, itemgetter(0)):
            steps, paid = self.steps.pop(round_, []), list(arrivals)
            # An agent that joined in the middle of an episode lacks the earlier steps.
            for place, step in enumerate(steps, len(paid) - len(steps)):
                self._pay(update, step, paid[place : place + 1] if self.by_turns else paid)

    def _pay(self, update: Callable[..., object], step: Step, paid: list[Arrival]) -> None:
        observation, action, following = step
        rewards: Any = np.zeros(self._shape)
        by_player = rewards.T
        for _, player, _, reward in paid:
            by_player[0 if self.by_turns else player] = reward
        if is_by_name(action):
            rewards = dict(zip(places_of(len(rewards)), rewards.tolist(), strict=True))
        update(observation, action, rewards, following)


class MatchesRewards:
    """An agent that can be handed a step's late rewards as they are, and matches them with its earlier steps.

    Attributes:
        backlog: Its steps in flight. It has one only in a user's own loop, since `evaluate` does the matching itself.
    """

    n_players: int
    turns: bool
    backlog: Backlog | None = None

    def update(self, observation: Any, action: Any, rewards: Any, next_observation: Any) -> None:
        """Learn from one step. `rewards` is that step's own: `info["rewards"]`, or PettingZoo's dict.

        Under delay those two objects say which earlier steps they pay for, so the ordinary loop works as it is. A
        copy of them does not, and is refused.
        """
        if type(rewards) is not np.ndarray and (payment := payment_of(rewards)):
            backlog = self._backlog_for(observation, action, payment)
            backlog.deliver(self.update_matched, (observation, action, next_observation), payment)
        elif self.backlog is None:
            self.update_matched(observation, action, rewards, next_observation)
        else:
            raise ValueError(UNMATCHED)

    def update_matched(self, observation: Any, action: Any, rewards: Any, next_observation: Any) -> None:
        """Learn from rewards that this very action earned, however late they are."""
        raise NotImplementedError

    def _backlog_for(self, observation: Any, action: Any, payment: Payment) -> Backlog:
        if self.backlog is None:
            require_off_policy(self)
            self.backlog = Backlog(self.n_players, self.turns)
        return self.backlog
