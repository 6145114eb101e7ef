"""Times pulls with one of many players active against pulls with all active, and warm starts."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
import pandas as pd

import mtagents
from mtenvs.bench import evaluate
from speed_processes import Limit
from timing import seconds_per_call

PLAYERS, ARMS, PULLS = 10_000, 10, 1_000_000
SCHEDULES: dict[str, object] = {
    "round-robin": "round-robin",
    "sequential": "sequential",
    "random": {"name": "random", "rates": 1 / PLAYERS},
}
# Corral plays a learner for each ε, and takes no logged actions.
LEARNERS = [name for name in mtagents.names("bandit") if name.startswith(("hier", "ind", "naive", "robustagg"))]
LEARNERS.remove("robustagg-agnostic")
# A pull of the random schedule alone, with its empty rounds, takes three times as long as one of these learners' pulls.
QUICKEST = "ind-ucb", "naive-agg", "robustagg"
_SLOW_PULL = 3e-7  # seconds


def one_active() -> Iterator[Limit]:
    """Each row is a multiple of the same learner's time for a pull in the team view with everyone active."""
    envs = {"busy": _make("", "everyone", PULLS // PLAYERS), "by turns": _make("Turns", "everyone", PULLS // PLAYERS)}
    envs |= {f"one of {PLAYERS:,} active, {title}": _make("", own, PULLS) for title, own in SCHEDULES.items()}
    best = defaultdict[tuple[str, str], float](lambda: math.inf)
    # The repeats lie far apart, so that a spell of other work on the machine cannot hit them all.
    for repeat, name, title in itertools.product(range(20), LEARNERS, envs):
        if repeat >= 4 and best[name, title] > _SLOW_PULL:  # Short runs are the easiest to disturb.
            continue
        run = evaluate(name, envs[title])
        best[name, title] = min(best[name, title], run.seconds / sum(run.pulls_by_class.values()))
    for name, title in itertools.product(LEARNERS, list(envs)[1:]):
        most = math.inf if name in QUICKEST and title.endswith("random") else 4
        yield Limit(f"{name}: {title}", best[name, title] / best[name, "busy"], "×", most)
    busy = _turn("everyone")
    for title, schedule in SCHEDULES.items():
        yield Limit(f"a turns view's step: one of {PLAYERS:,} active, {title}", _turn(schedule) / busy, "×", 4)


def warm_starts() -> Iterator[Limit]:
    """A million logged rows, by text labels."""
    rng = np.random.default_rng(777)
    for n_players in (20, PLAYERS):
        means = pd.DataFrame(rng.random((n_players, ARMS))).rename(index="segment {}".format, columns="item {}".format)
        players, arms = rng.integers(n_players, size=PULLS), rng.integers(ARMS, size=PULLS)
        log = means.index[players], means.columns[arms], rng.random(PULLS) < means.to_numpy()[players, arms]
        env = gym.make("mtenvs/MultiTaskBandit-v0", means=means)
        for name in LEARNERS:
            seconds = seconds_per_call(lambda: mtagents.make(name, env, 0).warm_start(*log), 0.01)  # noqa: B023
            yield Limit(f"{name}: a warm start of {n_players:,} players", seconds, "s", 1)


def _make(view: str, schedule: object, horizon: int) -> gym.Env[object, object]:
    sizes = {"n_players": PLAYERS, "n_arms": ARMS, "horizon": horizon, "instance_seed": 777}
    return gym.make(f"mtenvs/ActiveSetBandit{view}-v0", schedule=schedule, **sizes)  # type: ignore[arg-type]


def _turn(schedule: object) -> float:
    env = _make("Turns", schedule, 10**7)
    env.reset(seed=0)
    return seconds_per_call(lambda: env.step(0))
