"""Compares hier-ts with ind-beta-ts on a battery of instances: `python scripts/battery.py [--only TEXT]`.

Each row gives the ratio of their mean regrets at the horizon, the largest such ratio from round 100 on, and the ratio
of the worst run of hier-ts to the mean of ind-beta-ts. The baseline's curves are kept in --cache.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from regret_curves import Baseline, curves, minority

Case = tuple[str, dict[str, Any]]

# From Shi, Shen and Yang (2021): each player's best arm is worth nothing to the others.
SHARED_ARMS = [
    [0.9, 0.4, 0.35, 0.35, 0.5],
    [0.3, 0.9, 0.35, 0.3, 0.5],
    [0.35, 0.35, 0.9, 0.3, 0.5],
    [0.4, 0.3, 0.35, 0.9, 0.5],
]
LEVELS = {
    "wide": (0.8, 0.02, 0.95),
    "clicks": (0.03, 0.005, 0.08),
    "close": (0.5, 0.4, 0.6),
    "near 1": (0.99, 0.9, 1.0),
}
LONE = [[0.5, 0.6], [0.7, 0.9], [0.0, 1.0], [0.5, 1.0], [0.99, 1.0], [0.0, 0.01], [0.001, 0.003], [0.7] + [0.5] * 19]


def cases() -> Iterator[Case]:
    yield "4 × 9 table", {"means": np.hstack([np.eye(4), SHARED_ARMS]), "horizon": 50_000}
    yield "personal best", {"family": "personal-best", "n_players": 10, "n_arms": 40, "horizon": 50_000}
    for means in LONE:
        yield f"one player, {means[:2]} of {len(means)}", {"means": [means], "horizon": 50_000}
    yield "one player, [0.5, 0.55], long", {"means": [[0.5, 0.55]], "horizon": 5_000_000}
    for name, levels in LEVELS.items():
        yield f"{name}, 1 of 20, long", minority(20, 10, 1, *levels, horizon=500_000)
        for n_players, n_outliers, horizon in (2, 1, 50_000), (5, 1, 50_000), (20, 4, 50_000), (1000, 30, 2000):
            yield f"{name}, {n_outliers} of {n_players}", minority(n_players, 10, n_outliers, *levels, horizon=horizon)
        yield f"{name}, 6 of 20 late", minority(20, 3, 6, *levels, horizon=50_000, arrival=2000)
        yield (
            f"{name}, 6 of 20 late, each its own",
            minority(20, 10, 6, *levels, horizon=50_000, arrival=2000, apart=True),
        )
        yield f"{name}, 4 of 20, continuous", minority(20, 10, 4, *levels, horizon=20_000) | {"distribution": "beta"}
    yield "found by the search, late", minority(112, 11, 41, 0.06, 0.049, 0.985, horizon=1785, arrival=286, apart=True)
    yield "found by the search, near 1", minority(113, 30, 81, 0.917, 0.887, 0.996, horizon=1769, apart=True)
    for family in ("unrelated", "clusters", "outlier"):
        for n_players, horizon in (2, 50_000), (20, 50_000), (1000, 500):
            yield f"{family}, {n_players} players", {"family": family, "n_players": n_players, "horizon": horizon}
        for schedule in ("late", "sequential", "staggered"):
            yield f"{family}, {schedule}", {"family": family, "schedule": schedule, "horizon": 20_000}
    for family in ("small-gap", "lower-bound"):
        yield family, {"family": family, "horizon": 50_000}


def seeds_for(options: dict[str, Any], pulls: float, first: int) -> range:
    """The seeds of both learners. A small fixed instance gets many."""
    if "means" not in options:
        return range(first, first + 10)
    count = int(np.clip(pulls / (len(options["means"]) * options["horizon"]), 10, 2000))
    return range(first, first + count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the instances whose names contain this")
    parser.add_argument("--pulls", type=float, default=5e7, help="for each fixed instance; sets its number of seeds")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, default=Path("results/battery"))
    arguments = parser.parse_args()
    baseline = Baseline(arguments.cache)
    print(f"{'Instance':40}{'seeds':>6}{'hier-ts':>9}{'alone':>9}{'ratio':>7}{'peak':>7}{'worst':>7}")
    for name, options in cases():
        if arguments.only in name:
            seeds = seeds_for(options, arguments.pulls, arguments.first_seed)
            ours, alone = curves("hier-ts", options, seeds), baseline(options, seeds)
            ratios = ours.mean(axis=0) / alone
            regrets = f"{ours[:, -1].mean():9.1f}{alone[-1]:9.1f}"
            shares = f"{ratios[-1]:7.2f}{ratios.max():7.2f}{ours[:, -1].max() / alone[-1]:7.1f}"
            print(f"{name:40}{len(seeds):6}{regrets}{shares}", flush=True)


if __name__ == "__main__":
    main()
