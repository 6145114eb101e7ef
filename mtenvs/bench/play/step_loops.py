"""The ordinary reset/step loops, for any agent, any environment and any wrappers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pettingzoo

from mtagents.core.backlog import Backlog
from mtenvs.interfaces.base import SingleEnv
from mtkernel import checks
from mtkernel.arrays import Floats, Ints
from mtkernel.payments import own_arrivals, own_rewards

MAX_BYTES_IN_FLIGHT = 2**32


class StepLoop:
    """Plays a Gymnasium environment with a budget of steps. `start` is what its first reset returned.

    `totals` holds the reward so far, and the regret once a step has reported one.
    """

    on_first_action: Callable[[], None] | None = None
    _plain_observation: Callable[[], object] | None = None
    _backlog: Backlog | None = None

    def __init__(self, agent: Any, env: Any, start: Any) -> None:
        self.agent, self.env, self.totals = agent, env, {"reward": 0.0}
        self._spent, self._end_episode = 0, getattr(agent, "end_episode", lambda terminated: None)
        self._begin(start)

    def curves(self, points: Ints) -> dict[str, Floats]:
        """Play to the last point of the budget, and return each of the totals at all of them."""
        history = []
        for point in points.tolist():
            self.run_until(point)
            history.append(dict(self.totals))
        return {name: np.array([totals.get(name, 0.0) for totals in history]) for name in self.totals}

    def run_until(self, budget: int) -> None:
        """Play until this much of the budget is spent."""
        while self._spent < budget:
            if self._over:
                self._begin(self.env.reset())
            self._step()
            self._spend()

    def _begin(self, start: Any) -> None:
        self._observation: Any = self._plain_observation() if self._plain_observation else start[0]
        self._over, self._is_first = False, True

    def _step(self) -> None:
        action = self.agent.act(self._observation)
        if self._is_first and self.on_first_action:
            self.on_first_action()
        following, reward, terminated, truncated, info = self.env.step(action)
        self._count(reward, info)
        if self._plain_observation:
            following = self._plain_observation()
        if self._backlog:
            self._pay_late(action, reward, info, following)
        else:
            self.agent.update(self._observation, action, self._rewards(reward, info), following)
        self._observation, self._over, self._is_first = following, terminated or truncated, False
        if self._over:
            self._end_episode(bool(terminated))

    def _rewards(self, reward: float, info: dict[str, Any]) -> np.ndarray:
        """Other environments use the key "rewards" for other things, so it counts only if it adds up to the reward."""
        each = info.get("rewards")
        return each if isinstance(each, np.ndarray) and np.isclose(each.sum(), reward) else np.array([reward], float)

    def _pay_late(self, action: object, reward: float, info: dict[str, Any], following: object) -> None:
        raise NotImplementedError

    def _count(self, reward: float, info: dict[str, Any]) -> None:
        self.totals["reward"] += float(reward)
        if "regret" in info:
            self.totals["regret"] = self.totals.get("regret", 0.0) + _summed(info["regret"])

    def _spend(self) -> None:
        self._spent += 1


class ProblemLoop(StepLoop):
    """Plays one of our problems, whose own rounds or episodes make up the budget."""

    def __init__(self, agent: Any, env: Any, start: Any) -> None:
        inner = env.unwrapped
        public = inner.public
        if "observe" in public and getattr(agent, "ignores_features", False):
            self._plain_observation = inner.plain_observation
        if public.get("delayed"):
            rounds = inner.problem.conditions.rounds_in_flight(inner.problem.horizon)
            size = int(rounds * inner.state.observations.nbytes)
            checks.within_limit("The bytes of the observations that wait for late rewards", size, MAX_BYTES_IN_FLIGHT)
            self._backlog = Backlog(inner.problem.n_players, inner.by_turns)
        super().__init__(agent, env, start)
        self._is_episodic, self._is_bare = inner.problem.unit == "episodes", env is inner and not inner.is_subclassed
        # A turns view passes the empty rounds before its first turn at once, which may be all of them.
        self._spent, self._rounds = inner.clock, inner.past_rounds + inner.clock
        if self._spent >= inner.budget:
            self.totals["regret"] = 0.0

    def _rewards(self, reward: float, info: dict[str, Any]) -> np.ndarray:
        if self._is_bare:
            return info["rewards"]
        if "rewards" not in info:
            raise ValueError('A wrapper dropped info["rewards"], from which agents learn. Pass it on.')
        return own_rewards(reward, info["rewards"])

    def _pay_late(self, action: object, reward: float, info: dict[str, Any], following: object) -> None:
        payment = self.env.unwrapped.last_payment
        if not self._is_bare:
            arrivals = own_arrivals(info.get("arrivals", payment.arrivals), self._rewards(reward, info))
            payment = payment._replace(arrivals=arrivals)
        self._backlog.deliver(self.agent.update, (self._observation, action, following), payment)  # type: ignore[union-attr]

    def _spend(self) -> None:
        inner: SingleEnv = self.env.unwrapped
        if self._is_episodic:
            self._spent += self._over
        else:
            # The count falls only if a wrapper has put another environment in this one's place.
            rounds = inner.past_rounds + inner.clock
            self._spent, self._rounds = self._spent + (rounds - self._rounds if rounds >= self._rounds else 1), rounds
        if self._over and (inner.clock < inner.public["horizon"] if self._is_episodic else self._spent < inner.budget):  # type: ignore[operator]
            raise ValueError(
                "A wrapper or max_cycles ended the episode early, so this run would not compare with others. "
                "Remove the time limit and set the environment's horizon instead."
            )


class ParallelLoop(StepLoop):
    """Plays a PettingZoo parallel environment. The agent gets dicts by name, and a step is one of all agents."""

    def _step(self) -> None:
        seen = {name: self._observation[name] for name in self.env.agents}
        actions = self.agent.act(seen)
        self._observation, rewards, terminated, truncated, infos = self.env.step(actions)
        for name, reward in rewards.items():
            self._count(reward, infos.get(name, {}))
        self.agent.update(seen, actions, rewards, self._observation)
        if ended := {name: bool(terminated[name]) for name in terminated if terminated[name] or truncated[name]}:
            self._end_episode(ended)
        self._over = not self.env.agents


class CycleLoop(StepLoop):
    """Plays a turn-based PettingZoo environment. A step is one agent's move, and each dict names that agent alone."""

    _settled_regret: float | None = None

    def _begin(self, start: Any) -> None:
        self._waiting: dict[str, tuple[object, object]] = {}
        self._over = False

    def _step(self) -> None:
        env = self.env
        name, seen = env.agent_selection, {env.agent_selection: env.last()[0]}
        actions = self.agent.act(seen)
        env.step(actions[name])
        self._waiting[name] = seen, actions
        self._count(sum(env.rewards.values()), {})
        # An agent learns what came of its move when it is next selected, to move or to leave.
        while env.agents:
            name, (following, reward, terminated, truncated, info) = env.agent_selection, env.last()
            if name in self._waiting:
                self.agent.update(*self._waiting.pop(name), {name: reward}, {name: following})
                if "regret" in info:
                    self._settled_regret = (self._settled_regret or 0.0) + _summed(info["regret"])
            if not (terminated or truncated):
                return
            self._end_episode({name: bool(terminated)})
            env.step(None)
        self._over = True

    def _spend(self) -> None:
        """A move's regret may be reported only after others have moved, so it counts as it stands until then."""
        super()._spend()
        infos = (self.env.infos.get(name, {}) for name in self._waiting)
        pending = [_summed(info["regret"]) for info in infos if "regret" in info]
        if pending or self._settled_regret is not None:
            self.totals["regret"] = (self._settled_regret or 0.0) + sum(pending)


def _summed(regret: Any) -> float:
    return regret if type(regret) is float else float(np.sum(regret))


def loop_class(env: Any) -> type[StepLoop]:
    """The step loop that suits a playable environment."""
    if isinstance(env, pettingzoo.AECEnv):
        return CycleLoop
    if isinstance(env, pettingzoo.ParallelEnv):
        return ParallelLoop
    return ProblemLoop if isinstance(env.unwrapped, SingleEnv) else StepLoop
