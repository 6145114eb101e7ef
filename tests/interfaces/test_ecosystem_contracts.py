"""What other libraries rely on. `make ecosystem` runs the libraries themselves."""

from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from pettingzoo.test import max_cycles_test, render_test

import mtagents
from mtenvs.bench import evaluate
from support import ACTIVE, BANDIT, IDS, KERNEL_IDS, MDP, TEAM_IDS, as_python, make, small

pytestmark = as_python


def make_vec(env_id, **kwargs):
    return gym.make_vec(env_id, 3, **small(env_id) | kwargs)


def trace(env, **reset):
    """The first observation, and the outcomes of fixed actions up to an episode's end or for 30 steps."""
    env.action_space.seed(0)
    steps = [env.reset(**reset)]
    for _ in range(30):
        steps.append(env.step(env.action_space.sample()))
        if np.any(steps[-1][2:4]):
            break
    return steps


SEEDED = [pytest.param(partial(make, name), id=name) for name in IDS]
SEEDED += [pytest.param(partial(make_vec, name), id=f"vector-{name}") for name in KERNEL_IDS]


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("keyword", ["frameskip", "from_pixels"])
def test_an_unknown_keyword_raises_pythons_own_words(env_id, keyword):
    # TorchRL passes these, and drops each one whose error has this text.
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
        gym.make(env_id, **{keyword: 1})


@pytest.mark.parametrize("build", SEEDED)
def test_every_info_has_the_same_keys_shapes_and_types(build):
    # Minari and TorchRL stack the infos of a reset and its steps.
    infos = [step[-1] for step in trace(build(), seed=0)]
    forms = [{key: (type(value), np.shape(value), np.result_type(value)) for key, value in i.items()} for i in infos]
    assert all(form == forms[0] for form in forms)


@pytest.mark.parametrize("build", SEEDED)
def test_setting_np_random_is_seeding(build):
    used = build()
    seeded = trace(used, seed=5)
    for env in (used, build()):
        env.np_random = np.random.default_rng(5)
        assert data_equivalence(trace(env), seeded, exact=True)
    assert not data_equivalence(trace(env, seed=6), seeded)


@pytest.mark.parametrize("build", [SEEDED[0], SEEDED[-1]])
def test_any_generator_can_be_np_random(build):
    def played(generator):
        env = build()
        env.np_random = generator
        return trace(env)

    first, again, sibling = (played(np.random.default_rng(5).spawn(2)[child]) for child in (0, 0, 1))
    assert data_equivalence(first, again, exact=True)
    assert not data_equivalence(first, sibling)


@pytest.mark.parametrize("build", SEEDED)
def test_np_random_seed_replays_an_unseeded_run(build):
    env = build()
    played = trace(env)
    assert data_equivalence(trace(build(), seed=env.np_random_seed), played, exact=True)


@pytest.mark.parametrize("seeds", [[4, 9, 2], [4, None, 2]])
def test_np_random_seed_replays_a_list_of_seeds(seeds):
    env = make_vec(BANDIT)
    played = trace(env, seed=seeds)
    assert data_equivalence(trace(make_vec(BANDIT), seed=env.np_random_seed), played, exact=True)


def test_seeding_some_copies_keeps_the_others_seeds():
    env = make_vec(BANDIT)
    env.reset(seed=10)
    env.reset(seed=20, options={"reset_mask": np.array([False, True, False])})
    assert env.np_random_seed == (10, 21, 12)


def assert_same_infos(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, value in theirs.items():
        if key == "final_info":
            assert_same_infos(ours[key], value)
        elif key == "final_obs":
            np.testing.assert_equal(list(ours[key]), list(value))
        else:
            assert data_equivalence(ours[key], value, exact=True), key


@pytest.mark.parametrize("limit", [None, 1, 3])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("env_id", KERNEL_IDS)
def test_native_autoreset_and_time_limits_match_gymnasiums(env_id, mode, limit):
    sizes = {"horizon": 2 if "MDP" in env_id else 4, "max_episode_steps": limit}
    native = make_vec(env_id, autoreset_mode=mode, **sizes)
    singles = make_vec(env_id, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **sizes)
    assert native.metadata["autoreset_mode"] is mode

    def reset(mask, seed=None):
        ours, theirs = (env.reset(seed=seed, options={"reset_mask": mask}) for env in (native, singles))
        assert data_equivalence(ours[0], theirs[0], exact=True)
        assert_same_infos(ours[1], theirs[1])

    reset(np.ones(3, bool), seed=7)
    native.action_space.seed(0)
    endings = 0
    for step in range(30):
        if step == 2:  # From here on the copies' episodes end at different steps.
            reset(np.array([False, True, False]))
        actions = native.action_space.sample()
        (*ours, our_info), (*theirs, their_info) = native.step(actions), singles.step(actions)
        assert data_equivalence(ours, theirs, exact=True)
        assert_same_infos(our_info, their_info)
        ended = ours[2] | ours[3]
        endings += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            reset(ended)
    assert endings >= 6


def test_without_autoreset_an_ended_copy_must_be_reset():
    env = make_vec(BANDIT, autoreset_mode="Disabled", max_episode_steps=1)
    trace(env, seed=0)
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        env.step(env.action_space.sample())


@pytest.mark.parametrize("env_id", TEAM_IDS)
def test_pettingzoo_can_limit_and_render_episodes(env_id):
    aec, parallel = (
        partial(pettingzoo.make, api, env_id, **small(env_id) | {"horizon": 8}) for api in ("aec", "parallel")
    )
    max_cycles_test(SimpleNamespace(env=aec, parallel_env=parallel))
    render_test(aec)


@pytest.mark.parametrize(("env_id", "budget"), [(ACTIVE, {"horizon": 200}), (MDP, {"episodes": 150})])
def test_a_recurrent_policy_learns_through_evaluate(env_id, budget):
    env, lstm = make(env_id, **budget), {"lstm_hidden_size": 16, "net_arch": []}
    result = evaluate("sb3_contrib:RecurrentPPO", env, policy_kwargs=lstm)
    assert type(result.agent.model).__name__ == "RecurrentPPO"
    assert result.regret < 0.7 * evaluate("random", env).regret


def test_a_recurrent_policy_runs_on_dict_observations():
    env = make("mtenvs/PreferenceQuery-v0")
    agent = mtagents.make("sb3_contrib:RecurrentPPO", env, seed=0, n_steps=8, batch_size=8, n_epochs=1)
    seen, _ = env.reset(seed=0)
    for _ in range(10):
        action = agent.act(seen)
        following, *_, info = env.step(action)
        agent.update(seen, action, info["rewards"], following)
        seen = following
    assert agent.model.num_timesteps == 9
