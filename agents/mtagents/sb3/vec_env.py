"""A native Stable-Baselines3 `VecEnv` in which each player is one sub-environment."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv


class Lanes(VecEnv):
    """Sub-environments that observe (player, state) and have no `gymnasium.Env` each."""

    def __init__(self, n_lanes: int, n_players: int, n_observations: int, n_actions: int) -> None:
        self.render_mode = None
        super().__init__(n_lanes, spaces.MultiDiscrete([n_players, n_observations]), spaces.Discrete(n_actions))

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("The players share one environment. Call the method on `.env`.")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class PlayersVecEnv(Lanes):
    """Wraps a team view. One step is one round, and `infos[p]["regret"]` is player p's regret in it."""

    def __init__(self, env: Any) -> None:
        team = env.unwrapped
        if getattr(team, "public", {}).get("turns", True) or hasattr(env, "num_envs"):
            raise ValueError("PlayersVecEnv takes a team view, such as gym.make('mtenvs/MultiTaskBandit-v0').")
        self.env, self._players = env, np.arange(team.problem.n_players)
        super().__init__(len(self._players), len(self._players), team.problem.n_observations, team.problem.n_actions)

    def reset(self) -> np.ndarray:
        seen, _ = self.env.reset(seed=self._seeds[0])
        self._reset_seeds()
        return np.column_stack([self._players, seen])

    def step_wait(self) -> Any:
        seen, _, terminated, truncated, info = self.env.step(self.actions)
        observations = np.column_stack([self._players, seen])
        infos = [{"regret": gap} for gap in self.env.unwrapped.world.table.last_gaps.tolist()]
        if terminated or truncated:
            for own, last in zip(infos, observations, strict=True):
                own.update({"terminal_observation": last, "TimeLimit.truncated": not terminated})
            observations = self.reset()
        return (
            observations,
            info["rewards"].astype(np.float32),
            np.full(self.num_envs, terminated or truncated),
            infos,
        )

    def close(self) -> None:
        self.env.close()
