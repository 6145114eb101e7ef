"""Describes a fitted population to the user."""

from itertools import combinations

import numpy as np

from mtagents.bandit.hier_ts.constants import DISTINCT
from mtagents.bandit.hier_ts.population import ALONE, Population
from mtagents.sharing.similarity import DISPERSIONS, Similarity
from mtkernel.arrays import Floats, Ints


def summarise(population: Population, n: Floats) -> Similarity:
    """The spread in each arm, and each player's trust and group."""
    has_data, spread = n.any(axis=1), _spread(population)
    labels = _merge(population, spread)[population.membership]
    alone = population.membership == ALONE
    labels[alone] = len(population.chances) + np.flatnonzero(alone)
    _, places, sizes = np.unique(labels[has_data], return_inverse=True, return_counts=True)
    groups, peers = np.full(len(n), -1), np.zeros(len(n))
    groups[has_data], peers[has_data] = np.argsort(-sizes, kind="stable").argsort()[places], sizes[places] - 1
    closeness = (n @ (1 - population.dispersions / DISPERSIONS[0])).clip(0) / n.sum(axis=1).clip(1)
    return Similarity(spread, closeness * peers / (peers + 1), groups)


def _spread(population: Population) -> Floats:
    """From the variance within the groups, and that between their means less what chance explains."""
    groups = population.groups
    shares = (groups.sizes + 1e-9) / (groups.sizes + 1e-9).sum()
    variances = groups.means * (1 - groups.means) * population.noise
    chance = (shares * (1 - shares)) @ (variances * groups.variances)
    between = shares @ (groups.means - shares @ groups.means) ** 2 - chance
    return np.sqrt(between.clip(0) + shares @ variances * population.dispersions)


def _merge(population: Population, spread: Floats) -> Ints:
    """A label for each group. Sampling can keep one group in several pieces, which predict nearly alike."""
    counts, totals = population.groups.counts + 1e-9, population.groups.totals.copy()

    def distance(pair: list[int]) -> float:
        mean = (totals[pair].sum(axis=0) + 0.5) / (counts[pair].sum(axis=0) + 1)
        chance = mean * (1 - mean) * population.noise * (1 / counts[pair] + population.dispersions).sum(axis=0)
        # A difference is not worth showing if it is small beside that between any two players.
        return float(np.mean(np.diff(totals[pair] / counts[pair], axis=0) ** 2 / (chance + 0.1 * spread**2)))

    labels = np.arange(len(counts))
    while len(left := np.unique(labels[population.groups.sizes > 0])) > 1:
        first, second = closest = min(map(list, combinations(left, 2)), key=distance)
        if distance(closest) > DISTINCT:
            break
        counts[first] += counts[second]
        totals[first] += totals[second]
        labels[labels == second] = first
    return labels
