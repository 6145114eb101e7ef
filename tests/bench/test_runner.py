"""An experiment gives the same summary however it is run, stopped and resumed."""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import mtagents
from inline_pool import InlinePool
from mtenvs.bench import evaluate, load_results, run
from mtenvs.bench.experiment import runner
from mtenvs.bench.report.files import as_csv
from support import BANDIT, FIXTURES, make

AGENT = """
import os, time
import numpy as np
from helpers.choice import ARM

class Mine:
    def __init__(self, n_players):
        time.sleep(float(os.environ.get("PAUSE", 0)))
        self.n_players = n_players

    def act(self, observation):
        return np.random.choice([ARM, 3], self.n_players)

    def update(self, observation, action, rewards, next_observation):
        pass
"""
EXPERIMENT = """
seeds = 12
agents = ["random", "mine:Mine"]

[[tasks]]
kwargs = { n_players = 3, n_arms = 4, horizon = 6 }
sweep = { n_subpar = [0, 2] }
"""
TASK = {"kwargs": {"n_players": 3, "n_arms": 4, "horizon": 60}}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "lab" / "helpers").mkdir(parents=True)
    for name, text in {"mine.py": AGENT, "helpers/choice.py": "ARM = 0", "experiment.toml": EXPERIMENT}.items():
        (tmp_path / "lab" / name).write_text(text)
    return tmp_path / "lab" / "experiment.toml"


def summary_here(file, out=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "LocalPool", InlinePool)
        return as_csv(run(file, out, log=str).summary)


def wait_for_runs(out, count):
    deadline = time.monotonic() + 120
    while not list(out.glob("runs/*.parquet")) or stored(out) < count:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stored(out):
    return len(pd.read_parquet(out / "runs"))


def test_a_command_that_is_killed_or_stopped_resumes_to_the_same_summary(file, tmp_path, uncompiled):
    out, count = tmp_path / "out", 0
    for stop, workers in ((signal.SIGKILL, "2"), (signal.SIGINT, "1")):
        process = subprocess.Popen(
            [sys.executable, "-m", "mtenvs", "run", file, "--out", out, "--workers", workers],
            env=os.environ | {"PAUSE": "0.3"},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and their children would inherit that.
            preexec_fn=functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        )
        wait_for_runs(out, count + 4)
        os.kill(process.pid, stop) if stop == signal.SIGKILL else os.killpg(process.pid, stop)
        errors = process.communicate(timeout=60)[1]  # returns only once the workers are gone too
        assert stop == signal.SIGKILL or (process.returncode == 130 and "Traceback" not in errors)
        assert stop == signal.SIGKILL or f"Reused {count} of 48 runs" in errors
        count = stored(out)
        assert 0 < count < 48 and load_results(out).missing == 48 - count
    expected = summary_here(file)
    assert summary_here(file, out) == expected
    assert (stored(out), expected.count("\n")) == (48, 5)


def test_a_cluster_that_loses_a_worker_gives_the_same_summary_and_counts_by_its_own_libraries(
    file, tmp_path, uncompiled
):
    distributed = pytest.importorskip("distributed")
    (info := tmp_path / "remote" / "scipy-9.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: scipy\nVersion: 9\n")
    out, expected, lines = tmp_path / "out", summary_here(file, tmp_path / "out"), []

    def lose_the_worker(done, total):
        if done >= 4 and worker.poll() is None:
            assert done < total
            shutil.rmtree(file.parent)  # The workers never needed the folder.
            worker.kill()
            worker.wait()
            cluster.scale(1)

    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=0, processes=False, **local) as cluster:
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--nthreads", "1", "--no-nanny"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        settings = os.environ | {"PYTHONPATH": os.pathsep.join([str(info.parent), *sys.path]), "PAUSE": "0.2"}
        worker = subprocess.Popen(command, cwd=tmp_path, env=settings, stderr=subprocess.DEVNULL)
        try:
            results = run(file, out, cluster=cluster.scheduler_address, progress=lose_the_worker, log=lines.append)
        finally:
            worker.kill()
            worker.wait()
    assert as_csv(results.summary) == expected
    assert lines == ["Reused 0 of 48 runs. Redoing 48 of random, mine:Mine, as scipy changed."]
    assert results.manifest["versions"]["scipy"].endswith(" and 9")


def test_a_stored_run_is_what_evaluate_gives(inline):
    results = run({"first_seed": 5, "seeds": 2, "agents": ["ind-ts", "ind-ucb"], "tasks": [TASK]})
    regrets = results.runs.pivot(index="seed", columns="agent", values="regret")
    assert regrets.loc[6, "ind-ts"] == evaluate("ind-ts", make(BANDIT, instance_seed=6), 6).regret
    summary = results.summary.set_index("agent")
    assert summary["difference"].max() == pytest.approx(abs((regrets["ind-ts"] - regrets["ind-ucb"]).mean()))


def test_an_unidentifiable_metric_is_no_failure(inline):
    task = {"env": "PreferenceQuery-v0", "kwargs": {"dim": 2, "n_users": 6}, "sweep": {"n_subspaces": [2, 4]}}
    results = run({"seeds": 1, "agents": ["joint-metric"], "tasks": [task]})
    assert results.summary[["runs", "failed", "unidentifiable"]].to_numpy().tolist() == [[0, 0, 1], [1, 0, 0]]


def test_format_1_still_opens(interpreted):
    agents = FIXTURES / "format-1" / "agents"
    for name, (observation, action) in json.loads((agents / "next-actions.json").read_text()).items():
        assert pd.Series(mtagents.load(agents / f"{name}.npz").act(observation)).tolist() == action
