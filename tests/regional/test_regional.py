import math

import gymnasium as gym
import numpy as np
import pytest

import mtagents
from mtenvs.bench import evaluate
from support import DRIFTING, REGIONAL, as_python, mean_regret, play


def test_the_presets_have_the_papers_means():
    basic, pricing = (gym.make(REGIONAL, preset=name).unwrapped.instance for name in ("basic", "pricing"))
    assert basic.means[:4] == pytest.approx([0.81, 0.8 - 0.4 * math.sqrt(0.1), 0.08, 0.01])
    assert basic.means.argmax() == 15
    assert np.bincount(pricing.groups).tolist() == [2, 3, 2, 4]
    assert pricing.means.max() == pytest.approx(0.5 * (1 - 0.35 * 0.5) ** 2)


@pytest.mark.parametrize(("gamma", "horizon"), [(None, 1), (1, 10_000), (2, 34), (2.5, 10**6), (6, 10**12)])
def test_the_lower_bound_is_a_pair_with_swapped_means(gamma, horizon):
    env, other = (
        gym.make(REGIONAL, preset="lower-bound", gamma=gamma, horizon=horizon, alternative=swapped).unwrapped
        for swapped in (False, True)
    )
    gamma = gamma or 1
    assert env.instance.thetas == pytest.approx([2 ** (-1 / gamma) * (1 + horizon ** (-1 / (2 * gamma)))])
    assert env.instance.gaps == pytest.approx([0, (1 + horizon ** (-1 / (2 * gamma))) ** gamma - 1])
    assert other.instance.means == pytest.approx(env.instance.means[::-1])
    assert np.array_equal(env.public["curves"], other.public["curves"])
    assert env.public["noise"] == 1


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"gamma": 2, "horizon": 33}, "at least 34"),
        ({"gamma": 0.5}, "gamma must be"),
        ({"alternative": True, "thetas": [0.3]}, "not both"),
        ({"preset": "pricing", "gamma": 2}, "takes gamma"),
    ],
)
def test_a_lower_bound_that_cannot_exist_is_refused(kwargs, message):
    with pytest.raises(ValueError, match=message):
        gym.make(REGIONAL, **{"preset": "lower-bound", **kwargs})


def test_own_functions_run_on_the_compiled_loop():
    groups = [[math.sqrt, lambda theta: 1 - theta], [lambda theta: math.exp(theta) / 3]]
    result = evaluate("ucb-g", gym.make(REGIONAL, groups=groups, thetas=[0.1, 0.2]))
    assert result.compiled
    assert result.pulls_by_class["optimal"] > 4900


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda t: (t - 0.5) ** 2, "turns at θ = 0.5"),
        (lambda t: 0.3, "constant"),
        (math.log, "failed"),
        (math.exp, "noise="),
    ],
)
def test_unusable_functions_are_explained(function, message):
    with pytest.raises(ValueError, match=message):
        gym.make(REGIONAL, groups=[[function]])


@as_python
def test_drift_is_slow_and_regret_is_against_each_rounds_best_arm():
    env = gym.make(DRIFTING, groups=[[lambda t: t], [lambda t: t]], tau=50, noise=0.0, horizon=700)
    env.reset(seed=0)
    means = np.array([env.unwrapped.instance.means_at(round_) for round_ in range(700)])
    steps = [env.step(0) for _ in range(700)]
    assert 0 < abs(np.diff(means, axis=0)).max() <= 1 / 50 + 1e-12
    assert set(means.argmax(axis=1)) == {0, 1}
    assert [step[1] for step in steps] == pytest.approx(means[:, 0])
    assert [step[4]["regret"] for step in steps] == pytest.approx(means.max(axis=1) - means[:, 0])


@as_python
def test_the_window_holds_exactly_the_latest_pulls():
    env = gym.make(DRIFTING)
    agent = mtagents.make("sw-ucb-g", env, seed=0, window=30)
    _, trace = play(env, agent, env.reset(seed=0)[0], 500)
    arms, rewards, _ = np.array(trace[-30:]).T
    assert agent.state.window.pulls.tolist() == np.bincount(arms.astype(int), minlength=16).tolist()
    assert agent.state.window.reward_sums == pytest.approx(np.bincount(arms.astype(int), rewards, 16))


@pytest.mark.parametrize("preset", ["basic", "pricing"])
def test_knowing_the_groups_pays(preset):
    def regret(agent, env_id=REGIONAL, seeds=40, **kwargs):
        return mean_regret(agent, env_id, seeds, preset=preset, **kwargs)

    assert regret("ucb-g") <= regret("ucb1") / 2
    assert regret("ucb-g", thetas="random") < regret("ucb1", thetas="random")
    assert regret("sw-ucb-g", DRIFTING, 5) < min(regret("ucb-g", DRIFTING, 5), regret("sw-ucb", DRIFTING, 5))


@pytest.mark.parametrize(("seed", "arguments"), [(418, {}), (338, {"thetas": "random"})])
def test_unlucky_first_pulls_do_not_bury_the_best_group(seed, arguments):
    env = gym.make(REGIONAL, preset="pricing", horizon=50_000, instance_seed=seed, **arguments)
    assert evaluate("ucb-g", env, seed).regret < 100 < 2000 < evaluate("ucb-g", env, seed, caution=0).regret


@pytest.mark.parametrize("name", ["ucb1", "ucb-g"])
@as_python
def test_a_round_in_which_the_player_is_idle_teaches_nothing(name):
    agent = mtagents.make(name, gym.make("mtenvs/RegionalBandit-v0"), seed=0)
    agent.turns = False
    agent.update([0], [1], [1.0], [1])
    assert not agent.state.window.pulls.any()
