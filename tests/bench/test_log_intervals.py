"""The report's intervals on a log, whose error more seeds do not shrink."""

import copy

import numpy as np
import pandas as pd
import pytest

from mtenvs.bench import Results, load_results, run
from mtenvs.bench.experiment.store import Store
from mtenvs.bench.report.statistics import estimate
from mtenvs.data import read_log

MEANS = np.array([[0.7, 0.5, 0.3], [0.6, 0.7, 0.3]])
HORIZON, SEEDS = 100, 20
RANDOM_REGRET = HORIZON * (MEANS.max(axis=1) - MEANS.mean(axis=1)).sum()


def clicks(means, rows, seed=0):
    players, arms = np.indices(means.shape).reshape(2, -1)
    successes = np.random.default_rng(seed).binomial(rows, means).ravel()
    return pd.DataFrame({"player": players, "arm": arms, "reward": successes, "n": rows})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    (thin := clicks(MEANS, 60)).to_csv(folder / "log.csv", index=False)
    data, short = {"log": str(folder / "log.csv"), "impressions": "n"}, {"horizon": HORIZON}
    logs = {"instance": thin, "dense": clicks(MEANS, 10**6), "unclear": clicks(MEANS, 2)}
    logs |= {f"log {seed}": clicks(MEANS, 60, seed) for seed in range(1, 9)}
    tasks = [
        {"name": name, "kwargs": short | {"instance": read_log(log, impressions="n")}}
        | ({"agents": ["random"]} if name.startswith("log") else {})
        for name, log in logs.items()
    ]
    tasks += [
        {"name": "data", "data": data, "kwargs": short},
        {"name": "averages", "data": data | {"truth": "averages"}, "kwargs": short},
        {"name": "one draw", "data": data, "kwargs": short | {"instance_seed": 1}},
    ]
    run({"seeds": SEEDS, "agents": ["ind-ucb", "random"], "tasks": tasks}, folder / "out", workers=1)
    return folder / "out"


@pytest.fixture(scope="module")
def results(folder):
    return load_results(folder)


def widening(results, task):
    """Each agent's interval, relative to that for the seeds alone."""
    own = results.select(tasks=task)
    plain = [estimate(scores) for scores in own.scores()]
    return ((own.summary["high"] - own.summary["low"]) / [each.high - each.low for each in plain]).to_numpy()


def test_intervals_hold_the_regret_on_the_true_means(results):
    rows = results.summary.query("task.str.startswith('log')")
    assert ((rows["low"] <= RANDOM_REGRET) & (rows["high"] >= RANDOM_REGRET)).sum() >= 7
    assert (rows["high"] - rows["low"]).median() < RANDOM_REGRET


def test_a_data_table_and_an_instance_give_the_same_intervals(results):
    columns = ["low", "high", "difference_low", "difference_high"]
    given, read = (results.select(tasks=task).summary[columns] for task in ("instance", "data"))
    pd.testing.assert_frame_equal(given, read)
    assert (widening(results, "data") > 2.5).all()


@pytest.mark.parametrize("score", ["regret", "reward", "worst_player_regret"])
@pytest.mark.parametrize("task", ["dense", "averages", "one draw"])
def test_intervals_stay_narrow_where_the_means_are_known(results, task, score):
    assert widening(results.rank_by(score), task) == pytest.approx([1, 1], abs=0.05)


def test_the_aggregate_allows_for_the_log(results):
    thin, fixed = (results.select(tasks=task).aggregate("random").iloc[0] for task in ("data", "averages"))
    for name in ("geometric_mean", "iqm", "worst"):
        assert thin[f"{name}_high"] - thin[f"{name}_low"] > 2.5 * (fixed[f"{name}_high"] - fixed[f"{name}_low"])


def test_nobody_leads_where_the_log_cannot_tell_the_arms_apart(results):
    unclear = results.select(tasks="unclear")
    assert unclear.summary["standing"].tolist() == ["tied", "tied"]
    assert unclear.summary["high"].min() > RANDOM_REGRET
    assert set(unclear.aggregate()["standing"]) == {"undecided"}
    assert set(unclear.rank_by("worst_player_regret").summary["standing"]) == {"undecided"}


def test_a_folder_without_the_logs_error_keeps_the_whole_spread(folder, results):
    manifest = copy.deepcopy(results.manifest)
    for task in manifest["tasks"]:
        del task["log_error"]
    older = Results(manifest, Store(folder))
    assert (widening(older, "dense") > 2.5).all()
    assert widening(older, "averages") == pytest.approx([1, 1])


@pytest.mark.parametrize("n_rows", [300, 5000])
def test_a_log_with_features_knows_the_error_of_random_play(n_rows):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"arm": rng.integers(2, size=n_rows), "u": rng.choice([-1, 1], n_rows)})
    log["reward"] = 0.5 + (log.arm - 0.5) * log.u / 5 + rng.normal(0, 0.08, n_rows)
    error = read_log(log, None, features="u").draw(rng).log_error()
    # Random play loses half of the gap, which is the difference between two halves of the log.
    assert error.own.regrets[-1] == pytest.approx(0.1, abs=0.015)
    assert error.own.spreads[-1] == pytest.approx(0.08 / n_rows**0.5, rel=0.3)


def test_an_agent_that_is_told_a_drawn_epsilon_has_its_error_too(inline):
    thin, dense = (read_log(clicks(MEANS, rows), impressions="n") for rows in (60, 10**6))
    logs = {"thin": thin, "declared": read_log(clicks(MEANS, 60), impressions="n", epsilon=0.5), "dense": dense}
    tasks = [{"name": name, "kwargs": {"instance": log, "horizon": 10}} for name, log in logs.items()]
    fixed = {"name": "robustagg", "label": "fixed", "params": {"epsilon": 0.2}}
    results = run({"seeds": 5, "agents": ["robustagg", fixed], "tasks": tasks})
    misfits = [results.log_allowance(cell).misfit for cell in range(6)] / results.summary["mean"].to_numpy()
    told, untold = misfits.reshape(3, 2).T
    assert told[0] > untold[0] + 0.1
    assert told[1] == pytest.approx(untold[1])
    assert told[2] < 0.01
