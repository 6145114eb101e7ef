"""Turns any single-task agent into a team of independent copies."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from mtagents.factory import Briefing, brief, call_with
from mtagents.views import ANY_REWARD, TeamAgent
from mtkernel import checks

_COPY_SEEDS = 3


class PerPlayer(TeamAgent):
    """Builds `agent` once a player, as `mtagents.make` would for a team of one, each with its own seed.

    A copy is called only while its player is active, with plain numbers: `act(observation)` returns an action,
    then comes `update(observation, action, reward, next_observation)`. It observes its state, or 1 in a bandit.
    """

    def __init__(
        self, agent: Callable[..., Any], env: Any, params: dict[str, Any] | None = None, seed: int | None = None
    ) -> None:
        public = brief(env).public
        if public["problem"] not in ("bandit", "mdp"):
            raise ValueError(f"A {public['problem']} problem has one player. Leave per_player out.")
        n_states = sum(public["layer_sizes"]) if "layer_sizes" in public else None
        super().__init__(public["n_players"], public.get("n_arms") or public["n_actions"], n_states, ANY_REWARD)
        self.turns = public["turns"]
        alone = {**public, "n_players": 1, "turns": False}
        seen, actions = spaces.Discrete(self.desk.n_observations), spaces.Discrete(self.n_actions)
        briefing = Briefing(public=alone, observation_space=seen, action_space=actions, **alone)
        seeds = checks.generator(seed, _COPY_SEEDS).choice(2**32, self.n_players, replace=False).tolist()
        self.copies = [
            call_with(agent, briefing, own, copy.deepcopy(params or {}), player=player)
            for player, own in enumerate(seeds)
        ]

    def _active(self) -> list[tuple[int, int]]:
        players = np.flatnonzero(self.desk.observations != self.desk.idle)
        return list(zip(players.tolist(), self.desk.observations[players].tolist(), strict=True))

    def _act(self) -> None:
        self.desk.actions[:] = 0
        for player, seen in self._active():
            self.desk.actions[player] = checks.index("A copy's action", self.copies[player].act(seen), self.n_actions)

    def _update(self) -> None:
        desk = self.desk
        actions, rewards, following = (desk.actions.tolist(), desk.rewards.tolist(), desk.next_observations.tolist())
        for player, seen in self._active():
            self.copies[player].update(seen, actions[player], rewards[player], following[player])
