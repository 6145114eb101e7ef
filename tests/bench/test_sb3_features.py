"""Stable-Baselines3 and per-player copies on features and on contexts."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import mtagents
from mtagents.sb3 import ActiveRolloutBuffer, PlayersVecEnv
from mtenvs.bench import evaluate
from support import ACTIVE, BANDIT, CONTEXTUAL, MDP, as_python, make, small

pytestmark = as_python


def trace(env, seed, steps):
    lanes = PlayersVecEnv(env)
    lanes.seed(seed)
    lanes.reset()
    rows = []
    for step in range(steps):
        seen, rewards, done, infos = lanes.step(np.resize((step + np.arange(3)) % 3, lanes.num_envs))
        ends = [{name: info[name] for name in info if name != "regret"} for info in infos]
        rows.append([part[-3:] for part in (seen, rewards, done, ends)] + [lanes.regrets[-1]])
    return rows


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        (ACTIVE, {"observe": "statistics", "resample": True, "delay": 1}),
        (MDP, {"observe": "last", "resample": True, "episodes": 2}),
        (MDP, {}),
        (CONTEXTUAL, {"schedule": "random"}),
    ],
)
def test_a_copys_lanes_are_those_of_a_single_environment(env_id, arguments, mode):
    arguments = small(env_id) | {"horizon": 3} | arguments
    vector = gym.make_vec(env_id, 2, autoreset_mode=mode, **arguments)
    np.testing.assert_equal(trace(vector, 4, 7), trace(gym.make(env_id, **arguments), 5, 7))


@pytest.mark.parametrize(
    ("env_id", "arguments", "end", "is_cut"),
    [
        (BANDIT, {"observe": "last"}, 3, False),
        (BANDIT, {"observe": "last", "max_episode_steps": 2}, 2, True),
        (MDP, {"observe": "last", "episodes": 2}, 6, False),
    ],
)
def test_with_features_an_episode_is_a_whole_trial_and_terminates(env_id, arguments, end, is_cut):
    env = make(env_id, horizon=3, **arguments)
    rows = trace(env, 0, 2 * end)
    assert [row[2].all() for row in rows] == 2 * ([False] * (end - 1) + [True])
    seen, *_, infos, _ = rows[end - 1]
    time = env.unwrapped.problem.n_actions + 1
    assert seen[0, time] == 0 and infos[0]["terminal_observation"][time] == pytest.approx(2 / 3 if is_cut else 1)
    assert infos[0]["TimeLimit.truncated"] is is_cut


def test_idle_rounds_are_left_out_of_a_rollout():
    space, values = gym.spaces.Box(0, 1, (1,)), [1.0, 99.0, 2.0, 99.0]
    buffer = ActiveRolloutBuffer(4, space, gym.spaces.Discrete(2), gamma=0.5, gae_lambda=0.25)
    for active, reward, value in zip([1, 0, 1, 0], [1, 2, 4, 8], values, strict=True):
        buffer.add(np.array([[active]]), np.zeros(1), reward, False, torch.tensor([value]), torch.zeros(1))
    buffer.compute_returns_and_advantage(torch.tensor([99.0]), np.array([True]))
    (batch,) = buffer.get()
    assert sorted(batch.returns.tolist()) == [1 + 0.5 * (2 + 0.75 * 2 + 0.25 * 8), 4 + 0.5 * 8]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("algorithm", "policy"), [(PPO, "MlpPolicy"), (RecurrentPPO, "MlpLstmPolicy")])
def test_a_model_trains_on_features_and_plays_frozen_as_it_does_there(algorithm, policy, shared):
    env, sizes = make(BANDIT, horizon=6, observe="last"), {"lstm_hidden_size": 8} if "Lstm" in policy else {}
    model = algorithm(
        policy, PlayersVecEnv(env) if shared else env, n_steps=8, batch_size=8, n_epochs=1, seed=0, policy_kwargs=sizes
    )
    model.learn(8)
    (seen, _), state, regret = env.reset(seed=1), None, 0.0
    for _ in range(6):
        actions, state = model.predict(seen.reshape(3, -1) if shared else seen, state, deterministic=True)
        seen, *_, info = env.step(actions)
        regret += info["regret"]
    result = evaluate(mtagents.freeze(model, "last"), make(BANDIT, horizon=6), 1)
    assert (result.regret, result.metrics) == (pytest.approx(regret), {"training_steps": model.num_timesteps})
    with pytest.raises(ValueError, match="sizes of its training"):
        evaluate(mtagents.freeze(model, "statistics"), make(BANDIT))


def test_a_model_that_needs_normalized_observations_is_refused():
    with pytest.raises(ValueError, match="normalized"):
        mtagents.freeze(PPO("MlpPolicy", VecNormalize(PlayersVecEnv(make(BANDIT, observe="last")))), "last")


@pytest.mark.parametrize("env_id", [ACTIVE, MDP, "mtenvs/LayeredMDPTurns-v0"])
def test_an_agent_that_learns_as_it_plays_observes_a_players_features(env_id):
    env = make(env_id, observe="statistics", **{"episodes": 3} if "MDP" in env_id else {"horizon": 9})
    model = evaluate("sb3-a2c", env).agent.model
    assert model.observation_space.shape == (env.public["n_features"],) and model.gamma == ("MDP" in env_id)
    if "Turns" in env_id:
        with pytest.raises(ValueError, match="whose turn"):
            evaluate("sb3-a2c", env, per_player=True)
    else:
        copies = evaluate("sb3-a2c", env, per_player=True).agent.copies
        assert [(own.model.observation_space, own.model.n_envs) for own in copies] == [(model.observation_space, 1)] * 3


class Follower:
    off_policy = True

    def __init__(self, player):
        self.player, self.earned = player, 0.0

    def act(self, observation):
        assert np.ndim(observation) == 0 or observation[-1] == 1
        return self.player

    def update(self, observation, action, reward, next_observation):
        self.earned += reward

    def best_arm(self):
        return self.player


def test_each_copy_gets_its_own_features_and_names_its_best_arm():
    envs = [make(ACTIVE, horizon=9, delay=1, **shown) for shown in ({}, {"observe": "last"})]
    plain, shown = (evaluate(Follower, env, per_player=True) for env in envs)
    assert [own.earned for own in plain.agent.copies] == [own.earned for own in shown.agent.copies]
    assert plain.scores == shown.scores
    assert plain.scores["simple_regret"] == pytest.approx(np.trace(envs[0].instance.gaps))
    plain, shown = (evaluate("ind-ucb", env, per_player=True).scores for env in envs)
    assert plain == shown and "simple_regret" not in evaluate("random", envs[1], per_player=True).scores


def test_one_policy_learns_from_contexts():
    env = make(CONTEXTUAL, horizon=400, noise=0.1)
    uniform = evaluate("random", env).regret
    assert evaluate("sb3-ppo", env).regret < 0.6 * uniform
    lanes = PlayersVecEnv(gym.make_vec(CONTEXTUAL, 4, **small(CONTEXTUAL) | {"noise": 0.1}))
    model = PPO("MlpPolicy", lanes, gamma=0, n_steps=10, batch_size=120, n_epochs=4, learning_rate=5e-3, seed=0)
    model.learn(1200)
    seen, regret = lanes.reset(), 0.0
    for _ in range(20):
        seen = lanes.step(model.predict(seen, deterministic=True)[0])[0]
        regret += lanes.regrets.mean() / 20
    assert regret < 0.5 * uniform / 400
