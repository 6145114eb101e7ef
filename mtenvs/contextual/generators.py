"""Families of players' θ. In each, a θ has a length of about `norm`."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from mtenvs.contextual.instance import ContextualInstance, checked_sizes
from mtkernel import checks
from mtkernel.arrays import Floats


def near(
    rng: Generator, n_players: int = 100, dim: int = 10, epsilon: float = 0.2, norm: float = 1.0
) -> ContextualInstance:
    """Uniform in the ball of diameter ε around one random centre."""
    n_players, dim = checked_sizes(n_players, dim)
    centre = _centres(rng, 1, dim, norm)[0]
    return ContextualInstance(centre + _in_ball(rng, n_players, dim, "epsilon", epsilon), epsilon, centre=centre)


def clusters(
    rng: Generator,
    n_players: int = 100,
    dim: int = 10,
    n_clusters: int = 4,
    spread: float = 0.1,
    norm: float = 1.0,
    imbalance: float = 0.0,
) -> Floats:
    """Groups around unrelated centres. Two players of a group differ by at most `spread`.

    The size of group j is in proportion to j^(−imbalance), as in Gentile, Li and Zappella (2014).
    """
    n_players, dim = checked_sizes(n_players, dim)
    n_clusters = min(checks.whole("n_clusters", n_clusters), n_players)
    groups = np.arange(n_players) % n_clusters
    if checks.real("imbalance", imbalance):
        shares = np.arange(1.0, n_clusters + 1) ** -imbalance
        sizes = (n_players * shares / shares.sum()).astype(int)
        sizes[0] += n_players - sizes.sum()
        groups = np.repeat(np.arange(n_clusters), sizes)
    centres = _centres(rng, n_clusters, dim, norm)[rng.permutation(groups)]
    return centres + _in_ball(rng, n_players, dim, "spread", spread)


def low_rank(rng: Generator, n_players: int = 100, dim: int = 10, rank: int | None = None, norm: float = 1.0) -> Floats:
    """Random directions in one random subspace, which by default has two dimensions."""
    n_players, dim = checked_sizes(n_players, dim)
    rank = checks.whole("rank", min(2, dim) if rank is None else rank, 1, dim)
    basis = np.linalg.qr(rng.standard_normal((dim, rank)))[0]
    return _centres(rng, n_players, rank, norm) @ basis.T


def unrelated(rng: Generator, n_players: int = 100, dim: int = 10, norm: float = 1.0) -> Floats:
    """Every player has a random direction of its own."""
    return _centres(rng, *checked_sizes(n_players, dim), norm)


def outliers(
    rng: Generator,
    n_players: int = 100,
    dim: int = 10,
    n_outliers: int | None = None,
    spread: float = 0.1,
    norm: float = 1.0,
) -> Floats:
    """Players within `spread` of each other, but for the last `n_outliers`, by default a tenth, who are unrelated."""
    thetas = clusters(rng, n_players, dim, 1, spread, norm)
    n_players, dim = thetas.shape
    n_outliers = checks.whole("n_outliers", max(1, n_players // 10) if n_outliers is None else n_outliers, 0, n_players)
    thetas[n_players - n_outliers :] = _centres(rng, n_outliers, dim, norm)
    return thetas


def unit_vectors(rng: Generator, count: int, dim: int) -> Floats:
    """Rows that are uniform on the unit sphere."""
    normals = rng.standard_normal((count, dim))
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _centres(rng: Generator, count: int, dim: int, norm: float) -> Floats:
    return checks.real("norm", norm) * unit_vectors(rng, count, dim)


def _in_ball(rng: Generator, count: int, dim: int, name: str, diameter: float) -> Floats:
    return checks.real(name, diameter) / 2 * rng.random((count, 1)) ** (1 / dim) * unit_vectors(rng, count, dim)


FAMILIES: dict[str, Callable[..., object]] = {
    draw.__name__.replace("_", "-"): draw for draw in (near, clusters, low_rank, unrelated, outliers)
}
