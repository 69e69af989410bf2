"""Rough inverses of the Hessian, which take no two inputs to be correlated."""

import numpy as np

from verify.core import Array, Design
from verify.core.arrays import is_sparse
from verify.training.algebra import Operator
from verify.training.objective import Objective, penalties


def uniform_inverse(objective: Objective, curvature: float) -> Operator:
    """For rows that all have this curvature. It needs no pass over the data."""
    moments = objective.moments
    return _inverse(
        objective, curvature * moments.means[:, None], curvature * moments.squares[:, None]
    )


def diagonal_inverse(objective: Objective, curvatures: Array) -> Operator:
    """For rows with these weighted curvatures, a column for each score."""
    curvatures = curvatures + (1e-12 * curvatures.mean() or 1 / len(curvatures))
    sums, squares = np.zeros((2, objective.problem.shape[0], curvatures.shape[1]))
    for rows, block in objective.problem.sample.design.blocks():
        squared = Design(block.X.power(2) if is_sparse(block.X) else block.X**2, block.bias)
        sums += block.transposed_times(curvatures[rows])
        squares += squared.transposed_times(curvatures[rows])
    return _inverse(objective, sums, squares)


def _inverse(objective: Objective, sums: Array, squares: Array) -> Operator:
    """From the Hessian's first row and its diagonal: centre each input, and then scale it."""
    means = sums / sums[0] if objective.problem.bias else np.zeros_like(sums)
    means[0] = 0
    diagonal = squares - means * sums + penalties(objective.problem)[:, None]
    inverse = np.where(diagonal > 0, 1 / diagonal, 0)

    def solve(v: Array) -> Array:
        matrix = v.reshape(len(inverse), -1)
        matrix = inverse * (matrix - means * matrix[0])
        matrix[0] -= np.add.reduce(means * matrix)
        return matrix.ravel()

    return solve
