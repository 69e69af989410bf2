"""The linear algebra that the optimisers share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import iadd
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from verify.core import Array, Design
from verify.core.arrays import is_sparse, spans

Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
Operator: TypeAlias = Callable[[Array], Array]

# BLAS's threads spin for 0.1 s after they work, and would take a core from the passes over the
# data. So products that are not worth threads are kept below the sizes that wake them.
UNTHREADED_DOT, UNTHREADED_PRODUCT, WORTH_THREADS = 10_000, 1 << 18, 1 << 26
TILE = 64
# Cholesky's method takes threads from the first of these orders, unless the matrix is packed.
UNTHREADED_ORDERS = range(128, 256)


def dot(a: Array, b: Array) -> np.float64:
    return a.dot(b) if len(a) < UNTHREADED_DOT else np.einsum("i,i", a, b)


def inverse_of(matrix: Array, worst_condition: float) -> Operator | None:
    """Solve with a positive definite matrix; None if it is not, or is too nearly singular.

    The condition is that of the matrix scaled to a unit diagonal, so units do not matter.
    """
    from scipy.linalg import lapack

    scales = matrix.diagonal() ** -0.5
    scaled = (matrix * scales * scales[:, None]).T
    norm = lapack.dlange("1", scaled)
    if (order := len(matrix)) in UNTHREADED_ORDERS:
        packed, failed = lapack.dpptrf(order, lapack.dtrttp(scaled)[0])
        factor = lapack.dtpttr(order, packed)[0]
    else:
        factor, failed = lapack.dpotrf(scaled, overwrite_a=True, clean=False)
    if failed or not norm < np.inf or lapack.dpocon(factor, norm)[0] * worst_condition < 1:
        return None
    return lambda v: scales * lapack.dpotrs(factor, scales * v)[0]


def conjugate_gradients(
    times: Operator, target: Array, guess: Operator, tolerance: float, most_steps: int
) -> tuple[Array, bool]:
    """Solve times(x) = target, given a rough inverse, and say whether the tolerance was met.

    It stops short where the matrix does not curve upwards. Even then x·target > 0.
    """
    x, residual = np.zeros_like(target), target
    direction = guess(residual)
    first = size = dot(residual, direction)
    for _ in range(most_steps):
        if size <= tolerance**2 * first:
            return x, True
        image = times(direction)
        curvature = dot(direction, image)
        if not 0 < curvature < np.inf:
            break
        x = x + size / curvature * direction
        residual = residual - size / curvature * image
        improved = guess(residual)
        size, previous = dot(residual, improved), size
        direction = improved + size / previous * direction
    return (x if x.any() else direction), False


def gram_of(design: Design, d: Array) -> Array:
    """X̊ᵀ diag(d) X̊, a block at a time."""
    width = design.width
    if design.height * width**2 > WORTH_THREADS or is_sparse(design.X):
        blocks = design.blocks(results=width**2)
        return reduce(iadd, (block.gram(d[rows]) for rows, block in blocks))
    gram, side = np.zeros((width, width)), min(width, TILE)
    for rows in spans(design.height, UNTHREADED_PRODUCT // side**2):
        slab = Design(design.X[rows], design.bias).formed()
        scaled = slab.T * d[rows]
        for i, j in product(spans(width, side), repeat=2):
            gram[i, j] += scaled[i] @ slab[:, j]
    return gram


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean and the mean square of each column of X̊."""

    means: Array
    squares: Array

    @classmethod
    def of(cls, design: Design) -> "Moments":
        X, ones = design.X, np.full(int(design.bias), design.height)
        if is_sparse(X):
            sums, squares = (np.ones(design.height) @ power for power in (X, X.power(2)))
        else:
            sums, squares = (
                np.einsum("ij->j", X, dtype=float),
                np.einsum("ij,ij->j", X, X, dtype=float),
            )
        return cls(np.append(ones, sums) / design.height, np.append(ones, squares) / design.height)

    @property
    def variances(self) -> Array:
        return self.squares - self.means**2


def spread_rows(total: int, count: int) -> Indices | slice:
    """About `count` rows from all over the data: the same each time, and in step with no period."""
    if 2 * count > total:
        return slice(None)
    stride, places = total // count, np.arange(count)
    return places * total // count + (places**2 * np.sqrt(2) % 1 * stride).astype(np.intp)
