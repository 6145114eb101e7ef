"""How the players' θ are spread: a mixture that is fitted by expectation–maximisation. See docs/contextual-agents.md.

Its *parts* are, in this order, some tight groups, one cloud that describes the whole team, and being alone. A player's
*shares* are its chances of belonging to each part.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from mtagents.contextual.evidence import Evidence, Gaussians, mix, sweep, weigh
from mtagents.contextual.spread import even, find_spikes, refit_variances
from mtagents.saving.snapshots import FINITE, Ranges
from mtkernel.arrays import Floats, Ints

Weighed: TypeAlias = tuple[Evidence, Evidence]  # the players' evidence within a group, and within the cloud

CLOUD, ALONE = -2, -1
_IN_GROUP, _IN_CLOUD, _IN_GROUP_NEXT = range(3)
_MOST_GROUPS = 25
_STEPS = 3  # of regrouping in one refit
_TIGHTNESS = 0.5  # A group's variances are at most this share of the cloud's.
_STRAY = 7.0  # a log-likelihood ratio
_SMALLEST = 1.5  # A group with fewer members is dissolved.
_FOUNDERS, _FOUNDING_WEIGHT = 3, 0.3  # the new groups of one refit, and the weight of each beside the cloud's


class Population(NamedTuple):
    """The fitted mixture. Its arrays are changed in place."""

    centres: Gaussians  # of the groups and then of the cloud, with their uncertainty
    variances: Floats  # (3, slopes or intercept) around a group's centre, the cloud's, and a group's at the next refit
    spikes: Floats  # what the cloud's covariance has beyond its variances
    shares: Floats  # (player, part) They are all 0 until a refit has seen the player's data.
    sizes: Floats  # (part,) the sums of the shares

    def ranges(self) -> Ranges:
        return {"variances": (0, FINITE[1]), "shares": (0, 1 + 1e-9), "sizes": (0, 2 * len(self.shares))}

    def diagonal(self, variances: Floats) -> Floats:
        """The covariance with these variances for the slopes and for the intercept."""
        return np.diag(even(variances, len(self.spikes)))

    def cloud(self) -> Floats:
        """The cloud's covariance."""
        return self.diagonal(self.variances[_IN_CLOUD]) + self.spikes

    def weigh(self, sums: Floats) -> Weighed:
        """The evidence that these sums give."""
        return weigh(sums, self.diagonal(self.variances[_IN_GROUP])), weigh(sums, self.cloud())


def new_population(n_players: int, dim: int) -> Population:
    """A mixture that has not been fitted. `dim` counts the intercept."""
    n_groups = min(math.isqrt(n_players) + 3, n_players // 4 + 1, _MOST_GROUPS)
    centres = Gaussians(np.zeros((n_groups + 1, dim)), np.zeros((n_groups + 1, dim, dim)))
    shares = np.zeros((n_players, n_groups + 2))
    return Population(centres, np.zeros((3, 2)), np.zeros((dim, dim)), shares, np.zeros(n_groups + 2))


def posteriors(
    population: Population, players: Ints, evidence: Weighed, alone: Gaussians, alone_logs: Floats
) -> Gaussians:
    """The mean and covariance of each player's posterior, over all parts."""
    shares, (in_group, in_cloud) = population.shares[players], evidence
    groups, cloud = (Gaussians(*(part[cut] for part in population.centres)) for cut in (slice(-1), slice(-1, None)))
    logs = _held_out(in_group, groups, shares[:, :CLOUD]), _held_out(in_cloud, cloud, _not_alone(shares)), alone_logs
    chances = _assign(np.column_stack(logs), shares, population.sizes)
    grouped = chances[:, :CLOUD].sum(axis=1, keepdims=True)
    within = in_group.posterior(groups, chances[:, :CLOUD] / grouped)
    parts = within, in_cloud.posterior(cloud, np.ones_like(grouped)), alone
    weights = np.column_stack([grouped, chances[:, CLOUD:]])[:, None]
    means, covariances = (np.stack(stack, axis=1) for stack in zip(*parts, strict=True))
    mean = weights @ means
    average = (weights @ covariances.reshape(len(players), 3, -1)).reshape(alone.covariances.shape)
    return Gaussians(mean[:, 0], average + ((means - mean).mT * weights) @ (means - mean))


def refit(
    population: Population, players: Ints, sums: Floats, alone_logs: Floats, broad: Floats, rng: np.random.Generator
) -> Weighed:
    """Improve the mixture on these players' sums. `broad` holds the variances of a typical player who is alone."""
    shares, variances, has_data = population.shares[players], population.variances, sums[:, -2, -2, None] > 0
    if not variances.all():
        variances[:] = np.outer((0.1, 0.5, 0.1), broad)
    shares[:, CLOUD] += has_data[:, 0] & ~shares.any(axis=1)
    in_cloud = weigh(sums, population.cloud())
    _expel_strays(population, shares, in_cloud, alone_logs)
    members = _not_alone(shares)
    in_cloud, cloud = _refit_cloud(population, sums, in_cloud, members + 1e-6, broad)
    others = np.column_stack([_held_out(in_cloud, cloud, members), alone_logs])
    widest = _TIGHTNESS * variances[_IN_CLOUD]
    variances[_IN_GROUP] = np.minimum(variances[_IN_GROUP_NEXT], widest)
    in_group = weigh(sums, population.diagonal(variances[_IN_GROUP]))
    _found_groups(shares, (in_group, in_cloud), cloud, others[:, :1], rng)
    prior = cloud.means[0], sweep(population.cloud() + cloud.covariances, len(population.spikes))[0][0]
    groups = _locate(in_group, shares[:, :CLOUD], *prior)
    for _ in range(_STEPS):
        logs = np.column_stack([_held_out(in_group, groups, shares[:, :CLOUD]), others])
        shares = has_data * _assign(logs, shares, shares.sum(axis=0))
        groups = _locate(in_group, shares[:, :CLOUD], *prior)
    grouped, excess = shares[:, :CLOUD].sum(axis=1), _excess(in_group, groups, shares[:, :CLOUD]).diagonal()
    variances[_IN_GROUP_NEXT] = refit_variances(variances[_IN_GROUP], in_group, grouped, excess, widest)
    for stored, first, last in zip(population.centres, groups, cloud, strict=True):
        stored[:-1], stored[-1:] = first, last
    population.shares[players], population.sizes[:] = shares, shares.sum(axis=0)
    return in_group, in_cloud


def _expel_strays(population: Population, shares: Floats, evidence: Evidence, alone_logs: Floats) -> None:
    """A player whose new data the old cloud cannot explain starts alone, or it would drag the centres after it."""
    if population.sizes.any():
        cloud = Gaussians(*(part[-1:] for part in population.centres))
        is_stray = alone_logs - _held_out(evidence, cloud, np.zeros((len(shares), 1)))[:, 0] > _STRAY
        # Where most of a group strays together, it is the cloud that must change.
        is_astray = is_stray @ shares[:, :CLOUD] > np.maximum(0.5 * population.sizes[:CLOUD], _SMALLEST)
        is_stray &= shares[:, :CLOUD] @ is_astray < 0.5
        shares[is_stray], shares[is_stray, ALONE] = 0.0, 1.0


def _refit_cloud(
    population: Population, sums: Floats, evidence: Evidence, members: Floats, broad: Floats
) -> tuple[Evidence, Gaussians]:
    """Improve the cloud's covariance. Returns the evidence under the new one, and the cloud's centre."""
    variances, spikes, weights = population.variances[_IN_CLOUD], population.spikes, members[:, 0]
    prior = np.zeros(len(spikes)), population.diagonal(1 / broad)
    excess = _excess(evidence, _locate(evidence, members, *prior), members)
    # Players with little data count as less than one player each.
    traces = weights * np.trace(evidence.information, axis1=1, axis2=2)
    count, before = 1 / np.square(traces / traces.sum()).sum(), spikes.copy()
    information = mix(weights, evidence.information) / count
    spikes[:] = find_spikes(spikes, variances.min(), information, excess / count, count) if count > 3 else 0.0
    excess -= count * information @ (spikes - before) @ information
    variances[:] = refit_variances(variances, evidence, weights, excess.diagonal(), 2 * broad)
    evidence = weigh(sums, population.cloud())
    return evidence, _locate(evidence, members, *prior)


def _found_groups(
    shares: Floats, evidence: Weighed, cloud: Gaussians, cloud_logs: Floats, rng: np.random.Generator
) -> None:
    """Start new groups around players who have none, in the places of groups that have died out."""
    places, (in_group, in_cloud) = np.flatnonzero(shares[:, :CLOUD].sum(axis=0) < _SMALLEST), evidence
    shares[:, CLOUD] += shares[:, places].sum(axis=1)
    shares[:, places] = 0.0
    free, places = shares[:, CLOUD:].sum(axis=1), places[: min(_FOUNDERS, len(shares))]
    if len(places):
        founders = np.argsort(rng.exponential(size=len(free)) / (free + 0.01))[: len(places)]
        means = in_cloud.own.means[founders] + in_cloud.gains[founders] @ cloud.means[0]
        logs = in_group.logs_at(means, in_group.gradients(means)) + math.log(_FOUNDING_WEIGHT)
        chances = _normalised(np.column_stack([logs, cloud_logs]))
        shares[:, places] = free[:, None] * chances[:, :-1]
        shares[:, CLOUD:] *= chances[:, -1:]


def _locate(evidence: Evidence, shares: Floats, mean: Floats, precision: Floats) -> Gaussians:
    """The posterior of each centre from its members, under a prior with this mean and precision."""
    covariances = sweep(mix(shares.T, evidence.information) + precision, len(mean))[0].copy()
    return Gaussians((covariances @ (shares.T @ evidence.slopes + precision @ mean)[:, :, None])[:, :, 0], covariances)


def _held_out(evidence: Evidence, centres: Gaussians, shares: Floats) -> Floats:
    """Each player's log-likelihood at each centre, to first order as if the centre had been fitted without it."""
    gradients = evidence.gradients(centres.means)
    doubt = evidence.information.reshape(len(shares), -1) @ centres.covariances.reshape(len(centres.means), -1).T
    leverage = np.einsum("kpi,kpi->pk", gradients @ centres.covariances, gradients)
    leverage /= 1 + np.abs(doubt) * (shares < 0.5)  # An uncertain centre cannot come closer than all the way.
    return evidence.logs_at(centres.means, gradients) - 0.5 * doubt + (0.5 - shares) * leverage


def _excess(evidence: Evidence, centres: Gaussians, shares: Floats) -> Floats:
    """By how much the scatter exceeds the information, less the part of that which fitting the centres has used."""
    gradients = evidence.gradients(centres.means).reshape(shares.size, -1)
    kept = shares * (1 - shares / np.maximum(shares.sum(axis=0), 1.0))
    return (gradients.T * shares.T.ravel()) @ gradients - mix(kept.sum(axis=1), evidence.information)


def _assign(logs: Floats, shares: Floats, sizes: Floats) -> Floats:
    """Each player's new shares. A part weighs as much as its other members, and the last two as one more."""
    peers = np.maximum(sizes - shares, 1e-200)
    peers[:, CLOUD:] += sizes[:ALONE].sum() > _SMALLEST, 1.0
    return _normalised(logs + np.log(peers))


def _normalised(logs: Floats) -> Floats:
    """No chance comes out as 0, or so small that arithmetic on it is slow."""
    chances = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -100.0))
    return chances / chances.sum(axis=1, keepdims=True)


def _not_alone(shares: Floats) -> Floats:
    """The cloud describes all players who are not alone, those of the groups too."""
    return shares[:, :ALONE].sum(axis=1, keepdims=True)
