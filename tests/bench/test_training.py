import json
import random
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence

import mtagents
from mtenvs.bench import evaluate, evaluate_many
from mtenvs.bench.training import check_settings, train
from mtenvs.core.problem import CompiledProblem
from mtkernel.random import uniform
from support import ACTIVE, BANDIT, CONTEXTUAL, FIXTURES, MDP, as_python, make

RL2 = {"n_players": 1, "n_arms": 5, "horizon": 10, "family": "unrelated"}


def test_a_short_training_beats_thompson_sampling_on_unseen_instances():
    env = gym.make(BANDIT, **RL2)
    trained = train("sb3-ppo", env, 0, settings={"steps": 40_000})
    results = evaluate_many(trained, env, range(400))
    # The optimal policy has a regret of 1.67 here, Thompson sampling about 2.6, and random play 3.33.
    assert np.mean([result.regret for result in results]) < 2
    assert results[0].metrics == {"training_seconds": trained.seconds, "training_steps": trained.steps}
    assert results[7].regret == evaluate(trained, gym.make(BANDIT, instance_seed=7, **RL2), 7).regret


class Signs(NamedTuple):
    """The action that pays is the sign of a float, or on half of the instances its opposite."""

    direction: float

    def reset(self, state, copy):
        state.observations[copy, 0, 0] = 2 * uniform(state.streams[copy], 0) - 1

    def next_round(self, state, copy):
        state.observations[copy, 0, 0] = 2 * uniform(state.streams[copy], 0) - 1

    def step(self, state, copy, player, action):
        is_wrong = action != (self.direction * state.observations[copy, 0, 0] > 0)
        return 1.0 - is_wrong, float(is_wrong), int(is_wrong)


class SignBandit(CompiledProblem):
    name, n_players, n_actions, horizon, budget = "signs", 1, 2, 20, 20
    observation_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, *, instance_seed=0):
        self.direction = (-1.0) ** instance_seed

    def dynamics(self):
        return Signs(self.direction)


CONTEXTS = {"family": "unrelated", "n_players": 1, "n_arms": 2, "dim": 2, "horizon": 20, "noise": 0.1}


@as_python
@pytest.mark.parametrize(
    ("arguments", "most"), [(CONTEXTS, 0.25), (CONTEXTS | {"delay": 2}, 0.4), ({"problem": SignBandit}, 0.6)]
)
def test_the_default_training_learns_from_contexts(arguments, most):
    env = gym.make(CONTEXTUAL, **arguments)
    trained = train("sb3-ppo", env, 0, settings={"steps": 2000})
    ours, chance = (np.mean([run.regret for run in evaluate_many(own, env, range(10))]) for own in (trained, "random"))
    assert ours < most * chance


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [(CONTEXTUAL, {}), (CONTEXTUAL, {"problem": SignBandit}), (MDP, {}), (BANDIT, {"delay": 1})],
)
def test_features_that_say_nothing_of_the_instance_are_refused(env_id, arguments):
    for shown, settings in ({}, {"observe": "last"}), ({"observe": "last"}, {}):
        with pytest.raises(ValueError, match=r'at chance here.*observe = "statistics"'):
            train("sb3-ppo", gym.make(env_id, **arguments, **shown), settings=settings)


@as_python
@pytest.mark.parametrize(
    ("agent", "env_id", "params", "observe", "signal"),
    [
        ("sb3-ppo", ACTIVE, {}, "statistics", "regret"),
        ("sb3-a2c", "mtenvs/LayeredMDPTurns-v0", {"policy_kwargs": {"width": 4}}, "statistics", "regret"),
        ("sb3-dqn", BANDIT, {"policy_kwargs": {"activation_fn": torch.nn.ELU}}, "statistics", "regret"),
        ("sb3_contrib:RecurrentPPO", BANDIT, {}, "last", "regret"),
        ("sb3_contrib:RecurrentPPO", MDP, {}, "statistics", "regret"),
        ("stable_baselines3:PPO", CONTEXTUAL, {}, "statistics", "reward"),
    ],
)
def test_a_trained_policy_saves_without_pickle_and_plays_the_same(agent, env_id, params, observe, signal, tmp_path):
    budget = {"episodes": 2} if "MDP" in env_id else {"horizon": 6}
    env = make(env_id, **budget)
    trained = train(agent, env, 0, params, {"steps": 40})
    assert (trained.settings["observe"], trained.settings["signal"]) == (observe, signal)
    trained.save(tmp_path / "policy.npz")
    loaded = mtagents.load(tmp_path / "policy.npz")
    assert loaded.settings == json.loads(json.dumps(trained.settings))
    first, second = evaluate(trained, env), evaluate(loaded, env)
    assert (first.scores, first.metrics) == (second.scores, second.metrics)


@as_python
@pytest.mark.parametrize("name", ["arms", "mdp", "contexts", "recurrent"])
def test_a_policy_of_the_release_plays_as_it_did(name):
    folder = FIXTURES / "format-2" / "trained"
    trained, run = mtagents.load(folder / f"{name}.npz"), json.loads((folder / "runs.json").read_text())[name]
    envs = (gym.make(run["env"], instance_seed=seed, **run["kwargs"]) for seed in range(3))
    assert [evaluate(trained, env, seed).regret for seed, env in enumerate(envs)] == pytest.approx(run["regrets"])


@pytest.fixture
def tiny(interpreted):
    return partial(train, "sb3-a2c", make(BANDIT, horizon=4), settings={"steps": 24})


def test_a_seed_repeats_a_training_and_the_global_generators_are_left_alone(tiny):
    def generators():
        return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002

    before = generators()
    first, again, other = tiny(1), tiny(1), tiny(2)
    first.agent()
    assert data_equivalence(first.arrays, again.arrays, exact=True)
    assert not data_equivalence(first.arrays, other.arrays)
    assert data_equivalence(before, generators())


def test_the_arm_policy_treats_arms_alike_and_plays_any_number_of_them(tiny):
    trained = tiny()
    scores = trained.agent()[1]["policy"].scorer(17, 4)
    features, order = torch.rand(5, 17, generator=torch.Generator().manual_seed(0)).double(), [2, 0, 3, 1]
    shuffled = torch.cat([features[:, :16].unflatten(1, (4, 4))[:, order].flatten(1), features[:, 16:]], dim=1)
    assert scores(features).std(dim=1).min() > 0
    torch.testing.assert_close(scores(shuffled), scores(features)[:, order])
    assert evaluate(trained, make(ACTIVE, n_arms=7, n_players=2, horizon=5)).regret > 0
    with pytest.raises(ValueError, match="Train it on this problem"):
        evaluate(trained, make(MDP))


def test_training_meets_only_its_own_instances(interpreted):
    def family(rng):
        met.add(rng.bit_generator.seed_seq.entropy)
        return rng.random((2, 3))

    def make_vec(num_envs, **overrides):
        env = gym.make_vec(BANDIT, num_envs, family=family, horizon=2, **overrides)
        met.clear()
        return env

    met = set()
    train("sb3-a2c", make_vec, settings={"steps": 80, "instance_seeds": range(50, 55)})
    assert len(met) > 1 and met <= set(range(50, 55))


@pytest.mark.parametrize(("name", "message"), [("this:s", "Import that module"), ("os:system", "not a torch module")])
def test_a_file_cannot_choose_code_to_run(tiny, tmp_path, name, message):
    trained = tiny()
    network = trained.settings["network"] | {"policy": {"class": name}}
    replace(trained, settings=trained.settings | {"network": network}).save(tmp_path / "edited.npz")
    with pytest.raises(ValueError, match=message):
        mtagents.load(tmp_path / "edited.npz")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: check_settings({"step": 5}), "Did you mean 'steps'"),
        (lambda: check_settings({"steps": 0.5}), "whole number"),
        (lambda: check_settings({"observe": "stats"}), "Unknown observe"),
        (lambda: train("hier-ts", make(BANDIT)), "Only a Stable-Baselines3 algorithm"),
        (lambda: train("sb3-ppo", gym.make(BANDIT)), "shorten the horizon"),
        (lambda: train("sb3-ppo", gym.Wrapper(make(BANDIT))), "unwrapped environment"),
        (lambda: train("sb3-ppo", gym.make(BANDIT, means=[[0.1, 0.9]], horizon=5)), "this one is fixed"),
        (lambda: train("sb3-ppo", make(CONTEXTUAL), settings={"signal": "regret", "copies": 1}), "regrets apart"),
    ],
)
def test_what_cannot_be_trained_is_refused(interpreted, call, message):
    with pytest.raises(ValueError, match=message):
        call()
