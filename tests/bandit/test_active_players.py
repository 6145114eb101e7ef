"""The lists of active players, against plain tables and the laws that they must follow."""

import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from support import ACTIVE, as_python

TURNS = "mtenvs/ActiveSetBanditTurns-v0"


def flags(rounds, n_players, schedule):
    env = gym.make(ACTIVE, means=np.zeros((n_players, 1)), horizon=rounds, schedule=schedule)
    actions = np.zeros(n_players, int)
    return np.array([env.reset(seed=0)[0], *(env.step(actions)[0] for _ in range(rounds - 1))])


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)).map(sorted), min_size=1, max_size=7))
def test_arrivals_and_departures_give_their_table_in_order(stays):
    arrivals, departures = np.transpose(stays)
    schedule = {"name": "staggered", "arrivals": arrivals, "departures": departures}
    table = (arrivals <= np.arange(10)[:, None]) & (np.arange(10)[:, None] < departures)
    assert np.array_equal(flags(10, len(stays), schedule), table)
    for form in (schedule, table) if table.any() else ():
        env = gym.make(TURNS, means=np.zeros((len(stays), 1)), horizon=10, schedule=form)
        for _ in range(2):
            players = [env.reset()[0]]
            while not (step := env.step(0))[3]:
                players.append(step[0])
            assert players == np.nonzero(table)[1].tolist()


def test_low_rates_are_met_independently():
    rates = np.array([0, 1, 0.3, 0.3, *[0.002, 0.02, 0] * 12])
    active = flags(20_000, len(rates), {"name": "random", "rates": rates})
    for count, rate in zip(active.sum(axis=0), rates, strict=True):
        assert stats.binomtest(count, len(active), rate).pvalue > 1e-4
    assert (active[:, 2] & active[:, 3]).mean() == pytest.approx(0.09, abs=0.008)


def test_long_runs_of_empty_rounds_are_passed_in_single_and_vector_views():
    options = {"means": [[1, 0]] * 2, "horizon": 5000, "schedule": {"name": "random", "rates": 0.001}}
    native, singles = (gym.make_vec(TURNS, 3, vectorization_mode=mode, **options) for mode in (None, "sync"))
    assert native.reset(seed=0)[0].tolist() == singles.reset(seed=0)[0].tolist()
    endings = 0
    for step in range(60):
        (*ours, our_info), (*theirs, their_info) = (env.step([step % 2, 0, 1]) for env in (native, singles))
        assert np.array_equal(ours, theirs)
        assert all(np.array_equal(our_info[key], their_info[key]) for key in their_info)
        endings += ours[3].sum()
    assert endings > 6


@pytest.mark.parametrize("play", ["env.reset()", "evaluate('random', env)"])
def test_ctrl_c_stops_a_turns_view_in_which_nobody_is_ever_active(play):
    code = f"""
import gymnasium as gym, signal
from mtenvs.bench import evaluate
signal.signal(signal.SIGINT, signal.default_int_handler)
for horizon in (500, 10**12):
    env = gym.make({TURNS!r}, horizon=horizon, schedule=dict(name="random", rates=0))
    print(horizon, flush=True)
    {play}
"""
    process = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        assert [int(process.stdout.readline()) for _ in range(2)] == [500, 10**12]
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    finally:
        process.kill()


@pytest.mark.parametrize("n_players", [1, 8, 65, 256, 300])
@as_python
def test_the_players_that_a_vector_shows_are_those_who_pull(n_players):
    rates = np.resize([1, 0.5, 0.9, 0, 0.5], n_players)
    options = {"means": [[1, 0]] * n_players, "schedule": {"name": "random", "rates": rates}}
    env = gym.make_vec(ACTIVE, 50, **options)
    shown, _ = env.reset(seed=0)
    for _ in range(4):
        assert shown.mean(axis=0) == pytest.approx(rates, abs=0.3)
        following, *_, info = env.step(np.zeros_like(shown))
        assert np.array_equal(info["rewards"], shown)
        shown = following
