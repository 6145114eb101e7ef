"""Lets an agent that thinks in rounds serve the team view, the turns view and PettingZoo's dicts."""

import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mtagents.backlog import Backlog, Pairing
from mtagents.base import Agent
from mtagents.observed import NOTHING, Observed, refuse_features
from mtagents.protocol import (
    BAD_ACTION,
    BAD_OBSERVATION,
    NEEDS_UPKEEP,
    LearnerState,
    Round,
    activate_alone,
    choose,
    forget_waiting,
    has_valid_actions,
    learn,
)
from mtagents.remembering import require_off_policy
from mtkernel import checks, limits
from mtkernel.arrays import Ints
from mtkernel.buffers import as_index, copy_into
from mtkernel.jit import HoldsKernels, bind, call, kernel
from mtkernel.payments import Payment, payment_of
from mtkernel.scans import all_within

UNIT_RANGE = (0.0, 1.0)
ANY_REWARD = (-sys.float_info.max, sys.float_info.max)
_TEAM = -1


class _Stateless(NamedTuple):
    """The state of an agent that acts and learns in Python."""

    unused: int = 0


class TeamAgent(HoldsKernels, Agent):
    """An agent for all players. Set `turns` to drive a turns view, as `mtagents.make` does."""

    turns = False
    _state: Any = _Stateless()
    pairing: Pairing | None = None
    _backlog: Backlog | None = None

    def __init__(
        self,
        n_players: int,
        n_actions: int,
        observed: Observed = NOTHING,
        reward_range: tuple[float, float] = ANY_REWARD,
    ) -> None:
        self.n_players = size = checks.whole("n_players", n_players, 1, limits.MAX_PLAYERS)
        self.n_actions = checks.whole("The number of arms or actions", n_actions, 1, limits.MAX_ACTIONS)
        n_states = max((observed.n_values or 1) - (observed.end >= 0), 1)
        checks.within_limit("players × states × actions", size * self.n_actions * n_states)
        self.observed, self._observes = observed, observed != NOTHING
        self._shows_activity = not self._observes or observed.end >= 0
        kind: type = np.int64 if observed.shape is None else np.float64
        seen: np.ndarray = np.zeros((size, *(observed.shape or ())), kind)
        following = seen.copy()
        # Where there is nothing else to observe, the observation is the flag that says who is active.
        active = np.zeros(size, np.int64) if self._observes else seen
        players, actions = np.zeros(size, np.uint32), np.zeros(size, np.int64)
        self.round = Round(
            players,
            np.zeros(1, np.int64),
            active,
            seen,
            actions,
            np.zeros(size),
            following,
            self.n_actions,
            *reward_range,
        )

    @property
    def state(self) -> Any:
        """The NamedTuple on which the kernels work. Its type is the learner's own."""
        return self._state

    @state.setter
    def state(self, state: LearnerState) -> None:
        self._state = state
        self._unbind()

    @property
    def delayed(self) -> bool:
        """Whether rewards may come late, so that pulls count as waiting. `mtagents.make` sets it."""
        return self.round.delayed

    @delayed.setter
    def delayed(self, delayed: bool) -> None:
        if delayed != self.delayed:
            self.forget_waiting()
            self.round = self.round._replace(delayed=checks.flag("delayed", delayed))
            self._unbind()

    def forget_waiting(self) -> None:
        """Give up on the rewards that are still in flight, as when the environment is reset."""
        if self.delayed:
            call(_forget_waiting, self.state, self.round)

    def act(self, observation: Any) -> Any:
        """The players' actions, in the observation's form. A dict may name only some of the players."""
        player, by_name = _TEAM, False
        try:
            if type(observation) is np.ndarray and observation.ndim and self._shows_activity and not self.turns:
                copy_into(self.round.observations, "observation", observation)  # The usual case takes the shortest way.
            elif self._is_turn(observation):
                player = self._read_turn(observation, self.round.observations)
            else:
                by_name = self._read_round(observation, self.round.observations, "observation")
        except (ValueError, IndexError):
            refuse_features(self, observation)
            raise
        if by_name and len(observation) < self.n_players:
            self._note_named([self._places[name] for name in observation])
        self._choose(player)
        if player != _TEAM:
            return self.round.actions.item(player)
        if by_name:
            actions, places = self.round.actions.tolist(), self._places
            return {name: actions[places[name]] for name in observation}
        return self.round.actions.copy()

    def update(self, observation: Any, action: Any, rewards: Any, next_observation: Any) -> None:
        """Learn from one step. `rewards` has an entry a player: `info["rewards"]`, or PettingZoo's dict.

        Under delay, those two objects also say which earlier steps they pay for, so the ordinary loop works as it is.
        Any other `rewards` are taken to be those of this very `observation` and `action`.
        """
        round_ = self.round
        if isinstance(observation, dict):
            self._note_named([])
        if type(rewards) is not np.ndarray and (payment := payment_of(rewards)):
            self._pay_late(observation, action, payment, next_observation)
            return
        if type(observation) is np.ndarray and observation.ndim and self._shows_activity and not self.turns:
            copy_into(round_.observations, "observation", observation)
            copy_into(round_.next_observations, "next_observation", next_observation)
        elif self._is_turn(observation):
            player = self._read_turn(observation, round_.observations)
            copy_into(self._reward, "reward", rewards)
            round_.actions[player], round_.rewards[player] = as_index("action", action, self.n_actions), self._reward[0]
            if self._observes:
                round_.next_observations[player] = self.observed.end
                self._read_turn(next_observation, round_.next_observations)
            self._absorb(player)
            return
        else:
            self._read_round(next_observation, round_.next_observations, "next_observation")
            if self._read_round(observation, round_.observations, "observation"):
                for name in observation:
                    if not (name in action and name in rewards) and self._is_marked(self._places[name]):
                        raise ValueError(f"{name} was active, so update needs its action and its reward.")
                action, rewards = self._in_order(action, 0), self._in_order(rewards, 0.0)
        copy_into(round_.actions, "action", action)
        copy_into(round_.rewards, 'rewards (pass info["rewards"], not their sum)', rewards)
        self._absorb(_TEAM)

    def upkeep(self) -> None:
        """Do rare work between rounds, when the state's `update` asks for it. It runs as plain Python."""

    def handle(self, report: int) -> None:
        """Run the upkeep that a kernel asked for, or raise the fault that it found."""
        round_ = self.round
        if report == NEEDS_UPKEEP:
            self.upkeep()
        elif report == BAD_OBSERVATION:
            allowed = f"from 0 to {(self.observed.n_values or 2) - 1}" if self.observed.shape is None else "finite"
            raise ValueError(f"Observations must be {allowed} for this agent.")
        elif report == BAD_ACTION:
            raise ValueError(f"Actions must be from 0 to {self.n_actions - 1}, not {round_.actions}.")
        else:
            self.check_rewards(round_.rewards[round_.active != 0])

    def check_rewards(self, rewards: np.ndarray) -> None:
        """Refuse rewards that this agent cannot learn from."""
        low, high = self.round.lowest_reward, self.round.highest_reward
        if len(outside := rewards[~((rewards >= low) & (rewards <= high))]):
            raise ValueError(
                f"{type(self).__name__} takes rewards in [{low:g}, {high:g}], not {outside[0]}. "
                "Rescale the rewards to that range."
            )

    def _pay_late(self, observation: Any, action: Any, payment: Payment, next_observation: Any) -> None:
        if not self.delayed:  # The agent was built by hand, or for an environment without delay.
            require_off_policy(self)
            self.delayed = True
            if hasattr(self, "wait_for"):
                self.wait_for(observation, action)
        self.pairing = None
        self._backlog = self._backlog or Backlog(self.n_players, self._is_turn(observation))
        self._backlog.deliver(self, observation, action, payment, next_observation)

    def _note_named(self, players: list[int]) -> None:
        """This gets the players of each `act` that names only some, and none at an `update`."""

    def _choose(self, player: int) -> None:
        """Write the actions of one player's turn, or of the whole team's round."""
        if report := self._act_kernel(player):
            self.handle(report)
        if self.pairing:
            self.pairing.note_act(self.round.n_active.item(0))

    def _absorb(self, player: int) -> None:
        """Learn from one player's turn, or from the whole team's round."""
        if report := self._update_kernel(player):
            self.handle(report)
        if self.pairing and not self.pairing.note_update(self.round.n_active.item(0)):
            self.pairing = None

    def _is_turn(self, observation: Any) -> bool:
        """A team view never shows a bare number, so an agent without observations can tell the views apart."""
        return self.turns or not (self._observes or getattr(observation, "ndim", type(observation) is not int))

    def _read_turn(self, observation: Any, buffer: np.ndarray) -> int:
        if not self._observes:
            # The only player's turn shows 0, and its own copy under `per_player` sees 1.
            return as_index("observation", observation, max(self.n_players, 2)) % self.n_players
        if self.observed.n_values is None:
            player = as_index("The observed player", observation["player"], self.n_players)
            copy_into(buffer[player, ...], "observation", observation["observation"])
            if not np.isfinite(buffer[player]).all():
                self.handle(BAD_OBSERVATION)
            return player
        copy_into(self._pair, "observation", observation)
        player, seen = self._pair.tolist()
        player = as_index("The observed player", player, self.n_players)
        buffer[player] = as_index("The observed state", seen, self.observed.n_values)
        return player

    def _read_round(self, observation: Any, buffer: np.ndarray, name: str) -> bool:
        """Fill the buffer and the marks that say who is active. Returns whether the players came by name."""
        active: Any = 1
        if by_name := isinstance(observation, dict) and "active" not in observation:
            if self._shows_activity:
                observation = self._in_order(observation, self._idle_mark)
            else:
                parts = [
                    own if isinstance(own, dict) else {"active": 1, "observation": own} for own in observation.values()
                ]
                every = self._in_order(
                    dict(zip(observation, parts, strict=True)), {"active": 0, "observation": 0 * buffer[0]}
                )
                active, observation = [own["active"] for own in every], [own["observation"] for own in every]
        elif isinstance(observation, dict):
            active, observation = observation["active"], observation["observation"]
        is_alone = self.n_players == 1 and np.shape(observation) == buffer.shape[1:]  # `per_player` gives no team axis.
        copy_into(buffer, name, [observation] if is_alone else observation)
        if not self._shows_activity:
            self._marks[:] = active
        return by_name

    def _is_marked(self, player: int) -> bool:
        return self._marks[player] != self._idle_mark

    def _in_order(self, by_name: Mapping[str, Any], missing: object) -> list[Any]:
        if not by_name.keys() <= self._places.keys():
            checks.one_of("player", min(by_name.keys() - self._places.keys(), key=str), self._places)
        return [by_name.get(name, missing) for name in self._places]

    @cached_property
    def _marks(self) -> Ints:
        """The array that says who is active in a team's round: everyone whose entry is not `_idle_mark`."""
        return self.round.observations if self._shows_activity else np.zeros(self.n_players, np.int64)

    @property
    def _idle_mark(self) -> int:
        return max(self.observed.end, 0)

    def _bind(self, function: Callable[..., int]) -> Callable[[int], int]:
        # These bound the observations, and then the next ones, which a turns view may not have shown.
        values = 0.0, (self.observed.n_values or 2) - 1.0, float(min(self.observed.end, 0))
        values = values if self.observed.shape is None else (*ANY_REWARD, ANY_REWARD[0])
        return bind(function, self.state, self.round, self._marks, self._idle_mark, values, then=(0,))

    @cached_property
    def _act_kernel(self) -> Callable[[int], int]:
        return self._bind(_checked_act)

    @cached_property
    def _update_kernel(self) -> Callable[[int], int]:
        return self._bind(_checked_update)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {f"player_{player}": player for player in range(self.n_players)}

    @cached_property
    def _pair(self) -> Ints:
        return np.zeros(2, np.int64)

    @cached_property
    def _reward(self) -> np.ndarray:
        return np.zeros(1)


@kernel
def _forget_waiting(state: LearnerState, round_: Round) -> None:
    forget_waiting(state, round_)


@kernel
def _list_active(round_: Round, marks: Ints, idle_mark: int, values: tuple[float, ...], player: int) -> bool:
    """List the players of a turn or of a team's round. Returns whether the team's observations lie within `values`."""
    if player != _TEAM:
        activate_alone(round_, player)
        return True
    valid, size = all_within(round_.observations.flat, values[0], values[1]), 0
    for other in range(len(marks)):
        round_.active[other], round_.players[size] = marks[other] != idle_mark, other
        size += round_.active[other]
    round_.n_active[0] = size
    return valid


@kernel
def _checked_act(
    state: LearnerState, round_: Round, marks: Ints, idle_mark: int, values: tuple[float, ...], player: int
) -> int:
    if not _list_active(round_, marks, idle_mark, values, player):
        return BAD_OBSERVATION
    for other in range(len(marks) * (player == _TEAM)):
        round_.actions[other] = 0
    return choose(state, round_)


@kernel
def _checked_update(
    state: LearnerState, round_: Round, marks: Ints, idle_mark: int, values: tuple[float, ...], player: int
) -> int:
    is_valid = player != _TEAM or all_within(round_.next_observations.flat, values[2], values[1])
    if not (_list_active(round_, marks, idle_mark, values, player) and is_valid):
        return BAD_OBSERVATION
    return learn(state, round_) if has_valid_actions(round_) else BAD_ACTION
