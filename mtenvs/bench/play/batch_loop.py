"""The loop in which a batched agent plays many copies of a compiled problem, through its native vector environment."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from mtagents.core.backlog import Backlog
from mtenvs.bench.play.batched import as_array
from mtenvs.core import rules
from mtenvs.core.active import Drawn, RarelyDrawn
from mtenvs.core.copies import PerCopy, dynamics_of, require_alike
from mtenvs.core.problem import CompiledProblem
from mtenvs.core.rules import Dynamics, State
from mtenvs.core.scores import ACTION_CLASSES
from mtenvs.interfaces.compiled import CompiledEnv
from mtenvs.interfaces.vector import TeamVectorEnv, TurnsVectorEnv
from mtkernel.arrays import Floats, Ints
from mtkernel.payments import Payment


class Counting(NamedTuple):
    """Dynamics that also count each copy's pulls and regret by player and class, as a single environment does."""

    dynamics: Dynamics
    counts: Floats  # (copy, player, action class, pulls or regret) Dynamics that belong to one copy have one row.

    def reset(self, state: State, copy: int) -> None:
        rules.reset(self.dynamics, state, copy)

    def next_round(self, state: State, copy: int) -> None:
        rules.next_round(self.dynamics, state, copy)

    def mean(self, state: State, copy: int, player: int, action: int) -> float:
        return rules.mean(self.dynamics, state, copy, player, action)

    def prefetch_pull(self, player: int, action: int) -> None:
        rules.prefetch_pull(self.dynamics, player, action)

    def step(self, state: State, copy: int, player: int, action: int) -> tuple[float, float, int]:
        reward, gap, action_class = rules.step(self.dynamics, state, copy, player, action)
        row = copy * (len(self.counts) > 1)
        self.counts[row, player, action_class, 0] += 1.0
        self.counts[row, player, action_class, 1] += gap
        return reward, gap, action_class


class Batch(TeamVectorEnv):
    """A vector environment over problems that are built already: one for all copies, or one for each."""

    def state_of(self, copy: int, single: State) -> State:
        """A copy's state of play, in the form of a `single` environment's."""
        return _rows(self.state, single, copy)._replace(breakdown=self.counts[copy])

    def dynamics_of(self, copy: int) -> Dynamics:
        """A copy's own dynamics, without the counting around them."""
        return dynamics_of(self._plain_instances, copy)

    def hide_features(self) -> None:
        """Show the observations that there would be without `observe`."""
        self._shows_features = False

    def _build(self, arguments: Mapping[str, Any]) -> list[Any]:
        require_alike(arguments["problems"])
        return arguments["problems"]

    def _new_resampler(self, problem: CompiledProblem) -> None:
        """A run stays on its instance."""

    def _load(self, problems: Sequence[Any]) -> None:
        super()._load(problems)
        self.counts = np.zeros((self.num_envs, problems[0].n_players, len(ACTION_CLASSES), 2))
        self._plain_instances = self.instances
        wrap_dynamics(self, Counting, self.counts)


class _TurnsBatch(Batch, TurnsVectorEnv):
    pass


def new_batch(view: CompiledEnv, problems: Sequence[CompiledProblem], n_copies: int) -> Batch:
    """Copies in the same view as a single environment."""
    kind: Any = _TurnsBatch if view.by_turns else Batch
    return kind(problem=view.problem_class, num_envs=n_copies, autoreset_mode=AutoresetMode.DISABLED, problems=problems)


def wrap_dynamics(env: CompiledEnv, wrapper: Callable[..., Dynamics], *arrays: np.ndarray) -> None:
    """Put dynamics around those of an environment that has not been reset yet. Each array has a row a copy."""
    rows = (array[:, None] if type(env.instances) is PerCopy else array for array in arrays)
    env.instances = type(env.instances)(wrapper(env.instances.dynamics, *rows))


def stays_in_step(view: CompiledEnv) -> bool:
    """Whether every copy would call `act` and `update` at the same steps."""
    queue, is_drawn = view.state.in_flight, isinstance(view.state.active, Drawn | RarelyDrawn)
    if queue is None:
        return not (is_drawn and view.by_turns)
    return not is_drawn and queue.delay.low == queue.delay.high


class BatchLoop:
    """Plays copies that stay in step, each as the step loop would with its seed."""

    def __init__(self, agent: Any, env: Batch, seeds: Sequence[int]) -> None:
        self.agent, self.env = agent, env
        self._backlog = Backlog(env.problem.n_players, env.by_turns, env.num_envs)
        if getattr(agent, "ignores_features", False):
            env.hide_features()
        self._first_observation = env.reset(seed=seeds)[0]
        env.compile()

    def curves(self, points: Ints) -> dict[str, Floats]:
        """Play to the last point. Returns the reward and the regret so far, with a row a copy and a column a point."""
        env, agent, observation = self.env, self.agent, self._first_observation
        clock, is_episodic, is_delayed = env.state.clock, env.state.episodic, env.state.in_flight is not None
        shape, horizon = env.action_space.shape, env.state.horizon
        curves, totals = np.zeros((2, env.num_envs, len(points))), np.zeros((2, env.num_envs))
        (earned, lost), spent = totals, 0 if is_episodic else clock.item(0)
        for place, point in enumerate(points.tolist()):
            while spent < point:
                if is_episodic and clock.item(0) >= horizon:
                    observation = env.reset()[0]
                action = agent.act(observation)
                if type(action) is not np.ndarray:
                    action = as_array("The action", action)
                round_, pulls = clock.item(0), is_delayed and env.make_room()
                following, reward, _, _, info = env.step(action if action.shape == shape else _fitted(action, shape))
                earned += reward
                lost += info["regret"]
                if is_delayed:
                    payment = self._payment(round_, pulls, info["arrivals"])
                    self._backlog.deliver(agent.update, (observation, action, following), payment)
                else:
                    agent.update(observation, action, info["rewards"], following)
                observation, rounds = following, clock.item(0)
                spent = spent + (rounds >= horizon) if is_episodic else rounds
                if rounds >= horizon and hasattr(agent, "end_episode"):
                    agent.end_episode(is_episodic)
            curves[..., place] = totals
        return {"reward": curves[0], "regret": curves[1]}

    def _payment(self, round_: int, pulls: int, arrivals: np.ndarray) -> Payment:
        """The copies are paid for the same pulls, so each arrival can have a reward a copy."""
        paid = zip(
            arrivals["round"][0].tolist(),
            arrivals["player"][0].tolist(),
            arrivals["action"].T,
            arrivals["reward"].T,
            strict=True,
        )
        return Payment(list(paid), round_, pulls > 0, False)


def _fitted(action: np.ndarray, shape: Any) -> np.ndarray:
    """Where a copy has one action, it may come with or without an axis of its own."""
    if action.shape[:1] == shape[:1] and action.size == shape[0] == np.prod(shape):
        return action.reshape(shape)
    raise ValueError(f"A batched agent's action must have shape {shape} here, with a row a copy, not {action.shape}.")


def _rows(many: Any, single: Any, copy: int) -> Any:
    """An array has an axis of copies if it is longer than a single environment's."""
    if isinstance(many, tuple):
        return getattr(many, "_make", tuple)(_rows(part, own, copy) for part, own in zip(many, single, strict=True))
    has_copies = isinstance(many, np.ndarray) and many.shape[:1] != np.shape(single)[:1]
    return many[copy : copy + 1] if has_copies else many
