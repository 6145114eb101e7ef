import math
import runpy

import numpy as np
import pytest

from made_up_results import from_scores
from mtenvs.bench.report.statistics import LogAllowance, band, estimate, interval
from support import ROOT

STEPS = np.arange(1, 101)


def stuck_late(rng, count):
    """Curves of regret that level off, apart from a few that go on rising from some step on."""
    slopes = rng.exponential(size=(count, 100)) / STEPS + (rng.uniform(0, 400, (count, 1)) < STEPS) / 4
    return slopes.cumsum(axis=1)


def test_intervals_cover_a_pool_of_skewed_runs():
    coverages = runpy.run_path(str(ROOT / "scripts" / "interval_coverage.py"))["coverages"]
    rng = np.random.default_rng(0)
    results = from_scores({agent: rng.lognormal(0, 0.6, (200, 1)) for agent in ("mine", "yours")})
    for seeds in (5, 10, 30):
        found = list(coverages(results, seeds, draws=1000))
        assert {each.kind for each in found} == {"mean", "difference"}
        assert all(each.covered >= 0.9 and each.width < 2 for each in found), found


@pytest.mark.parametrize("count", [5, 10, 30, 100])
@pytest.mark.parametrize("sign", [1, -1])
def test_intervals_cover_a_long_tail_on_either_side(count, sign):
    low, high = interval(sign * np.random.default_rng(0).exponential(size=(count, 4000)))
    assert 0.92 <= ((low < sign) & (sign < high)).mean() <= 0.985


def test_the_interval_of_symmetric_samples_is_a_widened_t():
    half = math.sqrt(2.5) * (2.7764 / math.sqrt(5) + 8.6832 / 30)
    assert estimate(np.arange(8.0, 13))[:3] == pytest.approx((10, 10 - half, 10 + half), abs=1e-3)


def test_a_score_that_is_never_negative_has_no_negative_bound():
    samples = np.array([0.1, 0.2, 0.3, 0.5, 9])
    assert estimate(samples).low == 0
    assert estimate(samples, signed=True).low < 0


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        ([], "5 seeds"),
        ([1, 2, 3, 4], "5 seeds"),
        ([0] * 30, "same value"),
        ([0.3] * 15 + [0.1 + 0.2] * 15, "same value"),
        ([0] * 29 + [1], "same value"),
        ([1, 2, 3, 4, math.inf], "not finite"),
    ],
)
def test_a_hidden_interval_says_why(samples, reason):
    _, low, high, note = estimate(np.array(samples, float))
    assert np.isnan([low, high]).all()
    assert reason in note


def test_a_band_leaves_out_the_opening_moves():
    low, _ = band(np.array([1, 9, 10, 100]), np.random.default_rng(0).random((10, 4)))
    assert np.isnan(low).tolist() == [True, True, False, False]


@pytest.mark.parametrize("count", [10, 30])
def test_a_band_of_regret_covers_and_has_no_humps(count):
    rng, covered = np.random.default_rng(0), []
    truth = stuck_late(rng, 5000).mean(axis=0)[9:]
    for _ in range(200):
        curves = stuck_late(rng, count)
        low, high = (end[9:] for end in band(STEPS, curves))
        assert (np.diff([low, high]) >= 0).all()
        assert (high <= curves.max(axis=0)[9:] + 1e-9).all()
        assert np.diff(high).max() <= 1.5 * np.diff(curves[:, 9:]).max()
        covered.append((low <= truth) & (truth <= high))
    assert np.mean(covered) >= 0.9


def test_an_agents_name_changes_no_interval():
    scores = np.random.default_rng(0).lognormal(size=(7, 1))
    low, other = from_scores({"ucb-g": scores, "mine": scores}).summary["low"]
    assert low == other


def test_a_logs_error_does_not_shrink_with_the_seeds():
    samples = np.random.default_rng(0).normal(100, 10, 10_000)
    for log, reach in [
        (LogAllowance(), 0.2),
        (LogAllowance(spread=3), 5.9),
        (LogAllowance(spread=math.inf), 19.6),
        (LogAllowance(spread=3, misfit=4), 9.8),
        (LogAllowance(spread=3, hidden=50), 50),
    ]:
        mean, low, high, _ = estimate(samples, log=log)
        assert [mean - low, high - mean] == pytest.approx([reach] * 2, rel=0.03)
        low, high = band(STEPS[:2], np.outer(samples, [0.5, 1]), log)
        assert high - low == pytest.approx([reach, 2 * reach], rel=0.03)


def test_seeds_that_all_drew_equal_arms_leave_what_the_log_may_hide():
    assert estimate(np.zeros(10), log=LogAllowance(hidden=8))[:3] == (0, 0, 8)
    assert np.array(band(STEPS[:2], np.zeros((10, 2)), LogAllowance(hidden=8))).tolist() == [[0, 0], [4, 8]]
