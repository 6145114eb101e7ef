import copy
import pickle

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test

import mtagents
from mtenvs.bandit.problem import MultiTaskBandit
from mtenvs.bench import evaluate
from mtkernel import history
from support import ACTIVE, BANDIT, MDP, as_python, make, small

pytestmark = as_python

TURNS = "mtenvs/ActiveSetBanditTurns-v0"


def own_family(rng, n_players, n_arms):
    return rng.beta(2, 2, (n_players, n_arms))


def gaps_of(seed, **arguments):
    return make(BANDIT, instance_seed=seed, **arguments).instance.gaps


def seeds_met(env, resets, seed):
    env.reset(seed=seed)
    return [env.instance_seed] + [env.reset() and env.instance_seed for _ in range(resets - 1)]


@pytest.mark.parametrize("pool", [None, range(100, 130, 3), [7, 50, 9]])
@pytest.mark.parametrize("family", ["paper", "unrelated", own_family])
def test_each_copy_and_episode_plays_the_instance_of_its_seed(family, pool):
    arguments = small(BANDIT) | {"family": family, "horizon": 4}
    env = gym.make_vec(BANDIT, 3, autoreset_mode="SameStep", resample=True, instance_seeds=pool, **arguments)
    env.reset(seed=7)
    met = []
    for _ in range(5):
        met.append(env.instance_seed.tolist())
        expected = np.array([gaps_of(seed, **arguments).sum(axis=0) for seed in met[-1]])
        for arm in range(4):
            info = env.step(np.full((3, 3), arm))[4]
            assert info.get("final_info", info)["regret"] == pytest.approx(expected[:, arm], abs=1e-12)
    assert (np.diff(met, axis=0) != 0).all()
    assert set(np.ravel(met)) <= set(pool) if pool else (met[0] == [7, 8, 9] and len(np.unique(met)) == 15)


def test_all_views_meet_the_same_instances_and_a_seed_repeats_them():
    arguments = small(ACTIVE) | {"resample": True}
    expected = seeds_met(gym.make(ACTIVE, **arguments), 4, 3)
    views = [gym.make(TURNS, **arguments), *(pettingzoo.make(api, ACTIVE, **arguments) for api in ("parallel", "aec"))]
    for env in views * 2:
        env.reset(seed=3)
        for seed in expected:
            assert env.instance_seed == seed
            np.testing.assert_equal(env.instance.gaps, gaps_of(seed))
            env.reset()
    assert [seeds[1] for seeds in seeds_met(gym.make_vec(ACTIVE, 2, **arguments), 4, 2)] == expected


def test_a_pool_is_met_evenly():
    counts = np.bincount(seeds_met(make(BANDIT, resample=True, instance_seeds={"stop": 4}), 400, 0))
    assert len(counts) == 4
    assert counts.min() > 80


def test_a_small_pool_is_drawn_only_once():
    def family(rng, instance_seed):
        drawn.append(instance_seed)
        return rng.random((2, 3))

    drawn = []
    env = gym.make(BANDIT, family=family, resample=True, instance_seeds=range(3))
    drawn.clear()
    assert set(seeds_met(env, 20, 0)) == {0, 1, 2} and sorted(drawn) == [0, 1, 2]


def test_evaluate_plays_the_instance_of_its_seed():
    for family, seed in [("unrelated", 4), ("paper", 5), (own_family, 6)]:
        fixed = evaluate("robustagg", make(BANDIT, family=family, instance_seed=seed), seed)
        drawn = evaluate("robustagg", make(BANDIT, family=family, resample=True), seed)
        assert (drawn.scores, drawn.pulls_by_class) == (fixed.scores, fixed.pulls_by_class)
        assert drawn.agent.settings == fixed.agent.settings


@pytest.mark.parametrize(
    "arguments", [{}, {"family": "groups", "n_groups": 1, "spread": 0.03}, {"subpar_threshold": 0.1}]
)
def test_drawn_instances_class_their_pulls_as_fixed_ones_do(arguments):
    envs = make(BANDIT, instance_seed=2, **arguments), make(BANDIT, resample=True, **arguments)
    for env in envs:
        env.reset(seed=2)
        for arm in range(4):
            env.step([arm] * 3)
    np.testing.assert_equal(envs[0].state.breakdown, envs[1].state.breakdown)
    assert envs[0].state.breakdown[:, 2].any()


def test_a_resets_options_choose_the_instance_or_the_pool():
    env = make(BANDIT, resample=True, instance_seeds=range(10))
    env.reset(seed=0, options={"instance_seed": 77})
    assert env.step([0, 0, 0])[4]["regret"] == pytest.approx(gaps_of(77)[:, 0].sum())
    assert env.reset() and env.instance_seed < 10
    assert env.reset(options={"instance_seeds": range(50, 60)}) and 50 <= env.instance_seed < 60

    vector = gym.make_vec(BANDIT, 2, resample=True, **small(BANDIT))
    vector.reset(seed=0)
    vector.reset(options={"reset_mask": np.array([False, True]), "instance_seed": 77})
    assert vector.instance_seed.tolist() == [0, 77]


@pytest.mark.parametrize("family", ["paper", "low-rank"])
def test_a_copy_draws_what_the_original_does(family):
    env = make(BANDIT, resample=True, family=family)
    env.reset(seed=1)
    for other in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env):
        other.reset()
        assert other.step([1, 1, 1])[4]["regret"] == pytest.approx(other.instance.gaps[:, 1].sum())
        assert other.instance_seed == seeds_met(make(BANDIT, resample=True), 2, 1)[1]


def test_an_mdps_instance_lasts_for_its_episodes():
    arguments = small(MDP) | {"episodes": 2}
    env = gym.make_vec(MDP, 2, resample=True, autoreset_mode="SameStep", **arguments)
    states, _ = env.reset(seed=0)
    met = []
    for _ in range(6):
        met.append(env.instance_seed.tolist())
        gaps = np.array([gym.make(MDP, instance_seed=seed, **arguments).instance.gaps for seed in met[-1]])
        for _ in range(3):
            expected = gaps[np.arange(2)[:, None], np.arange(3), states, 1].sum(axis=1)
            states, *_, info = env.step(np.ones((2, 3), int))
            assert info.get("final_info", info)["regret"] == pytest.approx(expected)
    assert met[::2] == met[1::2]
    assert len(np.unique(met)) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"instance_seeds": range(3)}, "needs resample=True"),
        ({"resample": True, "instance_seed": 3}, "Replace instance_seed by instance_seeds"),
        ({"resample": True, "means": np.full((3, 4), 0.5)}, "this one is fixed"),
        ({"resample": "false"}, "true or false"),
        ({"resample": True, "instance_seeds": range(0)}, "is empty"),
        ({"resample": True, "instance_seeds": 100}, "a range or a list"),
        ({"resample": True, "instance_seeds": [1, -2]}, "whole number"),
        ({"resample": True, "family": lambda rng: rng.random((rng.integers(2, 50), 4)), "n_players": None}, "differ"),
        ({"observe": "stats"}, "Did you mean|Choose from"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        make(BANDIT, **arguments)


def statistics(pulls, earned):
    return np.stack([(earned + 1) / (pulls + 2), 1 / np.sqrt(pulls + 1)], axis=-1)


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("observe", ["last", "own-statistics", "statistics"])
def test_features_hold_what_has_been_paid_and_no_more(observe, delay):
    env, rng = make(ACTIVE, observe=observe, delay=delay, horizon=20), np.random.default_rng(0)
    for _ in range(2):
        features, _ = env.reset(seed=0)
        (pulls, earned, last), paid = np.zeros((3, 3, 4)), np.zeros((3, 1))
        for round_ in range(21):
            own, others = statistics(pulls, earned), statistics(pulls.sum(0) - pulls, earned.sum(0) - earned)
            by_arm = {"last": np.hstack([last, paid]), "own-statistics": own, "statistics": np.dstack([own, others])}
            active = env.plain_observation()
            expected = np.column_stack([by_arm[observe].reshape(3, -1), np.full(3, round_ / 20), active])
            assert features in env.observation_space
            np.testing.assert_allclose(features, expected.ravel(), rtol=1e-6)
            if round_ < 20:
                features, *_, info = env.step(arms := rng.integers(4, size=3))
                acting = np.flatnonzero(active)
                last[acting], paid[acting] = np.eye(4)[arms[acting]], 0
                at_once = [(round_, player, arms[player], info["rewards"][player]) for player in acting]
                for _, player, arm, reward in info.get("arrivals", at_once):
                    pulls[player, arm] += 1
                    earned[player, arm] += reward
                    paid[player] += reward


def test_every_view_shows_the_same_flat_features():
    arguments = small(ACTIVE) | {"observe": "own-statistics", "schedule": "everyone", "resample": True, "horizon": 5}
    team, turns, vector = (
        gym.make(ACTIVE, **arguments),
        gym.make(TURNS, **arguments),
        gym.make_vec(ACTIVE, 2, **arguments),
    )
    parallel = pettingzoo.make("parallel", ACTIVE, **arguments)
    together, turn, batch, by_name = (env.reset(seed=3)[0] for env in (team, turns, vector, parallel))
    for arm in (0, 1, 1, 3):
        rows = together.reshape(3, -1)
        np.testing.assert_equal((batch[0], list(by_name.values())), (together, list(rows)))
        for row in rows:
            np.testing.assert_equal(turn, row)
            turn = turns.step(arm)[0]
        together, batch = team.step([arm] * 3)[0], vector.step([[arm] * 3] * 2)[0]
        by_name = parallel.step(dict.fromkeys(parallel.agents, arm))[0]
    for env in (team, turns):
        assert len(env.observation_space.shape) == 1
        check_env(env, skip_render_check=True)
    parallel_api_test(parallel)


def test_an_mdps_statistics_are_returns_and_last_for_its_episodes():
    transitions = np.zeros((1, 2, 1, 2, 1)) + 1
    rewards = np.array([[[[0.0, 0.0]], [[0.0, 1.0]]]])
    env = gym.make(MDP, rewards=rewards, transitions=transitions[:, :1], episodes=2, observe="own-statistics")
    fresh, _ = env.reset(seed=0)
    assert fresh.tolist() == [0.5, 1, 0.5, 1, 0, 1, 0, 0]
    env.step([0]), env.step([1])
    assert env.reset()[0] == pytest.approx([(0.5 + 1) / 3, 0.5**0.5, 0.5, 1, 0.5, 1, 0, 0])
    assert env.step([0])[0] == pytest.approx([0.5, 1, 2 / 3, 0.5**0.5, 0.75, 0, 1, 0])
    np.testing.assert_equal(env.reset()[0], fresh)


@pytest.mark.parametrize("env_id", [ACTIVE, TURNS])
def test_built_in_learners_play_as_they_do_without_features(env_id):
    expected = evaluate("ind-ucb", make(env_id), 0).scores
    assert evaluate("ind-ucb", make(env_id, observe="last"), 0, compiled=False).scores == pytest.approx(expected)


def test_resets_with_options_go_on_drawing_new_instances():
    env = pettingzoo.make("parallel", BANDIT, family=own_family, resample=True, **small(BANDIT))
    env.reset(seed=0)
    met = {env.reset(options={"horizon": 9}) and env.instance_seed for _ in range(4)}
    assert len(met) == 4 and env.resamples


def test_a_pool_that_can_be_read_only_once_is_refused():
    with pytest.raises(ValueError, match="a range or a list"):
        make(BANDIT, resample=True, instance_seeds=iter([1, 2]))


def test_a_subclass_keeps_its_own_dynamics():
    class Barren(MultiTaskBandit):
        def dynamics(self):
            return super().dynamics()._replace(means=np.zeros_like(self.instance.means))

    env = make(BANDIT, problem=Barren, resample=True)
    env.reset(seed=3)
    assert sum(env.step([turn % 4] * 3)[1] for turn in range(8)) == 0


@pytest.mark.parametrize("env_id", [BANDIT, TURNS, MDP, "mtenvs/ContextualBanditTurns-v0"])
def test_a_learner_that_is_handed_features_names_the_mend(env_id):
    env = make(env_id, observe="last")
    agent, (features, _) = mtagents.make("random", env), env.reset(seed=0)
    with pytest.raises(ValueError, match="plain_observation"):
        agent.act(features)
    assert agent.act(env.plain_observation()) in env.action_space


def test_an_idle_round_of_an_episode_counts_no_reward():
    kept, seen = history.new_history("own-statistics", 1, 1, 3, 2, episodes=2), np.zeros((1, 1, 0))
    for episode, (clock, action, reward) in enumerate([(0, 0, 0.0), (1, 1, 1.0)]):
        history.begin_episode(kept, np.ones(1, bool), episode)
        history.note_action(kept, seen, 0, 0, action, clock)
        history.note_reward(kept, 0, 0, action, reward, clock)
    assert kept.sums[0, 0].T.tolist() == [[1, 0], [1, 1], [0, 0]]
