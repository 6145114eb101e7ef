"""Turns the players' sums into posteriors, in units that follow the data.

Each feature is divided by its root mean square over the arms on offer, and all variances are shares of those of the
rewards. So no result depends on the units of a feature or of the rewards.
"""

from typing import NamedTuple

import numpy as np

from mtagents.contextual.evidence import Gaussians, regress, sweep
from mtagents.contextual.population import ALONE, Population, Weighed, new_population, posteriors, refit
from mtagents.contextual.spread import even
from mtagents.saving.snapshots import Ranges
from mtkernel.arrays import Floats, Ints

_SLOPES, _INTERCEPT, _NOISE = range(3)
_FIRST_GUESS = np.array([0.7, 0.1, 0.8])  # as shares of `_scales`
_GUESS_WEIGHTS = np.array([8.0, 1.0, 3.0])  # in coefficients or rewards
_TEAM_NOISE_WEIGHT, _TEAM_SCALE_WEIGHT = 30.0, 3.0  # in a player's own rewards
_NOTHING = 1e-200  # A smaller mean square counts as 0.
_LEAST_SIGNAL = 0.5  # A player who is alone takes the slopes' variance to be at least this share of the noise's.
_WEAK_RIDGE = 0.5
_ROUNDING = 1e-11  # The noise's variance is at least this share of a player's sum of squared rewards.


class Knowledge(NamedTuple):
    """What the reviews keep. The team's entries are 0 until the first refit."""

    population: Population
    units: Floats  # (d + 2,) the team's unit for each entry of a row
    moments: Floats  # the team's variance and mean square of the rewards, and the variance of its noise
    guesses: Floats  # (player + 1, 3) the variances of the slopes, the intercept and the noise, as in `_FIRST_GUESS`

    def ranges(self) -> Ranges:
        return dict.fromkeys(("units", "moments", "guesses"), (0, np.finfo(float).max))


class Review(NamedTuple):
    """Some players' data and their posteriors if they are alone, in the units of the review."""

    players: Ints
    units: Floats  # (player, d + 2)
    sums: Floats  # divided by `noise`
    noise: Floats  # (player,)
    variances: Floats  # (player, slopes or intercept) of the prior
    alone: Gaussians
    logs: Floats  # (player,) the log-likelihoods

    def as_sums(self, posterior: Gaussians) -> Floats:
        """The sums, in the user's units, of a regression that has this posterior."""
        precision = sweep(posterior.covariances, posterior.means.shape[1])[0] * self.noise[:, None, None]
        sums = np.concatenate([precision, precision @ posterior.means[:, :, None]], axis=2)
        return np.ascontiguousarray(sums * (self.units[:, :-1, None] * self.units[:, None]))

    def weak_ridges(self) -> Floats:
        """The penalties, in the user's units, of a regression that shrinks the slopes by less than one pull would."""
        ridges = np.minimum(self.noise[:, None] / self.variances, (_WEAK_RIDGE, np.inf))
        return self.units[:, :-1] ** 2 * even(ridges, self.alone.means.shape[1])


def new_knowledge(n_players: int, dim: int) -> Knowledge:
    """The last row of each array by player stands for any newcomer."""
    guesses = np.tile(_FIRST_GUESS, (n_players + 1, 1))
    return Knowledge(new_population(n_players + 1, dim + 1), np.zeros(dim + 2), np.zeros(3), guesses)


def refit_team(
    known: Knowledge, players: Ints, sums: Floats, offered: Floats, rng: np.random.Generator
) -> tuple[Review, Weighed] | None:
    """Fit the population to these players, unless all rewards have been 0."""
    counts, population = sums[:, -2, -2], known.population
    count, total, squares = counts.sum(), sums[:, -2, -1].sum(), sums[:, -1, -1].sum()
    if not squares > _NOTHING:
        return None
    known.units[:], known.moments[:2] = _units(offered.sum(axis=0)), (_variance(count, total, squares), squares / count)
    review = review_alone(known, players, sums, offered)
    *slopes_and_intercept, noise = np.median(np.column_stack([review.variances, review.noise]), axis=0)
    evidence = refit(population, players, review.sums, review.logs, np.array(slopes_and_intercept), rng)
    own, gains = evidence[1].own, evidence[1].gains
    misses, used = _residuals(review.sums, own._replace(means=own.means + gains @ population.centres.means[-1]))
    weights, guessed = 1.0 - population.shares[players, ALONE], _GUESS_WEIGHTS[_NOISE]
    spare = weights @ np.maximum(counts - used, 0)
    known.moments[_NOISE] = (weights @ (misses * review.noise) + guessed * noise) / (spare + guessed)
    return review, evidence


def review_alone(known: Knowledge, players: Ints, sums: Floats, offered: Floats) -> Review:
    """Regress each player on its own data, and improve the variances of its prior and its noise (MacKay, 1992)."""
    units, dim = known.units[None] if known.units.all() else _units(offered), len(known.units) - 1
    counts, squares, scales = sums[:, -2, -2], sums[:, -1, -1], _scales(known, sums)
    guesses = known.guesses[players] * scales
    noise = guesses[:, _NOISE]
    if known.moments[_NOISE]:
        noise = _blend(noise, counts - dim, known.moments[_NOISE], _TEAM_NOISE_WEIGHT)
    noise = np.maximum(noise, _ROUNDING * np.maximum(squares, scales[:, _INTERCEPT]))
    variances = np.maximum(guesses[:, :_NOISE], noise[:, None] * (_LEAST_SIGNAL, 1e-6))
    diagonal = even(variances, dim)
    sums = sums * (1 / (units[:, :, None] * units[:, None])) * (1 / noise)[:, None, None]
    alone, logs = regress(sums, np.eye(dim) / diagonal[:, None], np.log(diagonal).sum(axis=1))
    misses, used = _residuals(sums, alone)
    found, sizes = 1 - np.diagonal(alone.covariances, axis1=1, axis2=2) / diagonal, np.square(alone.means)
    seen = np.column_stack([sizes[:, :-1].sum(axis=1), sizes[:, -1], misses * noise])
    weights = np.maximum(np.column_stack([found[:, :-1].sum(axis=1), found[:, -1], counts - used]), 0)
    known.guesses[players] = (seen / scales + _GUESS_WEIGHTS * _FIRST_GUESS) / (weights + _GUESS_WEIGHTS)
    return Review(players, units, sums, noise, variances, alone, logs)


def shared_posteriors(known: Knowledge, review: Review, evidence: Weighed | None = None) -> Gaussians:
    """The reviewed players' posteriors under the population's prior, once there is one."""
    population = known.population
    if not population.sizes.any():
        return review.alone
    return posteriors(population, review.players, evidence or population.weigh(review.sums), review.alone, review.logs)


def _residuals(sums: Floats, fitted: Gaussians) -> tuple[Floats, Floats]:
    """Each player's sum of squared residuals, and the degrees of freedom that its fit has used."""
    rows = np.column_stack([fitted.means, -np.ones(len(sums))])
    misses = np.einsum("pi,pi->p", rows, (sums @ rows[:, :, None])[:, :, 0])
    return np.maximum(misses, 0), np.einsum("pij,pij->p", sums[:, :-1, :-1], fitted.covariances)


def _scales(known: Knowledge, sums: Floats) -> Floats:
    """What each player's guesses are shares of. A large mean reward is put down to the intercept, not the slopes."""
    counts, squares = sums[:, -2, -2], sums[:, -1, -1]
    variance, power = _variance(counts, sums[:, -2, -1], squares), squares / np.maximum(counts, 1)
    if known.moments[0]:
        variance = _blend(variance, counts - 1, known.moments[0], _TEAM_SCALE_WEIGHT)
        power = _blend(power, counts, known.moments[1], _TEAM_SCALE_WEIGHT)
    return np.where(power[:, None] > _NOTHING, np.column_stack([np.minimum(power, 4 * variance), power, variance]), 1.0)


def _blend(own: Floats, own_weight: Floats, team: float, team_weight: float) -> Floats:
    own_weight = np.maximum(own_weight, 0)
    return (own * own_weight + team * team_weight) / (own_weight + team_weight)


def _variance(count: Floats, total: Floats, squares: Floats) -> Floats:
    """The rewards' variance. A fading part of their mean square stands in while there are few."""
    count = np.maximum(count, 1)
    return (np.maximum(squares - total**2 / count, 0) + squares / count**4) / np.maximum(count - 1, 1)


def _units(offered: Floats) -> Floats:
    """Units in which an arm's features have a length of about 1. A feature that has always been 0 takes the mean."""
    squares = offered[..., :-1] / np.maximum(offered[..., -1:], 1)
    usual = squares.mean(axis=-1, keepdims=True)
    squares = np.where(squares > _NOTHING, squares, np.where(usual > _NOTHING, usual, 1.0))
    return np.concatenate([np.sqrt(squares * squares.shape[-1]), np.ones((*squares.shape[:-1], 2))], axis=-1)
