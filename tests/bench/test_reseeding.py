"""Each run's copy of a ready-built agent draws random numbers of its own."""

import random

import numpy as np
import pytest
import torch

import mtagents
from mtagents.reference import Random
from mtenvs.bench import evaluate_many, run
from support import BANDIT, make

MEANS = np.linspace(0, 1, 15).reshape(3, 5)
SOURCES = {
    "Generator": (np.random.default_rng, lambda rng: rng.integers(5)),
    "spawned": (np.random.default_rng, lambda rng: rng.spawn(1)[0].integers(5)),
    "RandomState": (np.random.RandomState, lambda rng: rng.randint(5)),
    "Random": (random.Random, lambda rng: rng.randrange(5)),
    "torch": (lambda seed: torch.Generator().manual_seed(seed), lambda rng: torch.randint(5, (), generator=rng)),
}


class Guesser:
    def __init__(self, source):
        build, self.draw = SOURCES[source]
        self.parts = {"generators": [build(0)]}

    def act(self, observation):
        return [int(self.draw(self.parts["generators"][0])) for _ in observation]

    def update(self, *step):
        pass


def regrets(agent, seeds):
    return [result.regret for result in evaluate_many(agent, make(BANDIT, means=MEANS, n_arms=5), seeds)]


@pytest.mark.parametrize("source", SOURCES)
def test_each_seed_has_its_own_draws_whatever_the_other_seeds(source):
    agent = Guesser(source)
    first = regrets(agent, range(6))
    assert len(set(np.round(first, 6))) > 3
    assert regrets(agent, [4, 2]) == [first[4], first[2]]


def test_an_experiment_gives_a_built_agent_the_draws_that_evaluate_many_does(in_process):
    class Both(Random):
        def act(self, observation):
            return (super().act(observation) + self.rng.integers(5, size=3)) % 5

    (agent := mtagents.make(Both, make(BANDIT, means=MEANS, n_arms=5), seed=0)).rng = np.random.default_rng(0)
    tasks = [{"kwargs": {"means": MEANS.tolist(), "horizon": 60}}]
    stored = run({"seeds": 6, "agents": [agent], "tasks": tasks}).runs.sort_values("seed")["regret"]
    assert stored.round(6).nunique() > 3
    assert stored.tolist() == regrets(agent, range(6))


def test_a_compiled_learner_gets_a_new_stream():
    agent = mtagents.make("random", make(BANDIT, means=MEANS, n_arms=5), seed=0)
    assert len(set(np.round(regrets(agent, range(6)), 6))) > 3


def test_a_global_generator_that_the_agent_calls_is_left_alone():
    agent, before = Guesser("Generator"), (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    agent.unused = random.random, np.random.rand, random.choice
    regrets(agent, range(2))
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
