import math
import runpy
from pathlib import Path

import numpy as np
import pytest

from mtenvs.bench import run
from mtenvs.bench.report.statistics import band, estimate, interval

SCRIPT = Path(__file__).parents[2] / "scripts" / "interval_coverage.py"


def test_intervals_cover_real_runs_or_are_hidden():
    coverages = runpy.run_path(str(SCRIPT))["coverages"]
    task = {"kwargs": {"n_players": 2, "n_arms": 2, "n_subpar": 1, "horizon": 300}}
    results = run({"seeds": 200, "agents": ["ind-beta-ts", "naive-agg"], "tasks": [task]}, workers=1)
    assert not [found for seeds in (2, 3, 4) for found in coverages(results, seeds)]
    for seeds in (5, 10, 30):
        found = list(coverages(results, seeds, draws=1000))
        assert {each.kind for each in found} == {"mean", "difference"} | ({"band"} if seeds >= 10 else set())
        assert all(each.covered >= 0.9 and each.width < 2 for each in found), found


@pytest.mark.parametrize("count", [5, 10, 30, 100])
@pytest.mark.parametrize("sign", [1, -1])
def test_intervals_cover_a_long_tail_on_either_side(count, sign):
    low, high = interval(sign * np.random.default_rng(0).exponential(size=(count, 4000)))
    assert 0.92 <= ((low < sign) & (sign < high)).mean() <= 0.985


def test_the_interval_of_symmetric_samples_is_a_widened_t():
    half = math.sqrt(2.5) * (2.7764 / math.sqrt(5) + 8.6832 / 30)
    assert estimate(np.arange(8.0, 13), "mine")[:3] == pytest.approx((10, 10 - half, 10 + half), abs=1e-3)


def test_a_score_that_is_never_negative_has_no_negative_bound():
    samples = np.array([0.1, 0.2, 0.3, 0.5, 9])
    assert estimate(samples, "mine").low == 0
    assert estimate(samples, "mine", "yours").low < 0


@pytest.mark.parametrize(
    ("samples", "agents", "reason"),
    [
        ([], ["mine"], "5 seeds"),
        ([1, 2, 3, 4], ["mine"], "5 seeds"),
        ([0] * 30, ["mine"], "same value"),
        ([0.3] * 15 + [0.1 + 0.2] * 15, ["mine"], "same value"),
        ([0] * 29 + [1], ["mine"], "same value"),
        ([1, 2, 3, 4, math.inf], ["mine"], "not finite"),
        (range(9), ["ucb-g"], "ucb-g needs 10 seeds"),
        (range(9), ["mine", "ucb-g"], "ucb-g needs 10 seeds"),
    ],
)
def test_a_hidden_interval_says_why(samples, agents, reason):
    _, low, high, note = estimate(np.array(samples, float), *agents)
    assert np.isnan([low, high]).all()
    assert reason in note


def test_a_band_leaves_out_the_opening_moves():
    low, _ = band(np.array([1, 9, 10, 100]), np.random.default_rng(0).random((10, 4)))
    assert np.isnan(low).tolist() == [True, True, False, False]
