"""A stored run is reused exactly when nothing that it imported has changed."""

import json
import os
import shutil
import sys
import zipfile

import pandas as pd
import pytest
from distributed import Client, LocalCluster

from mtenvs.bench import load_results, run
from support import ROOT, python

TASK = {"kwargs": {"means": [[0.9, 0.4, 0.1]], "horizon": 10}}
AGENTS = """
import importlib, pathlib

class Plain:
    def act(self, observation):
        return 0
    def update(self, *step):
        pass

class Lazy(Plain):
    def act(self, observation):
        return importlib.import_module("front" + "end").arm()

class AlsoLazy(Lazy):
    pass

class Optional(Plain):
    def act(self, observation):
        try:
            return importlib.import_module("backend").ARM
        except ImportError:
            return 0

class Weighted(Plain):
    def act(self, observation):
        folder = pathlib.Path(__file__).parent
        (folder / "log.txt").open("a+").write("act")
        return int((folder / "weights.txt").read_text())

class Mapped(Plain):
    def act(self, observation):
        return int(importlib.import_module("numpy").memmap(importlib.import_module("os").environ["WEIGHTS"])[0])

class Native(Plain):
    def __init__(self, folder):
        self.arm = importlib.import_module("pyarrow.csv").read_csv(f"{folder}/{'arms'}.csv")["arm"][0].as_py()
        with importlib.import_module("pyarrow").OSFile(f"{folder}/trace", "w") as file:
            file.write(importlib.import_module("os").urandom(8))
    def act(self, observation):
        return self.arm

SCORES = "scores.csv"

class Editing(Lazy):
    def __init__(self):
        backend = importlib.import_module("backend")
        if backend.ARM == 0:
            pathlib.Path(backend.__file__).write_text("ARM = 1  # edited")
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    (site / "frontend.py").write_text("def arm():\n    import backend\n    return backend.ARM")
    (tmp_path / "mine.py").write_text(AGENTS)
    monkeypatch.syspath_prepend(site)
    return site


def install_backend(site, arm, version):
    (site / "backend.py").write_text(f"ARM = {arm}" + " " * arm)  # Python's own cache goes by size and second.
    (site / "backend-0.dist-info").mkdir(exist_ok=True)
    (site / "backend-0.dist-info" / "METADATA").write_text(f"Name: backend\nVersion: {version}\n")
    (site / "backend-0.dist-info" / "top_level.txt").write_text("backend")


def regrets_and_rows(site, *names, cluster=None, **params):
    agents = [{"name": f"mine:{name}", "params": params} for name in names]
    experiment = {"folder": site.parent, "seeds": 1, "agents": agents, "tasks": [TASK]}
    results = run(experiment, site.parent / "out", workers=None if cluster else 1, cluster=cluster)
    assert results.failures["message"].tolist() == []
    return [round(regret) for regret in results.runs["regret"]], len(pd.read_parquet(site.parent / "out" / "runs"))


def test_a_changed_library_reruns_only_the_agents_that_imported_it(site):
    agents, out = ("Lazy", "Plain", "AlsoLazy"), site.parent / "out"
    install_backend(site, 0, "1.0")
    assert regrets_and_rows(site, *agents) == ([0, 0, 0], 3)
    [first] = out.glob("manifests/*")
    install_backend(site, 0, "1.0")
    assert regrets_and_rows(site, *agents) == ([0, 0, 0], 3)
    install_backend(site, 1, "1.0")
    assert regrets_and_rows(site, *agents) == ([5, 0, 5], 5)
    install_backend(site, 2, "2.0")
    assert regrets_and_rows(site, *agents) == ([8, 0, 8], 7)
    assert load_results(out).manifest["versions"]["backend"] == "2.0"
    stored = pd.read_parquet(out / "runs")["versions"]
    assert [json.loads(text).get("backend") for text in stored] == ["1.0", None, "1.0", "1.0", "1.0", "2.0", "2.0"]
    assert load_results(out, first.name).runs["regret"].tolist() == [0, 0, 0]
    install_backend(site, 0, "1.0")
    assert regrets_and_rows(site, *agents) == ([0, 0, 0], 7)
    assert load_results(out).manifest["versions"]["backend"] == "1.0"


def test_a_library_that_appears_is_upgraded_or_is_shadowed_counts_as_changed(site, monkeypatch):
    assert regrets_and_rows(site, "Optional") == ([0], 1)
    install_backend(site, 1, "1.0")
    assert regrets_and_rows(site, "Optional") == ([5], 2)
    install_backend(site, 1, "1.1")
    assert regrets_and_rows(site, "Optional") == ([5], 3)
    monkeypatch.syspath_prepend(archive := site.parent / "clone.zip")
    for arm, expected in ((2, ([8], 4)), (0, ([0], 5))):
        with zipfile.ZipFile(archive, "w") as files:
            files.writestr("backend.py", f"ARM = {arm}")
        sys.path_importer_cache.pop(str(archive), None)
        assert regrets_and_rows(site, "Optional") == expected


def test_a_cluster_counts_by_its_own_libraries(site):
    (remote := site.parent / "remote" / "site-packages").mkdir(parents=True)
    install_backend(site, 0, "1.0")
    install_backend(remote, 1, "2.0")
    assert regrets_and_rows(site, "Plain", "Lazy") == ([0, 0], 2)
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        client.run(lambda: sys.path.insert(0, str(remote)))
        for _ in range(2):
            assert regrets_and_rows(site, "Plain", "Lazy", cluster=cluster.scheduler_address) == ([0, 5], 3)
    assert load_results(site.parent / "out").manifest["versions"]["backend"] == "2.0"


def test_a_run_whose_library_was_edited_meanwhile_is_not_reused(site):
    install_backend(site, 0, "1.0")
    assert [regrets_and_rows(site, "Editing") for _ in range(3)] == [([0], 1), ([5], 2), ([5], 2)]


def test_edits_to_the_report_or_the_command_line_keep_the_runs(tmp_path):
    for package in ("mtenvs", "mtkernel", "agents/mtagents"):
        shutil.copytree(ROOT / package, tmp_path / package.removeprefix("agents/"))
    (tmp_path / "mine.py").write_text(AGENTS)
    code = f"from mtenvs.bench import run; run({ {'seeds': 1, 'agents': ['mine:Plain'], 'tasks': [TASK]} }, 'out')"

    def rows_after_editing(*patterns):
        for path in (path for pattern in patterns for path in tmp_path.glob(pattern)):
            path.write_text(path.read_text() + "# A comment.\n")
        python("-c", code, cwd=tmp_path, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
        return pd.read_parquet(tmp_path / "out" / "runs")["status"].tolist()

    assert rows_after_editing() == rows_after_editing("mtenvs/bench/report/*.py", "mtenvs/cli/*.py") == ["finished"]
    assert rows_after_editing("mtenvs/bandit/generators.py") == ["finished"] * 2


def test_a_run_is_redone_when_a_file_that_the_agent_read_has_changed(site):
    (weights := site.parent / "weights.txt").write_text("0")
    assert regrets_and_rows(site, "Weighted") == regrets_and_rows(site, "Weighted") == ([0], 1)
    weights.write_text("1")
    assert regrets_and_rows(site, "Weighted") == ([5], 2)


def test_a_named_file_counts_though_a_compiled_library_opens_it(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    for step, (arm, expected) in enumerate([(0, ([0], 1)), (0, ([0], 1)), (1, ([5], 2))]):
        (folder / "arms.csv").write_text(f"arm\n{arm}\n")
        for output in (site.parent / "scores.csv", folder / "trace"):
            output.write_text(str(step))
        assert regrets_and_rows(site, "Native", folder=folder) == expected


def test_a_file_counts_wherever_it_lies_and_however_it_is_opened(site, tmp_path_factory, monkeypatch):
    (weights := tmp_path_factory.mktemp("elsewhere") / ".weights").write_bytes(b"\0")
    monkeypatch.setenv("WEIGHTS", str(weights))
    assert regrets_and_rows(site, "Mapped") == regrets_and_rows(site, "Mapped") == ([0], 1)
    weights.write_bytes(b"\1")
    assert regrets_and_rows(site, "Mapped") == ([5], 2)
