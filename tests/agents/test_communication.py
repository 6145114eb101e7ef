"""Sharing learners whose players exchange their data only now and then."""

import math

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest

import mtagents
from mtenvs.bench import evaluate
from references import bandits
from references.common import assert_best
from support import ACTIVE, ALWAYS, BANDIT, as_python, make

SHARING = ["hier-ts", "robustagg", "naive-agg", "robustagg-ts", "robustagg-ts-v", "robustagg-agnostic"]
TURNS = "mtenvs/MultiTaskBanditTurns-v0"


@pytest.mark.parametrize("sync", [60, "adaptive"])
@pytest.mark.parametrize("name", SHARING)
@as_python
def test_a_players_rewards_reach_the_others_only_in_an_exchange(name, sync):
    env, rng = make(BANDIT, n_players=5, horizon=1000), np.random.default_rng(0)
    agents, everyone = [mtagents.make(name, env, 0, sync=sync) for _ in range(2)], np.ones(5, int)
    changed_after, quiet_rounds, differ_later = None, 0, False
    for round_ in range(300):
        arms = [agent.act(everyone) for agent in agents]
        syncs = {agent.metrics()["syncs"] for agent in agents}
        changed_after = min(syncs) if round_ == 121 else changed_after
        if syncs == {changed_after}:
            quiet_rounds += 1
            assert np.array_equal(arms[0][1:], arms[1][1:])
            if name == "hier-ts":  # Even the rounding must carry no news.
                assert np.array_equal(agents[0].state.means[1:], agents[1].state.means[1:])
        elif changed_after is not None:
            differ_later |= not np.array_equal(arms[0][1:], arms[1][1:])
        rewards = rng.beta(2, 2, (5, 4))
        agents[0].update(everyone, arms[0], rewards[range(5), arms[0]], everyone)
        rewards[0] = rewards[0] if changed_after is None else [0, 0, 0, 1]
        agents[1].update(everyone, arms[1], rewards[range(5), arms[1]], everyone)
    assert quiet_rounds >= 15
    # Corral's widths are so large that its players may pull the arms in turn whatever they hear.
    assert differ_later or name == "robustagg-agnostic"


@as_python
def test_robustagg_knows_its_own_rewards_at_once_and_the_others_as_of_the_exchange():
    agent, rng = mtagents.RobustAgg(3, 4, 200, 0.1, c=0.3, sync=7), np.random.default_rng(0)
    truth, view = (bandits.RobustAgg(3, 4, 200, epsilon=0.1, c=0.3) for _ in range(2))
    for round_ in range(200):
        if round_ % 7 == 0:
            exchanged = np.stack([truth.pulls, truth.sums])
        active = (rng.random(3) < 0.6).astype(int)
        arms, rewards, players = agent.act(active), rng.random(3), np.flatnonzero(active)
        for player in players:
            view.pulls, view.sums = np.where(np.arange(3)[:, None] == player, [truth.pulls, truth.sums], exchanged)
            assert_best(view.scores(player), arms[player], ordered=False)
        agent.update(active, arms, rewards, active)
        truth.update(players, arms[players], rewards[players])


@pytest.mark.parametrize("name", ["robustagg", "robustagg-ts-v", "robustagg-agnostic"])
@as_python
def test_an_exchange_in_every_round_is_free_communication(name):
    free, synced = (evaluate(name, make(ACTIVE, schedule="everyone"), sync=sync) for sync in (None, 1))
    assert np.array_equal(free.curve, synced.curve)
    # The last round's rewards are never exchanged.
    assert free.metrics == {"syncs": 60, "numbers_sent": 60 * 3 * 3}
    assert synced.metrics == {"syncs": 59, "numbers_sent": 59 * 3 * 3}


@pytest.mark.parametrize(
    "options",
    [
        {"schedule": "round-robin"},
        {"schedule": {"name": "random", "rates": 0.1}},
        {"schedule": "round-robin", "batch": 25},
    ],
    ids=str,
)
@as_python
def test_a_team_view_counts_every_round(options):
    assert evaluate("robustagg", make(ACTIVE, **options), sync=7, compiled=False).metrics["syncs"] == 59 // 7


@as_python
def test_a_round_of_turns_is_one_round():
    team, turns = (evaluate("robustagg", make(env_id), sync=7) for env_id in (BANDIT, TURNS))
    assert turns.regret == pytest.approx(team.regret)
    assert turns.metrics == team.metrics


@pytest.mark.parametrize("options", [{}, {"delay": 5}, {"batch": 25}], ids=str)
@pytest.mark.parametrize("schedule", ["everyone", "round-robin", "random"])
@as_python
def test_an_aec_loop_counts_rounds_as_the_team_view_does(schedule, options):
    arguments = {"n_players": 3, "n_arms": 4, "horizon": 60, "schedule": schedule, **options}
    env, regret = pettingzoo.make("aec", ACTIVE, **arguments), 0.0
    agent = mtagents.make("robustagg", env, sync=7)
    env.reset(seed=0)
    for _ in range(60):
        seen, arms = {name: env.observe(name) for name in env.agents}, {}
        for name in seen:
            arms |= agent.act({name: seen[name]})
            env.step(arms[name])
        agent.update(seen, arms, env.rewards, {name: env.observe(name) for name in seen})
        regret += sum(info["regret"] for info in env.infos.values())
    team = evaluate("robustagg", gym.make(ACTIVE, **arguments), sync=7)
    assert agent.metrics() == team.metrics
    assert regret == pytest.approx(team.regret)


@as_python
def test_an_agent_without_an_environment_counts_rounds_of_turns():
    by_number, by_name = (mtagents.NaiveAgg(3, 2, 100, sync=5) for _ in range(2))
    names = [f"player_{player}" for player in range(3)]
    for _ in range(21):
        for player in range(3):
            by_number.update(player, by_number.act(player), 1.0, player)
        seen, arms = dict.fromkeys(names, 1), {name: by_name.act({name: 1})[name] for name in names}
        by_name.update(seen, arms, dict.fromkeys(names, 1.0), seen)
    assert by_number.metrics()["syncs"] == by_name.metrics()["syncs"] == 4


@pytest.mark.parametrize("name", SHARING[:-1])
@as_python
def test_a_warm_start_is_shared_in_one_exchange(name):
    agent = mtagents.make(name, make(BANDIT, epsilon=0.01), 0, sync=1000)
    agent.warm_start([0, 1] * 2000, np.arange(4000) // 1000, np.arange(4000) // 1000 == 2)
    assert agent.metrics() == {"syncs": 0, "numbers_sent": 0}
    agent.act([1, 1, 1])
    assert agent.metrics() == {"syncs": 1, "numbers_sent": 2 * 4 * 3}
    assert agent.best_arms().tolist() == [2, 2, 2]


LATE_MINORITY = {"name": "staggered", "arrivals": [0] * 12 + [25_000] * 8}


@pytest.mark.parametrize(
    "options",
    [
        {"n_subpar": 9, "schedule": {"name": "staggered", "arrivals": 0}},
        {"n_subpar": 9, "schedule": "staggered"},
        {"family": "minority", "n_outliers": 8, "schedule": LATE_MINORITY},
        {"n_players": 2000, "n_subpar": 9, "schedule": "sequential"},
    ],
)
def test_adaptive_exchanges_cost_hier_ts_little(options):
    envs = [gym.make(ACTIVE, instance_seed=seed, **options) for seed in range(6)]
    free, synced = ([evaluate("hier-ts", env, 0, sync=sync) for env in envs] for sync in (None, "adaptive"))
    assert sum(run.regret for run in synced) <= 1.25 * sum(run.regret for run in free)
    assert all(math.log(50_000) < run.metrics["syncs"] <= 100 for run in synced)


@as_python
def test_hier_ts_without_sharing_sends_nothing():
    assert evaluate("hier-ts", make(ACTIVE), share=False, sync=5).metrics == {"syncs": 0, "numbers_sent": 0}


@pytest.mark.parametrize("sync", [0, -1, 2.5, True, "10", "often"])
def test_a_bad_sync_is_refused(sync):
    with pytest.raises(ValueError, match="sync must be"):
        mtagents.HierTS(2, 2, sync=sync)


def test_rounding_breaks_no_tie_between_pooled_arms():
    env = gym.make(ACTIVE, schedule=ALWAYS, horizon=20_000, instance_seed=3)
    assert evaluate("naive-agg", env, 1, sync=1).regret == evaluate("naive-agg", env, 1).regret
