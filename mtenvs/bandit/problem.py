"""Builds the two bandit problems from their keyword arguments."""

from typing import Any

import numpy as np

from mtenvs.bandit.dynamics import BanditWorld
from mtenvs.bandit.generators import FAMILIES
from mtenvs.bandit.instance import BanditInstance
from mtenvs.bandit.schedules import build_schedule, is_table
from mtenvs.core.problem import Problem, beta_concentration, generate, require_sizes
from mtenvs.core.world import Table, action_classes
from mtkernel import checks
from mtkernel.arrays import Floats, Ints

DEFAULT_HORIZON = 50_000


class BanditProblem(Problem):
    instance: BanditInstance

    def __init__(
        self,
        *,
        schedule: Any,
        horizon: int | None = None,
        family: str = "paper",
        instance_seed: int = 0,
        means: Any = None,
        instance: BanditInstance | None = None,
        distribution: str | None = None,
        concentration: float = 10.0,
        subpar_threshold: float | None = None,
        **options: Any,
    ) -> None:
        if horizon is None:
            horizon = len(schedule) if is_table(schedule) and np.ndim(schedule) else DEFAULT_HORIZON
        self.budget = checks.whole("horizon", horizon, 1, checks.MAX_ROUNDS)
        if (means is not None) + (instance is not None) + (family != "paper") > 1:
            raise ValueError("Give one of means, instance and family, not both or all.")
        if means is not None:
            labels = {"players": means.index, "arms": means.columns} if hasattr(means, "columns") else {}
            instance = BanditInstance(means, options.pop("epsilon", None), **labels)
        if instance is None:
            instance = generate(FAMILIES, family, instance_seed, options, BanditProblem, horizon=self.budget)
        elif not isinstance(instance, BanditInstance):
            raise ValueError("instance must be a BanditInstance. Pass a table of means as means=.")
        else:
            sizes = {name: getattr(instance, name) for name in ("n_players", "n_arms", "epsilon")}
            require_sizes(options, BanditProblem, **sizes)
        self.instance = instance
        self.n_players, self.n_actions = instance.n_players, instance.n_arms
        self.schedule = build_schedule(schedule, self.n_players, self.budget)
        self.log = instance.log if distribution is None else None
        self.concentration = beta_concentration(distribution or "bernoulli", concentration)
        self.subpar = np.isin(np.arange(self.n_actions), instance.subpar_arms(subpar_threshold))
        self.public = {
            "problem": "bandit",
            "n_players": self.n_players,
            "n_arms": self.n_actions,
            "horizon": self.budget,
            "epsilon": instance.epsilon,
        }

    def world(self, table: Table) -> BanditWorld:
        means, gaps = self.instance.means.copy(), self.instance.gaps.copy()
        logged, spans = self.log or (np.zeros(0), np.zeros((0, 0, 2), np.int64))
        classes = action_classes(gaps, self.subpar)
        return BanditWorld(
            table, means, gaps, classes, self.schedule, self.budget, self.concentration, logged.copy(), spans.copy()
        )

    def picture(self, world: BanditWorld, copy: int) -> tuple[Floats, Ints]:
        return world.means, world.table.last_actions[copy]


def multi_task_bandit(**arguments: Any) -> BanditProblem:
    if "schedule" in arguments:
        raise ValueError("In MultiTaskBandit everyone is active. Use ActiveSetBandit for a schedule.")
    return BanditProblem(schedule="everyone", **arguments)


def active_set_bandit(schedule: Any = "random", **arguments: Any) -> BanditProblem:
    return BanditProblem(schedule=schedule, **arguments)
