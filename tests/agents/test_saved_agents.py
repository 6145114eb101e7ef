"""Saved agents that were damaged, edited or moved to another view."""

import json
import os

import gymnasium as gym
import numpy as np
import pytest

import mtagents
from mtenvs.bench import evaluate
from support import BANDIT, LEARNERS, ROOT, as_python, make, python

# As plain Python, an index out of range raises and an endless loop can be stopped.
EDIT_EVERY_ARRAY = """
import re, signal, sys
import numpy as np, mtagents
from support import LEARNERS, make, play

env_id, refused = sys.argv[1], 0
for name in (name for home, name in LEARNERS if home == env_id):
    env = make(env_id)
    agent = mtagents.make(name, env, seed=0)
    play(env, agent, env.reset(seed=0)[0], 30)
    saved = agent.snapshot()
    for key, array in saved.items():
        values = {"f": [np.nan, -np.inf, -1e9, 0, 1e300], "i": [-10**9, -2, 0, 10**9]}.get(array.dtype.kind, [])
        for value in values:
            agent = mtagents.make(name, env, seed=0)
            try:
                agent.restore(saved | {key: np.full_like(array, value)})
            except ValueError:
                refused += 1
                continue
            signal.alarm(30)
            print(name, key, value, file=sys.stderr, flush=True)
            try:
                play(env, agent, env.reset(seed=0)[0], 6)
            except (OverflowError, ZeroDivisionError):
                pass  # Machine code gives an infinity there.
            except ValueError as error:
                assert re.search("math domain|expected a (positive|nonnegative) input|The rule gave", str(error)), error
print(refused)
"""


@pytest.mark.parametrize("env_id", dict(LEARNERS))
def test_no_edited_array_leads_out_of_bounds_or_into_an_endless_loop(env_id):
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert int(python("-c", EDIT_EVERY_ARRAY, env_id, cwd=ROOT / "tests", env=settings).stdout) > 40


@pytest.fixture
def saved(tmp_path):
    evaluate("ind-ucb", make(BANDIT)).agent.save(tmp_path / "agent.npz")
    return tmp_path / "agent.npz"


def test_any_damaged_byte_is_named_or_harmless(saved):
    content, expected = saved.read_bytes(), mtagents.load(saved).snapshot()
    for place in range(0, len(content), 5):
        saved.write_bytes(content[:place] + bytes([content[place] ^ 0x24]) + content[place + 1 :])
        try:
            loaded = mtagents.load(saved).snapshot()
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert all(np.array_equal(loaded[name], array) for name, array in expected.items())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 99}, "Upgrade"),
        ({"format": "one"}, "damaged"),
        ({"settings": {}}, "damaged"),
        ({"class": "X"}, "Import"),
    ],
)
def test_an_edited_header_is_named(saved, changes, message):
    with np.load(saved) as archive:
        arrays = dict(archive)
    assert {name.partition("/")[0] for name in arrays} == {"header", "state"}
    np.savez(saved, **arrays | {"header": json.dumps(json.loads(str(arrays["header"])) | changes)})
    with pytest.raises(ValueError, match=message):
        mtagents.load(saved)


@pytest.mark.parametrize("means", [[[0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]])
@as_python
def test_a_team_agent_learns_on_a_turns_view(means, tmp_path):
    mtagents.make("ind-ucb", gym.make(BANDIT, means=means, horizon=300)).save(tmp_path / "agent")
    agent, env = mtagents.load(tmp_path / "agent"), gym.make("mtenvs/MultiTaskBanditTurns-v0", means=means, horizon=300)
    (seen, _), regret, truncated = env.reset(seed=0), 0.0, False
    while not truncated:
        following, _, _, truncated, info = env.step(action := agent.act(seen))
        agent.update(seen, action, info["rewards"], following)
        seen, regret = following, regret + info["regret"]
    assert regret == evaluate("ind-ucb", env).regret < 20 * len(means)


@pytest.mark.parametrize("params", [{"share": "false"}, {"per_player": "false"}, {"compiled": "no"}])
def test_text_is_not_taken_for_true(params):
    with pytest.raises(ValueError, match="true or false"):
        evaluate("hier-ts", make(BANDIT), **params)
