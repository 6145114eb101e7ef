"""What the comparisons share: the learners' random numbers, who is active, and the check of a choice."""

from types import SimpleNamespace

import numpy as np

from mtkernel import random


def copy_draws(agent):
    """The random numbers that a new agent is about to draw. This is the only contact with its internals."""
    stream = agent.state.stream.copy()

    def drawing(function):
        # The generator wraps around on purpose, which NumPy reports outside compiled code.
        return np.errstate(over="ignore")(lambda *arguments: function(stream, 0, *arguments))

    draws = {name: drawing(getattr(random, name)) for name in ("uniform", "normal", "gamma", "beta", "below")}
    return SimpleNamespace(first_word=int(stream[0]), **draws)


def active_players(schedule, n_players, rng):
    """One round's active players, in rising order."""
    if schedule == "everyone" or (schedule == "few or everyone" and rng.random() < 0.2):
        return np.arange(n_players)
    if schedule == "random":
        return np.flatnonzero(rng.random(n_players) < rng.choice([0.0, 0.5, 0.5, 0.8]))
    if schedule == "turns":
        return rng.integers(n_players, size=1)
    # Three players are far busier than the others, so that some counts grow large in a short run.
    chances = np.ones(n_players)
    chances[[0, n_players // 2, -1]] = n_players
    return np.sort(rng.choice(n_players, rng.integers(1, 4), replace=False, p=chances / chances.sum()))


def draw_rewards(means, continuous, rng):
    """Rewards in [0, 1] with these means."""
    return rng.beta(4 * means, 4 * (1 - means)) if continuous else (rng.random(np.shape(means)) < means) * 1.0


def assert_best(scores, chosen, *, ordered, visits=None, tolerance=1e-9):
    """The chosen score is the largest, within rounding.

    An exact tie goes to the fewest `visits` and then to the first place. That is checked for infinite scores, and
    for all if `ordered`. Rewards of 0 and 1 are not fit for it: they give ties that only rounding decides.
    """
    assert scores[chosen] >= scores.max() - tolerance, f"chose {chosen} from {scores}"
    if ordered or scores[chosen] == np.inf:
        tied = np.flatnonzero(scores == scores[chosen])
        assert chosen == tied[0 if visits is None else visits[tied].argmin()], f"chose {chosen} from {scores}"


def pairings(cases, settings):
    """The first parameters in every setting, and each of the others in a third of them."""
    return [
        (params, setting)
        for place, params in enumerate(cases)
        for setting in (list(settings)[(place - 1) % 3 :: 3] if place else settings)
    ]
