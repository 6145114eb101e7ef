"""PettingZoo's agent-environment cycle. Everyone chooses in turn; the round is played after the last."""

from typing import Any

import pettingzoo

from mtenvs.interfaces.face import EpisodeOver
from mtenvs.interfaces.players import NamedPlayers
from mtkernel.checks import index


class AECEnv(NamedPlayers, pettingzoo.AECEnv):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._observations, self.infos = self._begin(seed)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._chosen: list[int] = []
        self.agent_selection = self.agents[0]

    def observe(self, agent: str) -> Any:
        return self._observations[agent]

    def step(self, action: Any) -> None:
        if not self.agents:
            raise EpisodeOver
        if not self.team.running:
            self._was_dead_step(action)
            return
        problem, chosen = self.team.problem, self._chosen
        if action is None and self._observations[self.agent_selection] == problem.idle:
            action = 0
        chosen.append(index("action", action, problem.n_actions))
        self._cumulative_rewards[self.agent_selection] = 0.0
        if len(chosen) == problem.n_players:
            self._observations, self.rewards, self.terminations, self.truncations, self.infos = self._round(chosen)
            self._cumulative_rewards = self.rewards.copy()
            chosen.clear()
        elif len(chosen) == 1:
            self.rewards = dict.fromkeys(self.agents, 0.0)
        self.agent_selection = self.agents[len(chosen)]
