"""A worker's job of playing runs: one, a block of a batched agent's, or many short ones."""

import math
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import import_module
from typing import Any, NamedTuple

from mtenvs.bench.experiment.jobs import FAILED, FINISHED, Row, Task, seed_globals, unfinished, use_one_thread
from mtenvs.bench.experiment.payloads import Payload
from mtenvs.bench.experiment.settings import agent_defaults
from mtenvs.bench.experiment.user_code import copies, module_named_by
from mtenvs.bench.play.batched import is_factory
from mtenvs.bench.play.compiled_loop import Kernels
from mtenvs.bench.play.evaluation import Run
from mtenvs.bench.play.instances import SeededEnvs, is_bare
from mtenvs.bench.play.many import BatchRun, can_batch, groups_of
from mtenvs.bench.play.reseeding import reseed
from mtenvs.bench.play.result import Result
from mtenvs.core.scores import REWARD
from mtenvs.interfaces.compiled import CompiledEnv
from mtkernel import checks

_COPIED = ("unit", "scores", "metrics", "rates", "seconds", "regret_per_player")
_LONGEST_JOB = 0.25  # After this many seconds, a job hands back the requests that it has not begun.

# A worker never imports a library anew, so these hold for all its jobs.
_library_kernels: Kernels = {}
_defaults: dict[tuple[str, str], str] = {}  # by the digests of the task and the agent


class Request(NamedTuple):
    """Some runs of one cell. It has one seed, unless they belong to a `block` that is played as a whole."""

    payloads: tuple[int, ...]  # the places of the data, the task and the agent among the job's
    takes_instance_seed: bool
    may_batch: bool
    seeds: Sequence[int]
    block: range | None


class Answer(NamedTuple):
    """A row for each seed of a request. There is none if the agent turns out to be batched, and needs a block."""

    rows: list[Row]
    seconds: float


def play(requests: Sequence[Request], *payloads: Payload) -> Row:
    """The answers to the first of these requests, or to all."""
    player = _Player({} if any(payload.has_user_code for payload in payloads) else _library_kernels)
    answers, start = list[Answer](), time.monotonic()
    for request in requests:
        if (began := time.monotonic()) > start + _LONGEST_JOB and answers:
            break
        rows = player.rows(request, *(payloads[place] for place in request.payloads))
        answers.append(Answer(rows, time.monotonic() - began))
    return {"status": FINISHED, "answers": answers}


def in_block(row: Row, seeds: Sequence[int]) -> Row:
    """A failure that was that of all these seeds."""
    if len(seeds) < 2:
        return row
    note = f"Seeds {seeds[0]} to {seeds[-1]} were played together. To play each alone, give the agent n_copies = 1."
    return row | {"message": f"{note}\n{row['message']}"}


class _Player:
    """Keeps what the runs of a job can share without affecting each other."""

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._kept: tuple[object, Any] = None, None  # an environment, with what it was built from

    def rows(self, request: Request, data: Payload, task: Payload, agent: Payload) -> list[Row]:
        """An error is a result too, and one with a `status` is no failure."""
        copies.install(data.sources | task.sources | agent.sources)
        self._request, self._data, self._task, self._agent = request, data, task, agent
        try:
            return (
                self._alone(request.seeds[0], request.may_batch)
                if request.block is None
                else self._block(request.block)
            )
        except (Exception, SystemExit):
            return [in_block(unfinished(traceback.format_exc()), request.block or ())] * len(request.seeds)

    def _alone(self, seed: int, may_batch: bool = False) -> list[Row]:
        try:
            with self._environment(seed) as env:
                factory, params = self._seeded_agent(seed)
                if may_batch and can_batch(factory, env, params):
                    return []
                run = Run(factory, env, seed, params, self._recipe.steps, kernels=self._kernels)
                defaults = self._before_play(run, factory, params)
                return [_columns(run.play(), self._recipe) | defaults]
        except (Exception, SystemExit) as error:
            status = getattr(error, "status", None)
            if isinstance(status, str) and status not in (FINISHED, FAILED):
                return [unfinished(str(error), status)]
            return [unfinished(traceback.format_exc())]

    def _block(self, block: range) -> list[Row]:
        """The whole block is played, whichever of its seeds are wanted, so that their results are always the same."""
        wanted, rows = set(self._request.seeds), dict[int, Row]()
        for seed in self._request.seeds:
            if alone := self._alone(seed, may_batch=True):  # This seed's environment cannot be built.
                rows[seed] = alone[0]
                continue
            with self._environment(seed) as env:
                envs = SeededEnvs(self._environment, self._request.takes_instance_seed, seed_globals)
                for places, batch in groups_of(*self._seeded_agent(block[0]), envs, env, block):
                    seeds = [block[place] for place in places]
                    if not wanted.isdisjoint(seeds):
                        played = self._alone(seeds[0]) if batch is None else self._together(env, batch, seeds)
                        rows.update(zip(seeds, played, strict=True))
            break
        return [rows[seed] for seed in self._request.seeds]

    def _together(self, env: CompiledEnv, batch: Any, seeds: list[int]) -> list[Row]:
        try:
            factory, params = self._seeded_agent(seeds[0])
            run = BatchRun(factory, env, batch, seeds, params)
            defaults = self._before_play(run, factory, params)
            return [_columns(result, self._recipe) | defaults for result in run.play()]
        except (Exception, SystemExit):
            return [in_block(unfinished(traceback.format_exc()), seeds)] * len(seeds)

    @contextmanager
    def _environment(self, seed: int) -> Iterator[Any]:
        """A reset with a seed leaves no trace of earlier runs in our own code, so such an environment is used again."""
        instance_seed = seed if self._request.takes_instance_seed else None
        if self._kept[0] != (origin := (self._data.digest, self._task.digest, instance_seed)):
            self._kept = None, None
            seed_globals(seed)
            self._recipe: Task = self._task.open()
            env = self._recipe.build(self._data.open(), instance_seed)
            if self._task.has_user_code or self._data.has_user_code or not _is_built_in(env, instance_seed):
                with closing(env):
                    yield env
                return
            self._kept = origin, env
        yield self._kept[1]

    def _seeded_agent(self, seed: int) -> tuple[Any, dict[str, Any]]:
        (factory, params), parts = self._agent.open_with_parts()
        if module := module_named_by(factory):
            import_module(module)  # What it imports must be there to be seeded.
        seed_globals(seed)
        if not is_factory(factory):
            reseed(parts, seed)
        return factory, params

    def _before_play(self, run: Run | BatchRun, factory: object, params: dict[str, Any]) -> Row:
        if (cell := (self._data.digest + self._task.digest, self._agent.digest)) not in _defaults:
            _defaults[cell] = agent_defaults(run.agent, factory, params, run.env)
        use_one_thread()
        return {"defaults": _defaults[cell]}


def _is_built_in(env: Any, instance_seed: int | None) -> bool:
    """Whether it is unwrapped and compiled, and its instance is that of a seed or was given."""
    if not (is_bare(env) and isinstance(env, CompiledEnv) and env.problem_class.__module__.startswith("mtenvs.")):
        return False
    return instance_seed is not None or env.problem.arguments.get("family") in (None, *env.problem.families)


def _columns(result: Result, task: Task) -> Row:
    name = checks.one_of("score for rank_by", task.rank_by or result.ranked_by.name, result.scores)
    if not math.isfinite(result.scores[name]):
        raise ValueError(f"The run's {name} is {result.scores[name]}. It must be a finite number.")
    is_own = name == result.ranked_by.name
    higher_is_better = result.ranked_by.higher_is_better if is_own else name == REWARD.name
    curve = result.curve if is_own else result.curves.get(name, ())
    return {
        "status": FINISHED,
        "ranked_by": name,
        "higher_is_better": higher_is_better if task.higher_is_better is None else task.higher_is_better,
        "steps": result.steps if len(curve) else (),
        "curve": curve,
        **{name: getattr(result, name) for name in _COPIED},
        **{f"pulls_{name}": pulls for name, pulls in result.pulls_by_class.items()},
        **{f"regret_{name}": regret for name, regret in result.regret_by_class.items()},
    }
