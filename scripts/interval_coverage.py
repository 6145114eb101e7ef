"""Measures how often the report's 95% intervals hold the true mean, on real runs of the built-in agents.

Each agent runs on many seeds, and the mean of this pool stands for the truth. Small experiments are then drawn from
the pool with replacement. The runs take a few CPU-minutes, and are kept for the next call.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mtenvs.bench import Results, evaluate_many, run
from mtenvs.bench.report.statistics import MIN_BAND_SEEDS, band, interval
from mtkernel.arrays import Floats, Ints

SEEDS = (5, 7, 10, 30, 100, 500)
BANDIT, REGIONAL, MDP = "MultiTaskBandit-v0", "RegionalBandit-v0", "LayeredMDP-v0"
SKEWED = ["hier-ts", "naive-agg", "ind-beta-ts", "robustagg", "robustagg-ts"]
CLASSICAL = ["ind-ucb", "ind-ts", "ind-klucb", "ind-beta-ts", "random"]
PLANNERS = ["hier-psrl", "multitask-euler", "naive-euler", "ind-psrl"]
POOLS = {  # The number of seeds, the environment, its arguments and the agents.
    **{f"hier-ts, {n} subpar": (300, BANDIT, {"n_subpar": n}, ["hier-ts"]) for n in (0, 5, 8, 9)},
    "default, 8 subpar": (200, BANDIT, {"n_subpar": 8}, SKEWED),
    "default, 9 subpar": (200, BANDIT, {"n_subpar": 9}, SKEWED),
    "2,000 rounds": (500, BANDIT, {"n_subpar": 8, "horizon": 2000}, SKEWED),
    "outlier": (500, BANDIT, {"family": "outlier", "horizon": 10_000}, ["naive-agg", "ind-ucb"]),
    "unrelated": (
        500,
        BANDIT,
        {"family": "unrelated", "n_players": 4, "horizon": 2000},
        ["robustagg-agnostic", *SKEWED],
    ),
    "two arms": (500, BANDIT, {"n_players": 1, "n_arms": 2, "n_subpar": 1, "horizon": 300}, CLASSICAL),
    "MDP": (200, MDP, {"episodes": 500}, PLANNERS),
    "lock": (200, MDP, {"family": "lock", "episodes": 500}, PLANNERS),
    "regional": (1000, REGIONAL, {"thetas": "random", "horizon": 5000}, ["ucb-g", "ucb1"]),
    "pricing": (2000, REGIONAL, {"preset": "pricing", "thetas": "random", "horizon": 5000}, ["ucb-g", "ucb1"]),
    "drift": (500, "DriftingRegionalBandit-v0", {"preset": "pricing", "horizon": 10_000}, ["sw-ucb-g", "sw-ucb"]),
    "metric": (
        200,
        "PreferenceQuery-v0",
        {"dim": 3, "n_subspaces": 10, "n_users": 20},
        ["joint-metric", "subspace-metric"],
    ),
}


# A greedy agent sometimes stays on a poor arm for good, so its regret has the longest tail of all.
GREEDY_TASKS: dict[str, dict[str, Any]] = {
    "20 players, 10 arms": {},
    "1 player, 10 arms": {"n_players": 1},
    "2 players, 2 arms": {"n_players": 2, "n_arms": 2, "n_subpar": 1},
    "1 player, 2 arms": {"n_players": 1, "n_arms": 2, "n_subpar": 1},
}


class Greedy:
    """Each player pulls every arm once, and then the one with its best average."""

    batched = True

    def __init__(self, n_copies: int, n_players: int, n_arms: int) -> None:
        self.pulls, self.totals = np.zeros((2, n_copies, n_players, n_arms))
        self.copies, self.players = np.indices((n_copies, n_players))

    def act(self, observation: Ints) -> Ints:
        return np.where(self.pulls > 0, self.totals / self.pulls.clip(1), np.inf).argmax(axis=2)

    def update(self, observation: Ints, action: Ints, rewards: Floats, next_observation: Ints) -> None:
        self.pulls[self.copies, self.players, action] += 1
        self.totals[self.copies, self.players, action] += rewards


def greedy_coverage(kwargs: dict[str, Any], first_seed: int) -> dict[int, float]:
    """How often the interval of its mean regret over 1,000 rounds holds the truth, by the number of seeds."""
    env = gym.make(f"mtenvs/{BANDIT}", horizon=1000, **kwargs)
    pool = np.array([result.regret for result in evaluate_many(Greedy, env, range(first_seed, first_seed + 2000))])
    drawn = {seeds: np.random.default_rng(seeds).choice(pool, (seeds, 2000)) for seeds in (10, 30, 100)}
    return {seeds: _measure(pool.mean(), samples, *interval(samples))[0] for seeds, samples in drawn.items()}


class Coverage(NamedTuple):
    """Of the intervals that are shown, the share that hold the truth, and their median width over Student's t."""

    kind: str
    agents: str
    seeds: int
    covered: float
    width: float


def coverages(results: Results, seeds: int, draws: int = 2000) -> Iterator[Coverage]:
    """For the results of one task: each agent's mean and curve, and each pair's difference."""
    runs = results.runs[results.runs["status"] == "finished"]
    scores = runs.pivot(index="seed", columns="agent", values=runs["ranked_by"].iloc[0]).dropna()
    picks = np.random.default_rng(seeds).integers(len(scores), size=(seeds, draws))
    for agents in [*itertools.combinations(scores, 1), *itertools.combinations(scores, 2)]:
        paired = len(agents) == 2
        pool = (scores[agents[0]] - (scores[agents[1]] if paired else 0)).to_numpy()
        samples = pool[picks]
        measured = _measure(pool.mean(), samples, *interval(samples, signed=paired))
        yield Coverage("difference" if paired else "mean", " - ".join(agents), seeds, *measured)
        own = runs[runs["agent"] == agents[0]]
        if not paired and seeds >= MIN_BAND_SEEDS and len(steps := own["steps"].iloc[0]):
            steps, curves = steps[::-10][::-1], np.stack(own["curve"].tolist())[:, ::-10][:, ::-1]
            low, high = np.stack([band(steps, curves[chosen]) for chosen in picks.T], axis=1)
            points = (
                _measure(curve.mean(), curve[picks], *ends)
                for curve, *ends in zip(curves.T, low.T, high.T, strict=True)
            )
            yield Coverage("band", agents[0], seeds, *min(point for point in points if point[0] >= 0))


def _measure(truth: float, samples: Floats, low: Floats, high: Floats) -> tuple[float, float]:
    shown, count = ~np.isnan(low), len(samples)
    if not shown.any():
        return np.nan, np.nan
    student = 2 * stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
    return ((low <= truth) & (truth <= high))[shown].mean(), np.median((high - low)[shown] / student[shown])


def main() -> int:
    """Print the lowest coverages, and return 1 if any is below 90% from 10 seeds up."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/coverage"), help="the folder for the runs")
    parser.add_argument("--first-seed", type=int, default=2_000_000, help="the method was chosen on 1,000,000 and up")
    parser.add_argument("--workers", type=int)
    options, tables = parser.parse_args(), {}
    for name, (seeds, env, kwargs, agents) in POOLS.items():
        task = {"env": env, "kwargs": kwargs, "agents": agents}
        experiment = {"seeds": seeds, "first_seed": options.first_seed, "tasks": [task]}
        results = run(experiment, options.out / name, workers=options.workers)
        tables[name] = pd.DataFrame(found for count in SEEDS for found in coverages(results, count))
    table = pd.concat(tables, names=["task", "row"]).reset_index("task").reset_index(drop=True)
    statistics = {"lowest": ("covered", "min"), "median": ("covered", "median"), "width": ("width", "median")}
    print(table.groupby(["kind", "seeds"]).agg(**statistics).round(3).to_string())
    greedy = {name: greedy_coverage(kwargs, options.first_seed) for name, kwargs in GREEDY_TASKS.items()}
    print("\nA greedy agent:", pd.DataFrame(greedy).T.round(3).to_string(), sep="\n")
    short = table["covered"] < 0.9
    if short.any():
        print("\nBelow 90%:", table[short].round(3).to_string(index=False), sep="\n")
        print(
            "\nThe lowest of the rest:", table[~short].nsmallest(5, "covered").round(3).to_string(index=False), sep="\n"
        )
    return int((short & (table["seeds"] >= 10)).any())


if __name__ == "__main__":
    raise SystemExit(main())
