"""Tells an agent's author what is wrong and how to mend it."""

import copy
import traceback
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.utils.env_checker import data_equivalence

from mtagents.core.arguments import env_info
from mtenvs.bench.play.environments import Env, playable
from mtenvs.bench.play.evaluation import agent_metrics, build_agent
from mtenvs.bench.play.step_loops import loop_class
from mtenvs.interfaces.base import ProblemEnv

_BUILD = "Give a class or function whose arguments are your own parameters or among: seed, env, {}."


class AgentError(ValueError):
    """What `check_agent` found."""


def check_agent(
    agent: str | Callable[..., object] | object, env: Env | str | None = None, *, steps: int = 200, **params: object
) -> None:
    """Play up to `steps` steps twice, on copies, and raise `AgentError` at the first fault, with its mend.

    `agent` and `params` are as for `evaluate`. `env` defaults to a small bandit with a changing active set.
    """
    if env is None:
        env = gymnasium.make("mtenvs/ActiveSetBandit-v0", n_players=3, n_arms=4, horizon=steps)
    game = playable(env)
    first, second = (_play(agent, params, copy.deepcopy(game), steps) for _ in range(2))
    for step, (one, other) in enumerate(zip(first, second, strict=False)):
        if not data_equivalence(one, other, exact=True):
            raise AgentError(
                f"Two runs with the same seed part at step {step}. Take a `seed` argument, draw only from "
                "np.random.default_rng(seed), and keep no state in the class or module."
            )


class _Watched:
    """Passes an agent's calls on, keeps its actions, and turns its errors into advice."""

    def __init__(self, agent: Any, observation_space: object) -> None:
        self.agent, self.observation_space, self.actions = agent, observation_space, list[object]()
        self.end_episode = getattr(agent, "end_episode", lambda terminated: None)
        self.ignores_features = getattr(agent, "ignores_features", False)

    def act(self, observation: object) -> object:
        shown = copy.deepcopy(observation)
        mend = f"Define act(self, observation); an observation lies in {self.observation_space}."
        action = _try(f"act, at step {len(self.actions)},", mend, self.agent.act, shown)
        if not data_equivalence(shown, observation):
            raise AgentError("act changed the observation that it was given. Work on a copy.")
        self.actions.append(copy.deepcopy(action))
        return action

    def update(self, *step: object) -> None:
        mend = "Define update(self, observation, action, rewards, next_observation); rewards is an array."
        _try(f"update, at step {len(self.actions) - 1},", mend, self.agent.update, *step)


def _play(source: object, params: dict[str, object], env: Any, steps: int) -> list[object]:
    start = env.reset(seed=0)
    info, budget = env_info(env), env.unwrapped.budget if isinstance(env.unwrapped, ProblemEnv) else None
    arguments = copy.deepcopy(source), env, 0, params, None if budget else steps
    agent = _try("Building the agent", _BUILD.format(", ".join(info.public)), build_agent, *arguments).agent
    watched = _Watched(agent, info.observation_space)
    loop = loop_class(env)(watched, env, start)
    mend = f"act must return a member of {info.action_space}."
    if info.public.get("turns") is False:
        mend += " For an agent that plays one task, pass per_player=True."
    for spent in range(1, (budget or steps) + 1):
        if len(watched.actions) >= steps:
            break
        _try("The step", mend, loop.run_until, spent)
    _try("metrics", 'Return a dict such as {"syncs": 3}.', agent_metrics, agent)
    return watched.actions


def _try(what: str, mend: str, function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except AgentError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise AgentError(f"{what} failed in {place.name}: {type(error).__name__}: {error}\n{mend}") from error
