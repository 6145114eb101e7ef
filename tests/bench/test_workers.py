"""Runs that fail, hang or crash cost only themselves, on this machine and on a cluster."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from mtenvs.bench import load_results, run
from mtenvs.bench.experiment import workers
from support import python

pytestmark = pytest.mark.usefixtures("uncompiled")

TASK = {"kwargs": {"n_players": 1, "horizon": 3}}
AGENT = """
import os, pathlib, subprocess, sys, time

def note(pid):
    pathlib.Path(__file__).with_name(f"{pid}.pid").touch()

class Mine:
    def __init__(self, seed, fault=None, child=False):
        if child:
            note(subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"]).pid)
        note(os.getpid())
        if seed == 0 and fault == "hang":
            import ctypes
            ctypes.PyDLL(None).sleep(600)  # This is in C, and lets no other thread run.
        if seed == 0 and fault == "sleep":
            time.sleep(600)
        if seed == 1 and fault == "crash":
            os.kill(os.getpid(), 9)
        if fault == "raise":
            1 / 0
        if fault == "compile" and seed == 0:
            from numba.core.compiler_lock import global_compiler_lock
            with global_compiler_lock:
                time.sleep(3.2)
    def act(self, observation):
        return 0
    def update(self, *step):
        pass
"""
EXPERIMENT = """
seeds = 3
agents = [
    { name = "mine:Mine", params = { child = true }, sweep = { fault = ["hang", "crash", "raise", "compile"] } },
    "mine:Missing",
    "random",
]
[[tasks]]
kwargs = { n_players = 1, horizon = 3 }
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(AGENT)
    return tmp_path


def processes_left(folder):
    def is_alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    return [path.stem for path in folder.glob("*.pid") if is_alive(path.stem)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_with_no_other_program_each_fault_costs_only_its_own_run_and_leaves_no_process(folder):
    (folder / "e.toml").write_text(EXPERIMENT)
    code = "import sys; sys.modules['psutil'] = None; import mtenvs.cli; mtenvs.cli.main()"
    options = ["--out", "out", "--workers", 1, "--timeout", 3, "--max-figures", 0]
    done = python("-c", code, "run", "e.toml", *options, cwd=folder, env=os.environ | {"PATH": ""}, check=False)
    assert done.returncode == 1 and "Warning" not in done.stderr, done.stderr
    assert load_results(folder / "out").summary["runs"].tolist() == [2, 2, 0, 3, 0, 3]
    for text in ("timed out", "died with exit code -9", "ZeroDivisionError", "mine.py", "Missing"):
        assert text in done.stderr and text in (folder / "out" / "report.html").read_text()
    assert len(list(folder.glob("*.pid"))) == 3 + 12
    wait_until(lambda: not processes_left(folder))


SCRIPT = """
import gymnasium, pettingzoo

class Pair(pettingzoo.ParallelEnv):
    metadata, possible_agents = {}, ["a", "b"]
    observation_space = action_space = lambda self, name: gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        self.agents = ["a", "b"]
        return self.each(0), self.each({})
    def step(self, actions):
        return self.each(0), self.each(PAY), self.each(False), self.each(False), self.each({})
    def each(self, value):
        return dict.fromkeys(self.agents, value)

class Coin(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, 0.0, False, False, {}

PAY = 3.0
gymnasium.register("Coin-v0", "__main__:Coin")
pettingzoo.register("parallel", "lab/Pair-v0", Pair)
TASKS = [
    {"env": "Coin", "steps": 5, "wrappers": [lambda env: gymnasium.wrappers.TransformReward(env, lambda _: PAY)]},
    {"env": "lab/Pair-v0", "steps": 5},
    {"kwargs": {"family": lambda rng: [[0.5, 0.5]], "horizon": 5}},
]
"""


def test_a_cluster_plays_what_only_the_script_defines_and_names_and_survives_faults(folder, in_process, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "SLOW_SECONDS", 1.0)
    script = type(sys)("__main__")
    exec(SCRIPT, vars(script))
    agents = [{"name": "mine:Mine", "label": "odd", "sweep": {"fault": ["hang", "crash"]}}]
    large = {"name": "Large", "kwargs": {"means": np.full((1, 5000), 0.5), "horizon": 3}, "agents": agents}
    experiment, lines = {"folder": folder, "seeds": 2, "agents": ["random"], "tasks": [*script.TASKS, large]}, []
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster, monkeypatch.context() as patch:
        patch.setitem(sys.modules, "__main__", script)
        results = run(experiment, cluster=cluster.scheduler_address, timeout=3, log=lines.append)
    assert results.summary["mean"].tolist() == [15, 30, 0, 0, 0]
    hang, crash = results.failures["message"]
    assert "timed out" in hang and "died with exit code -9" in crash
    assert "odd (fault=hang) is still running on Large with seed 0, after 1 s." in lines
    assert processes_left(folder) == []


def test_a_worker_has_one_thread_and_serves_no_other_code_after_a_library(folder, monkeypatch):
    def stop(line):
        if "stuck is still running on MultiTaskBandit with seed 0" in line:
            raise KeyboardInterrupt

    pytest.importorskip("threadpoolctl")
    check = "assert {pool['num_threads'] for pool in threadpoolctl.threadpool_info()} == {1}"
    (folder / "first.py").write_text(f"import threadpoolctl\nfrom mine import Mine\n{check}\nthreadpoolctl.USED = 1")
    (folder / "second.py").write_text(
        "import threadpoolctl\nfrom mine import Mine\nassert 'USED' not in dir(threadpoolctl)"
    )
    monkeypatch.setattr(workers, "SLOW_SECONDS", 0.5)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    agents = ["first:Mine", {"name": "second:Mine", "label": "stuck", "params": {"fault": "hang"}}]
    with pytest.raises(KeyboardInterrupt):
        run({"folder": folder, "seeds": 1, "agents": agents, "tasks": [TASK]}, folder / "out", workers=1, log=stop)
    assert load_results(folder / "out").runs["status"].tolist() == ["finished"]
    assert processes_left(folder) == []


def test_workers_do_not_outlive_a_killed_runner(folder):
    # Without Linux's signal, only the closed pipe tells a worker.
    (folder / "elsewhere.py").write_text("import ctypes; ctypes.CDLL(None).prctl(1, 0)" + AGENT)
    agents = [{"name": "mine:Mine", "params": {"fault": "hang"}}]
    agents += [{"name": "elsewhere:Mine", "params": {"fault": "sleep", "child": True}}]
    code = f"from mtenvs.bench import run; run({ {'seeds': 1, 'agents': agents, 'tasks': [TASK]} }, 'out', workers=2)"
    runner = subprocess.Popen([sys.executable, "-c", code], cwd=folder)
    try:
        wait_until(lambda: len(processes_left(folder)) == 3)
    finally:
        runner.kill()
        runner.wait()
    wait_until(lambda: not processes_left(folder))


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "5"])
def test_a_timeout_must_be_a_positive_number(timeout):
    with pytest.raises(ValueError, match="timeout must be"):
        run({"agents": ["random"], "tasks": [TASK]}, timeout=timeout)
