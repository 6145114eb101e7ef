"""One fit of the metric to all binary answers, with the users' ideal points integrated out."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mtagents.preference.comparisons import Comparisons, user_blocks
from mtagents.preference.propagation import BlockPosterior
from mtagents.preference.symmetric import psd_power

DEFAULT_SHRINKAGE = 1.0
# The fit works with centred items of mean square 1 and a metric in logits. There, the logarithms of the
# metric's mean eigenvalue and of the ideal points' total variance have wide normal priors. They keep the fit
# finite when no answer contradicts another, and where the search starts.
_TYPICAL_EIGENVALUE = 4.0
_LOG_PRIOR_VARIANCE = 4.0


class Population(NamedTuple):
    """A shared metric, and ideal points drawn from N(centre, variance · I)."""

    metric: np.ndarray
    centre: np.ndarray
    variance: float


def vague_population(items: np.ndarray, beta: float) -> Population:
    """A guess from the items alone: ideal points spread like the items, and answers that are fairly sure."""
    dim = items.shape[1]
    total_variance = float(items.var(axis=0).sum()) or 1.0
    metric = np.eye(dim) * _TYPICAL_EIGENVALUE / (beta * total_variance)
    return Population(metric, items.mean(axis=0), total_variance / dim)


class MarginalObjective:
    """Minus the log posterior, as a function of the metric's factor, the centre and the log variance."""

    def __init__(self, data: Comparisons, shrinkage: float) -> None:
        self._blocks = [BlockPosterior(block) for block in user_blocks(data)]
        self._dim = data.dim
        self._prior_degrees = shrinkage * data.dim
        # Units in which the objective curves about equally along every variable.
        dim, root_users = data.dim, np.sqrt(data.n_users + 10 * data.dim)
        units = np.concatenate([np.full(dim * dim, 3 * np.sqrt(dim)), np.ones(dim), [2.0]])
        self._units = units / root_users

    def pack(self, population: Population) -> np.ndarray:
        factor = psd_power(population.metric, 0.5)
        log_variance = np.log(population.variance * self._dim)
        return np.concatenate([factor.ravel(), population.centre, [log_variance]]) / self._units

    def unpack(self, variables: np.ndarray) -> tuple[np.ndarray, Population]:
        dim, free = self._dim, variables * self._units
        factor = free[: dim * dim].reshape(dim, dim)
        return factor, Population(factor @ factor.T, free[dim * dim : -1], np.exp(min(free[-1], 20)) / dim)

    def __call__(self, variables: np.ndarray) -> tuple[float, np.ndarray]:
        factor, (metric, centre, variance) = self.unpack(variables)
        parts = [block.evidence(metric, centre, variance)[:4] for block in self._blocks]
        value, by_metric, by_centre, by_covariance = (sum(terms) for terms in zip(*parts, strict=True))
        # The covariance of the pseudo-ideal points is 4 · variance · M².
        chained = 4 * variance * by_covariance @ metric
        by_factor = 2 * (by_metric + chained + chained.T) @ factor
        by_log_variance = np.sum(chained * metric)

        # The shrinkage prior is a Wishart density with its scale left free: it favours a round metric.
        dim, trace = self._dim, np.trace(metric)
        value += self._prior_degrees * (np.linalg.slogdet(factor).logabsdet - dim / 2 * np.log(trace / dim))
        by_factor += self._prior_degrees * (np.linalg.inv(factor).T - dim * factor / trace)
        log_scale, log_variance = np.log(trace / (dim * _TYPICAL_EIGENVALUE)), np.log(variance * dim)
        value -= (log_scale**2 + log_variance**2) / (2 * _LOG_PRIOR_VARIANCE) + centre @ centre / 2
        by_factor -= 2 * log_scale / (_LOG_PRIOR_VARIANCE * trace) * factor
        by_log_variance -= log_variance / _LOG_PRIOR_VARIANCE
        gradient = np.concatenate([by_factor.ravel(), by_centre - centre, [by_log_variance]])
        return -value, -gradient * self._units


def fit_population(
    data: Comparisons, beta: float, shrinkage: float = DEFAULT_SHRINKAGE, tolerance: float = 0.01
) -> Population:
    """Maximise the marginal posterior by L-BFGS, until an iteration gains under about `tolerance` nats."""
    vague = vague_population(data.items, beta)
    unit = np.sqrt(vague.variance * data.dim)
    standard = data._replace(items=(data.items - vague.centre) / unit)
    objective = MarginalObjective(standard, shrinkage)
    start = objective.pack(vague_population(standard.items, beta=1.0))
    options = {"ftol": tolerance / len(data.answers), "maxiter": 500, "maxcor": 30, "maxls": 8}
    _, fitted = objective.unpack(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)
    metric = fitted.metric / (beta * unit**2)
    return Population(metric, vague.centre + unit * fitted.centre, float(fitted.variance * unit**2))


def posterior_points(data: Comparisons, beta: float, population: Population) -> np.ndarray:
    """Each user's posterior mean of the pseudo-ideal point v = −2 M u."""
    metric, centre, variance = population
    points = np.empty((data.n_users, data.dim))
    for block in map(BlockPosterior, user_blocks(data)):
        points[block.users] = block.evidence(beta * metric, centre, variance).shifts / beta
    return points - 2 * metric @ centre
