import gymnasium as gym
import numpy as np
import pytest

import mtagents
from mtenvs.bench import evaluate
from support import MDP, as_python, mean_regret, play


def test_the_proofs_bonus_brackets_the_optimal_values():
    env = gym.make(MDP, n_players=4, horizon=2, n_states=2, n_actions=2, episodes=2000)
    agent, truth = mtagents.make("multitask-euler", env, bonus_scale=1.0), env.instance.q_values
    for seed in range(20):
        evaluate(agent, env, seed)
        lower, upper = agent.q_bounds()
        assert (lower <= truth).all()
        assert (truth <= upper).all()
    assert (upper - lower).min() < 0.2


@as_python
def test_euler_follows_the_printed_bonus():
    agent = mtagents.MultiTaskEuler(2, [1, 2], 1, epsilon=0.01, bonus_scale=0.002, delta=0.1)
    for round_ in range(40):
        middle = [1 + round_ % 2, 1]
        agent.update([0, 0], [0, 0], [0.5, 0.25], middle)
        agent.update(middle, [0, 0], [round_ % 2 * 0.5, 0], [3, 3])
    agent.act([0, 0])
    (_, *low), (first, *high) = (bound[0, :, 0] for bound in agent.q_bounds())
    low, high = np.array(low), np.array(high)

    def upper(count, reward, chances, bias):
        rate = np.log(2 * 3 * count / 0.1) / count
        spread, width = chances @ (high - chances @ high) ** 2, chances @ (high - low) ** 2
        roots = np.sqrt(np.array([1, spread, width, 3 * width]) * rate).sum()
        return reward + chances @ high + 4 * bias + 0.002 * (roots + 2 * rate + 2 * 3 * rate)

    assert first == pytest.approx(
        min(upper(40, 0.5, np.array([0.5, 0.5]), 0), upper(80, 0.375, np.array([0.75, 0.25]), 0.01))
    )


@as_python
def test_a_policy_is_fixed_for_its_episode():
    env = gym.make(MDP)
    agent = mtagents.make("multitask-euler", env)
    seen, _ = play(env, agent, env.reset(seed=0)[0], 41)
    planned = agent.policy
    seen, _ = play(env, agent, seen, 3)
    assert np.array_equal(agent.policy, planned)
    play(env, agent, seen, 1)
    assert not np.array_equal(agent.policy, planned)


@pytest.mark.parametrize(("epsilon", "most"), [(0.01, 1 / 3), (0.1, 1.1), (0.5, 1.1)])
def test_multitask_euler_gains_when_it_can_and_never_loses(epsilon, most):
    shared, alone = (
        mean_regret(name, MDP, 2, epsilon=epsilon, episodes=3000) for name in ("multitask-euler", "ind-euler")
    )
    assert shared <= most * alone


def test_naive_pooling_fails_on_unrelated_mdps():
    naive, euler = (mean_regret(name, MDP, 1, family="unrelated") for name in ("naive-euler", "ind-euler"))
    assert naive > 2 * euler


@pytest.mark.parametrize("family", ["riverswim", "lock"])
@pytest.mark.parametrize("name", ["multitask-euler", "ind-euler", "ind-ucbvi", "ind-psrl", "hier-psrl"])
def test_defaults_learn_under_hard_exploration(name, family):
    env = gym.make(MDP, family=family, episodes=3000)
    curve = evaluate(name, env).curve
    assert curve[-1] - curve[-11] < 0.1 * evaluate("random", env).regret / 10


@as_python
def test_there_is_room_when_every_player_finds_a_new_transition_at_once():
    agent, start = mtagents.IndUCBVI(60, [1, 150], 2), np.zeros(60, int)
    for round_ in range(5):
        transitions = 60 * round_ + np.arange(60)
        agent.update(start, transitions % 2, start, 1 + transitions // 2)
        assert agent.state.experience.n_edges[0] <= len(agent.state.experience.successors)
    assert agent.state.experience.transition_counts[-1, :300].tolist() == [1] * 300


@pytest.mark.parametrize(("hold", "fewest", "most"), [(1, 3000, 3000), (3, 1100, 1400)])
def test_a_draw_serves_at_most_hold_episodes(hold, fewest, most):
    plans = evaluate("ind-psrl", gym.make(MDP, n_players=2, episodes=3000), hold=hold).agent.state.replanning.plans
    assert fewest <= plans.min() <= plans.max() <= most


@as_python
def test_a_visit_to_a_rarely_tried_pair_ends_a_plan():
    agent = mtagents.IndPSRL(2, [1], 2, hold=10**6, seed=0)
    agent.state.replanning.plans[:] = 10**4
    agent.state.experience.visits[:, 0] = 1000
    agent.act([0, 0])
    agent.update([0, 0], [0, 1], [0, 0], [1, 1])
    agent.act([0, 0])
    assert (agent.state.replanning.plans - 10**4).tolist() == [1, 2]
