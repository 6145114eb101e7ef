"""Metric learners in scikit-learn's style.

All take item embeddings and a table with the columns (user, first item, second item, answer). They share the
ideal point model: a user prefers the item nearer to their own ideal point, under one Mahalanobis metric.
Numbered algorithms are those of Wang (2024), who credits 7, 8 and 9 to earlier work.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mtagents.preference import tables
from mtagents.preference.comparisons import Comparisons
from mtagents.preference.convex import fit_bounded
from mtagents.preference.errors import UnidentifiableError
from mtagents.preference.linear import solve_metric, solve_points
from mtagents.preference.marginal import DEFAULT_SHRINKAGE, fit_population, posterior_points, vague_population
from mtagents.preference.subspaces import STITCHINGS, Cluster, identified_clusters, stitch
from mtagents.preference.symmetric import psd_power
from mtkernel import checks

Bound = float | Mapping[Any, float] | None

# Default bounds, in logits per unit of the items' spread and per root of their dimension.
_METRIC_LOGITS = 12.0
_POINT_LOGITS = 12.0


class MetricLearner(BaseEstimator):
    """What every fitted learner offers.

    Attributes:
        metric_: (dim, dim), positive semidefinite.
        users_: the users' labels, in order of first appearance.
        pseudo_ideal_points_: (users, dim), each user's v = −2 M u for their ideal point u.
    """

    def transform(self, items: Any) -> np.ndarray:
        """Embeddings whose Euclidean distances are the learned metric's distances."""
        return self._read_fitted(items) @ psd_power(self.metric_, 0.5)

    def decision_function(self, items: Any, comparisons: Any) -> np.ndarray:
        """For each (user, first item, second item), the first's squared distance less the second's."""
        embeddings = self._read_fitted(items)
        users, *pair = tables.read_columns(comparisons, 3)
        known = tables.locate(users, pd.Index(self.users_), "user", "Fit on some of that user's answers first.")
        first, second = embeddings[tables.read_pairs(items, *pair).T]
        return ((first - second) * ((first + second) @ self.metric_ + self.pseudo_ideal_points_[known])).sum(1)

    def predict(self, items: Any, comparisons: Any) -> np.ndarray:
        """−1 where the user should prefer the first item, and +1 otherwise."""
        return np.where(self.decision_function(items, comparisons) < 0, -1, 1)

    def score(self, items: Any, comparisons: Any) -> float:
        """The share of the table's answers whose sign is predicted."""
        answers = tables.read_answers(tables.read_columns(comparisons, 4)[3], self._answer_kind())
        return float(np.mean((self.predict(items, comparisons) < 0) == (answers < 0)))

    def _answer_kind(self) -> str:
        return "binary"

    def _read_fitted(self, items: Any) -> np.ndarray:
        check_is_fitted(self)
        return tables.read_items(items, self.n_features_in_)

    def _keep(self, metric: np.ndarray, points: np.ndarray, users: pd.Index) -> Self:
        self.metric_, self.pseudo_ideal_points_ = metric, points
        self.users_, self.n_features_in_ = users.to_numpy(), len(metric)
        return self


class ExactMetricLearner(MetricLearner):
    """Algorithms 7 (one user) and 8 (many): solve the linear equations that unquantized answers give.

    Noisy answers get the least-squares solution, projected onto the positive semidefinite matrices.
    """

    def fit(self, items: Any, comparisons: Any) -> Self:
        data, users = tables.read_comparisons(items, comparisons, self._answer_kind())
        metric = psd_power(solve_metric(data))
        return self._keep(metric, solve_points(data, metric), users)

    def _answer_kind(self) -> str:
        return "unquantized"


class ConvexMetricLearner(MetricLearner):
    """Algorithm 9: a logistic fit of the metric and every user's pseudo-ideal point to binary answers.

    Args:
        beta: the slope of the logistic link. The metric is learned up to this factor.
        metric_bound: ζ_M, the bound on the metric's Frobenius norm. The default follows the items' spread.
        point_bound: ζ_v, the bound on each pseudo-ideal point's norm, with a like default.
    """

    def __init__(self, beta: float = 4.0, metric_bound: float | None = None, point_bound: float | None = None):
        self.beta = beta
        self.metric_bound = metric_bound
        self.point_bound = point_bound

    def fit(self, items: Any, comparisons: Any) -> Self:
        data, users = tables.read_comparisons(items, comparisons, "binary")
        solve_metric(data)
        return self._keep(*_algorithm_9(data, self.beta, self.metric_bound, self.point_bound), users)


class SubspaceMetricLearner(MetricLearner):
    """Algorithms 4 (unquantized answers) and 5 (binary): learn each subspace's metric, then stitch them.

    Args:
        subspace_dim: the dimension of the subspaces fitted by SVD. By default, the rank of each one's items.
        answers: "binary" or "unquantized".
        stitching: "huber" or "least-squares".
        beta, metric_bound, point_bound: as in `ConvexMetricLearner`, for each subspace. A bound may also be
            a mapping from each subspace's label to its own bound.

    Attributes:
        subspace_bases_, subspace_metrics_: by label, for the subspaces that had enough comparisons.
    """

    def __init__(
        self,
        subspace_dim: int | None = None,
        answers: str = "binary",
        stitching: str = "huber",
        beta: float = 4.0,
        metric_bound: Bound = None,
        point_bound: Bound = None,
    ):
        self.subspace_dim = subspace_dim
        self.answers = answers
        self.stitching = stitching
        self.beta = beta
        self.metric_bound = metric_bound
        self.point_bound = point_bound

    def fit(self, items: Any, comparisons: Any, subspaces: Any = None) -> Self:
        """`subspaces` labels each item. Items that lie exactly on subspaces need no labels."""
        checks.one_of("stitching", self.stitching, STITCHINGS)
        data, users = tables.read_comparisons(items, comparisons, self.answers)
        clusters = _clusters(data, items, subspaces, self.subspace_dim)
        bases = {label: cluster.basis for label, cluster in clusters.items()}
        metrics = {label: self._subspace_metric(label, cluster.data) for label, cluster in clusters.items()}
        metric = psd_power(stitch(list(bases.values()), list(metrics.values()), self.stitching))
        self.subspace_bases_, self.subspace_metrics_ = bases, metrics
        # The first stage's points belong to its own metrics, so they are found afresh for the stitched one.
        if self.answers == "unquantized":
            return self._keep(metric, solve_points(data, metric), users)
        population = vague_population(data.items, self.beta)._replace(metric=metric)
        return self._keep(metric, posterior_points(data, self.beta, population), users)

    def _answer_kind(self) -> str:
        return self.answers

    def _subspace_metric(self, label: Any, data: Comparisons) -> np.ndarray:
        if self.answers == "unquantized":
            return solve_metric(data)
        bounds = (_bound_for(label, bound) for bound in (self.metric_bound, self.point_bound))
        return _algorithm_9(data, self.beta, *bounds)[0]


class JointMetricLearner(MetricLearner):
    """One fit to all binary answers, with each user's ideal point integrated out.

    The ideal points are taken to be Gaussian, with a mean and one variance that are fitted with the metric.

    Args:
        subspace_dim: for items that lie near subspaces, their dimension. It serves only to test that the
            metric is identifiable; the fit uses the items as they are.
        beta: the slope of the logistic link. The metric is learned up to this factor.
        shrinkage: the pull towards a multiple of the identity, as a Wishart prior's degrees of freedom per
            dimension. Its effect fades as answers accumulate.

    Attributes:
        ideal_mean_, ideal_variance_: the fitted mean of the ideal points and their variance per coordinate.
    """

    def __init__(self, subspace_dim: int | None = None, beta: float = 4.0, shrinkage: float = DEFAULT_SHRINKAGE):
        self.subspace_dim = subspace_dim
        self.beta = beta
        self.shrinkage = shrinkage

    def fit(self, items: Any, comparisons: Any, subspaces: Any = None) -> Self:
        """`subspaces` labels each item, and is needed only with `subspace_dim`."""
        beta, shrinkage = checks.positive("beta", self.beta), checks.real("shrinkage", self.shrinkage)
        data, users = tables.read_comparisons(items, comparisons, "binary")
        try:
            solve_metric(data)
        except UnidentifiableError:
            # Items near subspaces are in general position, so the test is repeated on their projections.
            if self.subspace_dim is None:
                raise
            _clusters(data, items, subspaces, self.subspace_dim)
        population = fit_population(data, beta, shrinkage)
        self.ideal_mean_, self.ideal_variance_ = population.centre, population.variance
        return self._keep(population.metric, posterior_points(data, beta, population), users)


def _clusters(data: Comparisons, items: Any, subspaces: Any, subspace_dim: int | None) -> dict[Any, Cluster]:
    rank = None if subspace_dim is None else checks.whole("subspace_dim", subspace_dim, high=data.dim)
    if subspaces is None:
        return {cluster.number: cluster for cluster in identified_clusters(data, None, rank)}
    numbers, labels = tables.read_subspaces(items, subspaces)
    names = labels.tolist()
    return {names[cluster.number]: cluster for cluster in identified_clusters(data, numbers, rank)}


def _bound_for(label: Any, bound: Bound) -> float | None:
    if not isinstance(bound, Mapping):
        return bound
    if label not in bound:
        raise ValueError(f"The bounds have no entry for subspace {label!r}. Add one, or pass a single number.")
    return bound[label]


def _algorithm_9(
    data: Comparisons, beta: float, metric_bound: float | None, point_bound: float | None
) -> tuple[np.ndarray, np.ndarray]:
    beta = checks.positive("beta", beta)
    spread = np.sqrt(data.items.var(axis=0).sum())
    if metric_bound is None:
        metric_bound = _METRIC_LOGITS * np.sqrt(data.dim) / (beta * spread**2)
    metric_bound = checks.positive("metric_bound", metric_bound)
    if point_bound is None:
        # The second term is what it takes to move an ideal point from the origin to the items.
        travel = 2 * metric_bound * np.linalg.norm(data.items.mean(axis=0))
        point_bound = _POINT_LOGITS * np.sqrt(data.dim) / (beta * spread) + travel
    return fit_bounded(data, beta, metric_bound, checks.positive("point_bound", point_bound))
