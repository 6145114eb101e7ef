"""Reset options, an instance for each copy, and what `help` shows."""

import inspect
import pydoc

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import data_equivalence

from mtkernel.seeds import Stream, generator
from support import ACTIVE, BANDIT, DRIFTING, IDS, MDP, TEAM_IDS, make, small


def trajectory(env, seed, options=None):
    outcomes = [env.reset(seed=seed, options=options)]
    env.action_space.seed(0)
    return outcomes + [env.step(env.action_space.sample()) for _ in range(3)]


@pytest.mark.parametrize("env_id", [name for name in IDS if name != "mtenvs/RegionalBandit-v0"])
def test_an_option_does_what_the_argument_does_and_lasts(env_id):
    env, expected = make(env_id), trajectory(make(env_id, instance_seed=7), 1)
    assert not data_equivalence(trajectory(env, 1), expected)
    assert data_equivalence(trajectory(env, 1, {"instance_seed": 7, "for a wrapper": 1}), expected, exact=True)
    assert data_equivalence(trajectory(env, 1), expected, exact=True)


@pytest.mark.parametrize("kind", ["parallel", "aec"])
def test_pettingzoo_takes_a_family_with_its_own_options(kind):
    env = pettingzoo.make(kind, ACTIVE, **small(ACTIVE))
    env.reset(options={"family": "outlier", "hidden": 0.97, "horizon": 9, "schedule": "round-robin"})
    assert (env.instance.means.max(), env.public["horizon"], env.state().tolist()) == (0.97, 9, [1, 0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_arms": 9}, "cannot change the spaces"),
        ({"render_mode": "ansi"}, "cannot change render_mode"),
        ({"hidden": 0.5}, "unexpected keyword argument 'hidden'"),
        ({"epsilon": -1}, "epsilon must be"),
    ],
)
def test_an_option_that_cannot_be_honoured_raises_and_changes_nothing(options, message):
    env = make(BANDIT)
    with pytest.raises(ValueError, match=message):
        env.reset(options=options)
    assert data_equivalence(trajectory(env, 1), trajectory(make(BANDIT), 1))


def test_a_misspelt_option_is_pointed_out():
    with pytest.warns(UserWarning, match="Did you mean 'instance_seed'"):
        make(BANDIT).reset(options={"instance_sed": 1})


@pytest.mark.parametrize("env_id", [BANDIT, "mtenvs/LayeredMDPTurns-v0", DRIFTING])
def test_each_copy_may_have_its_own_instance(env_id, request):
    if env_id != BANDIT:
        request.getfixturevalue("interpreted")
    native = gym.make_vec(env_id, 3, instance_seed=[4, 5, 4], **small(env_id))
    singles = gym.vector.SyncVectorEnv([lambda seed=seed: make(env_id, instance_seed=seed) for seed in (4, 5, 4)])
    assert data_equivalence(trajectory(native, 0), trajectory(singles, 0), exact=True)
    for env in (native, singles):
        env.reset(options={"reset_mask": np.array([False, False, True]), "instance_seed": 9})
    for _ in range(70):
        actions = native.action_space.sample()
        assert data_equivalence(native.step(actions), singles.step(actions), exact=True)
    with pytest.raises(ValueError, match="changes every copy"):
        native.reset(options={"reset_mask": np.array([True, False, True]), "horizon": 3})


def every_view():
    yield from map(make, IDS)
    yield from (gym.make_vec(env_id, 2, **small(env_id)) for env_id in (BANDIT, MDP, DRIFTING))
    yield from (pettingzoo.make(kind, env_id, **small(env_id)) for kind in ("aec", "parallel") for env_id in TEAM_IDS)


def test_help_explains_each_environment_and_each_of_its_typed_arguments():
    for env in every_view():
        text, parameters = env.unwrapped.__doc__, inspect.signature(type(env)).parameters
        for heading in ("Description", "Action Space", "Observation Space", "Rewards", "Episode End", "Arguments"):
            assert f"## {heading}" in text
        assert "instance_seed: int = 0" in pydoc.render_doc(env)
        for name, parameter in parameters.items():
            assert parameter.annotation is not parameter.empty
            assert f"`{name}`" in text or name in ("render_mode", "family_arguments", "num_envs"), (env, name)
        assert type(env)(instance_seed=3).public["problem"] == env.public["problem"]


def test_the_answers_noise_is_unrelated_to_an_agents_own_generator():
    env = make("mtenvs/PreferenceQuery-v0", beta=1e-6, n_users=50)
    env.reset(seed=5)
    answers = np.array([env.step([0, 1])[0]["answer"][0] for _ in range(400)])
    for rng in (np.random.default_rng(5), *(generator(5, other) for other in Stream if other is not Stream.ANSWERS)):
        assert abs(np.corrcoef(answers, rng.random(400))[0, 1]) < 0.2
