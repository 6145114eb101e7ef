"""A results folder never gives wrong numbers, and never replaces what is not its own."""

import hashlib
import json
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

import mtagents
from mtenvs.bench import evaluate, load_results, run, write_report
from mtenvs.bench.experiment.store import Store
from support import BANDIT, FIXTURES, make

EXPERIMENT = {"seeds": 1, "agents": ["random"], "tasks": [{"kwargs": {"n_players": 2, "horizon": 3}}]}


@pytest.fixture
def out(inline, tmp_path):
    run(EXPERIMENT, tmp_path / "out")
    return tmp_path / "out"


def test_a_flipped_bit_anywhere_in_a_file_of_runs_is_noticed(out):
    [path], store = out.glob("runs/*"), Store(out)
    content, manifest = path.read_bytes(), store.manifest()
    for place in range(0, len(content), 37):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :])
        with pytest.raises(ValueError, match=f"{path.name} is damaged"):
            store.read(manifest)
    with pytest.raises(ValueError, match="is damaged"):
        run(EXPERIMENT, out)
    path.unlink()
    assert run(EXPERIMENT, out).missing == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda manifest: manifest.pop("cells"),
        lambda manifest: manifest.pop("mtenvs_format"),
        lambda manifest: manifest.update(mtenvs_format="2"),
        lambda manifest: manifest.update(seeds=None),
        lambda manifest: manifest["tasks"][0].pop("label"),
        lambda manifest: manifest["agents"].clear(),
        lambda manifest: manifest["cells"][0].update(key="another"),
    ],
)
def test_a_damaged_manifest_is_named_and_its_runs_survive(out, damage):
    manifest = json.loads((out / "manifest.json").read_text())
    damage(manifest)
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match=r"manifest\.json is damaged.*Move it away"):
        load_results(out)
    (out / "manifest.json").unlink()
    assert len(run(EXPERIMENT, out).runs) == len(list(out.glob("runs/*"))) == 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("manifest.json", '{"name": "mine"}', "not an mtenvs manifest"),
        ("manifest.json", '{"mtenvs_format": 99}', "Upgrade"),
        ("runs/cut.parquet", "PAR1", r"cut\.parquet is damaged"),
        ("summary.csv", "task,agent,mine", "not written by mtenvs"),
        ("report.html", "mine", "not written by mtenvs"),
        ("leaderboard.tex", "mine", "not written by mtenvs"),
    ],
)
def test_foreign_files_are_refused_before_anything_is_written(inline, tmp_path, name, text, message):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        run(EXPERIMENT, tmp_path)
    assert [file.read_text() for file in tmp_path.rglob("*.*")] == [text]


@pytest.mark.parametrize("name", ["summary.csv", "report.html", "leaderboard.tex"])
def test_a_file_that_the_user_put_in_a_results_folder_is_refused_too(out, name):
    (out / name).write_text("mine")
    with pytest.raises(ValueError, match=f"{name} was not written by mtenvs"):
        run(EXPERIMENT, out)


def test_format_1_is_read_as_the_current_format_and_takes_new_runs(inline, tmp_path):
    store = Store(out := shutil.copytree(FIXTURES / "format-1", tmp_path / "out"))
    before = store.read(store.manifest())
    row = before.to_pylist()[0]
    assert (len(before), row["ranked_by"], row["higher_is_better"], row["unit"]) == (8, "regret", False, "rounds")
    assert dict(row["scores"]) == {"regret": pytest.approx(8.142376)}
    assert json.loads(row["versions"])["numba"] == "0.68.1"
    assert len(run(EXPERIMENT, out).runs) == 1
    assert store.read(store.manifest("93de71f1187c")) == before


def test_format_2_opens_whole_reports_and_takes_new_experiments(inline, tmp_path):
    out = shutil.copytree(FIXTURES / "format-2" / "results", tmp_path / "out")
    released = pd.read_csv(out / "summary.csv").filter(regex="^(?!.*(low|high|note|standing))")
    results = load_results(out)
    page = write_report(out, results, max_figures=0).read_text()
    pd.testing.assert_frame_equal(pd.read_csv(out / "summary.csv")[released.columns], released)
    assert all(text in page for text in ("ind-ucb (tuned): c = 0.1", "This seed is unlucky.", "48 steps", "torch 2."))
    assert Store(out).read_trained(out / results.cells[-1][1]["training"]["file"]).settings["steps"] == 48
    assert len(run(EXPERIMENT, out, log=(lines := []).append).runs) == 1 and "an earlier release" in lines[0]
    for name, means in json.loads((FIXTURES / "format-2" / "results-means.json").read_text()).items():
        assert load_results(out, name).summary["mean"].tolist() == pytest.approx(means)


def test_a_policy_that_format_2_trained_still_plays(interpreted):
    pytest.importorskip("stable_baselines3")
    results = load_results(folder := FIXTURES / "format-2" / "results")
    task, agent = results.cells[-1]
    played = evaluate(
        mtagents.load(folder / agent["training"]["file"]), make(BANDIT, **task["kwargs"], instance_seed=4), 4
    )
    assert played.regret == pytest.approx(results.runs["regret"].iloc[-1])


def test_a_folder_of_format_2_from_before_rates_and_settings_opens(tmp_path):
    out = shutil.copytree(FIXTURES / "format-2" / "results", tmp_path / "out")
    manifest = json.loads((out / "manifest.json").read_text())
    for record in manifest["tasks"] + manifest["cells"]:
        del record["settings"]
    (out / "manifest.json").write_text(json.dumps(manifest))
    for path in list(out.glob("runs/*")):
        pq.write_table(pq.read_table(path).drop_columns(["rates", "defaults"]), path)
        path.rename(path.with_stem(f"{path.stem[:20]}-{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"))
    manifest = (store := Store(out)).manifest()
    assert manifest["tasks"][0]["settings"] == manifest["cells"][0]["settings"] == {}
    assert store.read(manifest)["rates"].to_pylist() == [[]] * 35
