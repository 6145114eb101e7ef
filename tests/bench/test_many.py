"""`evaluate_many` and batched agents give each seed the run that `evaluate` gives it."""

import copy
import functools

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest

import mtagents
from mtenvs.bench import check_agent, evaluate, evaluate_many
from mtenvs.bench.play import many
from mtenvs.bench.play.conformance import AgentError
from support import ACTIVE, BANDIT, CONTEXTUAL, MDP, as_python, make, small

SEEDS = [5, 0, 9]
TURNS = "mtenvs/ActiveSetBanditTurns-v0"


class Hash:
    """Acts on a running hash of all that it is told, so that any difference in its calls changes its run."""

    off_policy = True

    def __init__(self, action_space, seed):
        self.space, self.hash, self.updates = action_space, seed, 0
        self.count = int(np.max(getattr(action_space, "nvec", None) if action_space.shape else action_space.n))

    def note(self, *values):
        for value in values:
            for leaf in value.values() if isinstance(value, dict) else [value]:
                flat = np.ravel(leaf).astype(float)
                self.hash = (self.hash * 31 + int(1000 * flat @ np.arange(1, flat.size + 1))) % 1_000_003

    def act(self, observation):
        self.note(observation)
        return np.random.default_rng(self.hash).integers(self.count, size=self.space.shape)[()]

    def update(self, *step):
        self.note(*step)
        self.updates += 1

    def end_episode(self, terminated):
        self.note(terminated)

    def metrics(self):
        return {"hash": self.hash, "updates": self.updates}


def row(value, copy):
    return {key: own[copy] for key, own in value.items()} if isinstance(value, dict) else value[copy]


class Hashes:
    batched = True

    off_policy = True

    def __init__(self, action_space, seeds, n_copies):
        self.copies, self.n_copies = [Hash(action_space, seed) for seed in seeds], n_copies

    def act(self, observation):
        return [own.act(row(observation, copy)) for copy, own in enumerate(self.copies)]

    def update(self, *step):
        for place, own in enumerate(self.copies):
            own.update(*(row(value, place) for value in step))

    def end_episode(self, terminated):
        for own in self.copies:
            own.end_episode(terminated)

    def metrics(self):
        return {"hash": [own.hash for own in self.copies], "updates": self.copies[0].updates}


class Constant:
    batched = True

    def __init__(self, n_copies, n_players):
        self.arms = np.zeros((n_copies, n_players), int)

    def act(self, observation):
        return self.arms

    def update(self, *step):
        pass

    def best_arms(self):
        return self.arms + 1


def assert_same(one, other):
    for name in ("ranked_by", "unit", "metrics", "pulls_by_class", "regret_by_class", "rates"):
        assert getattr(one, name) == getattr(other, name), name
    assert one.scores == pytest.approx(other.scores) and one.curves.keys() == other.curves.keys()
    for name in ("steps", "curve", "regret_per_player"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    np.testing.assert_allclose(one.curves["reward"], other.curves["reward"])


@pytest.mark.parametrize(
    ("env_id", "kwargs", "n_copies"),
    [
        (BANDIT, {}, 3),
        (BANDIT, {"family": "unrelated"}, 3),
        (ACTIVE, {"schedule": "staggered", "delay": 3, "batch": 4, "observe": "last"}, 3),
        (TURNS, {"schedule": "staggered", "delay": 3, "batch": 4, "observe": "last"}, 3),
        (MDP, {"episodes": 7}, 3),
        (CONTEXTUAL, {"schedule": "random"}, 3),
        (TURNS, {}, 1),
        (BANDIT, {"delay": {"name": "geometric", "mean": 3}}, 1),
    ],
)
def test_a_batch_plays_each_seed_as_an_ordinary_agent_would(env_id, kwargs, n_copies, request):
    if kwargs:  # Each of these would compile kernels of its own for several seconds.
        request.getfixturevalue("interpreted")
    results = evaluate_many(Hashes, make(env_id, **kwargs), SEEDS)
    for seed, result in zip(SEEDS, results, strict=True):
        assert result.agent.n_copies == n_copies
        assert_same(result, evaluate(Hash, make(env_id, instance_seed=seed, **kwargs), seed))


@pytest.mark.parametrize("agent", [Hash, Hashes])
def test_resampling_gives_the_instance_of_a_reset(interpreted, agent):
    env = make(BANDIT, family="low-rank", resample=True, instance_seeds=range(100, 104))
    for seed, result in zip(SEEDS, evaluate_many(agent, env, SEEDS), strict=True):
        assert_same(result, evaluate(Hash, copy.deepcopy(env), seed))


@pytest.mark.parametrize("agent", [Hash, Hashes])
@pytest.mark.parametrize(
    "build",
    [
        lambda **seed: make(BANDIT, **seed),
        lambda **seed: gym.make(BANDIT, means=[[0.2, 0.7]], horizon=20),
        lambda **seed: gym.wrappers.RecordEpisodeStatistics(make(BANDIT, **seed)),
        lambda **seed: pettingzoo.make("parallel", BANDIT, **small(BANDIT), **seed),
    ],
)
def test_the_environment_is_left_as_it_was(agent, build):
    env = build()
    env.reset(seed=3)
    twin = copy.deepcopy(env)
    for seed, result in zip(SEEDS, evaluate_many(agent, env, SEEDS), strict=True):
        assert_same(result, evaluate(Hash, build(instance_seed=seed), seed))
    assert_same(evaluate(Hash, env, 1), evaluate(Hash, twin, 1))


class Coin(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, instance_seed=0):
        self.worth = instance_seed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return int(action), self.worth + self.np_random.random(), bool(action), False, {}


@pytest.mark.parametrize("made", [False, True])
def test_environments_from_elsewhere_get_their_instance_seeds(made):
    gym.register("lab/Coin-v0", Coin)
    try:
        results = evaluate_many(Hashes, gym.make("lab/Coin-v0") if made else "lab/Coin-v0", SEEDS, steps=20)
        for seed, result in zip(SEEDS, results, strict=True):
            assert_same(result, evaluate(Hash, gym.make("lab/Coin-v0", instance_seed=seed), seed, steps=20))
    finally:
        del gym.registry["lab/Coin-v0"]


def test_an_ordinary_agent_plays_metric_learning_and_no_vector_environment():
    env_id = "mtenvs/PreferenceQuery-v0"
    score = evaluate_many("random", make(env_id), [3])[0].score
    assert score == evaluate("random", make(env_id, instance_seed=3), 3).score
    with pytest.raises(ValueError, match="not a vector"):
        evaluate_many("random", gym.make_vec(BANDIT, 2), SEEDS)


def test_a_plain_run_and_the_check_give_one_copy():
    assert_same(evaluate(Hashes, make(BANDIT), 4), evaluate(Hash, make(BANDIT), 4))
    check_agent(Hashes, steps=10)
    with pytest.raises(AgentError, match="leading axis"):
        check_agent(type("Flat", (Constant,), {"act": lambda self, observation: self.arms[0]}), steps=10)


def test_each_copy_has_its_own_simple_regret():
    for seed, result in zip(SEEDS, evaluate_many(Constant, make(BANDIT), SEEDS), strict=True):
        gaps = make(BANDIT, instance_seed=seed).unwrapped.instance.gaps
        assert result.scores["simple_regret"] == pytest.approx(gaps[:, 1].sum())
        assert result.regret == pytest.approx(60 * gaps[:, 0].sum())


def test_no_copy_is_told_another_s_epsilon():
    def plain(n_copies, n_players, epsilon):
        vars(agent := Constant(n_copies, n_players)).update(metrics=lambda: {"ε": epsilon, "copies": n_copies})
        return agent

    def by_copy(n_copies, n_players, per_copy):
        return plain(n_copies, n_players, per_copy["epsilon"])

    told = [make(BANDIT, family="unrelated", instance_seed=seed).unwrapped.public["epsilon"] for seed in SEEDS]
    for factory, copies in (plain, 1), (by_copy, 3):
        results = evaluate_many(factory, make(BANDIT, family="unrelated"), SEEDS)
        assert [result.metrics for result in results] == [{"ε": epsilon, "copies": copies} for epsilon in told]


def test_many_seeds_are_split_into_batches(monkeypatch):
    monkeypatch.setattr(many, "MAX_COPIES", 2)
    results = evaluate_many(functools.partial(Hashes), make(BANDIT), range(5))
    assert [result.agent.n_copies for result in results] == [2, 2, 2, 2, 1]
    assert_same(results[3], evaluate(Hash, make(BANDIT, instance_seed=3), 3))


def test_an_agent_that_is_built_does_not_carry_one_seed_into_the_next():
    agent = Hash(make(BANDIT).action_space, 0)
    first, second = evaluate_many(agent, make(BANDIT), [2, 2])
    assert_same(first, second)
    assert agent.updates == 0


def test_a_parameter_called_n_copies_stays_an_ordinary_agent_s_own():
    def ensemble(action_space, n_copies=7):
        return Hash(action_space, n_copies)

    assert_same(
        evaluate_many(ensemble, make(BANDIT), [0])[0], evaluate(Hash(make(BANDIT).action_space, 7), make(BANDIT))
    )


@pytest.mark.parametrize(
    ("agent", "seeds", "params", "message"),
    [
        (Constant, 10, {}, "range"),
        (Constant, [0, -1], {}, "Each seed"),
        (Constant, SEEDS, {"n_copies": 3}, "Remove n_copies"),
        (Constant, SEEDS, {"per_player": True}, "Remove per_player"),
        (Constant, SEEDS, {"n_players": 2}, r"shape \(3, 3\)"),
        (Hashes(gym.spaces.MultiDiscrete([4] * 3), [0, 1], 2), SEEDS, {}, "built for 2 copies"),
        (lambda n_copies, action_space: Hash(action_space, 0), SEEDS, {}, "batched = True"),
        (type("Odd", (Constant,), {"metrics": lambda self: {"x": [1, 2]}}), SEEDS, {}, "metric 'x'"),
    ],
)
def test_mistakes_name_their_mend(agent, seeds, params, message):
    with pytest.raises(ValueError, match=message):
        evaluate_many(agent, make(BANDIT), seeds, **params)


@as_python
def test_a_built_agent_is_refused_where_what_it_was_told_of_the_instance_is_untrue(tmp_path):
    env = gym.make(BANDIT, family="unrelated", n_players=2, n_arms=2, horizon=5)
    (oracle := mtagents.make("oracle", env)).save(tmp_path / "oracle")
    for agent in (oracle, mtagents.load(tmp_path / "oracle")):
        with pytest.raises(ValueError, match="oracle was built for another instance"):
            evaluate_many(agent, env, range(9))
    one, other = (gym.make(BANDIT, means=means, horizon=5) for means in ([[0.5], [0.6]], [[0.7], [0.8]]))
    assert evaluate(mtagents.make("robustagg", one), other).regret == 0
    with pytest.raises(ValueError, match="built for an instance with ε"):
        evaluate_many(mtagents.make("robustagg", env), env, range(30))
    assert len(evaluate_many(mtagents.make("robustagg", env, epsilon=0.1), env, range(30))) == 30
    fixed = gym.make(BANDIT, means=[[0.1, 0.9], [0.7, 0.2]], horizon=5)
    assert [run.regret for run in evaluate_many(mtagents.make("oracle", fixed), fixed, range(2))] == [0, 0]
