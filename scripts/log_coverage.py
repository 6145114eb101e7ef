"""Measures how often the report's 95% intervals on a log hold the value on the true means that made the log.

For each kind of log it draws many tables of true means, and a log from each. The log is played through `run`, and
the true means on many other seeds. A width is relative to that of the interval for the seeds alone.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy.special import expit

from mtenvs.bandit import BanditInstance
from mtenvs.bench import Results, evaluate_many, run
from mtenvs.bench.report.statistics import band, estimate
from mtenvs.contextual import ContextualInstance
from mtenvs.data import read_log
from mtkernel.arrays import Floats

SEEDS, TRUE_SEEDS = (10, 30, 100), range(10**6, 10**6 + 300)
PLAIN = "mtenvs/MultiTaskBandit-v0", ["ind-beta-ts", "hier-ts", "robustagg", "naive-agg", "random"]
CONTEXTUAL = "mtenvs/ContextualBandit-v0", ["ind-linucb", "naive-linucb", "random"]


class Case(NamedTuple):
    """What was read from a log, the truth behind it, and the environment's other arguments."""

    read: BanditInstance | ContextualInstance
    truth: BanditInstance | ContextualInstance
    kwargs: dict[str, Any]


def similar(rng: np.random.Generator, n_players: int, n_arms: int, spread: float) -> Floats:
    """Means that differ between the players by a uniform amount."""
    return rng.uniform(0.25, 0.75, n_arms) + rng.uniform(-spread, spread, (n_players, n_arms))


def clicks(rng: np.random.Generator, means: Floats, rows: float, horizon: int) -> Case:
    """Rewards of 0 and 1, with a Poisson number of rows for each pair."""
    shown = rng.poisson(rows, means.shape)
    shown[np.arange(len(means)), np.arange(len(means)) % means.shape[1]] += 1  # Every player has a row.
    shown[0] += shown.sum(axis=0) == 0
    players, arms = np.indices(means.shape).reshape(2, -1)
    log = pd.DataFrame({"player": players, "arm": arms, "reward": rng.binomial(shown, means).ravel()})
    read = read_log(log.assign(n=shown.ravel()), impressions="n", unseen="pool")
    return Case(read, BanditInstance(means), {"horizon": horizon})


def ratings(rng: np.random.Generator, means: Floats, horizon: int) -> Case:
    """One rating for each pair."""
    players, arms = np.indices(means.shape).reshape(2, -1)
    log = pd.DataFrame({"player": players, "arm": arms, "reward": rng.beta(12 * means, 12 * (1 - means)).ravel()})
    return Case(read_log(log), BanditInstance(means), {"horizon": horizon, "distribution": "bernoulli"})


def targeted(rng: np.random.Generator, means: Floats, rows: int, horizon: int) -> Case:
    """Keen visitors click more and mostly get the first arm. The log has propensities, but not who is keen."""
    size, n_arms = rows * means.size, means.shape[1]
    players, keen = rng.integers(len(means), size=size), rng.random(size) < 0.5
    arms = np.where(keen & (rng.random(size) < 0.7), 0, rng.integers(n_arms, size=size))
    log = pd.DataFrame(
        {"player": players, "arm": arms, "p": np.where(keen, 0.7 * (arms == 0) + 0.3 / n_arms, 1 / n_arms)}
    )
    log["reward"] = rng.random(size) < means[players, arms] + np.where(keen, 0.15, -0.15)
    return Case(read_log(log, propensity="p", unseen="pool"), BanditInstance(means), {"horizon": horizon})


def with_features(rng: np.random.Generator, n_players: int, rows: int, is_binary: bool, horizon: int) -> Case:
    """Three arms and two features. The players' own coefficients have Laplace's long tails."""
    players, arms = np.indices((n_players, 3, rows))[:2].reshape(2, -1)
    features = rng.uniform(size=(len(players), 2))
    contexts = np.column_stack([np.ones(len(players)), (features - features.mean(axis=0)) / features.std(axis=0)])
    thetas = rng.normal(0, 0.4, (3, 3)) + rng.laplace(0, 0.2, (n_players, 3, 3))
    thetas = thetas if is_binary else thetas / 20 + [0.5, 0, 0]
    scores = (contexts * thetas[players, arms]).sum(axis=1)
    rewards = rng.random(len(scores)) < expit(scores) if is_binary else rng.normal(scores, 0.05)
    log = pd.DataFrame({"player": players, "arm": arms, "reward": rewards, "u": features[:, 0], "v": features[:, 1]})
    read = read_log(log, features=["u", "v"])
    assert isinstance(read, ContextualInstance) and read.log is not None
    # The truth replays the same rows, with the true coefficients and noise.
    residuals = read.log.residuals
    rows_of_truth = read.log if is_binary else read.log._replace(residuals=residuals * 0.05 / residuals.std())
    truth = ContextualInstance(thetas.reshape(n_players, -1))._with(log=rows_of_truth, arms=read.arms)
    return Case(read, truth, {"horizon": horizon})


KINDS: dict[str, Callable[[np.random.Generator], Case]] = {
    "thin": lambda rng: clicks(rng, similar(rng, 6, 5, 0.1), 20, 300),
    "sparse": lambda rng: clicks(rng, similar(rng, 50, 5, 0.2), 1.5, 100),
    "rare clicks": lambda rng: clicks(rng, similar(rng, 4, 6, 0.1) / 20, 600, 2000),
    "groups": lambda rng: clicks(rng, similar(rng, 3, 5, 0.24)[np.arange(18) % 3], 12, 300),
    "one rating": lambda rng: ratings(rng, similar(rng, 25, 6, 0.12), 150),
    "targeted": lambda rng: targeted(rng, similar(rng, 4, 4, 0.08), 200, 300),
    "medium": lambda rng: clicks(rng, similar(rng, 6, 5, 0.1), 400, 1500),
    "dense": lambda rng: clicks(rng, similar(rng, 6, 5, 0.1), 20_000, 300),
    "features, two rows": partial(with_features, n_players=20, rows=2, is_binary=False, horizon=60),
    "features, thin": partial(with_features, n_players=5, rows=15, is_binary=False, horizon=150),
    "features, clicks": partial(with_features, n_players=5, rows=80, is_binary=True, horizon=150),
    "features, dense": partial(with_features, n_players=3, rows=2000, is_binary=False, horizon=150),
}


def play(cases: list[Case], workers: int | None) -> list[Results]:
    """The results on each log, from one experiment."""
    env, agents = CONTEXTUAL if isinstance(cases[0].read, ContextualInstance) else PLAIN
    tasks = [
        {"name": str(place), "env": env, "kwargs": {"instance": case.read, **case.kwargs}}
        for place, case in enumerate(cases)
    ]
    results = run({"seeds": max(SEEDS), "agents": agents, "tasks": tasks}, workers=workers)
    return [results.select(tasks=str(place)) for place in range(len(cases))]


def checks(case: Case, played: Results) -> Iterator[tuple[str, int, str, bool, float]]:
    """For each statistic and number of seeds: its agents, whether its interval holds the truth, and its width."""
    agents = [agent["label"] for _, agent in played.cells]
    true_env = gym.make(played.cells[0][0]["env"], instance=case.truth, **case.kwargs)
    curves = {
        agent: np.mean([each.curve for each in evaluate_many(agent, true_env, TRUE_SEEDS)], 0) for agent in agents
    }
    truth = {agent: curve[-1] for agent, curve in curves.items()}
    for seeds in SEEDS:
        results = _first_seeds(played, seeds)
        scores = dict(zip(agents, results.scores(), strict=True))
        for cell, row in enumerate(results.summary.itertuples()):
            plain = estimate(scores[row.agent])
            width = (row.high - row.low) / (plain.high - plain.low)
            yield "mean", seeds, row.agent, row.low <= truth[row.agent] <= row.high, width
            runs = results.runs.iloc[results.rows_of(cell)]
            steps = runs["steps"].iloc[0]
            low, high = band(steps, np.stack(runs["curve"]), results.log_allowance(cell))
            third = steps.searchsorted(steps[-1] / 3)
            yield "band at a third", seeds, row.agent, low[third] <= curves[row.agent][third] <= high[third], np.nan
        for place, reference in enumerate(agents):
            for row in itertools.islice(results.differences(reference).itertuples(), place):
                is_held = row.difference_low <= truth[row.agent] - truth[reference] <= row.difference_high
                yield "difference", seeds, f"{row.agent} - {reference}", is_held, np.nan
        for row in results.aggregate(agents[0]).dropna(subset="geometric_mean_low").itertuples():
            is_held = row.geometric_mean_low <= truth[row.agent] / truth[agents[0]] <= row.geometric_mean_high
            yield "ratio", seeds, row.agent, is_held, np.nan


def _first_seeds(results: Results, seeds: int) -> Results:
    view, is_kept = results._view(), (results.runs["seed"] < seeds).to_numpy()
    view.manifest = results.manifest | {"seeds": seeds}
    view._hold(results.runs[is_kept].reset_index(drop=True), results._cell[is_kept])
    return view


def main() -> int:
    """Print the coverages, and return 1 if that of some statistic on some kind of log is below 90%."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=f"some of: {'; '.join(KINDS)}")
    parser.add_argument("--logs", type=int, default=30, help="how many logs of each kind")
    parser.add_argument("--first-seed", type=int, default=4_000_000)
    parser.add_argument("--workers", type=int)
    options, lowest = parser.parse_args(), 1.0
    for kind in options.kinds:
        cases = [KINDS[kind](np.random.default_rng(options.first_seed + log)) for log in range(options.logs)]
        rows = [row for pair in zip(cases, play(cases, options.workers), strict=True) for row in checks(*pair)]
        table = pd.DataFrame(rows, columns=["statistic", "seeds", "agents", "covered", "width"])
        covered = table.pivot_table("covered", "statistic", "seeds")
        by_agents = table.pivot_table("covered", ["statistic", "agents"], "seeds").stack().nsmallest(3)
        widths = table.pivot_table("width", "agents", "seeds", "median")
        print(f"\n{kind}", *(each.round(2).to_string() for each in (covered, by_agents, widths)), sep="\n", flush=True)
        lowest = min(lowest, covered.min(axis=None))
    return int(lowest < 0.9)


if __name__ == "__main__":
    raise SystemExit(main())
