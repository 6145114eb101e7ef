"""One run for each of many seeds. A batched agent plays them in one loop."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from mtagents.adapters.factory import Built
from mtagents.core.arguments import EnvInfo, env_info
from mtenvs.bench.play.batch_loop import Batch, BatchLoop, new_batch, stays_in_step
from mtenvs.bench.play.batched import (
    SUPPLIED,
    CopyOf,
    builds_batched,
    factory_of,
    is_factory,
    numbers_in,
    require_copies,
)
from mtenvs.bench.play.compiled_loop import Kernels
from mtenvs.bench.play.environments import Env
from mtenvs.bench.play.evaluation import Run, checkpoints, new_agent, result_of
from mtenvs.bench.play.instances import SeededEnvs, is_bare
from mtenvs.bench.play.reseeding import copy_for
from mtenvs.bench.play.result import Result
from mtenvs.core.copies import n_bytes
from mtenvs.core.problem import CompiledProblem
from mtenvs.core.rules import State
from mtenvs.interfaces.compiled import CompiledEnv
from mtkernel import checks
from mtkernel.signatures import keywords

MAX_COPIES = 1024
_BATCH_BYTES = 2**28
_BYTES_AN_ACTION = 64  # what an agent may need for each player, observation and action


def evaluate_many(
    agent: str | Callable[..., object] | object,
    env: Env | str,
    seeds: Iterable[int],
    *,
    steps: int | None = None,
    compiled: bool = True,
    exact: bool = False,
    **params: object,
) -> list[Result]:
    """What `evaluate` gives for each seed, on the instance of that seed.

    An agent with `batched = True` plays many seeds in one loop, and gets arrays with a leading axis of copies. Its
    constructor may also ask for `n_copies`, their `seeds`, and `per_copy`, which holds each public number as an array.

    Args:
        agent: As for `evaluate`. If one that is built already has to play several times, each time gets a copy of it,
            whose random generators are seeded anew. Its draws then differ from those under `evaluate`.
        env: Any environment or its id. It stays as it is. Seed s replaces its `instance_seed`, unless it resamples.
        seeds: Such as `range(100)`.
        steps: The budget of an environment that has none.
        compiled: Whether a compiled learner may take the compiled loop.
        exact: Whether to evaluate each episode's `agent.policy` exactly too, in an MDP's team view.
        **params: The parameters of an agent that is built here.

    Returns:
        A result for each seed, in their order. Those of one batch share their `agent`, and divide its `seconds`.
    """
    seeds, results = checked_seeds(seeds), dict[int, Result]()
    options = steps, checks.flag("compiled", compiled), checks.flag("exact", exact)
    for places, run in runs_for(agent, SeededEnvs.of(env), seeds, params, *options):
        played = run.play()
        results.update(zip(places, played if isinstance(played, list) else [played], strict=True))
    return [results[place] for place in range(len(seeds))]


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    """The seeds as a list of plain numbers."""
    if isinstance(seeds, str) or not np.iterable(seeds):
        raise ValueError(f"seeds must be a range or a list, such as range(100), not {seeds!r}.")
    return [checks.whole("Each seed", seed, 0) for seed in seeds]


def can_batch(agent: object, env: Any, params: Mapping[str, object]) -> bool:
    """Whether this is a batched agent, and many copies of this playable environment can share a loop."""
    is_native = is_bare(env) and isinstance(env, CompiledEnv) and stays_in_step(env)
    return is_native and builds_batched(agent, env_info(env), params)


def groups_of(
    agent: object, params: Mapping[str, object], envs: SeededEnvs, env: CompiledEnv, seeds: Sequence[int]
) -> Iterator[tuple[list[int], Batch | None]]:
    """The places of the seeds that play together, with their vector environment. One that plays alone has none.

    Copies share a batch only if they agree in their sizes and in all that the agent asks for, such as ε. The groups
    depend on nothing but these arguments, and `env` may be that of any seed.
    """
    factory = factory_of(agent, env_info(env))
    named = keywords(factory).keys() - params.keys() if is_factory(factory) else set()
    groups: dict[bytes, dict[int, CompiledProblem]] = {}
    room = 0
    for place, seed in enumerate(seeds):
        try:
            problem = envs.problem(env, seed)
        except Exception:  # Alone, the seed shows its own fault and spoils no other run.
            yield [place], None
            continue
        room = (room or _batch_size(factory, problem, env.state)) - 1
        told = [value for name, value in problem.public.items() if name in named or "env" in named]
        groups.setdefault(pickle.dumps((problem.n_players, problem.n_actions, told)), {})[place] = problem
        if not room:
            yield from _batches(env, groups.values())
            groups = {}
    yield from _batches(env, groups.values())


def runs_for(
    agent: object,
    envs: SeededEnvs,
    seeds: Sequence[int],
    params: Mapping[str, object],
    steps: int | None = None,
    compiled: bool = True,
    exact: bool = False,
    on_env: Callable[[Any], object] = id,
    are_all: bool = True,
) -> Iterator[tuple[list[int], "Run | BatchRun"]]:
    """The places of some seeds, with their run. Each must be played before the next is asked for.

    `on_env` is called with a run's environment or batch, before that is reset. The default does nothing.
    `are_all` says that the agent plays no other seeds.
    """
    if not seeds:
        return
    kernels: Kernels = {}
    with envs.open(seeds[0]) as first:
        groups: Iterable[tuple[list[int], Batch | None]] = (([place], None) for place in range(len(seeds)))
        if len(seeds) > 1 and not exact and can_batch(agent, first, params):
            groups = groups_of(agent, params, envs, first, seeds)
        for places, batch in groups:
            own = [seeds[place] for place in places]
            is_reused = not (is_factory(agent) or (len(own) == len(seeds) and are_all))
            source = copy_for(agent, own[0]) if is_reused else agent
            if batch is not None:
                on_env(batch)
                yield places, BatchRun(source, first, batch, own, {**({"steps": steps} if steps else {}), **params})
                continue
            with envs.open(own[0]) if places[0] else nullcontext(first) as env:
                on_env(env)
                yield places, Run(source, env, own[0], params, steps, compiled, exact, kernels)


class BatchRun:
    """The runs of a batch, ready to play. `env` is a single environment of the same task."""

    def __init__(
        self, agent: object, env: CompiledEnv, batch: Batch, seeds: list[int], params: Mapping[str, object]
    ) -> None:
        self.env, self.batch, shared = env, batch, batch.public
        self.problems = [batch.problem_of(own) for own in range(len(seeds))]
        info = EnvInfo(shared, batch.single_observation_space, batch.single_action_space)
        self.agent, self._told = new_agent(
            agent, env, info, seeds, params, [shared | own.public for own in self.problems]
        )
        require_copies(self.agent, len(seeds))
        self.loop = BatchLoop(self.agent, batch, seeds)

    def play(self) -> list[Result]:
        """Play the whole budget, and return a result a copy."""
        points, answers, count = checkpoints(self.batch.budget), dict[str, object](), len(self.problems)
        start = time.process_time()
        curves = self.loop.curves(points)
        seconds = (time.process_time() - start) / count
        return [
            result_of(
                Built(CopyOf(self.agent, own, count, answers), self._told_of(problem)),
                problem,
                self.batch.dynamics_of(own),
                self.batch.state_of(own, self.env.state),
                points,
                {name: curve[own] for name, curve in curves.items()},
                seconds,
            )
            for own, problem in enumerate(self.problems)
        ]

    def _told_of(self, problem: CompiledProblem) -> dict[str, object]:
        """What the agent was told of one copy, as if it had played that alone."""
        told = {name: value for name, value in self._told.items() if name not in SUPPLIED}
        return told | (numbers_in(problem.public) if "per_copy" in self._told else {})


def _batch_size(factory: object, problem: CompiledProblem, state: State) -> int:
    """As many copies as fit in a bounded memory, unless the agent is built already and has a number of its own."""
    if not is_factory(factory) and hasattr(factory, "n_copies"):
        return checks.whole("The agent's n_copies", factory.n_copies)
    size = n_bytes(problem.dynamics()) + n_bytes((state.observations, state.history))
    size += _BYTES_AN_ACTION * problem.n_players * problem.n_actions * getattr(problem.observation_space, "n", 1)
    if queue := state.in_flight:
        waiting = min(queue.delay.high + queue.delay.batch, problem.horizon)
        seen = state.observations.nbytes + problem.n_players * 4 * (state.history.n_features if state.history else 2)
        size += waiting * (seen + 128 * problem.n_players)
    return int(min(MAX_COPIES, max(_BATCH_BYTES // size, 1)))


def _batches(
    env: CompiledEnv, groups: Iterable[dict[int, CompiledProblem]]
) -> Iterator[tuple[list[int], Batch | None]]:
    for group in groups:
        problems, batch = list(group.values()), None
        if len(problems) > 1:
            with suppress(ValueError):  # The instances cannot share a state of play.
                batch = new_batch(env, problems[:1] if problems[0] is problems[1] else problems, len(problems))
        yield from (([place], None) for place in group) if batch is None else [(list(group), batch)]
