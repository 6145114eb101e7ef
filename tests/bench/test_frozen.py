import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
import torch

import mtagents
from mtenvs.bench import check_agent, evaluate, evaluate_many
from support import ACTIVE, BANDIT, CONTEXTUAL, MDP, REGIONAL, as_python, make, play, small

pytestmark = as_python

SHORT = {"horizon": 8}
RANDOM_DELAY = {"delay": {"name": "uniform", "low": 0, "high": 3}}


def turns(env_id):
    return env_id.replace("-v0", "Turns-v0")


class Recorder:
    """A policy whose actions depend on all its features, which it keeps."""

    def __init__(self):
        self.seen = []

    def __call__(self, features):
        self.seen.append(features.copy())
        return (np.abs(features).sum(axis=1) * 1000).astype(int) % 3


def greedy(features):
    return features[:, :-1:2]


@pytest.mark.parametrize(
    ("env_id", "observe", "arguments"),
    [
        *((ACTIVE, observe, SHORT | late) for observe in ("last", "statistics") for late in ({}, RANDOM_DELAY)),
        (BANDIT, "own-statistics", SHORT | {"batch": 3, "distribution": "gaussian"}),
        (turns(BANDIT), "statistics", SHORT),
        (turns(BANDIT), "last", SHORT | {"delay": 2}),
        *((view, observe, {"episodes": 3}) for view in (MDP, turns(MDP)) for observe in ("last", "statistics")),
        (CONTEXTUAL, "last", SHORT | {"schedule": "random", "delay": 1}),
        (turns(CONTEXTUAL), "last", SHORT),
        (CONTEXTUAL, "statistics", SHORT | {"schedule": "random"}),
        (turns(CONTEXTUAL), "statistics", SHORT),
        (REGIONAL, "own-statistics", SHORT),
    ],
)
def test_the_agent_works_out_the_features_that_the_environment_shows(env_id, observe, arguments):
    shown, own, batched = Recorder(), Recorder(), Recorder()
    for seed in (0, 1):
        env = make(env_id, observe=observe, instance_seed=seed, **arguments)
        expected = evaluate(mtagents.freeze(shown), env, seed)
        plain = evaluate(mtagents.freeze(own, observe), make(env_id, instance_seed=seed, **arguments), seed)
        assert expected.agent._tracker is None and plain.scores == expected.scores
    np.testing.assert_equal(own.seen, shown.seen)
    many = evaluate_many(mtagents.freeze(batched, observe), make(env_id, **arguments), range(2))
    assert many[1].scores == pytest.approx(expected.scores)


def test_it_plays_the_ordinary_loop_run_after_run_and_pettingzoos_dicts():
    arguments = small(ACTIVE) | SHORT | {"delay": 1}
    shown, own, named = Recorder(), Recorder(), Recorder()
    for policy, env in [(shown, gym.make(ACTIVE, observe="last", **arguments)), (own, gym.make(ACTIVE, **arguments))]:
        play(env, mtagents.make(mtagents.freeze(policy, "last"), env), env.reset(seed=0)[0], 16)
    np.testing.assert_equal(own.seen, shown.seen)

    env = pettingzoo.make("parallel", ACTIVE, **arguments)
    agent, (seen, _) = mtagents.make(mtagents.freeze(named, "last"), env), env.reset(seed=0)
    while env.agents:
        following, rewards, *_ = env.step(actions := agent.act(seen))
        agent.update(seen, actions, rewards, following)
        seen = following
    np.testing.assert_equal(named.seen, shown.seen[:8])


@pytest.mark.parametrize(
    ("shape", "episodes"), [((4, 2), None), ((2, 4), None), ((3,), None), ((4, 2), 2), (None, None)]
)
def test_statistics_credit_each_reward_to_what_was_observed_at_its_pull(shape, episodes):
    """Floats get ridge regressions, and numbers get counts. Outside episodes, the rewards come two rounds late."""
    rng, policy, late = np.random.default_rng(0), Recorder(), 0 if episodes else 2
    public = {"n_players": 2, "n_actions": 4, "turns": False, "horizon": 3 if episodes else 6, "episodes": episodes}
    public |= {"observation_shape": shape} if shape else {"n_observations": 2}
    agent = mtagents.FrozenPolicy(public, policy, "statistics")
    seen, rewards = rng.normal(size=(6, 2, *shape)) if shape else rng.integers(2, size=(6, 2)), rng.random((6, 2))
    actions = []
    for step in range(6):
        actions.append(agent.act(seen[step]))
        if late <= step < 5:
            agent.update(seen[step - late], actions[step - late], rewards[step - late], None)

    def inputs(step, player, action):
        own = seen[step, player]
        if shape == (4, 2):
            return own[action]
        return np.kron(np.eye(4)[action], np.append(own, 1) if shape else np.eye(2)[own])

    paid = range(5 - late)
    # In an episode, a pull is worth the rewards from there on, divided by the steps that were left.
    worth = (
        [rewards[step : 3 if step < 3 else 5].sum(axis=0) / (3 - step % 3) for step in paid] if episodes else rewards
    )
    for player in range(2):
        offered, expected = np.array([inputs(5, player, action) for action in range(4)]), []
        for players in [player], [0, 1] if shape else [1 - player]:
            x = np.array([inputs(step, own, actions[step][own]) for step in paid for own in players])
            y = np.array([worth[step][own] for step in paid for own in players])
            solved = offered @ np.linalg.inv(np.eye(x.shape[1]) + x.T @ x)
            mean = solved @ x.T @ y if shape else (offered @ x.T @ y + 1) / (offered @ x.sum(axis=0) + 2)
            expected += [mean, np.sqrt((solved * offered).sum(axis=1))]
        assert policy.seen[-1][player, :16] == pytest.approx(np.transpose(expected).ravel(), rel=1e-5)


def test_the_regressions_are_the_same_in_machine_code(monkeypatch):
    public = {"n_players": 2, "n_actions": 4, "turns": False, "horizon": 5, "observation_shape": (4, 2)}
    policies, seen = [Recorder(), Recorder()], np.random.default_rng(0).normal(size=(5, 2, 4, 2))
    for policy in policies:
        agent = mtagents.FrozenPolicy(public, policy, "statistics")
        for own in seen:
            agent.act(own)
            agent.update(own, [0, 3], own[:, 0, 0], None)
        monkeypatch.undo()  # The second policy's kernels are compiled.
    np.testing.assert_allclose(policies[0].seen, policies[1].seen, rtol=1e-6)


def test_a_new_trial_forgets_the_regressions():
    env = make(CONTEXTUAL, observe="own-statistics", **SHORT)
    fresh, _ = env.reset(seed=0)
    assert fresh.reshape(3, -1) == pytest.approx(np.tile([0, 1] * 4 + [0], (3, 1)))
    assert (env.step([0, 1, 2])[0].reshape(3, -1)[:, :-1:2] != 0).all()
    np.testing.assert_equal(env.reset(seed=0)[0], fresh)


def test_other_features_than_the_policys_are_ignored():
    agent = mtagents.freeze(greedy, "own-statistics")
    assert evaluate(agent, make(BANDIT, observe="last")).scores == evaluate(agent, make(BANDIT)).scores


def test_ties_are_broken_by_each_runs_seed_and_instances_with_other_epsilons_share_a_batch():
    agent, arguments = mtagents.freeze(greedy, "own-statistics", training_seconds=2.5), SHORT | {"family": "unrelated"}
    check_agent(agent, make(BANDIT, **arguments))
    many = evaluate_many(agent, make(BANDIT, **arguments), range(3))
    alone = [evaluate(agent, make(BANDIT, instance_seed=seed, **arguments), seed) for seed in range(3)]
    assert [result.regret for result in many] == pytest.approx([result.regret for result in alone])
    assert many[0].agent is many[2].agent and many[0].metrics == {"training_seconds": 2.5}
    first_pulls = mtagents.make(agent, make(BANDIT, n_players=40), 0).act(np.ones(40, int))
    assert set(first_pulls) == {0, 1, 2, 3}


@pytest.mark.parametrize("env_id", [MDP, turns(MDP)])
def test_each_players_state_lasts_for_all_episodes_on_an_instance(env_id):
    counts = []

    def counting(features, state):
        counts.append(state or 0)
        return np.zeros(len(features), int), counts[-1] + 1

    env = make(env_id, episodes=2)
    agent = mtagents.make(mtagents.freeze(counting, "last", recurrent=True), env)
    for _ in range(2):
        evaluate(agent, env)
    assert counts == 2 * ([0, 1, 2, 3, 4, 5] if env_id == MDP else 3 * [0, 1, 2] + 3 * [3, 4, 5])


def test_a_torch_module_plays_without_dropout():
    layer = torch.nn.Linear(9, 4, bias=False)
    layer.weight.data = torch.eye(9)[:-1:2]
    policies = torch.nn.Sequential(layer, torch.nn.Dropout(0.9)), greedy
    first, second = (evaluate(mtagents.freeze(own, "own-statistics"), make(BANDIT, **SHORT)) for own in policies)
    assert first.scores == second.scores


@pytest.mark.parametrize(
    ("agent", "env_id", "message"),
    [
        (mtagents.freeze(greedy), BANDIT, "Say on which features"),
        (mtagents.freeze(3, "last"), BANDIT, "A policy is a function"),
        (mtagents.freeze(lambda rows: np.full(len(rows), 4), "last"), BANDIT, "actions from 0 to 3"),
        (mtagents.freeze(lambda rows: rows[:, :4] * np.nan, "last"), BANDIT, "without NaN"),
        (mtagents.freeze(greedy, "last"), turns(ACTIVE), "does not show the round"),
        (mtagents.freeze(greedy, "last"), "mtenvs/PreferenceQuery-v0", "problems that take observe"),
    ],
)
def test_what_cannot_be_played_is_refused(agent, env_id, message):
    with pytest.raises(ValueError, match=message):
        evaluate(agent, make(env_id))


def test_bad_input_is_refused_before_a_kernel_sees_it():
    agent = mtagents.make(mtagents.freeze(Recorder(), "statistics"), make(MDP))
    with pytest.raises(ValueError, match="Observed states must be from 0"):
        agent.act(np.array([0, 0, 99]))
    with pytest.raises(ValueError, match="Actions must be from 0 to 2"):
        agent.update([0, 0, 0], [0, 3, 0], np.zeros(3), None)
    with pytest.raises(ValueError, match="finite"):
        agent.update([0, 0, 0], [0, 0, 0], [0, np.nan, 0], None)
    assert not agent._tracker.history.sums.any()


def test_infinite_scores_tie_as_others_do():
    env = make(BANDIT, horizon=1)
    finite, infinite = (
        mtagents.freeze(lambda rows, top=top: np.tile([top, 0, top, top], (3, 1)), "last") for top in (1, np.inf)
    )
    for seed in range(5):
        assert evaluate(infinite, env, seed).regret == evaluate(finite, env, seed).regret


def test_late_rewards_that_lost_their_pulls_are_refused():
    env = make(BANDIT, delay=2)
    agent, (observation, _) = mtagents.make(mtagents.freeze(greedy, "own-statistics"), env), env.reset(seed=0)
    following, *_, info = env.step(action := agent.act(observation))
    with pytest.raises(ValueError, match="do not say which pulls"):
        agent.update(observation, action, info["rewards"].copy(), following)
