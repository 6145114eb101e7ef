"""Compiled learners as users write them."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

import mtagents
from mtagents.core.learner import BanditLearner
from mtenvs.bench import evaluate
from support import ACTIVE, BANDIT, make


class SumState(NamedTuple):
    total: np.ndarray
    arm: int

    def act(self, round_):
        round_.actions[:] = self.arm

    def update(self, round_):
        for player in range(len(round_.rewards)):
            self.total[0] += round_.rewards[player]
        return False


class IndUCB(BanditLearner):
    """It has a built-in learner's name on purpose."""

    def __init__(self, n_players, n_arms):
        super().__init__(n_players, n_arms)
        self.state = SumState(np.zeros(1), 0)


@pytest.mark.parametrize("compiled", [True, False])
def test_idle_players_rewards_are_zero_in_both_loops(compiled):
    result = evaluate(IndUCB, make(ACTIVE), compiled=compiled)
    assert result.agent.state.total == [result.reward]


def test_a_replaced_state_is_used_saved_and_loaded(tmp_path):
    agent = IndUCB(1, 3)
    assert agent.act([1]) == [0]
    agent.state = agent.state._replace(arm=2)
    agent.save(tmp_path / "agent")
    loaded = mtagents.load(tmp_path / "agent")
    assert (agent.act([1]), loaded.act([1]), type(loaded)) == ([2], [2], IndUCB)
    mtagents.IndUCB(1, 3, 10).save(tmp_path / "agent")
    assert type(mtagents.load(tmp_path / "agent")) is mtagents.IndUCB


@pytest.mark.parametrize("compiled", [True, False])
def test_a_learner_without_rules_is_refused(compiled):
    with pytest.raises(ValueError, match="NamedTuple of arrays with an act method"):
        evaluate(BanditLearner, gym.make(BANDIT), compiled=compiled)


def test_a_warm_start_does_not_skip_an_overridden_update():
    with pytest.raises(ValueError, match="own update"):
        type("Own", (IndUCB,), {"update": lambda self, *step: None})(1, 2).warm_start([0], [0], [1])
