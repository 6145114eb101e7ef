import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import mtagents
from mtenvs.bench import check_agent, evaluate
from mtenvs.bench.play.evaluation import Run
from support import ACTIVE, ALWAYS, BANDIT, CONTEXTUAL, HOMES, LEARNERS, MDP, as_python, make, play

every_learner = pytest.mark.parametrize(("env_id", "name"), LEARNERS)
CONTEXTUAL_LEARNERS = [(CONTEXTUAL, name) for name in mtagents.names("contextual") if "sb3" not in name]
BANDIT_LEARNERS = [name for env_id, name in LEARNERS if env_id == ACTIVE]


def assert_loops_agree(name, env, fused=None):
    is_exact = fused is None  # Python's own functions may round otherwise than the compiler's.
    fused, stepped = fused or evaluate(name, env, 3), evaluate(name, env, 3, compiled=False)
    assert fused.compiled
    assert not stepped.compiled
    assert np.array_equal(fused.curve, stepped.curve)
    assert np.array_equal(fused.regret_per_player, stepped.regret_per_player)
    assert data_equivalence(fused.agent.snapshot(), stepped.agent.snapshot(), exact=is_exact)
    assert (np.diff(fused.curve) >= 0).all()
    return fused


@every_learner
def test_the_compiled_loop_gives_the_trajectory_of_steps_in_python(env_id, name, request):
    budget = {"episodes": 100} if env_id == MDP else {"horizon": 500}
    fused = evaluate(name, make(env_id, **budget), 3)
    request.getfixturevalue("interpreted")
    assert_loops_agree(name, make(env_id, **budget), fused)
    assert (fused.regret == 0) == (name == "oracle")


@pytest.mark.parametrize(("env_id", "name"), [(ACTIVE, "robustagg"), (MDP, "ind-ucbvi")])
def test_both_loops_agree_on_a_turns_view(env_id, name):
    result = assert_loops_agree(name, make(env_id.replace("-v0", "Turns-v0")))
    assert result.regret < evaluate("random", make(env_id)).regret


@pytest.mark.parametrize("schedule", ["everyone", "round-robin", "sequential", "staggered", [[0, 0, 0], [0, 1, 1]]])
@pytest.mark.parametrize("name", BANDIT_LEARNERS)
def test_every_schedule_with_continuous_rewards(name, schedule, request):
    if name != "random" or schedule == "everyone":  # One learner compiles each schedule.
        request.getfixturevalue("interpreted")
    assert_loops_agree(name, make(ACTIVE, schedule=schedule, distribution="beta"))


@pytest.mark.parametrize("name", BANDIT_LEARNERS)
@as_python
def test_one_pull_of_one_arm(name):
    assert evaluate(name, gym.make(ACTIVE, means=[[1.0]], horizon=1, schedule=ALWAYS)).regret == 0


@pytest.mark.parametrize("name", BANDIT_LEARNERS)
def test_rewards_that_are_certain(name):
    certain = gym.make(ACTIVE, means=[[0.0, 1.0]] * 2, horizon=3000, schedule=ALWAYS)
    assert evaluate(name, certain).regret <= {"random": 3200, "robustagg-agnostic": 2500}.get(name, 60)


@every_learner
@as_python
def test_saved_and_copied_agents_continue_identically(env_id, name, tmp_path):
    env = make(env_id)
    agent = mtagents.make(name, env, seed=0)
    seen, _ = play(env, agent, env.reset(seed=0)[0], 50)
    agent.save(tmp_path / "agent")
    twins = [mtagents.load(tmp_path / "agent"), copy.deepcopy(agent), pickle.loads(pickle.dumps(agent)), agent]
    traces = [play(copy.deepcopy(env), twin, seen, 40)[1] for twin in twins]
    assert all(trace == traces[-1] for trace in traces)


@every_learner
@as_python
def test_a_bad_update_raises_and_teaches_nothing(env_id, name):
    env = make(env_id, **{"schedule": "everyone"} if env_id == ACTIVE else {})
    agent, (seen, _) = mtagents.make(name, env, seed=0), env.reset(seed=0)
    action = agent.act(seen)
    following, *_, info = env.step(action)
    before = copy.deepcopy(agent.snapshot())
    bounded = name not in ("random", "oracle") and env_id != HOMES["regional"]
    for last in (np.nan, np.inf, *[1.5, -0.1] * bounded):
        with pytest.raises(ValueError, match="Rescale"):
            agent.update(seen, action, [*info["rewards"][:-1], last], following)
    with pytest.raises(ValueError, match="from 0 to"):
        agent.update(seen, action + 99, info["rewards"], following)
    with pytest.raises(ValueError, match="from 0 to"):
        agent.act(seen + 99)
    assert data_equivalence(before, agent.snapshot(), exact=True)


@pytest.mark.parametrize("name", BANDIT_LEARNERS)
@as_python
def test_idle_players_teach_nothing(name):
    agents, active = [mtagents.make(name, make(ACTIVE), seed=0) for _ in range(2)], [1, 0, 1]
    for _ in range(40):
        actions = [agent.act(active) for agent in agents]
        assert actions[0][::2].tolist() == actions[1][::2].tolist()
        agents[0].update(active, actions[0], [1, 0, 0], active)
        agents[1].update(active, [actions[1][0], 3, actions[1][2]], [1, 1, 0], active)


@every_learner
@as_python
def test_built_in_agents_pass_the_check(env_id, name):
    assert check_agent(name, make(env_id), steps=20) is None


@pytest.mark.parametrize(
    ("env_id", "name"), [pair for pair in LEARNERS + CONTEXTUAL_LEARNERS if pair[1] not in ("random", "oracle")]
)
@as_python
def test_a_state_that_is_not_finite_fails_the_run(env_id, name):
    run = Run(name, make(env_id), 0, {})
    curves = run.loop.curves(run.points)
    run.loop.curves = lambda points: curves
    assert run.play().regret > 0
    next(array for array in run.agent.snapshot().values() if array.dtype.kind == "f").flat[0] = np.nan
    with pytest.raises(FloatingPointError, match="stopped being finite"):
        run.play()


@as_python
def test_agents_need_no_environment():
    agent = mtagents.RobustAggTS(n_players=2, n_arms=3, horizon=500, epsilon=0.1, seed=0)
    for _ in range(500):
        arms = agent.act([1, 1])
        agent.update([1, 1], arms, arms == 2, [1, 1])
    assert agent.act({"player_1": 1}) == {"player_1": 2}


def test_only_saved_agents_load(tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps(mtagents.Random(2, 2)))
    np.savez(tmp_path / "objects.npz", header=np.array([print]))
    for name in ("pickled", "objects.npz"):
        with pytest.raises(ValueError, match="not a saved agent"):
            mtagents.load(tmp_path / name)


def test_wrong_names_are_explained():
    for name, params, message in (
        ("robustag", {}, "Did you mean 'robustagg'"),
        ("ind-psrl", {}, "for mdp problems"),
        ("robustagg", {"epsilom": 1}, "Did you mean 'epsilon'"),
    ):
        with pytest.raises(ValueError, match=message):
            mtagents.make(name, make(BANDIT), **params)
