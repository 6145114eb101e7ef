"""Learns how far each player lies from the others, and in which pairs it is an exception to them."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.mdp.experience import NO_EDGE, Experience
from mtagents.saving.snapshots import COUNT, Ranges
from mtagents.sharing.similarity import DISPERSIONS, pool_dispersions, prior_strength
from mtkernel.arrays import Flags, Floats
from mtkernel.jit import kernel

REWARDS, TRANSITIONS = range(2)
_LOG_ODDS = math.log(0.01)  # the prior odds that a player's pair is unlike the others'
_FLAT = 2.0  # the pseudo-count of a flat prior


class Population(NamedTuple):
    """The pool is everyone's experience, less the pairs in which a player is an exception."""

    exceptions: Flags  # (player, pair)
    visits: Floats  # (pair,) of the pool
    earned: Floats
    crossings: Floats  # (edge,)
    dispersions: Floats  # (rewards or transitions, player)
    medians: Floats  # (rewards or transitions,) of the players' dispersions
    evidence: Floats  # (player + 1, level) scratch

    def unsaved(self) -> tuple[str, ...]:
        return ("evidence",)

    def optional(self) -> tuple[str, ...]:
        return ("medians",)

    def ranges(self) -> Ranges:
        return {"visits": COUNT, "crossings": COUNT, "dispersions": (0, 0.5), "medians": (0, 0.5)}


def new_population(experience: Experience) -> Population:
    """The population of players who have seen nothing yet."""
    n_players, n_pairs = len(experience.policy), len(experience.first_edge)
    return Population(
        exceptions=np.zeros((n_players, n_pairs), np.bool_),
        visits=np.zeros(n_pairs),
        earned=np.zeros(n_pairs),
        crossings=np.zeros(len(experience.successors)),
        dispersions=np.full((2, n_players), DISPERSIONS.mean()),
        medians=np.full(2, DISPERSIONS.mean()),
        evidence=np.zeros((n_players + 1, len(DISPERSIONS))),
    )


@kernel
def shared_weight(others: float, dispersion: float) -> float:
    """The weight of one of the others' visits beside one's own. It is 0 at the dispersion of unrelated players."""
    return max(prior_strength(others + _FLAT, dispersion) - _FLAT, 0.0) / max(others, 1.0)


@kernel
def pool_visit(
    population: Population, experience: Experience, player: int, pair: int, reward: float, following: int
) -> None:
    """Count a visit that the experience already holds, and judge anew whether the player is an exception there."""
    was_exception = is_exception = population.exceptions[player, pair]
    if not was_exception:
        population.visits[pair] += 1.0
        population.earned[pair] += reward
        edge = experience.first_edge[pair]
        while edge != NO_EDGE:
            population.crossings[edge] += experience.successors[edge] == following
            edge = experience.next_edge[edge]
    own = int(experience.visits[player, pair])
    if own % (1 + own // 16) == 0:  # Later visits change less, so fewer of them are judged.
        fit = math.inf
        for part in range(len(population.dispersions)):
            # Under its own wide dispersion, an unlike player would stay in the pool and mislead the others.
            dispersion = min(population.dispersions[part, player], population.medians[part])
            fit = min(fit, _fit(population, experience, player, pair, part, dispersion))
        is_exception = fit < _LOG_ODDS
    if is_exception != was_exception:
        population.exceptions[player, pair], sign = is_exception, -1.0 if is_exception else 1.0
        population.visits[pair] += sign * own
        population.earned[pair] += sign * experience.earned[player, pair]
        edge = experience.first_edge[pair]
        while edge != NO_EDGE:
            population.crossings[edge] += sign * experience.crossings[player, edge]
            edge = experience.next_edge[edge]


@kernel
def refit_dispersions(population: Population, experience: Experience) -> None:
    """Score each dispersion by how well the pool then predicts a player's data, with exceptions allowed for."""
    n_players, n_pairs = population.exceptions.shape
    for part in range(len(population.dispersions)):
        for player in range(n_players):
            for level in range(population.evidence.shape[1]):
                total = 0.0
                for pair in range(n_pairs):
                    if experience.visits[player, pair] > 0.0:
                        fit = _fit(population, experience, player, pair, part, DISPERSIONS[level])
                        total += max(fit, _LOG_ODDS) + math.log1p(math.exp(-abs(fit - _LOG_ODDS)))
                population.evidence[player, level] = total
        pool_dispersions(population.evidence, population.dispersions[part])


@kernel
def _fit(population: Population, experience: Experience, player: int, pair: int, part: int, dispersion: float) -> float:
    """The log of how much likelier a player's rewards or transitions are under the others' prior than a flat one."""
    own, inside = experience.visits[player, pair], 1.0 - population.exceptions[player, pair]
    others = max(population.visits[pair] - inside * own, 0.0)
    weight = shared_weight(others, dispersion)
    fit = -_log_ratio(own, weight * others, _FLAT)
    if part == REWARDS:
        earned = experience.earned[player, pair]
        theirs = min(max(population.earned[pair] - inside * earned, 0.0), others)
        fit += _log_ratio(earned, weight * theirs, _FLAT / 2)
        return fit + _log_ratio(own - earned, weight * (others - theirs), _FLAT / 2)
    edge, n_edges = experience.first_edge[pair], 0
    while edge != NO_EDGE:
        edge, n_edges = experience.next_edge[edge], n_edges + 1
    edge, flat = experience.first_edge[pair], _FLAT / (n_edges + 1)  # One share is for successors not seen yet.
    while edge != NO_EDGE:
        count = experience.crossings[player, edge]
        if count > 0.0:
            fit += _log_ratio(count, weight * max(population.crossings[edge] - inside * count, 0.0), flat)
        edge = experience.next_edge[edge]
    return fit if n_edges else 0.0


@kernel
def _log_ratio(count: float, shared: float, flat: float) -> float:
    """One outcome's term in the ratio of Dirichlet-multinomial likelihoods with and without `shared` counts."""
    prior = flat + shared
    return math.lgamma(prior + count) - math.lgamma(prior) - math.lgamma(flat + count) + math.lgamma(flat)


class Counts(NamedTuple):
    """What a player knows of one pair: its own data, and the others' at the weight that they deserve."""

    weight: float  # of the others' rewards
    visits: float
    earned: float
    crossings: float
    future: float  # the sum of the successors' values
    squares: float


@kernel
def counts_of(
    population: Population, experience: Experience, player: int, pair: int, values: Floats, shares: bool
) -> Counts:
    """A player's counts for a pair, where `values` says what each successor is worth."""
    visits, earned = experience.visits[player, pair], experience.earned[player, pair]
    others = max(population.visits[pair] - visits, 0.0) if shares and not population.exceptions[player, pair] else 0.0
    on_rewards = shared_weight(others, population.dispersions[REWARDS, player])
    on_transitions = shared_weight(others, population.dispersions[TRANSITIONS, player])
    edge, crossings, future, squares = experience.first_edge[pair], 0.0, 0.0, 0.0
    while edge != NO_EDGE:
        count, value = experience.crossings[player, edge], values[experience.successors[edge]]
        count += on_transitions * (population.crossings[edge] - count)
        crossings, future, squares = crossings + count, future + count * value, squares + count * value * value
        edge = experience.next_edge[edge]
    earned += on_rewards * min(max(population.earned[pair] - earned, 0.0), others)
    return Counts(on_rewards, visits + on_rewards * others, earned, crossings, future, squares)
