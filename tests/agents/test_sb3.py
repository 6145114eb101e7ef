import gc
import random
import weakref

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env

from mtagents.sb3 import PlayersVecEnv
from mtenvs.bench import evaluate
from support import ACTIVE, BANDIT, IDS, MDP, REGIONAL, as_python, make, python, small

pytestmark = as_python


@pytest.mark.parametrize("name", ["sb3-ppo", "sb3-a2c", "sb3-dqn"])
@pytest.mark.parametrize(("env_id", "budget"), [(BANDIT, {"horizon": 300}), (MDP, {"episodes": 150})])
def test_defaults_halve_the_regret_of_random_play(name, env_id, budget):
    env = make(env_id, **budget)
    ours, uniform = evaluate(name, env), evaluate("random", env)
    assert ours.regret <= uniform.regret / 2
    assert sum(ours.pulls_by_class.values()) == sum(uniform.pulls_by_class.values())
    assert ours.agent.model.gamma == (env_id == MDP)


@pytest.mark.parametrize("env_id", [ACTIVE, MDP, "mtenvs/LayeredMDPTurns-v0", REGIONAL])
def test_runs_repeat_and_leave_the_global_generators_alone(env_id):
    def generators():
        return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002

    before, budget = generators(), {"episodes": 8} if "MDP" in env_id else {"horizon": 30}
    first, again, other = (evaluate("sb3-dqn", make(env_id, **budget), seed).curve for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert data_equivalence(before, generators())


def test_any_class_by_import_path_with_a_policy_a_player():
    agent = evaluate("stable_baselines3:A2C", make(ACTIVE), per_player=True, learning_rate=0.01).agent
    models = [copy.model for copy in agent.copies]
    assert [(type(model), model.learning_rate) for model in models] == [(A2C, 0.01)] * 3
    assert len({model.seed for model in models}) == 3
    with pytest.raises(ValueError, match="Did you mean 'learning_rate'"):
        evaluate("sb3-ppo", make(ACTIVE), learnig_rate=1)


def test_a_finished_model_is_freed():
    model = weakref.ref(evaluate("sb3-a2c", make(BANDIT)).agent.model)
    gc.collect()
    assert model() is None


@pytest.mark.parametrize("env_id", IDS)
def test_ppo_trains_on_every_view(env_id):
    env = make_vec_env(env_id, 2, seed=0, env_kwargs=small(env_id))
    policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    assert PPO(policy, env, n_steps=32, n_epochs=1, seed=0).learn(64).num_timesteps == 64


def test_the_native_vec_env_has_a_lane_a_player():
    lanes, team = PlayersVecEnv(make(MDP)), make(MDP)
    lanes.seed(4)
    assert lanes.reset().tolist() == list(map(list, enumerate(team.reset(seed=4)[0])))
    for _ in range(3):
        _, rewards, ended, infos = lanes.step(np.array([0, 1, 2]))
        states, _, terminated, _, info = team.step([0, 1, 2])
        assert rewards.tolist() == info["rewards"].tolist()
        assert ended.tolist() == [terminated] * 3
        assert sum(own["regret"] for own in infos) == pytest.approx(info["regret"])
    assert infos[2]["terminal_observation"].tolist() == [2, states[2]]
    assert PPO("MlpPolicy", lanes, n_steps=8, batch_size=24, seed=0).learn(24).num_timesteps == 24
    with pytest.raises(ValueError, match="team view"):
        PlayersVecEnv(gym.make(REGIONAL))


def test_without_the_extra_the_error_gives_the_install_command():
    code = "import sys; sys.modules['stable_baselines3'] = None; from mtenvs.cli import app; app(['run', 'sb3'])"
    assert "pip install 'mtenvs[sb3]'" in python("-c", code, check=False).stderr
