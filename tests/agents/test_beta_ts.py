"""`ind-beta-ts` skips most draws, and must still choose each arm with Thompson's chance."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import mtagents
from mtagents.bandit.beta_screen import ALLOWANCE, THRESHOLD
from mtagents.bandit.beta_tail import attempt, attempt_chance
from mtagents.core.learner import new_stream
from mtenvs.bench import evaluate
from references.bandits import thompson_chances
from support import BANDIT

N_PLAYERS = 200
# Each arm's sum of rewards, and its pulls.
TALLIES = {
    "a leader": ([4500, 170, 60, 20, 2, 0], [5000, 200, 75, 28, 6, 3]),
    "close rivals": ([900, 445, 86, 30.5, 0, 12], [1000, 500, 100, 38, 0, 20]),
    "near 0": ([60, 5, 1, 0, 0], [2000, 400, 200, 600, 90]),
    "near 1": ([300, 20, 3, 58, 0], [300, 20, 3, 60, 1]),
    "mostly untried": ([9, 1, 3, 0, 1] + [0] * 115, [9, 1, 4, 1, 2] + [0] * 115),
}


def agent_with(earned, pulls, sharpness):
    agent = mtagents.IndBetaTS(N_PLAYERS, len(pulls), sharpness=sharpness, seed=0)
    agent.state.tally.earned[:], agent.state.tally.pulls[:] = earned, pulls
    return agent


def assert_thompson(agent, rounds):
    pulls, earned = (agent.state.sharpness * array[0] for array in agent.state.tally[:2])
    arms = np.concatenate([agent.act(np.ones(N_PLAYERS, int)) for _ in range(rounds)])
    expected = len(arms) * thompson_chances(1 + earned, 1 + pulls - earned)
    assert (abs(np.bincount(arms, minlength=len(pulls)) - expected) < 4.2 * np.sqrt(expected) + 1).all()


@pytest.mark.parametrize("sharpness", [1.0, 0.4])
@pytest.mark.parametrize("name", TALLIES)
def test_each_arm_is_chosen_with_the_chance_that_it_is_best(name, sharpness):
    agent = agent_with(*TALLIES[name], sharpness)
    assert_thompson(agent, 2500)
    assert agent.state.screen.rates.any()


@pytest.mark.parametrize("threshold", [0.87, 0.9, 0.93, 0.99])
def test_any_threshold_gives_those_chances_before_and_after_new_rewards(threshold):
    agent = agent_with(*TALLIES["close rivals"], 1.0)
    screen, everyone = agent.state.screen, np.ones(N_PLAYERS, int)
    screen.players[:, THRESHOLD], screen.players[:, ALLOWANCE], screen.rates[:] = threshold, 1e15, -1
    assert_thompson(agent, 1000)
    for arm, reward in [(3, 1)] * 15 + [(4, 0)] * 2:
        agent.update(everyone, arm * everyone, reward * everyone, everyone)
    assert_thompson(agent, 1000)


@pytest.mark.parametrize("threshold", [1e-9, 0.01, 0.5, 0.9, 0.999, 1 - 1e-9])
def test_an_attempt_is_at_least_as_likely_as_a_draw_above_the_threshold(threshold):
    shapes = [1, 1.3, 2, 7, 300, 1e6, 1e12]
    for hits in shapes:
        for misses in shapes:
            assert attempt_chance(hits, misses, threshold) >= (1 - 1e-6) * stats.beta.sf(threshold, hits, misses)


@pytest.mark.parametrize(("hits", "misses", "threshold"), [(1, 1, 0.95), (3, 1, 0.9), (40, 20, 0.75), (2, 1.5, 0.6)])
def test_the_kept_attempts_are_the_draws_above_the_threshold(hits, misses, threshold):
    stream, posterior = new_stream(0), stats.beta(hits, misses)
    with np.errstate(over="ignore"):  # The generator wraps around on purpose.
        draws = np.array([attempt(stream, hits, misses, threshold) for _ in range(20_000)])
    kept, above = draws[draws > 0], posterior.sf(threshold)
    assert attempt_chance(hits, misses, threshold) * len(kept) / len(draws) == pytest.approx(above, rel=0.015)
    assert stats.kstest(posterior.sf(kept) / above, "uniform").pvalue > 0.001


def test_it_goes_on_from_a_file_without_a_screen():
    env = gym.make(BANDIT, means=[[0.1] * 99 + [0.9]], horizon=2000)
    saved, agent = evaluate("ind-beta-ts", env).agent.snapshot(), mtagents.make("ind-beta-ts", env, seed=0)
    agent.restore({name: array for name, array in saved.items() if not name.startswith("screen")})
    assert evaluate(agent, env).regret < 200
