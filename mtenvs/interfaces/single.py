"""The base of the two Gymnasium views."""

from typing import Any

import gymnasium

from mtenvs.interfaces.face import METADATA, Face
from mtkernel import checks


class SingleEnv(Face, gymnasium.Env[Any, Any]):
    metadata = METADATA

    def __init__(self, problem: str, render_mode: str | None = None, **arguments: Any) -> None:
        super().__init__(problem, 1, render_mode, arguments)
        self.observation_space, self.action_space = self._spaces()
        self._episodic = self.problem.episodic

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            super().reset(seed=checks.whole("seed", seed, 0))
        self._begin([seed])
        return self._observe(), {"regret": 0.0}

    def render(self) -> Any:
        return self._frame(0)

    def _observe(self) -> Any:
        raise NotImplementedError
