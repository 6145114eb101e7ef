"""Lets an agent that thinks in rounds serve the team view, the turns view and PettingZoo's dicts."""

import sys
from functools import cached_property
from typing import Any

import numpy as np

from mtagents.base import Agent
from mtagents.protocol import BAD_ACTION, BAD_OBSERVATION, Desk, note_turn, seat_alone
from mtkernel import checks
from mtkernel.arrays import Ints
from mtkernel.jit import HoldsKernels

UNIT_RANGE = (0.0, 1.0)
ANY_REWARD = (-sys.float_info.max, sys.float_info.max)


class TeamAgent(HoldsKernels, Agent):
    """An agent for all players. Set `turns` to drive a turns view; `mtagents.make` does so."""

    turns = False

    def __init__(self, n_players: int, n_actions: int, n_states: int | None, reward_range: tuple[float, float]) -> None:
        """`n_states` is None for a bandit."""
        self.n_players = checks.whole("n_players", n_players, 1, checks.MAX_PLAYERS)
        self.n_actions = checks.whole("The number of arms or actions", n_actions, 1, checks.MAX_ACTIONS)
        checks.within_limit("players × states × actions", self.n_players * self.n_actions * (n_states or 1))
        self.episodic = n_states is not None
        observations, actions, following = (np.zeros(self.n_players, np.int64) for _ in range(3))
        rewards, idle, seen = np.zeros(self.n_players), n_states or 0, (n_states or 1) + 1
        self.desk = Desk(observations, actions, rewards, following, idle, seen, self.n_actions, *reward_range)

    def act(self, observation: Any) -> Any:
        """The players' actions, in the observation's form. A dict may name only some of the players."""
        if self.turns:
            return self._act_turn(*self._turn(observation))
        desk = self.desk
        if isinstance(observation, dict):
            checks.copy_into(desk.observations, "observation", self._in_order(observation, desk.idle))
            self._act()
            actions, places = desk.actions.tolist(), self._places
            return {name: actions[places[name]] for name in observation}
        checks.copy_into(desk.observations, "observation", observation)
        self._act()
        return desk.actions.copy()

    def update(self, observation: Any, action: Any, rewards: Any, next_observation: Any) -> None:
        """Learn from one step. `rewards` has an entry a player: `info["rewards"]`, or PettingZoo's dict."""
        desk = self.desk
        if self.turns:
            checks.copy_into(self._reward, "reward", rewards)
            move = checks.index("action", action, self.n_actions), self._reward.item()
            self._update_turn(*self._turn(observation), *move, *self._turn(next_observation))
            return
        if isinstance(observation, dict):
            for name, seen in observation.items():
                if seen != desk.idle and not (name in action and name in rewards):
                    raise ValueError(f"{name} was active, so update needs its action and its reward.")
            action, rewards = self._in_order(action, 0), self._in_order(rewards, 0.0)
            observation = self._in_order(observation, desk.idle)
            next_observation = self._in_order(next_observation, desk.idle)
        checks.copy_into(desk.observations, "observation", observation)
        checks.copy_into(desk.actions, "action", action)
        checks.copy_into(desk.rewards, 'rewards (pass info["rewards"], not their sum)', rewards)
        checks.copy_into(desk.next_observations, "next_observation", next_observation)
        self._update()

    def refuse(self, fault: int) -> ValueError:
        """The error for a fault that a kernel found on the desk."""
        desk = self.desk
        if fault == BAD_OBSERVATION:
            return ValueError(f"Observations must be from 0 to {desk.n_observations - 1} for this agent.")
        if fault == BAD_ACTION:
            return ValueError(f"Actions must be from 0 to {desk.n_actions - 1}, not {desk.actions}.")
        earned = desk.rewards[desk.observations != desk.idle]
        outside = earned[~((earned >= desk.lowest_reward) & (earned <= desk.highest_reward))][0]
        return ValueError(
            f"{type(self).__name__} takes rewards in [{desk.lowest_reward:g}, {desk.highest_reward:g}], "
            f"not {outside}. Rescale the rewards to that range."
        )

    def _act(self) -> None:
        """Write the desk's actions."""
        raise NotImplementedError

    def _update(self) -> None:
        """Learn from the desk."""
        raise NotImplementedError

    def _act_turn(self, player: int, seen: int) -> int:
        seat_alone(self.desk, player, seen)
        self._act()
        return int(self.desk.actions[player])

    def _update_turn(
        self, player: int, seen: int, action: int, reward: float, next_player: int, next_seen: int
    ) -> None:
        note_turn(self.desk, player, seen, action, reward, next_player, next_seen)
        self._update()

    def _turn(self, observation: Any) -> tuple[int, int]:
        if not self.episodic:
            return checks.index("observation", observation, self.n_players), 1
        checks.copy_into(self._pair, "observation", observation)
        player, state = self._pair.tolist()
        seen = checks.index("The observed state", state, self.desk.n_observations)
        return checks.index("The observed player", player, self.n_players), seen

    def _in_order(self, by_name: dict[str, Any], missing: Any) -> list[Any]:
        if not by_name.keys() <= self._places.keys():
            checks.one_of("player", min(by_name.keys() - self._places.keys(), key=str), self._places)
        return [by_name.get(name, missing) for name in self._places]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {f"player_{player}": player for player in range(self.n_players)}

    @cached_property
    def _pair(self) -> Ints:
        return np.zeros(2, np.int64)

    @cached_property
    def _reward(self) -> np.ndarray:
        return np.zeros(1)
