"""A prior for each player from the others' data: a mixture of groups, fitted by collapsed Gibbs sampling.

A player leaves its group, weighs every group by how well it predicts the player's own data, and joins one at random
by those weights. Between leaving and joining, the groups hold only the other players' data, so nothing is counted
twice. A player's data is two rows with an entry a cell: its `pulls`, and the sum `earned` of values in [0, 1].
"""

import math
from typing import NamedTuple

import numpy as np

from mtagents.core.divergence import entropy, shortfall
from mtagents.saving.snapshots import COUNT, Ranges
from mtagents.sharing.groups import Groups, add_data, new_groups, prior_dispersion
from mtagents.sharing.similarity import DISPERSIONS, normalise, pool_dispersions, worth
from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import kernel
from mtkernel.random import uniform
from mtkernel.scans import first_largest

ALONE = 0  # This group stays empty. It stands for a player who is like no other.
_MOST_GROUPS = 16
_EMPTY_SIZE = 0.1  # A group's prior weight is its size plus this.
_NEGLIGIBLE = 1e-4  # A group with a smaller chance does not enter a posterior.
_LEAST_NOISE = 0.02
_TINY = 1e-200


class Population(NamedTuple):
    """The groups, who is in which, and how far their members differ."""

    groups: Groups
    membership: Ints  # (player,)
    favourites: Ints  # (group,) the cell with the largest mean, as of the group's latest arrival
    counts: Floats  # (player, cell) what the player has added to its group
    earned: Floats
    dispersions: Floats  # (cell,) between the members of a group
    noise: Floats  # (1,) the rewards' variance as a share of that of coins with the same means
    evidence: Floats  # (cell + 1, level) scratch
    chances: Floats  # (group,) the result of `weigh_groups`
    factors: Floats  # (group,) scratch
    backup: Floats  # (2, cell) scratch

    def unsaved(self) -> tuple[str, ...]:
        return "evidence", "chances", "factors", "backup"

    def ranges(self) -> Ranges:
        return {
            "membership": (0, len(self.chances) - 1),
            "favourites": (0, len(self.dispersions) - 1),
            "counts": COUNT,
            "earned": COUNT,
            "dispersions": (0, 1),
            "noise": (_LEAST_NOISE, 1),
        }


def new_population(n_players: int, n_cells: int, share: bool = True) -> Population:
    """Room for √players groups, up to 16. Without sharing there is none, and every prior stays Beta(½, ½)."""
    n_groups = 1 + (min(math.ceil(math.sqrt(n_players)), _MOST_GROUPS) if share and n_players > 1 else 0)
    return Population(
        groups=new_groups(n_groups, n_cells),
        membership=np.zeros(n_players, np.int64),
        favourites=np.zeros(n_groups, np.int64),
        counts=np.zeros((n_players, n_cells)),
        earned=np.zeros((n_players, n_cells)),
        dispersions=np.full(n_cells, DISPERSIONS.mean()),
        noise=np.ones(1),
        evidence=np.zeros((n_cells + 1, len(DISPERSIONS))),
        chances=np.zeros(n_groups),
        factors=np.zeros(n_groups),
        backup=np.zeros((2, n_cells)),
    )


@kernel
def leave(population: Population, player: int) -> None:
    """Take a player's data out of its group."""
    groups, group = population.groups, population.membership[player]
    if group != ALONE:
        groups.sizes[group] = max(groups.sizes[group] - 1.0, 0.0)
        for cell in range(len(population.dispersions)):
            if population.counts[player, cell] > 0.0:
                population.backup[0, cell] = groups.counts[group, cell]
                population.backup[1, cell] = groups.earned[group, cell]
                add_data(groups, group, cell, -population.counts[player, cell], -population.earned[player, cell])


@kernel
def come_back(population: Population, player: int) -> None:
    """Undo `leave` to the last bit. Adding the data again would leave a trace of the visit in the rounding."""
    groups, group = population.groups, population.membership[player]
    if group != ALONE:
        groups.sizes[group] += 1.0
        for cell in range(len(population.dispersions)):
            if population.counts[player, cell] > 0.0:
                groups.counts[group, cell] = groups.earned[group, cell] = 0.0
                add_data(groups, group, cell, population.backup[0, cell], population.backup[1, cell])


@kernel
def weigh_groups(population: Population, pulls: Floats, earned: Floats) -> None:
    """Write into `population.chances` the chance that a player who has left belongs to each group.

    A cell's likelihood is √s exp(−s n kl(average, group mean)), where the n pulls count at the share s that the
    prior's dispersion leaves them. That is exact for one pull, and close to the beta-binomial for more.
    """
    groups, chances, factors = population.groups, population.chances, population.factors
    for group in range(len(chances)):
        chances[group], factors[group] = 0.0, (groups.sizes[group] + _EMPTY_SIZE) ** 2
    for cell in range(len(pulls)):
        count, total, dispersion = pulls[cell], earned[cell], population.dispersions[cell]
        if count > 0.0:
            surprise = count * entropy(total / count)
            for group in range(len(chances)):
                share = 1.0 / (1.0 + (count - 1.0) * prior_dispersion(groups, group, cell, dispersion))
                fit = total * groups.log_odds[group, cell] + count * groups.log_misses[group, cell]
                chances[group] += share * (surprise + fit)
                factors[group] *= share
            # Products spare a logarithm for each cell. No group's product is smaller than that of ALONE by much.
            if factors[ALONE] < _TINY:
                _take_logs(chances, factors)
    _take_logs(chances, factors)
    normalise(chances)


@kernel
def _take_logs(chances: Floats, factors: Floats) -> None:
    for group in range(len(chances)):
        chances[group] += 0.5 * math.log(factors[group])
        factors[group] = 1.0


@kernel
def predict(population: Population, pulls: Floats, earned: Floats, means: Floats, counts: Floats) -> None:
    """After `weigh_groups`, write the mean and pseudo-count of a Beta with the moments of each cell's posterior."""
    groups, total = population.groups, 0.0
    for cell in range(len(pulls)):
        means[cell] = counts[cell] = 0.0
    for group in range(len(groups.sizes)):
        chance = population.chances[group]
        if chance > _NEGLIGIBLE:
            total += chance
            for cell in range(len(pulls)):
                dispersion = prior_dispersion(groups, group, cell, population.dispersions[cell])
                weight = 1.0 - dispersion + dispersion * pulls[cell]
                total_earned = (1.0 - dispersion) * groups.means[group, cell] + dispersion * earned[cell]
                scale = chance / (weight * (weight + dispersion))
                means[cell] += scale * total_earned * (weight + dispersion)
                # For μ drawn from a Beta with pseudo-count c, E μ(1 − μ) is mean × (1 − mean) × c / (c + 1).
                counts[cell] += scale * total_earned * (weight - total_earned)
    for cell in range(len(pulls)):
        mean, product = means[cell] / total, counts[cell] / total
        means[cell], counts[cell] = min(mean, 1.0), max(product / max(mean * (1.0 - mean) - product, _TINY), 1.0)


@kernel
def allow_for_other_groups(
    population: Population, pulls: Floats, earned: Floats, means: Floats, counts: Floats
) -> None:
    """After `predict`, widen the posterior of each cell that would be the best if the player were in another group.

    One Beta hides such a second peak. The evidence against the cell is cut to half of −ln(that group's chance), so
    its index is at most that logarithm.
    """
    groups, best = population.groups, means[first_largest(means)]
    for group in range(len(groups.sizes)):
        cell, chance = population.favourites[group], population.chances[group]
        dispersion = prior_dispersion(groups, group, cell, population.dispersions[cell])
        lead = (1.0 - dispersion) * (groups.means[group, cell] - best) + dispersion * (
            earned[cell] - best * pulls[cell]
        )
        if lead > 0.0 and chance > 0.0 and groups.sizes[group] > 0.0 and best < 1.0:
            allowed, divergence = -0.5 * math.log(chance), shortfall(means[cell], best)
            if counts[cell] * divergence > allowed:
                counts[cell] = max(allowed / divergence, 1.0)


@kernel
def draw_group(population: Population, stream: Streams) -> int:
    """After `weigh_groups`, draw a group by its chance."""
    level, group = uniform(stream, 0), 0
    for passed in range(len(population.chances) - 1):
        level -= population.chances[passed]
        group += level >= 0.0
    return group


@kernel
def join(population: Population, player: int, group: int, pulls: Floats, earned: Floats) -> None:
    """Put the data of a player who has left into a group."""
    population.membership[player] = group
    if group != ALONE:
        population.groups.sizes[group] += 1.0
        for cell in range(len(pulls)):
            if pulls[cell] > 0.0:
                count = population.counts[player, cell] = worth(pulls[cell], population.dispersions[cell])
                population.earned[player, cell] = count * earned[cell] / pulls[cell]
                add_data(population.groups, group, cell, count, population.earned[player, cell])
        population.favourites[group] = first_largest(population.groups.means[group])


@kernel
def measure_noise(population: Population, pulls: Floats, earned: Floats, rounds: Floats, softness: float) -> None:
    """Before `regroup`, learn how noisy rewards between 0 and 1 are. `softness` is the sum of reward × (1 − reward).

    Less noise makes a player's own data worth more beside the others', so dispersions are measured against it.
    """
    coins = 0.0
    for player in range(len(rounds) * (softness > 0.0)):
        for cell in range(pulls.shape[1] * (rounds[player] > 0.0)):
            coins += earned[player, cell] * (1.0 - earned[player, cell] / max(pulls[player, cell], 1.0))
    population.noise[0] = max(1.0 - softness / coins, _LEAST_NOISE) if coins > 0.0 else 1.0


@kernel
def regroup(population: Population, pulls: Floats, earned: Floats, players: Ints, stream: Streams, learn: bool) -> None:
    """Regroup these players. With `learn`, they are all who have data, and the dispersions are learned from them."""
    for cell in range(len(population.dispersions) * learn):
        for level in range(len(DISPERSIONS)):
            population.evidence[cell, level] = 0.0
    for player in players:
        leave(population, player)
        weigh_groups(population, pulls[player], earned[player])
        group = draw_group(population, stream)
        if learn:
            _score_dispersions(population, group, pulls[player], earned[player])
        join(population, player, group, pulls[player], earned[player])
    if learn:
        pool_dispersions(population.evidence, population.dispersions)


@kernel
def _score_dispersions(population: Population, group: int, pulls: Floats, earned: Floats) -> None:
    """The likelihood is a normal one, so that a single member far from its group widens that cell's prior for all."""
    groups = population.groups
    for cell in range(len(pulls)):
        if pulls[cell] > 1.0 and group != ALONE:
            mean = groups.means[group, cell]
            square = (earned[cell] - mean * pulls[cell]) ** 2 / (
                population.noise[0] * pulls[cell] * mean * (1.0 - mean)
            )
            for level in range(len(DISPERSIONS)):
                inflation = 1.0 + (pulls[cell] - 1.0) * prior_dispersion(groups, group, cell, DISPERSIONS[level])
                population.evidence[cell, level] -= 0.5 * (square / inflation + math.log(inflation))


@kernel
def typical_peers(population: Population, n_seen: float) -> float:
    """The average size of a group, less one, among this many players with data. Each one in ALONE is a group."""
    n_groups = n_seen
    for size in population.groups.sizes:
        n_groups -= max(size - 1.0, 0.0)
    return max(n_seen / max(n_groups, 1.0) - 1.0, 0.0)
