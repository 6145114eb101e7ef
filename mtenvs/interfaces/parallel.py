"""PettingZoo's parallel API."""

from typing import Any

import pettingzoo

from mtenvs.interfaces.face import EpisodeOver
from mtenvs.interfaces.players import NamedPlayers
from mtkernel import checks


class ParallelEnv(NamedPlayers, pettingzoo.ParallelEnv):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._begin(seed)

    def step(self, actions: dict[str, Any]) -> Any:
        """Idle players' actions are ignored, and may be left out."""
        if not self.team.running:
            raise EpisodeOver
        if not isinstance(actions, dict):
            raise ValueError("actions must be a dict from player names to actions.")
        if actions.keys() != self.action_spaces.keys():
            actions = self._completed(actions)
        outcome = self._round([actions[name] for name in self.possible_agents])
        if not self.team.running:
            self.agents = []
        return outcome

    def _completed(self, actions: dict[str, Any]) -> dict[str, Any]:
        for name in actions:
            checks.one_of("player", name, self.action_spaces)
        for name, seen in zip(self.possible_agents, self._seen.tolist(), strict=True):
            if name not in actions and seen != self.team.problem.idle:
                raise ValueError(f"{name} is active but has no action. Give one for each active player.")
        return dict.fromkeys(self.possible_agents, 0) | actions
