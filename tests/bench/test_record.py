"""A manifest is a full record of its experiment, and tasks have names that say what they are."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv

import inline_pool
from mtenvs.bench import Experiment, evaluate, load_results, run
from mtenvs.bench.experiment.labels import task_names
from mtenvs.bench.experiment.settings import VARIES
from support import BANDIT, make

pytestmark = pytest.mark.usefixtures("inline")

SMALL = {"n_players": 2, "n_arms": 3, "horizon": 20}


def planned(*tasks):
    return inline_pool.planned({"agents": ["random"], "tasks": list(tasks)})


@pytest.fixture
def out(tmp_path):
    class First:
        def __init__(self, n_arms, seed=None, arm=0, patience=2.5):
            self.arm = arm

        def act(self, observation):
            return self.arm

        def update(self, *step):
            pass

    agents = ["ind-ucb", "oracle", {"name": First, "per_player": True, "params": {"arm": 1}}]
    rankings = [None, "reward", {"name": "reward", "higher_is_better": False}, "rewards"]
    tasks = [{"name": str(n), "kwargs": SMALL, "rank_by": ranking} for n, ranking in enumerate(rankings)]
    run({"seeds": 1, "agents": agents, "tasks": tasks}, tmp_path)
    return tmp_path


def test_rank_by_decides_the_score_its_direction_and_the_curve(out):
    results, direct = load_results(out), evaluate("ind-ucb", make(BANDIT, **SMALL), 0)
    runs = results.runs.query("agent == 'ind-ucb' and status == 'finished'")
    assert list(runs.ranked_by) == ["regret", "reward", "reward"]
    assert list(runs.higher_is_better) == [False, True, False]
    assert [curve[-1] for curve in runs.curve] == [direct.regret, direct.reward, direct.reward]
    assert set(results.failures.task) == {"3"}
    assert "Did you mean 'reward'" in results.failures.message.iloc[0]


def test_cells_hold_the_defaults_of_their_agents_and_nothing_that_was_supplied(out):
    ucb, oracle, own = (cell["settings"] for cell in load_results(out).manifest["cells"][:3])
    assert ucb["c"] > 0
    assert not {"seed", "n_arms", "n_players", "horizon"} & ucb.keys()
    assert oracle == {}
    assert own == {"arm": 1, "patience": 2.5, "per_player": True}


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ({}, {"horizon": 50_000, "family": "paper", "n_arms": 10, "epsilon": 0.15, "instance_seed": VARIES}),
        ({"kwargs": {"family": "groups"}}, {"n_groups": 4, "spread": 0.05, "n_players": 20, "epsilon": VARIES}),
        ({"kwargs": {"means": [[0.5, 0.25]], "instance_seed": 3}}, {"family": None, "n_arms": 2, "instance_seed": 3}),
        ({"env": "FrozenLake-v1", "steps": 5}, {"map_name": "4x4", "is_slippery": True, "max_episode_steps": 100}),
    ],
)
def test_tasks_hold_the_values_that_are_used(task, expected):
    settings = planned(task)[0].task.record["settings"]
    assert {name: settings[name] for name in expected} == expected


class Lake(FrozenLakeEnv):
    def __init__(self, resample=False, instance_seed=None):
        assert not resample or instance_seed is None
        super().__init__()
        self.resamples = resample


def test_a_task_that_resamples_gets_no_instance_seed(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Lake-v0", EnvSpec("Lake-v0", Lake))
    cells = planned({"env": "Lake-v0", "steps": 5, "sweep": {"resample": [False, True]}})
    assert [cell.takes_instance_seed for cell in cells] == [True, False]


@pytest.mark.parametrize(
    ("tasks", "endings"),
    [
        ([{"kwargs": {"horizon": 5}}, {"kwargs": {"horizon": 5, "n_subpar": 8}}], ["", " (n_subpar=8)"]),
        ([{"wrappers": ["lab:Noisy"]}, {"rank_by": "reward"}], [" (wrappers=Noisy)", " (rank_by=reward)"]),
        ([{"data": {"log": "a/may.csv"}}, {"data": {"log": "june.csv"}}], [" (data=may.csv)", " (data=june.csv)"]),
        ([{"agents": ["a", "b"]}, {"agents": ["c"]}], [" (agents=a + b)", " (agents=c)"]),
        ([{"sweep": {"n_arms": [2]}}, {"sweep": {"epsilon": [0.1]}}], [" (sweep=n_arms)", " (sweep=epsilon)"]),
        ([{}, {}], [" (task=1)", " (task=2)"]),
    ],
)
def test_tasks_are_named_by_what_differs(tasks, endings):
    names = task_names(Experiment.load({"tasks": tasks}))
    assert [name.group for name in names] == [f"MultiTaskBandit{ending}" for ending in endings]


def test_arrays_have_short_labels_and_labels_are_no_part_of_a_key():
    tasks = [{"kwargs": {"means": np.full((40, 30), mean)}} for mean in (0.25, 0.5)]
    first, second = planned(*tasks)
    assert first.task.label != second.task.label
    assert first.task.label[:-5] == "MultiTaskBandit (means=40×30 array #"
    assert first.key == planned(tasks[0] | {"name": "mine"})[0].key
