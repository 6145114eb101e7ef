"""One ridge regression, held as a triangular factor that each observation rotates into (Gentleman, 1973).

A factor has shape (d, d + 1). With A = λI + Σ xxᵀ = UᵀDU for a unit upper triangle U, it holds D on its diagonal, U
above that, and Uθ̂ for the estimate θ̂ in its last column. No inverse is kept and A is never formed, so rounding neither
builds up nor swamps λ.

A *row* holds an observation's x and then its reward. *Sums* are the upper triangle of Σ row rowᵀ. The indices are
unsigned, which spares every access its test for a negative one.
"""

import math

import numpy as np

from mtkernel.arrays import Floats, Streams
from mtkernel.jit import by_eights, kernel, unsigned
from mtkernel.random import normal

BLOCK = 8  # The processor finds this many variances in about the time of one.
_ROUNDING = 1e-13  # A pivot below this share of its column's sum of squares is only rounding.


def ridge_factors(count: int, dim: int, ridge: float) -> Floats:
    """Factors that have seen no data."""
    factors = np.zeros((count, dim, dim + 1))
    factors[:, range(dim), range(dim)] = ridge
    return factors


def new_block(dim: int) -> Floats:
    """Room for `block_variances`. Each row is one line of the processor's cache, which spares split accesses."""
    room = np.zeros((dim + 2) * BLOCK)
    start = -room.ctypes.data // room.itemsize % BLOCK
    return room[start : start + (dim + 1) * BLOCK].reshape(dim + 1, BLOCK)


@kernel
def absorb(factor: Floats, row: Floats, weight: float) -> None:
    """Add an observation. Its row is overwritten."""
    for place in range(len(factor)):
        column = unsigned(place)
        value, old = row[column], factor[column, column]
        if value != 0.0:
            new = factor[column, column] = old + weight * value * value
            kept, added = old / new, weight * value / new
            weight *= kept
            for following in range(place + 1, len(row)):
                other = unsigned(following)
                entry, given = factor[column, other], row[other]
                row[other] = given - value * entry
                factor[column, other] = kept * entry + added * given


@kernel
def add_outer(sums: Floats, row: Floats, weight: float) -> None:
    """Add weight × row rowᵀ to the sums."""
    for place in range(len(sums)):
        column = unsigned(place)
        value = weight * row[column]
        for step in by_eights(len(row) - place):
            sums[column, unsigned(place + step)] += value * row[unsigned(place + step)]


@kernel
def absorb_sums(factor: Floats, sums: Floats, work: Floats, row: Floats) -> None:
    """Add the observations that have these sums, as the rows of their Cholesky factor. The rest is scratch."""
    copy_matrix(work, sums)
    for column in range(len(factor)):
        pivot = work[column, column]
        if pivot > _ROUNDING * abs(sums[column, column]):
            for other in range(len(row)):
                row[other] = work[column, other] / pivot if other >= column else 0.0
            add_outer(work, row, -pivot)
            absorb(factor, row, pivot)


@kernel
def add_sums(sums: Floats, factor: Floats, weight: float, row: Floats) -> None:
    """Add weight × [A, Aθ̂] to the sums, which is the reverse of `absorb_sums`."""
    for column in range(len(factor)):
        for other in range(len(row)):
            row[other] = factor[column, other] if other > column else 1.0 * (other == column)
        add_outer(sums, row, weight * factor[column, column])


@kernel
def copy_matrix(target: Floats, source: Floats) -> None:
    """An assignment to a slice would allocate."""
    for row in range(target.shape[0]):
        for column in range(target.shape[1]):
            target[row, column] = source[row, column]


@kernel
def set_diagonal(matrix: Floats, value: float) -> None:
    """Make the matrix zero but for its diagonal."""
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            matrix[row, column] = value if row == column else 0.0


@kernel
def dot(x: Floats, theta: Floats) -> float:
    """xᵀθ, without any intercept that θ has beyond the length of x."""
    total = 0.0
    for column in range(len(x)):
        total += x[column] * theta[column]
    return total


@kernel
def solve(factor: Floats, theta: Floats) -> None:
    """Write the ridge estimate θ̂."""
    for column in range(len(factor)):
        theta[column] = factor[column, len(factor)]
    _substitute_back(factor, theta)


def solve_all(factors: Floats) -> Floats:
    """The ridge estimates of a stack of factors, for code that is not compiled."""
    triangles = np.triu(factors[..., :-1], 1) + np.eye(factors.shape[1])
    return np.linalg.solve(triangles, factors[..., -1:])[..., 0].astype(float)


@kernel
def apply_inverse(factor: Floats, x: Floats) -> float:
    """Replace x by A⁻¹x, and return xᵀA⁻¹x."""
    variance = 0.0
    for column in range(len(factor)):
        value = x[column]
        for earlier in range(column):
            value -= factor[earlier, column] * x[earlier]
        x[column] = value
    for column in range(len(factor)):
        variance += x[column] * x[column] / factor[column, column]
        x[column] /= factor[column, column]
    _substitute_back(factor, x)
    return variance


@kernel
def block_variances(factor: Floats, block: Floats) -> None:
    """Write xᵀA⁻¹x below each of the `BLOCK` vectors x that are the columns of `block`. They are left as zeros."""
    dim = unsigned(len(factor))
    for item in by_eights(BLOCK):
        block[dim, item] = 0.0
    # With Uᵀy = x, the variance is Σ yⱼ² / Dⱼ. Taking two entries of y out of the rest at once halves the writing.
    for place in range(0, dim, 2):
        first, second = unsigned(place), unsigned(place + 1)
        if second < dim:
            for item in by_eights(BLOCK):
                block[second, item] -= factor[first, second] * block[first, item]
        for following in range(place + 2, dim):
            later = unsigned(following)
            u, v = factor[first, later], factor[second, later]
            for item in by_eights(BLOCK):
                block[later, item] = block[later, item] - u * block[first, item] - v * block[second, item]
        for solved in range(place, min(place + 2, dim)):
            column = unsigned(solved)
            for item in by_eights(BLOCK):
                block[dim, item] += block[column, item] * block[column, item] / factor[column, column]
                block[column, item] = 0.0


@kernel
def bound_variances(factor: Floats, bounds: Floats, work: Floats) -> None:
    """Write c such that xᵀA⁻¹x ≤ Σ cⱼxⱼ² for all x, by diagonal dominance. More data keeps that true."""
    dim = len(factor)
    set_diagonal(work, 1.0)
    for column in range(dim):
        work[column, dim] = 1.0 / math.sqrt(apply_inverse(factor, work[column]))
    for column in range(dim):
        total = 0.0
        for other in range(dim):
            total += abs(work[column, other]) * work[other, dim]
        bounds[column] = (1.0 + 1e-9) * total / work[column, dim]


@kernel
def perturb(factor: Floats, theta: Floats, scale: float, stream: Streams, row: Floats) -> None:
    """Add a draw from N(0, scale² A⁻¹) to θ."""
    for column in range(len(factor)):
        row[column] = scale * normal(stream, 0) / math.sqrt(factor[column, column])
    _substitute_back(factor, row)
    for column in range(len(factor)):
        theta[column] += row[column]


@kernel
def _substitute_back(factor: Floats, x: Floats) -> None:
    """Replace x by U⁻¹x."""
    last = len(factor) - 1
    for done in range(len(factor)):
        column = unsigned(last - done)
        value = x[column]
        for step in range(done):  # The entry that was found last is used last, so that the rows overlap in time.
            value -= factor[column, unsigned(last - step)] * x[unsigned(last - step)]
        x[column] = value
