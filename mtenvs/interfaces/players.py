"""The base of the two PettingZoo faces: a team view whose players have names."""

from typing import Any

from gymnasium import spaces

from mtenvs.interfaces.face import METADATA
from mtenvs.interfaces.team import TeamEnv


class NamedPlayers:
    """An idle player stays in `agents`: its observation and `info["active"]` say that it is idle."""

    metadata = {**METADATA, "name": "mtenvs", "is_parallelizable": True}

    def __init__(self, problem: str, render_mode: str | None = None, **arguments: Any) -> None:
        self.team = TeamEnv(problem, render_mode, **arguments)
        self.render_mode = render_mode
        self.possible_agents = [f"player_{player}" for player in range(self.team.problem.n_players)]
        self.agents: list[str] = []
        seen, n_actions = self.team.problem.n_observations, self.team.problem.n_actions
        self.observation_spaces: dict[str, Any] = {name: spaces.Discrete(seen) for name in self.possible_agents}
        self.action_spaces: dict[str, Any] = {name: spaces.Discrete(n_actions) for name in self.possible_agents}
        self.state_space = self.team.observation_space

    @property
    def instance(self) -> Any:
        return self.team.instance

    @property
    def public(self) -> dict[str, Any]:
        return self.team.public

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> Any:
        return self.team.world.table.observations[0].copy()

    def render(self) -> Any:
        return self.team.render()

    def close(self) -> None:
        self.team.close()

    def _begin(self, seed: int | None) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        self._seen, _ = self.team.reset(seed=seed)
        self.agents = self.possible_agents.copy()
        return self._report([0.0] * len(self.agents))

    def _round(self, actions: Any) -> tuple[dict[str, Any], ...]:
        """Play a round; the five dictionaries of a parallel step."""
        names = self.possible_agents
        self._seen, _, terminated, truncated, info = self.team.step(actions)
        observations, infos = self._report(self.team.world.table.last_gaps.tolist())
        rewards = dict(zip(names, info["rewards"].tolist(), strict=True))
        return observations, rewards, dict.fromkeys(names, terminated), dict.fromkeys(names, truncated), infos

    def _report(self, regrets: list[float]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        names, idle = self.possible_agents, self.team.problem.idle
        infos = {
            name: {"regret": regret, "active": seen != idle}
            for name, regret, seen in zip(names, regrets, self._seen.tolist(), strict=True)
        }
        return dict(zip(names, self._seen, strict=True)), infos
