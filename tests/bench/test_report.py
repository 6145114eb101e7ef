import csv
import json
import os
import re
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from mtenvs.bench import run, write_report
from mtenvs.cli import app

HOSTILE = r'=1+1 <script>alert("x")</script> $\oops{_% ../[/red]'
MEASURE = """<script>onload = () => document.title = JSON.stringify({
  overflow: document.documentElement.scrollWidth - innerWidth,
  scrolling: [...document.querySelectorAll(".wide")].filter(box => box.scrollWidth > box.clientWidth).length,
  drawn: [...document.images].filter(image => image.naturalWidth > 0).length})</script>"""


def test_labels_stay_text_everywhere(inline, tmp_path):
    task = {"name": HOSTILE, "kwargs": {"horizon": 20}, "sweep": {"distribution": ["bernoulli", "beta"]}}
    run({"title": HOSTILE, "seeds": 2, "agents": [{"name": "random", "label": HOSTILE}], "tasks": [task]}, tmp_path)
    printed = CliRunner().invoke(app, ["report", str(tmp_path)])
    assert printed.exit_code == 0
    assert "[/red]" in printed.output
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    row = next(csv.DictReader((tmp_path / "summary.csv").read_text().splitlines()))
    assert row["agent"] == "'" + HOSTILE
    assert r"\$\textbackslash{}oops\{\_\%" in (tmp_path / "leaderboard.tex").read_text()
    names = sorted(path.name for path in (tmp_path / "figures").iterdir())
    assert len(names) == 6
    assert all(re.fullmatch(r"[a-z0-9-]+\.(pdf|svg)", name) for name in names)


class Counting:
    def __init__(self, n_players):
        self.arms, self.updates = [0] * n_players, 0

    def act(self, observation):
        return self.arms

    def update(self, observation, action, rewards, next_observation):
        self.updates += 1

    def metrics(self):
        return {"updates": self.updates}


def test_an_agents_metrics_reach_the_report(inline, tmp_path):
    results = run({"seeds": 2, "agents": [Counting], "tasks": [{"kwargs": {"horizon": 23}}]}, tmp_path)
    assert results.runs["metrics.updates"].tolist() == [23, 23]
    assert re.search("<th>updates</th>.*<td>23</td>", write_report(tmp_path, max_figures=0).read_text(), re.DOTALL)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_twelve_agents_and_thirty_tasks_fit_the_page(in_process, tmp_path):
    agents = ["oracle", "random", {"name": "robustagg-ts", "sweep": {"c2": [0.1 * n for n in range(1, 11)]}}]
    task = {"kwargs": {"horizon": 50}, "sweep": {"n_players": [2, 4, 8], "n_subpar": list(range(10))}}
    page = write_report(tmp_path, run({"seeds": 2, "agents": agents, "tasks": [task]}), max_figures=2)
    page.write_text(page.read_text() + MEASURE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --window-size=1400,900 --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'browser'}", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    measured = json.loads(re.search("<title>(.*)</title>", shown)[1])
    assert measured["overflow"] <= 0
    assert measured["scrolling"] == 0
    assert measured["drawn"] == 5
