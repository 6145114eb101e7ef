"""Which constructor arguments are filled in, and the record of what an agent was told."""

from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import mtagents
from mtenvs.bench import check_agent, evaluate, evaluate_many
from support import BANDIT, CONTEXTUAL, DRIFTING, as_python, make

pytestmark = as_python


class Fixed:
    def act(self, observation):
        return 0

    def update(self, *step):
        pass


@dataclass
class Greedy(Fixed):
    n_arms: int = 2
    epsilon: float = 0.05


@dataclass
class Jittered(Fixed):
    noise: float = 1


class Softmax(Fixed):
    def __init__(self, tau=0.1):
        self.tau = tau


@pytest.mark.parametrize(
    ("agent", "name", "env_id"),
    [
        (Greedy, "epsilon", BANDIT),
        (lambda epsilon=0: Greedy(2, epsilon), "epsilon", BANDIT),
        (Jittered, "noise", CONTEXTUAL),
        (Softmax, "tau", DRIFTING),
    ],
)
@as_python
def test_a_default_under_a_name_with_two_meanings_is_refused_unless_a_parameter_sets_it(agent, name, env_id):
    for attempt in (mtagents.make, evaluate, check_agent):
        with pytest.raises(ValueError, match=rf"pass {name}=.* as a parameter.* remove the default"):
            attempt(agent, make(env_id), per_player=True)
    for source, params in ((agent, {name: 0.25}), (partial(agent, **{name: 0.25}), {})):
        result = evaluate(source, make(env_id), per_player=True, **params)
        assert getattr(result.agent.copies[0], name) == 0.25
        assert name not in result.told


def test_the_default_check_refuses_an_own_epsilon():
    with pytest.raises(ValueError, match=r"epsilon=0\.05"):
        check_agent(Greedy, per_player=True)


def test_a_name_without_a_number_or_that_the_environment_lacks_is_not_ambiguous():
    for agent in (lambda epsilon: Greedy(2, epsilon), lambda epsilon=None: Greedy(2, epsilon)):
        assert evaluate(agent, make(BANDIT), per_player=True).agent.copies[0].epsilon == 0.15
    assert evaluate(Softmax, make(BANDIT), per_player=True).agent.copies[0].tau == 0.1
    child = type("Child", (mtagents.IndLinUCB,), {})
    assert evaluate(child, make(CONTEXTUAL, noise=0.3)).told["noise"] == 0.3


def test_a_result_records_what_its_agent_was_told():
    env = make(BANDIT)
    assert evaluate("robustagg", env).told == {"n_players": 3, "n_arms": 4, "horizon": 60, "epsilon": 0.15}
    assert evaluate(Greedy, env, per_player=True, epsilon=0.1).told == {"n_arms": 4}
    assert evaluate(lambda env: Fixed(), env, per_player=True).told["epsilon"] == 0.15
    assert evaluate(mtagents.make("robustagg", env), env).told == {"epsilon": 0.15}
    for oracle in ("oracle", mtagents.make("oracle", env)):
        assert evaluate(oracle, env).told["truth"] is True
    assert "epsilon" not in evaluate("hier-ts", env).told


def test_each_copy_of_a_batch_records_its_own():
    class Batched(Fixed):
        batched = True

        def __init__(self, per_copy):
            self.per_copy = per_copy

        def act(self, observation):
            return np.zeros_like(observation)

    results = evaluate_many(Batched, gym.make(BANDIT, family="unrelated", n_players=2, horizon=3), range(3))
    assert [result.told["epsilon"] for result in results] == results[0].agent.per_copy["epsilon"].tolist()
