"""The report on runs of no particular problem, which are made up here."""

import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from typer.testing import CliRunner

from made_up_results import made_up, rewarded, texts
from mtenvs.bench import load_results, write_report
from mtenvs.bench.report import wording
from mtenvs.cli import app
from mtenvs.cli.reporting import report
from support import FIXTURES


def test_more_reward_wins_everywhere(tmp_path, capsys):
    results = made_up(rewarded)
    report(results, tmp_path, 40)
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary["reward"].tolist() == summary["mean"].tolist() == [6, 55, 2, 95]
    assert summary["best"].tolist() == ["strong"] * 4
    assert summary["difference"].tolist() == [-49, 0, -93, 0]
    assert (summary["low"] < summary["mean"]).all()
    assert summary["regret"].isna().all()
    page = texts(tmp_path, "report.html")
    for text in (capsys.readouterr().out, texts(tmp_path, "leaderboard.tex"), page.rpartition("<details")[0]):
        assert "higher is better" in " ".join(text.split())
        assert text.rindex("strong") < text.rindex("weak")
    assert "Read 12 &lt;rows&gt;." in page
    drawn = texts(tmp_path, "figures/*.svg")
    assert (drawn.count(">moves<"), drawn.count(">reward<"), drawn.count("regret")) == (2, 3, 0)


def test_a_final_score_is_drawn_against_its_reference(tmp_path):
    def row(size, agent, seed):
        scores = {"fit_error": (len(agent) + seed) / size, "guess_error": 9 + seed, "test_error": len(agent), "cost": 1}
        return {"scores": scores, "ranked_by": "fit_error", "higher_is_better": False}

    write_report(tmp_path, results := made_up(row))
    assert results.summary["best"].tolist() == ["weak"] * 4
    assert sorted(path.stem for path in tmp_path.glob("figures/*.svg")) == [
        "profile-002-fit-error",
        "sweep-001-lake-size",
    ]
    drawn = texts(tmp_path, "figures/*.svg")
    assert [name in drawn for name in (">guess error<", ">test error<", ">cost<")] == [True, False, False]
    assert "<th>Mean test error</th>" in texts(tmp_path, "report.html")


def test_other_statuses_are_counted_and_do_not_lead(tmp_path):
    def row(size, agent, seed):
        stopped = size == 8 or (agent == "strong" and seed < 2)
        return {"status": "diverged", "ranked_by": None} if stopped else rewarded(size, agent, seed)

    write_report(tmp_path, results := made_up(row))
    assert (
        results.summary[["runs", "failed", "diverged"]].to_numpy().tolist() == [[6, 0, 0], [4, 0, 2]] + [[0, 0, 6]] * 2
    )
    assert results.summary["best"].tolist()[:2] == ["weak"] * 2
    assert results.summary["metric"].tolist() == ["reward"] * 4
    assert "4, 2 diverged" in texts(tmp_path, "report.html")


@pytest.mark.parametrize("seeds", [0, 2])
def test_a_report_needs_no_finished_run(tmp_path, seeds):
    report(made_up(lambda *_: {"status": "failed", "message": "Broken."}, seeds=seeds), tmp_path, 40)
    assert pd.read_csv(tmp_path / "summary.csv")["failed"].tolist() == [seeds] * 4


def test_the_worst_seed_follows_the_direction_of_the_score(tmp_path, capsys):
    for higher, worst in ((True, 701), (False, 746)):
        scored = {"ranked_by": "reward", "higher_is_better": higher}
        results = made_up(lambda size, agent, seed, scored=scored: scored | {"scores": {"reward": 701 + 9 * seed}})
        report(results, tmp_path, 0)
        assert pd.read_csv(tmp_path / "summary.csv")["worst"].tolist() == [worst] * 4
        assert f"<td>{worst}</td>" in texts(tmp_path, "report.html")
        assert f" {worst} " in capsys.readouterr().out


def test_a_score_that_is_not_a_number_is_not_averaged_away(tmp_path):
    def row(size, agent, seed):
        odd = {4: np.nan, 8: -np.inf}[size]
        return rewarded(size, agent, seed) | ({"scores": {"reward": odd}} if (agent, seed) == ("strong", 0) else {})

    write_report(tmp_path, results := made_up(row))
    np.testing.assert_equal(results.summary["reward"].to_numpy(), [6, np.nan, 2, -np.inf])
    assert results.summary["best"].tolist() == ["weak"] * 4


def test_the_users_names_collide_with_nothing(tmp_path):
    names = ["regret", "low", "seed", "task.size", "metrics.low", "<b>=1"]

    def row(size, agent, seed):
        scores = dict.fromkeys(names[1:], -1.0) | {"runs": seed}
        return {"ranked_by": "runs", "scores": scores, "metrics": dict.fromkeys(names, seed) if agent == "weak" else {}}

    write_report(tmp_path, results := made_up(row))
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert results.summary.columns.is_unique
    assert results.runs.columns.is_unique
    for name in names:
        assert results.runs[f"metrics.{name}"].tolist()[:6] == list(range(6))
        np.testing.assert_equal(summary[f"metrics.{name}"].to_numpy(), [2.5, np.nan] * 2)
    assert summary.loc[0, ["runs", "score.runs", "score.low", "task.size"]].tolist() == [6, 2.5, -1, 4]
    assert "<th>&lt;b&gt;=1</th>" in texts(tmp_path, "report.html")


def test_the_page_names_the_versions_of_the_runs(tmp_path):
    results = made_up(lambda *run: rewarded(*run) | {"versions": json.dumps({"numpy": f"2.{run[2] // 3}"})})
    assert "numpy 2.0 and 2.1" in write_report(tmp_path, results, max_figures=0).read_text()


def test_every_output_says_why_an_interval_is_hidden(tmp_path, capsys):
    report(made_up(rewarded, seeds=3), tmp_path, 1)
    patterns = ("*.html", "*.tex", "*.csv", "figures/sweep*.svg")
    for text in (capsys.readouterr().out, *(texts(tmp_path, pattern) for pattern in patterns)):
        assert "An interval needs 5 seeds" in text
    assert "band needs 10 seeds" in texts(tmp_path, "figures/task*.svg")
    assert pd.read_csv(tmp_path / "summary.csv")[["low", "high"]].isna().all(axis=None)


@pytest.mark.parametrize(("seeds", "bands"), [(9, 0), (10, 2)])
def test_curves_have_bands_from_ten_seeds(tmp_path, seeds, bands):
    write_report(tmp_path, made_up(rewarded, seeds=seeds, sizes=[4]))
    assert texts(tmp_path, "figures/task*.svg").count("opacity: 0.18") == bands


def test_numbers_have_enough_digits():
    assert [wording.number(value) for value in (0.000123456, 12.345, 12345.6)] == ["0.000123", "12.3", "12,346"]
    assert wording.span(0.80012, 0.80047) == "0.80012 to 0.80047"
    assert wording.span(1000.12, 1000.47) == "1,000.12 to 1,000.47"


@pytest.mark.parametrize(
    "name", ["summary.csv", "report.html", "leaderboard.tex", "overview.tex", "figures/task-001-lake-4.pdf"]
)
def test_the_users_files_are_not_replaced(tmp_path, name):
    (tmp_path / "figures").mkdir()
    (tmp_path / name).write_text("task,agent,regret,mine")
    with pytest.raises(ValueError, match=f"{name} was not written by mtenvs"):
        write_report(tmp_path, made_up(rewarded, sizes=[4]), max_figures=name.count("figures"))
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["task,agent,regret,mine"]


def test_only_our_own_figures_are_removed(tmp_path):
    results = made_up(rewarded, sizes=[4])
    write_report(tmp_path, results)
    copy = shutil.copy(tmp_path / "figures/task-001-lake-4.pdf", tmp_path / "figures/task-001-lake-4-final.pdf")
    write_report(tmp_path, results, max_figures=0)
    assert list(tmp_path.glob("figures/*")) == [copy]


def test_a_format_1_folder_gives_the_same_means(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1", tmp_path / "out")
    before = pd.read_csv(folder / "summary.csv").dropna(axis=1).filter(regex="^(?!.*(low|high|unidentifiable))")
    write_report(folder, max_figures=1)
    pd.testing.assert_frame_equal(pd.read_csv(folder / "summary.csv")[before.columns], before)
    (folder / "summary.csv").write_text("mine")
    assert CliRunner().invoke(app, ["report", str(folder), "--max-figures", "0"]).exit_code == 2
    assert load_results(folder).versions["python"]


@pytest.mark.skipif(not subprocess.getoutput("fc-list :lang=zh-cn:lang=ko 2>/dev/null"), reason="needs a CJK font")
@pytest.mark.filterwarnings("error::UserWarning")
def test_cjk_labels_are_drawn_in_a_font_that_has_them(tmp_path):
    write_report(tmp_path, made_up(rewarded, agents=["多任务", "ひらがな 한글"], sizes=[4]))
    for name in ("task-001-lake-4", "sweep-002-lake-size"):
        fonts = set(re.findall(rb"/BaseFont /\w+\+(\w+)", (tmp_path / f"figures/{name}.pdf").read_bytes()))
        assert fonts > {b"DejaVuSans"}
        assert not any(b"LastResort" in font for font in fonts)


def test_characters_that_no_font_has_are_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    report(made_up(rewarded, sizes=[4], name="湖"), tmp_path, 1)
    for text in (capsys.readouterr().err, texts(tmp_path, "report.html")):
        assert "No installed font has the characters 湖," in text
        assert "apt install" in text
