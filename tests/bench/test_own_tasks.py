"""The user's own families, environments, wrappers, scores and suites in experiments."""

import json

import pandas as pd
import pytest

from inline_pool import planned
from mtenvs.bench import Experiment, load_results, run
from mtenvs.bench.experiment.data_spec import DataSpec
from mtkernel import plugins

LAB = """
import gymnasium, numpy as np
from mtkernel.seeds import Stream, generator
gymnasium.register("lab/Coin-v0", "coin:Coin")

def family(rng, n_arms):
    return np.array([[0.9] + [0.4] * (n_arms - 1)])

class Scaled(gymnasium.RewardWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by
    def reward(self, reward):
        return reward * self.by

class GivesUp(Exception):
    status = "diverged"

class Second:
    def __init__(self, seed):
        if seed in (1, generator(1, Stream.AGENT_SEED).integers(2**31)):  # The second is for the coin.
            raise GivesUp("No more.")
    def act(self, observation):
        return 1
    def update(self, *step):
        pass
    def metrics(self):
        return {"syncs": 7}
"""
COIN = """
import gymnasium

class Coin(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}
    def step(self, action):
        return 0, 1.0 * action, False, False, {}
"""
EXPERIMENT = """
seeds = 2
agents = ["lab:Second"]

[[tasks]]
kwargs = { n_arms = 3, horizon = 10 }
sweep = { family = ["lab:family"] }

[[tasks]]
env = "lab:lab/Coin-v0"
wrappers = [{ name = "lab:Scaled", params = { by = 2 } }, "gymnasium.wrappers:RecordEpisodeStatistics"]
steps = 20
"""


def test_own_code_runs_from_a_file_and_an_edit_reruns_its_tasks(inline, tmp_path):
    def scores_and_rows():
        run(tmp_path / "e.toml", tmp_path / "out")
        rows = load_results(tmp_path / "out").runs
        assert rows["status"].tolist() == ["finished", "diverged"] * (len(rows) // 2), rows["message"].tolist()
        assert rows["metrics.syncs"].tolist()[::2] == [7, 7]
        scores = [(row.ranked_by, round(getattr(row, row.ranked_by))) for row in rows[::2].itertuples()]
        return scores, len(pd.read_parquet(tmp_path / "out" / "runs"))

    for name, text in {"lab.py": LAB, "coin.py": COIN, "e.toml": EXPERIMENT}.items():
        (tmp_path / name).write_text(text)
    assert scores_and_rows() == scores_and_rows() == ([("regret", 5), ("reward", 40)], 4)
    task = json.loads((tmp_path / "out" / "manifest.json").read_text())["tasks"][1]
    assert (task["label"], task["steps"], task["wrappers"][0]["params"]) == ("lab/Coin", 20, {"by": 2})
    (tmp_path / "coin.py").write_text(COIN.replace("1.0", "2.0"))
    (tmp_path / "lab.py").write_text(LAB.replace("0.4", "0.1"))
    assert scores_and_rows() == ([("regret", 8), ("reward", 80)], 8)


def test_stable_baselines3_on_frozen_lake_is_an_experiment(inline, tmp_path):
    pytest.importorskip("stable_baselines3")
    task = {"env": "FrozenLake-v1", "steps": 30}
    run({"seeds": 1, "agents": ["stable_baselines3:A2C", "random"], "tasks": [task]}, tmp_path)
    rows = load_results(tmp_path).runs
    assert rows[["status", "ranked_by", "higher_is_better"]].to_numpy().tolist() == [["finished", "reward", True]] * 2
    assert ["torch" in json.loads(versions) for versions in rows["versions"]] == [True, False]


def test_tasks_share_one_reading_of_a_file_whose_notes_come_first(inline, tmp_path, monkeypatch):
    (tmp_path / "log.csv").write_text("player,arm,reward\n" + "ann,a,1\nann,b,0\n" * 9)
    readings, lines, read = [], [], DataSpec.read
    monkeypatch.setattr(DataSpec, "read", lambda *arguments: readings.append(read(*arguments)) or readings[-1])
    tasks = [{"data": {"log": "log.csv"}, "sweep": {"horizon": horizons}} for horizons in ([1, 2], [3])]
    experiment = {"folder": tmp_path, "seeds": 1, "agents": ["random"], "tasks": tasks}
    results = run(experiment, log=lines.append)
    [instance] = readings
    assert lines == list(instance.source_notes) == results.manifest["tasks"][2]["notes"] != []
    (tmp_path / "log.csv").rename(tmp_path / "renamed.csv")
    renamed = experiment | {"tasks": [tasks[1] | {"data": {"log": "renamed.csv"}}]}
    assert planned(renamed)[0].key == results.manifest["cells"][2]["key"]


def test_a_package_adds_suites(tmp_path, monkeypatch):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info" / "METADATA").write_text("Name: extra\nVersion: 1\n")
    entries = "[mtenvs.suites]\nfiled = extra_suites:FILE\ninline = extra_suites:TABLE\n"
    (tmp_path / "extra-1.dist-info" / "entry_points.txt").write_text(entries)
    (tmp_path / "extra_suites.py").write_text("FILE, TABLE = __file__[:-2] + 'toml', {'seeds': 7, 'tasks': [{}]}")
    (tmp_path / "extra_suites.toml").write_text(EXPERIMENT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "entry_points", plugins.entry_points.__wrapped__)
    assert (Experiment.load("inline").seeds, Experiment.load("filed").folder) == (7, tmp_path)
    with pytest.raises(ValueError, match="Did you mean 'inline'"):
        Experiment.load("inlin")
