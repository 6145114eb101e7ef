"""What a log supports: a posterior over the true means of its pairs.

A pair's mean is Beta-distributed around a centre whose logit is an arm's effect plus a player's. Both kinds of effect
are normal. Three things are unknown: the spreads of the two effects, and the `interaction`, which is the Beta's
variance as a share of the largest possible. They are integrated over grids, and the effects by Laplace's method.

- The case that no player has better and worse arms has a probability of its own, so that noise alone makes next to no
  regret.
- One pair in fifty is an outlier with a wider Beta, so that the player who differs is not pulled towards the rest.
- Rewards that vary less than those of 0 and 1 count as more trials, by their quasi-likelihood dispersion.
"""

from collections import Counter
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit, logit, softmax

from mtkernel.arrays import Floats

_NEXT_TO_NOTHING = 1e-3  # times the lowest value of a grid
_MOST_INTERACTION, _MOST_SPREAD, _MOST_LOGIT = 0.9, 3.0, 25.0
_POOLED_EVENTS = 5.0
_NO_INTERACTION, _ALIKE = 0.5, 3.0  # These prior weights stand against 1 for an interaction.
_OUTLIERS, _OUTLIER_VARIANCE = 0.02, 25.0
_NO_SQUARES, _LEAST_DISPERSION = 1e-12, 1e-4
_ADDITIVE_SHARE = 1 / 16  # In draws, no interaction has the prior of this share of the least one.
_COARSE, _FINE = 8, 10
_DISPERSIONS, _ENOUGH_REPEATS = 4, 100  # With fewer repeated rewards, the dispersion takes several values.


class Effects(NamedTuple):
    """The players' or the arms' effects on the logit scale, before they are shrunk."""

    estimates: Floats
    variances: Floats
    spreads: Floats  # a grid, whose first value is next to nothing

    def given_spreads(self) -> tuple[Floats, Floats, Floats]:
        """For each spread: the log of its prior times its evidence, and the mean effect with its variance."""
        weights = 1 / (self.spreads[:, None] ** 2 + self.variances)
        variance = 1 / weights.sum(axis=1)
        centre = weights @ self.estimates * variance
        misfit = (weights * (self.estimates - centre[:, None]) ** 2 - np.log(weights * self.variances)).sum(axis=1)
        return (np.log(variance) - misfit) / 2 - np.log(len(self.spreads)), centre, variance

    def shrunk(self) -> tuple[Floats, float]:
        """The posterior means, and what integrating the effects out adds to the log-likelihood at those."""
        evidence, centre, _ = self.given_spreads()
        shrinkage = self.variances / (self.spreads[:, None] ** 2 + self.variances)
        shift = softmax(evidence) @ (shrinkage * (centre[:, None] - self.estimates))
        return self.estimates + shift, np.logaddexp.reduce(evidence) + (shift**2 / self.variances).sum() / 2

    def draw(self, rng: np.random.Generator) -> Floats:
        """Effects from their posterior, under a flat prior for their spread."""
        evidence, centres, variances = self.given_spreads()
        pick = rng.choice(len(evidence), p=softmax(evidence + np.log(self.spreads)))
        centre = rng.normal(centres[pick], variances[pick] ** 0.5)
        reliability = self.spreads[pick] ** 2 / (self.spreads[pick] ** 2 + self.variances)
        return rng.normal(centre + reliability * (self.estimates - centre), np.sqrt(reliability * self.variances))


class Fit(NamedTuple):
    """The model at one dispersion and one interaction."""

    dispersion: float
    interaction: float
    evidence: float  # its logarithm, up to a constant of the dispersion
    players: Effects
    arms: Effects
    arms_alike: bool = False

    def with_arms_alike(self) -> "Fit":
        """The same, given that the arms' spread is next to nothing."""
        arms = self.arms._replace(spreads=self.arms.spreads[:1])
        new, old = (np.logaddexp.reduce(effects.given_spreads()[0]) for effects in (arms, self.arms))
        return self._replace(arms=arms, evidence=self.evidence + new - old, arms_alike=True)


class Posterior:
    """The posterior, from tables by player and arm.

    Args:
        sizes: The number of rewards.
        averages: Their average.
        squares: Their summed squared deviations from it.
        repeats: The degrees of freedom of those squares.
        is_binary: Whether all rewards are 0 or 1.

    Attributes:
        arms_alike: The probability that no player has better and worse arms. Before any data, it is two thirds.
    """

    def __init__(self, sizes: Floats, averages: Floats, squares: Floats, repeats: Floats, is_binary: bool) -> None:
        self.sizes, self.averages, self.squares = sizes, averages, squares
        # Rewards of 0 and 1 with the same means would have these squares.
        self.most_squares = repeats * averages * (1 - averages) + squares * (1 - repeats / sizes.clip(1e-300))
        dispersions = Counter([1.0] if is_binary else self._dispersions(repeats.sum()))
        grids = [self._fits(dispersion) for dispersion in dispersions]
        fits = [fit for own, _ in grids for fit in own]
        # The dispersions are equally likely given that the arms differ, which all fits but the last of each say.
        weights = np.concatenate(
            [
                count * own / max(own[:-1].sum(), 1e-4)
                for count, (_, own) in zip(dispersions.values(), grids, strict=True)
            ]
        )
        weights /= weights.sum()
        self.arms_alike = float(weights @ [fit.arms_alike for fit in fits])
        is_kept = weights > 1e-6 * (1 - self.arms_alike)
        self.fits, self.weights = list(compress(fits, is_kept)), weights[is_kept]

    def draw(self, rng: np.random.Generator, arms_differ: bool = False) -> Floats:
        """A table of means, with a row a player and a column an arm. `arms_differ` rules out that they are alike."""
        weights = self.weights * [not (arms_differ and fit.arms_alike) for fit in self.fits]
        fit = self.fits[rng.choice(len(self.fits), p=weights / weights.sum())]
        players, trials = fit.players.draw(rng), self._trials(fit.dispersion)
        centres = _centres(players[:, None] - players.mean() + fit.arms.draw(rng))
        seen, outlier_chances = trials > 0, np.full(trials.shape, _OUTLIERS)
        strengths, (usual, outlier) = _mixture(fit.interaction, centres[seen], trials[seen], self.averages[seen])
        outlier_chances[seen] = expit(outlier - usual)
        prior = np.where(rng.random(trials.shape) < outlier_chances, strengths[1], strengths[0])
        return rng.beta(prior * centres + trials * self.averages, prior * (1 - centres) + trials * (1 - self.averages))

    def noise(self) -> Floats:
        """The variance of each pair's average, which is infinite where it has no row."""
        level = np.average(self.averages, weights=self.sizes).clip(1e-9, 1 - 1e-9)
        with np.errstate(divide="ignore"):
            return max(fit.dispersion for fit in self.fits) * level * (1 - level) / self.sizes

    def _trials(self, dispersion: float) -> Floats:
        """What each pair's rewards are worth in rewards of 0 and 1. With many, a pair has its own dispersion."""
        most = self.most_squares * (self.squares.sum() > _NO_SQUARES)
        return self.sizes * (most + _POOLED_EVENTS) / (self.squares + _POOLED_EVENTS * dispersion)

    def _dispersions(self, repeats: float) -> list[float]:
        """Equally likely values of the rewards' variance, as a share of that of 0/1 rewards with the same mean.

        Repeated rewards of a pair show it. Without them, noise cannot be told from a player's own taste: it is any
        part of what the players' and the arms' effects leave unexplained, and all of that with probability one half.
        """
        if self.squares.sum() <= _NO_SQUARES:
            repeats = 0  # Equal rewards may be a rate with its count, or rows that were exported twice.
        shown = self.squares.sum() / self.most_squares.sum() if repeats else 1.0
        if repeats >= _ENOUGH_REPEATS:
            return [min(shown, 1.0)]
        unexplained, freedom = _unexplained(self.sizes, self.averages)
        grid, totals = np.geomspace(_LEAST_DISPERSION, 1, 400), unexplained * np.geomspace(0.1, 100, 400)
        shares = grid[:-1, None] / totals
        below = np.where(shares < 1, shares / 2, 1.0) @ softmax(_variance_evidence(totals, unexplained, freedom))
        prior = np.diff(below, prepend=0.0, append=1.0).clip(1e-300)
        weights = softmax(np.log(prior) + _variance_evidence(grid, shown, repeats))
        return grid[weights.cumsum().searchsorted((np.arange(_DISPERSIONS) + 0.5) / _DISPERSIONS)].tolist()

    def _fits(self, dispersion: float) -> tuple[list[Fit], Floats]:
        """A grid of interactions that closes in on the likely ones, and their probabilities."""
        pairs = _Pairs(self._trials(dispersion), self.averages, dispersion)
        # The least interaction that matters is half of what this much data can detect.
        least = min(0.5 * len(pairs.trials) ** 0.5 / pairs.trials.sum(), 0.1)
        grid = np.geomspace(_MOST_INTERACTION, least, _COARSE)
        for attempt in range(3):
            fits = [pairs.fit(interaction) for interaction in grid]
            evidence = np.array([fit.evidence for fit in fits])
            likely = np.flatnonzero(evidence > evidence.max() - 8)
            share = np.log(grid[0] / grid[-1]) / np.log(_MOST_INTERACTION / least) / len(grid)
            if attempt and len(likely) > 3:
                break
            grid = np.geomspace(grid[max(likely[0] - 1, 0)], grid[min(likely[-1] + 1, len(grid) - 1)], _FINE)
        priors = [*np.full(len(fits), share), _NO_INTERACTION, _ALIKE]
        fits += [additive := pairs.fit(least * _NEXT_TO_NOTHING), additive.with_arms_alike()]
        weights = softmax(np.log(priors) + [fit.evidence for fit in fits])
        # A log-uniform prior suits the test of whether the arms differ, but would shrink the differences too far.
        # Given that they differ, the prior is flat in the standard deviation.
        tilted = weights[:-1] * np.sqrt([max(fit.interaction, least * _ADDITIVE_SHARE) for fit in fits[:-1]])
        return fits, np.append(tilted * weights[:-1].sum() / (tilted.sum() or 1), weights[-1])


class _Pairs:
    """The pairs that have rows. Each fit starts from the effects of the one before."""

    def __init__(self, trials: Floats, averages: Floats, dispersion: float) -> None:
        self.owners, self.dispersion = np.nonzero(trials), dispersion  # each pair's player, and its arm
        self.trials, self.averages = trials[self.owners], averages[self.owners]
        arms = ((trials * averages).sum(axis=0) + 0.5) / (trials.sum(axis=0) + 1)
        self.effects = [np.zeros(len(trials)), logit(arms)]
        least = min(1 / np.sqrt(trials.sum(axis=0) @ (arms * (1 - arms))), 0.3)
        self.spreads = np.append(least * _NEXT_TO_NOTHING, np.geomspace(least, _MOST_SPREAD, 32))

    def fit(self, interaction: float) -> Fit:
        # The interaction is a second source of noise, so a pair's rows say less about the effects than their number.
        trials = self.trials / (1 - interaction + interaction * self.trials)
        for _ in range(20):
            before = np.concatenate(self.effects)
            (players, player_term), (arms, arm_term) = self._step(0, trials), self._step(1, trials)
            errors = np.sqrt(np.concatenate([players.variances, arms.variances]))
            if (abs(np.concatenate(self.effects) - before) < 0.1 * np.minimum(errors, 1)).all():
                break
        likelihood = np.logaddexp(*_mixture(interaction, self._centres(), self.trials, self.averages)[1]).sum()
        # Both kinds of effect have integrated the common level out, which must count only once.
        level_term = np.log((1 / arms.variances).sum()) / 2
        return Fit(self.dispersion, interaction, likelihood + player_term + arm_term + level_term, players, arms)

    def _step(self, axis: int, trials: Floats) -> tuple[Effects, float]:
        """A damped Newton step for the players' effects (axis 0) or the arms'."""
        owners, centres, old = self.owners[axis], self._centres(), self.effects[axis]
        variances = 1 / np.bincount(owners, trials * centres * (1 - centres))
        effects = Effects(
            old + variances * np.bincount(owners, trials * (self.averages - centres)), variances, self.spreads
        )
        new, term = effects.shrunk()
        self.effects[axis] = old + (new - old).clip(-1, 1)
        self.effects[0] -= self.effects[0].mean()
        return effects, term

    def _centres(self) -> Floats:
        return _centres(self.effects[0][self.owners[0]] + self.effects[1][self.owners[1]])


def _mixture(interaction: float, centres: Floats, trials: Floats, averages: Floats) -> tuple[Floats, list[Floats]]:
    """For a usual pair and an outlier: the Beta's strength in trials, and the log of its share times its likelihood."""
    strengths = (1 / interaction - 1) / np.array([1, _OUTLIER_VARIANCE])
    successes, failures, terms = trials * averages, trials * (1 - averages), []
    for strength, share in zip(strengths, (1 - _OUTLIERS, _OUTLIERS), strict=True):
        a, b = strength * centres, strength * (1 - centres)
        terms.append(np.log(share) + betaln(a + successes, b + failures) - betaln(a, b))
    return strengths, terms


def _variance_evidence(variances: Floats, estimate: float, freedom: float) -> Floats:
    """The log-likelihood of some variances, given a normal sample's."""
    return -freedom / 2 * (np.log(variances) + estimate / variances)


def _unexplained(sizes: Floats, averages: Floats) -> tuple[float, int]:
    """The dispersion of the pairs' averages around the players' and arms' effects, and its degrees of freedom."""
    owners = np.nonzero(sizes)
    weights, fitted = sizes[owners], np.full(len(owners[0]), np.average(averages, weights=sizes))
    # With about one rating a player, the players' effects would leave nothing to measure, so they are left out.
    axes = (1, 0) if len(weights) - sum(sizes.shape) >= 2 else (1,)
    freedom = len(weights) - 1 - sum(sizes.shape[axis] - 1 for axis in axes)
    if freedom < 3 or np.ptp(averages[owners]) == 0:
        return 1.0, _ENOUGH_REPEATS  # Nothing shows the noise, so it is taken to be the largest possible.
    for own in (owners[axis] for _ in range(20) for axis in axes):
        fitted += (np.bincount(own, weights * (averages[owners] - fitted)) / np.bincount(own, weights))[own]
    variance = weights @ (averages[owners] - fitted) ** 2 / freedom
    return max(variance / np.mean(fitted * (1 - fitted)).clip(variance / 1e3 + _NO_SQUARES), _LEAST_DISPERSION), freedom


def _centres(logits: Floats) -> Floats:
    return expit(logits.clip(-_MOST_LOGIT, _MOST_LOGIT))
