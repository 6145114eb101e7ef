"""Each MDP learner plans as its reference does."""

from typing import NamedTuple

import numpy as np
import pytest

import mtagents
from references import mdps
from references.common import active_players, assert_best, copy_draws, draw_rewards, pairings
from support import as_python

# The learners find a variance as a difference of squares, whose root keeps half of the digits.
TOLERANCE = 1e-6


class Setting(NamedTuple):
    schedule: str
    n_players: int
    layer_sizes: list[int]
    n_actions: int
    episodes: int
    continuous: bool = True
    staggered: bool = False  # The active players change at each step, not at each episode.
    logged: float = 0.0  # This share of the actions is replaced by a random one, as in a log.


SETTINGS = {
    "everyone": Setting("everyone", 3, [2, 3, 2], 2, 25),
    "binary rewards": Setting("everyone", 2, [1, 2], 3, 40, continuous=False),
    "random sets": Setting("random", 4, [1, 4, 3], 2, 25),
    "staggered, logged": Setting("random", 3, [2, 1, 2, 2], 2, 30, staggered=True, logged=0.3),
    "few of many": Setting("few", 40, [2, 2, 2], 2, 30),
    "few or all of many": Setting("few or everyone", 40, [1, 3], 2, 10),
    "many first transitions": Setting("everyone", 40, [6, 6], 1, 2),
    "long episodes": Setting("everyone", 2, [5] + [1] * 11, 2, 8),
    "one layer": Setting("everyone", 1, [2], 3, 60),
}
EULER = [{}, {"bonus_scale": 0.03, "delta": 0.9}]
LEARNERS = {
    "MultiTaskEuler": [
        {"epsilon": 0.01},
        {"epsilon": 0.002, "bonus_scale": 0.02, "delta": 0.5},
        {"epsilon": 0.3},
        {"epsilon": 1.05, "bonus_scale": 1e-4},  # In long episodes, the cap of 1 on the reward's bonus then matters.
    ],
    "NaiveEuler": EULER,
    "IndEuler": EULER,
    "IndUCBVI": [{}, {"bonus_scale": 0.2, "lower_order": 0.05}, {"lower_order": 0.0}],
    "IndPSRL": [{}, {"sharpness": 1.0}, {"sharpness": 0.6, "unseen": 3.0}],
}


def build(name, params, sizes, seed):
    if name == "IndPSRL":
        agent = mtagents.IndPSRL(*sizes, **params, hold=1, seed=seed)
        return agent, mdps.IndPSRL(*sizes, **params, draws=copy_draws(agent))
    return getattr(mtagents, name)(*sizes, **params), getattr(mdps, name)(*sizes, **params)


def compare_plans(agent, reference, player, ordered):
    policy = agent.policy[player]
    for steps_left, layer in enumerate(reversed(reference.layers), 1):
        for state in layer:
            for action in range(reference.n_actions):
                reference.back_up(player, state, action, steps_left)
            scores, visits = reference.q[player, state], reference.visits[player, state]
            assert_best(scores, policy[state], ordered=ordered, visits=visits, tolerance=TOLERANCE)
            reference.choose(player, state, policy[state])
    if isinstance(reference, mdps.MultiTaskEuler):
        assert np.abs(np.subtract(agent.q_bounds(), [reference.lower_q, reference.q])[:, player]).max() < TOLERANCE
    return policy


def compare(agent, reference, setting, rng):
    n_players, end = setting.n_players, reference.n_states
    means = rng.uniform(0.15, 0.85, reference.q.shape[1:]) + rng.uniform(-0.1, 0.1, reference.q.shape)
    layers = [*reference.layers, [end]]
    chances = {
        (state, action): rng.dirichlet(np.ones(len(layers[depth + 1])))
        for depth, layer in enumerate(reference.layers)
        for state in layer
        for action in range(setting.n_actions)
    }
    depths, states, plans = np.zeros(n_players, int), rng.choice(layers[0], n_players), {}
    for step in range(setting.episodes * reference.horizon):
        if setting.staggered or step % reference.horizon == 0:
            players = active_players(setting.schedule, n_players, rng)
        observation, following, rewards = np.full(n_players, end), np.full(n_players, end), np.ones(n_players)
        observation[players] = states[players]
        actions = agent.act(observation)
        for player in players[depths[players] == 0]:
            plans[player] = compare_plans(agent, reference, player, setting.continuous)
        for player in players:
            state = states[player]
            assert actions[player] == plans[player][state]
            if rng.random() < setting.logged:
                actions[player] = rng.integers(setting.n_actions)
            rewards[player] = draw_rewards(means[player, state, actions[player]], setting.continuous, rng)
            following[player] = rng.choice(layers[depths[player] + 1], p=chances[state, actions[player]])
            reference.update(player, state, actions[player], rewards[player], following[player])
        agent.update(observation, actions, rewards, following)
        depths[players] = (depths[players] + 1) % reference.horizon
        states[players] = np.where(depths == 0, rng.choice(layers[0], n_players), following)[players]


@pytest.mark.parametrize(
    ("name", "params", "setting"),
    [(name, *case) for name, cases in LEARNERS.items() for case in pairings(cases, SETTINGS)],
    ids=str,
)
@as_python
def test_a_learner_follows_its_reference(name, params, setting):
    seed, setting = list(SETTINGS).index(setting), SETTINGS[setting]
    sizes = setting.n_players, setting.layer_sizes, setting.n_actions
    compare(*build(name, params, sizes, seed), setting, np.random.default_rng(seed))
