"""The linear system behind unquantized answers (Algorithms 7 and 8), whose rank decides identifiability."""

import numpy as np

from mtagents.preference.comparisons import RANK_TOLERANCE, Comparisons, truncated_svd, user_blocks
from mtagents.preference.errors import UnidentifiableError
from mtagents.preference.symmetric import bilinear_features, degrees_of_freedom, to_matrix


def solve_metric(data: Comparisons) -> np.ndarray:
    """The least-squares metric, with every user's ideal point projected out of the equations.

    Raises:
        UnidentifiableError: if the pairs leave any direction of the metric free. The answers play no part
            in that, so the test serves binary answers too.
    """
    needed = degrees_of_freedom(data.dim)
    # Standard units make the rank test blind to the origin and to each feature's unit.
    spread = data.items.std(axis=0)
    scale = np.where(spread > 1e-12 * np.abs(data.items).max(), spread, np.inf)
    standard = data._replace(items=(data.items - data.items.mean(axis=0)) / scale)

    # A running QR factor holds all equations in memory that does not grow with their number.
    triangle: np.ndarray = np.zeros((0, needed + 1))
    energy, informative_users = 0.0, 0
    for block in user_blocks(standard):
        features = 2 * bilinear_features(block.steps, block.middles)
        equations = np.concatenate([features, block.answers[..., None]], axis=2)
        explained, values, _ = truncated_svd(block.steps)
        equations -= explained @ (explained.mT @ equations)
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, equations.reshape(-1, needed + 1)]), "r"))
        energy += float(np.square(features).sum())
        informative_users += int((block.steps.any(axis=2).sum(axis=1) > (values > 0).sum(axis=1)).sum())

    solution, _, _, values = np.linalg.lstsq(triangle[:, :-1], triangle[:, -1])
    rank = int((values > RANK_TOLERANCE * np.sqrt(energy / needed)).sum())
    if informative_users == 0:
        raise UnidentifiableError(
            "The comparisons say nothing about the metric: each user's pairs differ in independent "
            "directions, so some ideal point explains the answers under any metric (Theorem 5.3 of Wang "
            f"2024). Ask each user more queries than their items have dimensions (at most {data.dim}), or, "
            "if the items lie near subspaces, give subspaces and subspace_dim."
        )
    if rank < needed:
        raise UnidentifiableError(
            f"The comparisons fix only {rank} of the metric's {needed} degrees of freedom (Propositions 5.11 "
            "and 5.13 of Wang 2024). Add items in more directions, more users or more queries per user, or "
            "reduce the items' dimension."
        )
    return to_matrix(solution, data.dim) / np.outer(scale, scale)


def solve_points(data: Comparisons, metric: np.ndarray) -> np.ndarray:
    """Each user's shortest pseudo-ideal point v = −2 M u that fits their unquantized answers."""
    points = np.empty((data.n_users, data.dim))
    for block in user_blocks(data):
        rest = block.answers - 2 * (block.steps @ metric * block.middles).sum(axis=2)
        points[block.users] = (np.linalg.pinv(block.steps, rcond=RANK_TOLERANCE) @ rest[..., None])[..., 0]
    return points
