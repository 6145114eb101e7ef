"""The Gymnasium face of metric learning from preferences."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from mtenvs.preference.dynamics import Survey
from mtenvs.preference.generators import random_instance
from mtenvs.preference.instance import PreferenceInstance
from mtkernel import checks

Observation = dict[str, Any]

_FRAME_SIZE = 256
_BAR_HEIGHT = 8
_GREY, _GREEN, _RED, _BLUE = (130, 130, 130), (0, 158, 115), (213, 94, 0), (0, 114, 178)


class PreferenceQueryEnv(gym.Env[Observation, np.ndarray]):
    """Pick pairs of items to put to one user after another, and learn the metric that they share.

    The action names two of the current user's items, and the next observation's "answer" is negative if the
    first is preferred. The reward is always 0: a run is scored by `instance.relative_error` of the learned
    metric. The arguments are those of `mtenvs.preference.random_instance`; a given `instance` replaces them.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}

    def __init__(
        self,
        dim: int = 10,
        n_subspaces: int = 80,
        subspace_dim: int = 1,
        n_users: int = 60,
        n_queries: int = 4,
        instance_seed: int = 0,
        render_mode: str | None = None,
        *,
        n_items: int | None = None,
        beta: float = 4.0,
        answers: str = "binary",
        subspace_noise: float = 0.0,
        instance: PreferenceInstance | None = None,
    ) -> None:
        if render_mode is not None:
            checks.one_of("render_mode", render_mode, self.metadata["render_modes"])
        if instance is None:
            instance = random_instance(
                dim,
                n_subspaces,
                subspace_dim,
                n_users,
                n_queries,
                instance_seed,
                n_items=n_items,
                beta=beta,
                answers=answers,
                subspace_noise=subspace_noise,
            )
        elif not isinstance(instance, PreferenceInstance):
            raise TypeError(f"instance must be a PreferenceInstance, got {type(instance).__name__}.")
        self.instance = instance
        self.render_mode = render_mode
        self._n_items = instance.n_items
        self._survey: Survey | None = None

        item_bound = max(float(np.abs(instance.items).max()), 1.0)
        # A tight bound on unquantized answers would tell the agent something about the metric.
        answer_bound = 1.0 if instance.answers == "binary" else float(np.finfo(np.float32).max)
        self.action_space = spaces.MultiDiscrete([instance.n_items] * 2)
        self.observation_space = spaces.Dict(
            answer=spaces.Box(-answer_bound, answer_bound, (1,), np.float64),
            # Not "items": torch's ModuleDict, in which Stable-Baselines3 keeps the keys, reserves that name.
            candidates=spaces.Box(-item_bound, item_bound, (instance.n_items * instance.dim,), np.float64),
            queries_left=spaces.Discrete(instance.n_queries + 1),
            subspace=spaces.Discrete(instance.n_subspaces),
            user=spaces.Discrete(instance.total_users),
        )

    @property
    def public(self) -> dict[str, Any]:
        """What a learner may know before the first query."""
        sizes = ("dim", "n_subspaces", "subspace_dim", "total_users", "n_queries", "n_items", "horizon")
        known = {name: getattr(self.instance, name) for name in (*sizes, "beta", "answers")}
        return {"problem": "preference", **known}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._survey = Survey(self.instance, self.np_random)
        return self._observe(self._survey), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        survey = self._started("step")
        if survey.queries_left == 0:
            raise ResetNeeded("The episode has ended: every user has been asked. Call reset() first.")
        survey.ask(*self._pair(action))
        info = {"regret": 0.0, "rewards": np.zeros(1)}
        return self._observe(survey), 0.0, False, survey.queries_left == 0, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        survey = self._started("render")
        return self._text(survey) if self.render_mode == "ansi" else self._frame(survey)

    def _started(self, method: str) -> Survey:
        if self._survey is None:
            raise ResetNeeded(f"Call reset() before {method}().")
        return self._survey

    def _pair(self, action: Any) -> tuple[int, int]:
        try:
            first, second = np.asarray(action).tolist()
            valid = 0 <= first < self._n_items and 0 <= second < self._n_items
        except (TypeError, ValueError):
            valid = False
        if not valid or first % 1 or second % 1:
            raise ValueError(
                f"The action must be two whole numbers from 0 to {self._n_items - 1}, naming two of the "
                f"current user's items; got {action!r}."
            )
        return int(first), int(second)

    def _observe(self, survey: Survey) -> Observation:
        return {
            "answer": np.array([survey.last_answer]),
            "candidates": self.instance.items[survey.user].flatten(),
            "queries_left": survey.queries_left,
            "subspace": self.instance.subspaces.item(survey.user),
            "user": survey.user,
        }

    def _text(self, survey: Survey) -> str:
        text = (
            f"query {survey.asked}/{self.instance.horizon}: user {survey.user} on subspace "
            f"{self.instance.subspaces[survey.user]} has {survey.queries_left} left\n"
        )
        if survey.asked:
            text += f"last pair {survey.last_pair}, answer {survey.last_answer:+.3g}\n"
        return text

    def _frame(self, survey: Survey) -> np.ndarray:
        """The user's items on their two main axes, the last pair's winner in green, and a progress bar."""
        frame = np.full((_FRAME_SIZE, _FRAME_SIZE, 3), 255, dtype=np.uint8)
        items = self.instance.items[survey.user]
        axes = np.linalg.svd(items, full_matrices=False).Vh[:2]
        plane = np.zeros((len(items), 2))
        plane[:, : len(axes)] = items @ axes.T
        pixels = (_FRAME_SIZE * (0.5 + 0.42 * plane / (np.abs(plane).max() or 1.0))).astype(int)
        marks = [(item, _GREY) for item in range(len(items))]
        if survey.queries_left < self.instance.n_queries:
            colours = (_GREEN, _RED) if survey.last_answer < 0 else (_RED, _GREEN)
            marks += zip(survey.last_pair, colours, strict=True)
        for item, colour in marks:
            x, y = pixels[item]
            frame[y - 3 : y + 4, x - 3 : x + 4] = colour
        frame[-_BAR_HEIGHT:, : _FRAME_SIZE * survey.asked // self.instance.horizon] = _BLUE
        return frame
