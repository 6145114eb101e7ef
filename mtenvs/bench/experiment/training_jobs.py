"""A worker's jobs in meta-training: checking that a task can be trained for, and training."""

import tempfile
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from mtenvs.bench.experiment.jobs import FINISHED, Row, Task, checked, seed_globals, unfinished, use_one_thread
from mtenvs.bench.experiment.payloads import Payload
from mtenvs.bench.play.environments import make_env
from mtenvs.bench.play.instances import RESAMPLING, is_bare
from mtenvs.core.instance_seeds import InstanceSeeds
from mtenvs.interfaces.compiled import CompiledEnv
from mtkernel import checks
from mtkernel.arrays import Ints

_ONLY_FOR_THE_TEST = (*RESAMPLING, "render_mode")
_MEND = "Give the trained agent only to other tasks, in their own lists of agents."


def without_test(task: Task) -> Task:
    """The task without what a training does not depend on, so that changing it trains nothing again."""
    kwargs = {name: value for name, value in task.kwargs.items() if name not in _ONLY_FOR_THE_TEST}
    return task._replace(kwargs=kwargs, rank_by=None, higher_is_better=None)


def check(seeds: Sequence[range], tables: list[dict[str, Any]], data: Payload, task: Payload, *agents: Payload) -> Row:
    """For each `train` table its settings, with instances that none of these seeds is tested on."""

    def settings() -> Row:
        from mtenvs.bench.training import check_settings

        tested, completed = _tested_instances(task.open(), data.open(), seeds, tables), []
        for table in tables:
            seed = checks.whole("The seed of train", table.get("seed", 0), 0)
            check_settings(rest := {name: value for name, value in table.items() if name != "seed"})
            completed.append(dict(sorted((rest | _untested(table, tested) | {"seed": seed}).items())))
        for name, params in (agent.open() for agent in agents):
            algorithm = import_module("mtagents.sb3.training").algorithm_of(name)
            import_module("mtagents.adapters.arguments").check_parameters(algorithm, params)
        return {"settings": completed}

    return checked(settings)


def train(recipe: Payload) -> Row:
    """The `file` of the trained agent, or the fault."""
    try:
        from mtenvs.bench import training

        task, (agent, params), settings = recipe.open()
        seed_globals(seed := settings.pop("seed"))
        use_one_thread()
        task.register()
        with closing(make_env(task.env, **task.kwargs)) as env:
            env_id = env.spec.id

        def make_vec(num_envs: int, **overrides: object) -> Any:
            return gymnasium.make_vec(env_id, num_envs, "vector_entry_point", **task.kwargs | overrides)

        trained = training.train(agent, make_vec, seed, params, settings)
        with tempfile.TemporaryDirectory() as folder:
            trained.save(path := Path(folder, "trained.npz"))
            return {"status": FINISHED, "file": path.read_bytes()}
    except (Exception, SystemExit):
        return unfinished(traceback.format_exc())


def _tested_instances(task: Task, data: dict[str, Any], seeds: Sequence[range], tables: list[dict[str, Any]]) -> Ints:
    """The instance seeds that these seeds play. It refuses a task that training would not stand for."""
    if task.wrappers:
        raise ValueError(f"Meta-training does not go through wrappers, so it would learn another task. {_MEND}")
    with closing(task.build(data, None)) as env:
        spec: Any = getattr(env, "spec", None)
        if not (is_bare(env) and isinstance(env, CompiledEnv) and spec and spec.vector_entry_point):
            raise ValueError(f"Meta-training needs a native vector environment, which {task.env} lacks. {_MEND}")
        given, pool = spec.kwargs, env.problem.conditions.instance_seeds
    shown = given.get("observe")
    if (
        env.by_turns
        and env.problem.schedule
        and not (shown and all(own.get("observe", shown) == shown for own in tables))
    ):
        raise ValueError(
            "Under a schedule the turns view does not show the round, so a trained policy could not work out its "
            "features. Use the team view, or give the task the observe of train."
        )
    names = *env.problem.instance_arguments, "instance_seed"
    if fixed := [name for name in names if not isinstance(given.get(name), str | None)]:  # A word names a way to draw.
        raise ValueError(
            f"Meta-training needs instances that the test never meets, but {'data' if data else fixed[0]} fixes the "
            f"instance of this task. {_MEND}"
        )
    try:
        (plain := without_test(task))._replace(kwargs=plain.kwargs | {"resample": True}).build(data, None).close()
    except ValueError as error:
        raise ValueError(f"Meta-training draws new instances, which this task cannot: {error}") from None
    played = [seed for own in seeds for seed in own]
    return pool.at(np.array(list(map(pool.place_of, played)))) if pool else np.array(played)


def _untested(table: Mapping[str, Any], tested: Ints) -> dict[str, Any]:
    """The table's own instance seeds if none is tested, or else the first block of seeds of which none is."""
    if (given := table.get("instance_seeds")) is not None:
        pool = InstanceSeeds(given)
        places = np.array(list(map(pool.place_of, tested.tolist())))
        if len(both := tested[pool.at(places) == tested]):
            raise ValueError(
                f"The instance of seed {both[0]} is tested, so it must not be among the instance_seeds of train. "
                "Leave those out, and untested ones are chosen."
            )
        return {}
    start, stop = next(block for block in _blocks() if not ((tested >= block[0]) & (tested < block[1])).any())
    return {"instance_seeds": {"start": start, "stop": stop}}


def _blocks() -> Iterator[tuple[int, int]]:
    """The first lie between the tuning seeds, and below 2**31, since many libraries take no larger seed."""
    yield from ((start, start + 400_000_000) for start in (1_100_000_000, 1_550_000_000))
    yield from ((start, start + 2**40) for start in count(2**40, 2**40))
