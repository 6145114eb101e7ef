"""Measures how often the 95% intervals of the aggregate over tasks hold the truth, on real runs.

Each pool has many seeds, and its own aggregate stands for the truth. Small experiments are then drawn from its seeds
with replacement, for every agent against each of two references. The runs are kept for the next call.
"""

import argparse
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtenvs.bench import run
from mtenvs.bench.report.bootstrap import Comparison
from mtenvs.bench.report.statistics import Estimate
from mtkernel.arrays import Floats

SEEDS = (5, 10, 30)
SKEWED = ["ind-beta-ts", "hier-ts", "naive-agg", "robustagg", "ind-ucb"]
CLASSICAL = ["ind-beta-ts", "ind-ucb", "ind-ts", "ind-klucb"]
POOLS: dict[str, tuple[int, dict[str, Any], dict[str, Any], list[str]]] = {  # Seeds, arguments, sweep and agents.
    "subpar arms": (200, {"horizon": 2000}, {"n_subpar": [0, 5, 8, 9]}, SKEWED),
    "families": (300, {"n_players": 4, "horizon": 2000}, {"family": ["unrelated", "clusters", "outlier"]}, SKEWED),
    # These tasks share their instances and their noise, so they say little more than one of them does.
    "horizons": (300, {"n_players": 1, "n_arms": 2, "n_subpar": 1}, {"horizon": [200, 250, 300, 350]}, CLASSICAL),
}


def estimates(scores: Floats, reference: Floats) -> dict[str, Estimate]:
    """The four statistics. Scores have a row a seed and a column a task."""
    pair = Comparison(scores, reference, False)
    found = pair.geometric_mean(), pair.interquartile_mean(), pair.worst()[1], pair.improvement()
    return dict(zip(("geometric mean", "IQM", "worst task", "improvement"), found, strict=True))


def coverages(scores: Floats, reference: Floats, seeds: int, draws: int) -> dict[str, float]:
    """For each statistic, the share of the intervals that are shown which hold the pool's value."""
    truth, held = estimates(scores, reference), defaultdict(list)
    for picks in np.random.default_rng(seeds).integers(len(scores), size=(draws, seeds)):
        for name, found in estimates(scores[picks], reference[picks]).items():
            if not math.isnan(found.low):
                held[name].append(found.low <= truth[name].mean <= found.high)
    return {name: float(np.mean(values)) for name, values in held.items()}


def main() -> int:
    """Print the lowest and the median coverages, and return 1 if any is below 90%."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/aggregate-coverage"), help="the folder for the runs")
    parser.add_argument("--first-seed", type=int, default=2_000_000)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--workers", type=int)
    options, rows = parser.parse_args(), []
    for name, (seeds, kwargs, sweep, agents) in POOLS.items():
        task = {"kwargs": kwargs, "sweep": sweep, "agents": agents}
        experiment = {"seeds": seeds, "first_seed": options.first_seed, "tasks": [task]}
        runs = run(experiment, options.out / name, workers=options.workers).runs
        scores = runs.pivot(index="seed", columns=["agent", "task"], values="regret")
        for place, reference in enumerate(agents[:2]):
            for agent, count in ((agent, count) for agent in agents[place + 1 :] for count in SEEDS):
                found = coverages(scores[agent].to_numpy(), scores[reference].to_numpy(), count, options.draws)
                rows += [(name, f"{agent} / {reference}", count, *item) for item in found.items()]
    table = pd.DataFrame(rows, columns=["pool", "agents", "seeds", "statistic", "covered"])
    print(table.pivot_table("covered", "statistic", "seeds", ["min", "median"]).round(3).to_string())
    print("\nThe lowest:", table.nsmallest(8, "covered").round(3).to_string(index=False), sep="\n")
    return int(table["covered"].min() < 0.9)


if __name__ == "__main__":
    raise SystemExit(main())
