import copy
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import mtagents
import mtenvs  # noqa: F401
from mtagents.preference import UnidentifiableError

SMALL = {"dim": 3, "n_subspaces": 8, "n_users": 6}
RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1" / "agents"
NAMES = ["random", "oracle", "subspace-metric", "subspace-metric-oracle-bounds", "joint-metric"]


def start(name, seed=0, params=None, **kwargs):
    env = gym.make("mtenvs/PreferenceQuery-v0", instance_seed=seed, **kwargs)
    return env, mtagents.make(name, env, seed=seed, **params or {}), env.reset(seed=seed)[0]


def play(env, agent, obs, steps=None):
    """Run to the episode's end, or for `steps`. Return the last observation and the actions."""
    actions = []
    while obs["queries_left"] and len(actions) != steps:
        action = agent.act(obs)
        next_obs, _, _, _, info = env.step(action)
        agent.update(obs, action, info["rewards"], next_obs)
        obs = next_obs
        actions.append(tuple(action))
    return obs, actions


def error(name, seed=0, params=None, **kwargs):
    env, agent, obs = start(name, seed, params, **kwargs)
    play(env, agent, obs)
    return env.unwrapped.instance.relative_error(agent.metric())


def test_the_references_bracket_the_scale():
    assert error("oracle", **SMALL) == 0
    assert error("random", **SMALL) == start("random", **SMALL)[0].unwrapped.instance.identity_error


def test_the_joint_fit_halves_the_error_at_the_default_sizes():
    joint = np.mean([error("joint-metric", seed) for seed in range(2)])
    divided = error("subspace-metric")
    assert joint <= min(0.40, divided / 2)
    assert divided < 0.75


def test_oracle_bounds_give_away_the_metric_on_lines():
    sizes = {"dim": 5, "n_subspaces": 25}
    assert error("subspace-metric-oracle-bounds", **sizes) < 0.1 < error("subspace-metric", **sizes)


def test_adaptive_queries_beat_random_ones():
    sizes = {"dim": 4, "n_subspaces": 14, "n_users": 30}
    adaptive, random = (
        np.mean([error("joint-metric", seed, {"queries": queries}, **sizes) for seed in range(10)])
        for queries in ("adaptive", "random")
    )
    assert adaptive < 0.9 * random


@pytest.mark.parametrize("name", ["subspace-metric", "joint-metric"])
@pytest.mark.parametrize("subspace_dim", [1, 2, 3])
def test_unquantized_answers_give_the_metric_exactly(name, subspace_dim):
    assert error(name, **SMALL, subspace_dim=subspace_dim, answers="unquantized") < 1e-8


@pytest.mark.parametrize("answers", ["binary", "unquantized"])
def test_the_joint_agent_learns_from_items_near_subspaces(answers):
    assert error("joint-metric", dim=5, n_subspaces=25, n_users=20, subspace_noise=0.1, answers=answers) < 0.4


@pytest.mark.parametrize("name", ["subspace-metric", "joint-metric"])
@pytest.mark.parametrize("kwargs", [{"n_subspaces": 5}, {"n_queries": 1}, {"subspace_dim": 3, "n_queries": 3}])
def test_agents_say_when_the_metric_is_unidentifiable(name, kwargs):
    with pytest.raises(UnidentifiableError):
        error(name, **SMALL | kwargs)


def test_an_agent_with_no_answers_has_no_metric():
    with pytest.raises(UnidentifiableError, match="no answers"):
        start("joint-metric", **SMALL)[1].metric()


@pytest.mark.parametrize("name", ["random", "joint-metric"])
@pytest.mark.parametrize("n_items", [2, 3, 8, 40])
def test_queries_name_two_items_and_vary(name, n_items):
    _, actions = play(*start(name, **SMALL, n_items=n_items))
    assert all(first != second for first, second in actions)
    if n_items >= 8:
        assert len({frozenset(action) for action in actions[:4]}) == 4


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("steps", [2, 27])
def test_saved_and_copied_agents_continue_identically(name, steps, tmp_path):
    env, agent, obs = start(name, **SMALL)
    obs, _ = play(env, agent, obs, steps)
    agent.save(tmp_path / "agent")
    twins = [mtagents.load(tmp_path / "agent"), copy.deepcopy(agent)]
    runs = [play(copy.deepcopy(env), player, obs)[1] for player in (agent, *twins)]
    assert runs[0] == runs[1] == runs[2]
    for twin in twins:
        assert np.array_equal(twin.metric(), agent.metric())


@pytest.mark.parametrize("name", NAMES)
def test_agents_saved_in_format_1_keep_their_metric_and_their_next_query(name):
    # Each was saved in the middle of a user's turn, beside the observation and what it made of it.
    expected = json.loads((RELEASED / "preference-expected.json").read_text())[name]
    agent = mtagents.load(RELEASED / f"preference-{name}.npz")
    assert agent.act(expected["observation"]).tolist() == expected["action"]
    assert agent.metric() == pytest.approx(np.array(expected["metric"]), abs=0.01)
