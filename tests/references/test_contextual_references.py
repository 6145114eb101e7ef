"""Each contextual baseline and rival pulls the arms that its reference pulls, also on plain bandits and with `sync`."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

import mtagents
from references import contextual
from references.common import active_players, assert_best, copy_draws
from support import as_python

pytestmark = as_python
PLAYERS, ARMS, DIM, ROUNDS, RIDGE = 5, 4, 3, 40, 0.7
EVERYONE = np.arange(PLAYERS)


def compare(agent, scores, sync=None, on_exchange=lambda history, players: None, plain=False):
    """Play two camps of players. `scores` gets what a player knows, the player, and its features."""
    rng, dim = np.random.default_rng(0), ARMS if plain else DIM
    thetas, truth, senders = (
        np.outer((-1) ** EVERYONE, np.linspace(-1, 1, dim)),
        contextual.History(PLAYERS, dim),
        set(),
    )
    for round_ in range(ROUNDS):
        if round_ % (sync or 1) == 0:
            on_exchange(truth, senders)
            shared, senders = copy.deepcopy(truth), set()
        players = active_players("random", PLAYERS, rng)
        features = np.tile(np.eye(ARMS), (PLAYERS, 1, 1)) if plain else rng.normal(size=(PLAYERS, ARMS, DIM))
        active = np.isin(EVERYONE, players).astype(int)
        seen = active if plain else {"active": active, "observation": features}
        arms = agent.act(seen)
        rewards = (features[EVERYONE, arms] * thetas).sum(axis=1) + rng.normal(0, 0.3, PLAYERS)
        for player in players:
            known = copy.deepcopy(shared)
            known.grams[player], known.moments[player] = truth.grams[player], truth.moments[player]
            known.counts = truth.counts
            assert_best(scores(known, player, features[player]), arms[player], ordered=False)
        agent.update(seen, arms, rewards, seen)
        for player in players:
            truth.add(player, features[player, arms[player]], rewards[player])
        senders |= set(players)
    return truth


def test_ind_linucb():
    agent = mtagents.IndLinUCB(PLAYERS, ARMS, DIM, alpha=1.3, ridge=RIDGE)
    truth = compare(agent, lambda known, player, x: contextual.upper_bounds(*known.ridge([player], RIDGE), x, 1.3))
    assert agent.estimates() == pytest.approx(np.array([truth.ridge([player], RIDGE)[1] for player in EVERYONE]))


@pytest.mark.parametrize("sync", [None, 1, 7])
def test_naive_linucb(sync):
    agent = mtagents.NaiveLinUCB(PLAYERS, ARMS, DIM, alpha=3.0, ridge=RIDGE, sync=sync)
    compare(agent, lambda known, player, x: contextual.upper_bounds(*known.ridge(EVERYONE, RIDGE), x, 3.0), sync)
    assert sync is None or agent.metrics()["syncs"] == (ROUNDS - 1) // sync


def test_ind_lints():
    agent = mtagents.IndLinTS(PLAYERS, ARMS, DIM, scale=0.9, ridge=RIDGE, seed=0)
    normal = copy_draws(SimpleNamespace(state=agent.state.rule)).normal
    compare(agent, lambda known, player, x: x @ contextual.gaussian(*known.ridge([player], RIDGE)[::-1], 0.9, normal))


@pytest.mark.parametrize("sync", [None, 7])
@pytest.mark.parametrize("plain", [False, True])
def test_club(plain, sync):
    params, graph = {"alpha": 0.8, "alpha2": 0.6, "ridge": RIDGE, "sync": sync}, contextual.Graph(PLAYERS, 0.6, RIDGE)
    agent = (
        mtagents.BanditCLUB(PLAYERS, ARMS, noise=0.3, **params)
        if plain
        else mtagents.CLUB(PLAYERS, ARMS, DIM, **params)
    )

    def scores(known, player, features):
        width = 0.8 * np.sqrt(np.log(known.counts.sum() + 2))
        return contextual.upper_bounds(*known.ridge(graph.component(player), RIDGE), features, width)

    compare(agent, scores, sync, graph.cut, plain)
    clusters = agent.clusters()
    assert 0 < clusters.max() < PLAYERS - 1
    assert all(np.array_equal(np.flatnonzero(clusters == clusters[p]), graph.component(p)) for p in EVERYONE)


@pytest.mark.parametrize("sync", [None, 7])
def test_gaussian_hier_ts(sync):
    agent = mtagents.GaussianHierTS(PLAYERS, ARMS, DIM, 1.0, 2.0, spread=0.4, prior=1.5, scale=1.0, sync=sync, seed=0)
    normal = copy_draws(SimpleNamespace(state=agent.state.rule)).normal

    def scores(known, player, features):
        mu = contextual.gaussian(*contextual.hyper_posterior(known, 2.0, 0.4, 1.5)[::-1], 1.0, normal)
        return features @ contextual.gaussian(
            *contextual.task_posterior(known, player, mu, 2.0, 0.4)[::-1], 1.0, normal
        )

    truth = compare(agent, scores, sync)
    if sync is None:
        mu = contextual.hyper_posterior(truth, 2.0, 0.4, 1.5)[1]
        assert agent.estimates()[3] == pytest.approx(contextual.task_posterior(truth, 3, mu, 2.0, 0.4)[1])


@pytest.mark.parametrize("sync", [None, 7])
def test_gaussian_hier_ts_on_a_plain_bandit(sync):
    agent = mtagents.BanditGaussianHierTS(PLAYERS, ARMS, 1, spread=0.4, prior=1.5, scale=1, sync=sync, noise=2, seed=0)
    normal = copy_draws(agent).normal

    def scores(known, player, features):
        """The two draws add up to one, whose variance is the sum of theirs."""
        shared, mu = contextual.hyper_posterior(known, 2.0, 0.4, 1.5, 0.5)
        own, mean = contextual.task_posterior(known, player, mu, 2.0, 0.4)
        gain = np.linalg.inv(own) / 0.4**2
        covariance = np.linalg.inv(own) + gain @ np.linalg.inv(shared) @ gain.T
        return contextual.gaussian(mean, np.linalg.inv(covariance), 1.0, normal)

    compare(agent, scores, sync, plain=True)
