"""Newton's direction, made safe where the Hessian is singular, indefinite or too large to form."""

from typing import NamedTuple

import numpy as np

from verify.core import Array
from verify.core.arrays import is_sparse
from verify.training.algebra import conjugate_gradients, inverse_of
from verify.training.objective import Objective, Point, normalised

# Past this, the least curvature is lost in the rounding of the greatest.
WORST_CONDITION = 1e13
MOST_WEIGHTS, MOST_SPARSE_WEIGHTS = 2048, 1024
MOST_PRODUCTS = 500


class Direction(NamedTuple):
    step: Array
    # Whether this is Newton's own step, for a Hessian that is positive definite beyond doubt.
    is_firm: bool = False
    # A direction in which the cost curves downwards.
    descent: Array | None = None


def is_matrix_free(objective: Objective) -> bool:
    most = MOST_SPARSE_WEIGHTS if is_sparse(objective.problem.X) else MOST_WEIGHTS
    return objective.size > most


def newton_direction(objective: Objective, point: Point, damping: float = 0.0) -> Direction:
    """`damping` is added to the curvature of every row, as Levenberg and Marquardt do."""
    solver = _by_products if is_matrix_free(objective) else _by_factoring
    direction = solver(objective, point, damping)
    return direction._replace(step=normalised(objective.problem, direction.step))


def _by_factoring(objective: Objective, point: Point, damping: float) -> Direction:
    from scipy.linalg import eigh

    hessian = objective.hessian(point.w)
    if not np.isfinite(hessian).all():  # As at the tip of |z − y|^1.5.
        hessian = np.zeros_like(hessian)
    damped = hessian + damping * objective.metric if damping else hessian
    if solve := inverse_of(damped, WORST_CONDITION):
        return Direction(solve(-point.gradient), is_firm=not damping)
    curvatures, axes = eigh(hessian, objective.metric, check_finite=False)
    greatest = abs(curvatures).max()
    least = max(damping, greatest / WORST_CONDITION) if greatest > 1e-280 else damping or 1.0
    step = axes @ (-point.gradient @ axes / (abs(curvatures) + least))
    is_saddle = curvatures[0] < -1e-8 * greatest and not objective.is_convex
    return Direction(step, descent=axes[:, 0] if is_saddle else None)


def _by_products(objective: Objective, point: Point, damping: float) -> Direction:
    hessian = objective.hessian_operator(point.w)
    guess = objective.diagonal_inverse(objective.typical_curvature(point.w) + damping)

    def times(v: Array) -> Array:
        return hessian(v) + damping * objective.moments.squares.repeat(objective.outputs) * v

    # Far from the minimum an exact step is wasted; near it, it makes convergence superlinear.
    remaining = point.gradient @ guess(point.gradient) / (abs(point.cost) or 1)
    tolerance = min(max(remaining**0.25, 1e-4), 0.3)
    step, solved = conjugate_gradients(times, -point.gradient, guess, tolerance, MOST_PRODUCTS)
    # Products cannot show that no direction is flat. Only a ridge makes sure of that.
    return Direction(step, is_firm=solved and not damping and objective.problem.l2 > 0)
