"""A stored run is reused only if its key and the versions are the same, and a seed of the user's code repeats."""

import json
import re
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from mtenvs.bench import load_results, run, write_report
from mtenvs.bench.experiment import versions
from mtenvs.bench.experiment.paths import Paths
from mtenvs.cli import app
from mtkernel import plugins

pytestmark = pytest.mark.usefixtures("inline")

KWARGS = {"means": [[0.9, 0.4, 0.1]], "horizon": 10}  # The arms cost 0, 5 and 8.
LAB = """
import gymnasium, importlib, os, pathlib, runpy, sys
HERE = pathlib.Path(__file__).parent

def arm():
    return int(%s)

class Agent:
    def __init__(self, seed, shift=0, weights=None, bad_seed=None):
        if seed == bad_seed:
            open(HERE / "absent.txt")
        self.arm = (arm() + shift) %% 3
    def act(self, observation):
        return [self.arm]
    def update(self, *step):
        pass

class Batched(Agent):
    batched = True
    def __init__(self, n_copies):
        self.arm, self.n_copies = arm(), n_copies
    def act(self, observation):
        return [[self.arm]] * self.n_copies

class Redirect(gymnasium.ActionWrapper):
    def action(self, action):
        return [arm()]

def family():
    return [[0.9, 0.9 - 0.1 * arm()]]
"""
VARIABLE = 'os.environ.get("ARM", 0)'
DIFFERS = "as a stored seed gave another result when played again"


class Project:
    def __init__(self, folder, arm=VARIABLE):
        self.folder, self.out, self.lines = folder, folder / "out", []
        self.write({"lab.py": LAB % arm})

    def write(self, files):
        for name, text in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def run(self, *agents, task=None, keys=None, **options):
        experiment = {"folder": self.folder, "seeds": 3, "agents": list(agents or ["lab:Agent"])} | (keys or {})
        self.lines.clear()
        return run({"tasks": [task or {"kwargs": KWARGS}]} | experiment, self.out, log=self.lines.append, **options)

    def regrets(self, *agents, **options):
        return self.run(*agents, **options).runs["regret"].round(6).tolist()

    def rows(self):
        return len(pd.read_parquet(self.out / "runs"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my lab")


@pytest.mark.parametrize(
    ("arm", "before", "after"),
    [
        ("(HERE / 'arm.txt').read_text()", {"arm.txt": "0"}, {"arm.txt": "2"}),
        ("runpy.run_path(str(HERE / 'knobs.py'))['ARM']", {"knobs.py": "ARM = 0"}, {"knobs.py": "ARM = 2"}),
        ("max((HERE / 'saves').iterdir()).read_text()", {"saves/1": "0"}, {"saves/2": "2"}),
        ("2 * (HERE / 'flag').exists()", {}, {"flag": ""}),
        ("importlib.import_module('far').ARM", {"far.py": "ARM = 0"}, {"far.py": "ARM = 2  # edited"}),
        (
            "sys.path.append(str(HERE / 'lib')) or __import__('far').ARM",
            {"lib/far.py": "ARM=0"},
            {"lib/far.py": "ARM = 2"},
        ),
        (VARIABLE, {}, {}),
    ],
)
def test_whatever_changes_a_result_redoes_its_cell(inline, tmp_path, monkeypatch, arm, before, after):
    (project := Project(tmp_path, arm)).write(before)
    assert (project.regrets(), project.lines, inline.played()) == ([0] * 3, [], [0, 1, 2])
    [first] = project.out.glob("manifests/*")
    assert (project.regrets(), inline.played()) == ([0] * 3, [0])
    assert project.lines == ["Reused 3 of 3 runs, after playing 1 again as a check."]
    project.write(after)
    monkeypatch.setenv("ARM", "2")
    assert (project.regrets(), inline.played(), project.rows()) == ([8] * 3, [0, 1, 2], 6)
    assert f"Redoing 3 of lab:Agent, {DIFFERS}" in project.lines[0]
    assert load_results(project.out, first.name).runs["regret"].tolist() == [0] * 3


@pytest.mark.parametrize(
    ("agent", "task", "after"),
    [
        ("random", {"kwargs": KWARGS, "wrappers": ["lab:Redirect"]}, 8),
        ("ind-ucb", {"kwargs": {"family": "lab:family", "horizon": 2}}, 0.2),
        ({"name": "lab:Batched", "n_copies": 2}, None, 8),
        ("installed-agent", None, 8),
        ("ind-ucb", {"kwargs": {"family": "installed-family", "horizon": 2}}, 0.2),
    ],
)
def test_any_part_that_is_the_users_is_checked(project, monkeypatch, agent, task, after):
    entries = {"agents": [("bandit/installed-agent", "lab:Agent")], "families": [("installed-family", "lab:family")]}
    for owner in (plugins, "mtenvs.bench.experiment.payloads"):
        target = (f"{owner}.entry_points",) if isinstance(owner, str) else (owner, "entry_points")
        monkeypatch.setattr(*target, lambda kind: entries.get(kind, []))
    assert project.regrets(agent, task=task) == project.regrets(agent, task=task) == [0] * 3
    assert project.rows() == 3
    monkeypatch.setenv("ARM", "2")
    assert project.regrets(agent, task=task) == [after] * 3


def test_built_in_agents_are_not_played_again_until_a_version_changes(inline, project):
    first = project.regrets("random", "ind-ucb")
    inline.played()
    assert (project.regrets("random", "ind-ucb"), inline.jobs, project.lines) == (first, [], ["Reused 6 of 6 runs."])
    inline.upgrades = {"numpy": "9", versions.SOURCE: "edited"}
    assert project.run("random", keys={"seeds": 4}).manifest["versions"]["numpy"] == "9"
    assert project.lines == ["Reused 0 of 4 runs. Redoing 3 of random, as numpy, mtenvs changed. 1 are new."]
    inline.upgrades = {}
    assert (project.run("random").manifest["versions"]["numpy"] != "9", project.rows()) == (True, 10)


def test_the_versions_are_those_of_the_libraries_that_the_code_imports(tmp_path, monkeypatch):
    for name, requires in {
        "front": "Requires-Dist: Back_End>=1\nRequires-Dist: idle; extra == 'x'",
        "back_end": "",
        "idle": "",
    }.items():
        (info := tmp_path / "site-packages" / f"{name}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n{requires}\n")
        (info / "top_level.txt").write_text(name)
        (info.parent / f"{name}.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    (project := Project(tmp_path, "0")).write({"lab.py": LAB % 0 + "def never():\n    import front"})
    monkeypatch.setattr("inline_pool.installed", lambda: found)
    found = versions.Versions()
    ours, random = map(json.loads, project.run("lab:Agent", "random", keys={"seeds": 1}).runs["versions"])
    assert ours.keys() - random.keys() == {"front", "back-end"}
    assert random.keys() >= {"python", "mtenvs", "numpy", "numba", "llvmlite", "gymnasium"}


def test_an_edit_to_a_learner_is_another_version_and_one_to_the_report_is_not(tmp_path, monkeypatch):
    files = ["mtenvs/cli/running.py", "mtenvs/bench/report/page.py", "mtagents/bandit/ucb.py", "mtenvs/core/rules.py"]
    Project(tmp_path).write(dict.fromkeys([*files, "mtkernel/jit.py"], ""))
    monkeypatch.setattr(versions, "find_spec", lambda name: type("Spec", (), {"origin": tmp_path / name / "x.py"}))
    digests = [versions.Versions().source]
    for name in [*files, "mtkernel/jit.py"]:
        (tmp_path / name).write_text("# A comment.\n")
        digests.append(versions.Versions().source)
    assert [digests.index(digest) for digest in digests] == [0, 0, 0, 3, 4, 5]


def test_only_what_is_missing_or_has_another_key_is_played(inline, project):
    def played(*agents, **options):
        project.run(*agents, reuse=True, **options)
        return len(inline.played())

    project.write({"lab.py": "from helpers.choice import ARM" + LAB % "ARM", "helpers/choice.py": "ARM = 0"})
    assert [played(), played({"name": "lab:Agent", "label": "renamed"})] == [3, 0]
    assert played("lab:Agent", "random", keys={"seeds": 4}) == 5
    assert project.lines == ["Reused 3 of 8 runs. 5 are new."]
    assert played(task={"kwargs": KWARGS | {"horizon": 11}}) == 3
    project.write({"helpers/choice.py": "ARM = 1"})
    assert played() == 3
    assert project.lines == ["Reused 0 of 3 runs. Redoing 3 of lab:Agent, as their settings, data or code changed."]
    for content, count in (("1", 3), ("1", 0), ("2", 3)):
        project.write({"means.csv": f"a,b\n0.5,0.{content}\n", "weights.txt": content})
        assert played("random", task={"data": {"means": "means.csv"}, "kwargs": {"horizon": 5}}) == count
        assert played({"name": "lab:Agent", "params": {"weights": ["weights.txt"]}}) == count


def test_force_redoes_all_and_reuse_trusts_all(inline, project, monkeypatch):
    task = f"[[tasks]]\nkwargs = {{ means = {KWARGS['means']}, horizon = 10 }}"
    project.write({"e.toml": f"seeds = 3\nagents = ['lab:Agent', 'oracle']\n{task}"})

    def command(*options, code=0):
        arguments = ["run", project.folder / "e.toml", "--out", project.out, "--max-figures", 0, *options]
        done = CliRunner().invoke(app, list(map(str, arguments)))
        assert done.exit_code == code, done.output
        return done.output

    command()
    monkeypatch.setenv("ARM", "2")
    inline.played()
    assert "Reused 6 of 6 runs.\n" in command("--reuse")
    assert (inline.played(), load_results(project.out).summary["mean"][0]) == ([], 0)
    assert "Redoing 4 of lab:Agent, oracle, as that was asked for." in command("--force", "--seeds", 2)
    assert (inline.played(), load_results(project.out).summary["mean"][0]) == ([0, 0, 1, 1], pytest.approx(8))
    assert (project.regrets(reuse=True), inline.played()) == ([8] * 3, [2])
    assert "not both" in command("--force", "--reuse", code=2)


def test_runs_that_were_added_on_trust_are_checked_later(project, monkeypatch):
    project.run(keys={"seeds": 1})
    monkeypatch.setenv("ARM", "2")
    assert project.regrets(reuse=True) == [0, 8, 8]
    monkeypatch.delenv("ARM")
    assert project.regrets() == [0] * 3


def test_runs_that_never_repeat_are_redone_whole_and_named(tmp_path):
    project = Project(tmp_path, "0")
    project.write({"lab.py": LAB % 0 + "Agent.metrics = lambda self: {'luck': int.from_bytes(os.urandom(4))}"})
    first, second = (set(project.run(keys={"seeds": seeds}).runs["metrics.luck"]) for seeds in (2, 3))
    assert len(second) == 3 and not first & second
    assert DIFFERS in project.lines[0] and "--reuse" in project.lines[0]
    assert set(project.run(reuse=True).runs["metrics.luck"]) == second


def test_a_redo_that_is_stopped_goes_on_without_the_stale_runs(inline, project, monkeypatch):
    def stop(done, total):
        raise KeyboardInterrupt

    project.run(keys={"seeds": 9})
    monkeypatch.setenv("ARM", "2")
    with pytest.raises(KeyboardInterrupt):
        project.run(keys={"seeds": 9}, progress=stop)
    partial = load_results(project.out)
    assert set(partial.runs["regret"].round()) == {8} and partial.missing > 0
    assert (project.regrets(keys={"seeds": 9}), project.rows()) == ([8] * 9, 18)


def test_a_failure_is_tried_again_and_costs_no_stored_run(inline, project, monkeypatch):
    agent = {"name": "lab:Agent", "label": "A", "params": {"bad_seed": 0}}
    assert project.run(agent).failures["seed"].tolist() == [0]
    monkeypatch.setenv("ARM", "a typing error")
    assert project.run(agent).failures["seed"].tolist() == [0, 1, 2]
    monkeypatch.delenv("ARM")
    project.write({"absent.txt": ""})
    inline.played()
    assert (project.regrets(agent), inline.played()) == ([0] * 3, [0, 1])
    assert project.lines[0].endswith("Redoing 1 of A, as they failed.")


@pytest.mark.parametrize(("other_arm", "played"), [("0", [0, 3]), ("2", [0, 1, 2, 3, 4, 5])])
def test_launches_that_write_at_once_are_joined_only_if_both_repeat(inline, project, monkeypatch, other_arm, played):
    def meanwhile(done, total):
        if done == 1:
            with monkeypatch.context() as other:
                other.setenv("ARM", other_arm)
                project.run(keys={"first_seed": 3})

    assert project.regrets(progress=meanwhile) == [0] * 3
    inline.played()
    assert (project.regrets(keys={"seeds": 6}), inline.played()) == ([0] * 6, played)


def test_a_change_redoes_the_tuning_too(inline, project, monkeypatch):
    def chosen(**options):
        agent = {"name": "lab:Agent", "sweep": {"shift": [0, 1, 2]}, "tune": True}
        results = project.run(agent, keys={"tuning_seeds": 2}, **options)
        assert results.summary["mean"].tolist() == [0]
        return results.cells[0][1]["params"]["shift"], len(inline.played())

    assert [chosen(), chosen(), chosen(force=True), chosen()] == [(0, 9), (0, 3), (0, 9), (0, 3)]
    assert project.lines[0] == "Reused 6 of 6 tuning runs, after playing 3 again as a check."
    monkeypatch.setenv("ARM", "1")
    assert chosen()[0] == 2


def test_a_moved_project_resumes_and_its_results_hold_no_path(inline, tmp_path):
    def results_of(project):
        weights = [project.folder / "w.txt", str(tmp_path / "a" / "w.txt"), str(tmp_path / "b" / "w.txt")]
        agent = {"name": "lab:Agent", "params": {"bad_seed": 2}, "sweep": {"weights": weights}}
        tasks = [{"data": {"means": project.folder / name}, "kwargs": {"horizon": 5}} for name in ("m.csv", "n.csv")]
        results = project.run(agent, "lab:Agent", keys={"tasks": tasks})
        write_report(project.out, results, max_figures=0)
        return results

    old = Project(tmp_path / "my lab")
    old.write({"lab.py": (LAB % 0).replace("weights=None", "weights=HERE / 'w.txt'"), "w.txt": "1"})
    old.write(dict.fromkeys(("m.csv", "n.csv"), "a,b,c\n0.5,0.2,0.1\n") | {"n.csv": "a,b,c\n0.5,0.3,0.1\n"})
    before = results_of(old)
    (new := Project(tmp_path / "empty")).folder = shutil.move(old.folder, tmp_path / "moved")
    new.out = new.folder / "out"
    after = results_of(new)
    assert "Reused 18 of 24 runs" in new.lines[-1]
    assert after.summary.equals(before.summary)
    assert after.summary["agent.weights"].tolist()[:3] == ["w.txt", "…/a/w.txt", "…/b/w.txt"]
    assert 'File "lab.py"' in after.failures["message"].iloc[0] and "'absent.txt'" in after.failures["message"].iloc[0]
    for path in new.out.rglob("*.*"):
        text = str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text()
        assert tmp_path.name not in text and "my lab" not in text and not re.search(r"""["'=;] ?/\w+/""", text), path


def test_only_paths_of_this_machine_are_hidden(tmp_path):
    hide = Paths(tmp_path / "lab").hide
    assert (
        hide(f"--in={tmp_path}/lab/a/b.txt, file://{tmp_path}/c.txt, {tmp_path}/lab") == "--in=a/b.txt, file:…/c.txt, ."
    )
    for text in ("/menu/soup", "a/b/c", "https://example.org/a/b", "1 / 2", "mtenvs/MultiTaskBandit-v0"):
        assert hide(text) == text
