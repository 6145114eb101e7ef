"""The arguments that every compiled problem takes without code of its own."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from gymnasium import spaces

from mtenvs.core.delays import DelayOption, build_delay
from mtenvs.core.instance_seeds import InstanceSeeds
from mtkernel import checks
from mtkernel.history import History, new_history

if TYPE_CHECKING:
    from mtenvs.core.problem import CompiledProblem


class Conditions:
    """## Late rewards, resampling and features

    - `delay`: the rounds for which rewards are late, or `{"name": "geometric", "mean": m}`, or
      `{"name": "uniform", "low": a, "high": b}`. `info["arrivals"]` then says which pulls a step pays for.
    - `batch`: rewards also wait for the end of a batch of this many rounds.
    - `resample`: whether each reset draws a new instance. In an episodic problem, one lasts for `episodes` episodes.
    - `instance_seeds`: the instances from which `resample` draws, as a range, a list or `{"start": a, "stop": b}`.
    - `observe`: "last", "own-statistics" or "statistics" makes each observation a flat array of features.
    """

    def __init__(
        self,
        *,
        delay: DelayOption = 0,
        batch: int = 1,
        resample: bool = False,
        instance_seeds: Sequence[int] | Mapping[str, int] | None = None,
        observe: str | None = None,
    ) -> None:
        self.delay, self.observe = build_delay(delay, batch), observe
        self.instance_seeds = InstanceSeeds(instance_seeds) if checks.flag("resample", resample) else None
        if instance_seeds is not None and not resample:
            raise ValueError("instance_seeds needs resample=True. For one instance, give instance_seed.")

    def check(self, problem: "CompiledProblem", copies: int) -> None:
        """Refuse conditions that do not fit the problem."""
        if self.delay is None:
            return
        if problem.episodic:
            raise ValueError("delay and batch are for bandits. In an episodic problem, leave them out.")
        if self.observe not in (None, "last") and problem.observation_space is not None:
            raise ValueError('Statistics of late rewards need a problem without observations. Use observe="last".')
        low, high, batch, log_stay = self.delay
        rounds = min((-1 / log_stay if log_stay else (low + high) / 2) + batch, max(problem.horizon - low, 1))
        pulls = 0 if problem.schedule else copies * problem.n_players
        checks.within_limit("The number of rewards in flight", int(rounds * pulls))

    def new_history(self, problem: "CompiledProblem", copies: int) -> History | None:
        """The empty history from which `observe` makes its features."""
        if self.observe is None:
            return None
        seen = problem.observation_space
        return new_history(
            self.observe,
            copies,
            problem.n_players,
            problem.n_actions,
            problem.horizon,
            episodes=problem.budget if problem.episodic else None,
            n_observations=int(seen.n) if isinstance(seen, spaces.Discrete) else 0,
            observation_shape=seen.shape if isinstance(seen, spaces.Box) else None,
            shows_activity=problem.schedule is not None,
        )
