"""Builds the two regional problems from their keyword arguments."""

from typing import Any

import numpy as np

from mtenvs.core.problem import Problem, instance_generator, reject_unknown
from mtenvs.core.world import Table
from mtenvs.regional.dynamics import RegionalWorld
from mtenvs.regional.generators import PRESETS, preset_curves
from mtenvs.regional.instance import Groups, RegionalInstance, tabulate
from mtkernel import checks
from mtkernel.arrays import Floats, Ints

MAX_TAU = 1_000_000


class RegionalProblem(Problem):
    instance: RegionalInstance
    n_players = 1

    def __init__(
        self,
        *,
        tau: int | None,
        horizon: int,
        preset: str | None = None,
        groups: Groups | None = None,
        thetas: Any = None,
        noise: float | None = None,
        instance_seed: int = 0,
        **unknown: Any,
    ) -> None:
        reject_unknown(unknown, [], RegionalProblem)
        self.budget = checks.whole("horizon", horizon, 1, checks.MAX_ROUNDS)
        rng = instance_generator(instance_seed)
        if groups is None:
            chosen = PRESETS[checks.one_of("preset", preset := preset or "basic", PRESETS)]
            groups, curves = chosen.groups, preset_curves(preset)
            thetas, noise = (chosen.thetas if thetas is None else thetas, chosen.noise if noise is None else noise)
        elif preset is None:
            curves = tabulate(groups)
        else:
            raise ValueError("Give preset or groups, not both.")
        if thetas is None or (isinstance(thetas, str) and checks.one_of("thetas", thetas, ["random"])):
            thetas = rng.random(len(groups))
        self.noise = None if noise is None else checks.real("noise", noise)
        if noise is None and not (curves.min() > -1e-9 and curves.max() < 1 + 1e-9):
            raise ValueError(
                "Bernoulli rewards need means in [0, 1]. Rescale them, or give noise= for Gaussian rewards."
            )
        times = () if tau is None else tau * rng.choice([-3, -2, -1, 1, 2, 3], len(groups))
        self.instance = RegionalInstance(groups, thetas, times, curves)
        self.n_actions = len(curves)
        self.public = {
            "problem": "regional",
            "n_players": 1,
            "n_arms": self.n_actions,
            "horizon": self.budget,
            "groups": self.instance.groups,
            "curves": curves,
            "noise": 0.5 if self.noise is None else self.noise,
            "tau": tau,
        }

    def world(self, table: Table) -> RegionalWorld:
        arms, period = self.instance.arms(), self.instance.period
        return RegionalWorld(table, arms, self.budget, period, self.noise is None, self.noise or 0.0)

    def picture(self, world: RegionalWorld, copy: int) -> tuple[Floats, Ints]:
        means, curves = self.instance.means_at(int(world.table.clock[copy])), self.instance.curves
        return (means[None] - curves.min()) / np.ptp(curves), world.table.last_actions[copy]


def regional_bandit(horizon: int = 5_000, **arguments: Any) -> RegionalProblem:
    if "tau" in arguments:
        raise ValueError("RegionalBandit does not drift. Use DriftingRegionalBandit for tau.")
    return RegionalProblem(tau=None, horizon=horizon, **arguments)


def drifting_regional_bandit(horizon: int = 50_000, tau: int = 1_000, **arguments: Any) -> RegionalProblem:
    return RegionalProblem(tau=checks.whole("tau", tau, 1, MAX_TAU), horizon=horizon, **arguments)
