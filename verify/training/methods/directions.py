"""Newton's direction, made safe where the Hessian is singular, indefinite or too large to form."""

from typing import NamedTuple

import numpy as np

from verify.core import Array
from verify.core.arrays import is_sparse
from verify.training.algebra import Operator, conjugate_gradients, dot, gram_of, inverse_of
from verify.training.methods.preconditioners import diagonal_inverse
from verify.training.objective import Objective, Point, normalised

# Past this, the least curvature is lost in the rounding of the greatest.
WORST_CONDITION = 1e13
MOST_WEIGHTS, MOST_SPARSE_WEIGHTS = 2048, 1024
MOST_PRODUCTS = 500


class Direction(NamedTuple):
    step: Array
    # Whether this is Newton's own step, for a Hessian that is positive definite beyond doubt.
    is_firm: bool = False
    # The inverse of that Hessian, where it was factored.
    inverse: Operator | None = None
    # A direction in which the cost curves downwards.
    descent: Array | None = None


def is_matrix_free(objective: Objective) -> bool:
    most = MOST_SPARSE_WEIGHTS if is_sparse(objective.problem.X) else MOST_WEIGHTS
    return objective.size > most


def newton_direction(objective: Objective, point: Point, damping: float = 0.0) -> Direction:
    """`damping` adds that multiple of the rows' chords, in the way of Levenberg and Marquardt."""
    extra = damping * objective.chords(point.w) if damping else None
    solver = _by_products if is_matrix_free(objective) else _by_factoring
    found = solver(objective, point, extra)
    if objective.outputs == 1:
        return found
    return found._replace(step=normalised(objective.problem, found.step))


def _by_factoring(objective: Objective, point: Point, extra: Array | None) -> Direction:
    hessian = objective.hessian(point.w)
    if extra is None and (inverse := inverse_of(hessian, WORST_CONDITION)):
        return Direction(inverse(-point.gradient), is_firm=True, inverse=inverse)
    if not np.isfinite(hessian).all():  # As at the tip of |z − y|^1.5.
        hessian = np.zeros_like(hessian)
    if extra is not None:
        hessian += objective.for_each_score(gram_of(objective.problem.sample.design, extra))
        if inverse := inverse_of(hessian, WORST_CONDITION):
            return Direction(inverse(-point.gradient))
    return _by_eigenvalues(objective, point, hessian)


def _by_eigenvalues(objective: Objective, point: Point, hessian: Array) -> Direction:
    """Newton's step, with each curvature made positive and kept away from zero."""
    from scipy.linalg import eigh

    curvatures, axes = eigh(hessian, objective.metric, check_finite=False)
    greatest = abs(curvatures).max()
    least = greatest / WORST_CONDITION if greatest > 1e-280 else 1.0
    step = axes @ (-point.gradient @ axes / (abs(curvatures) + least))
    is_saddle = curvatures[0] < -1e-8 * greatest and not objective.is_convex
    return Direction(step, descent=axes[:, 0] if is_saddle else None)


def _by_products(objective: Objective, point: Point, extra: Array | None) -> Direction:
    problem, hessian = objective.problem, objective.hessian_operator(point.w)
    curvatures = objective.curvatures(point.w) + (0 if extra is None else extra[:, None])
    rough, design = diagonal_inverse(objective, curvatures), problem.sample.design

    def guess(v: Array) -> Array:
        return normalised(problem, rough(normalised(problem, v)))

    def times(v: Array) -> Array:
        if extra is None:
            return hessian(v)
        z = design.times(v.reshape(problem.shape))
        return hessian(v) + design.transposed_times((extra * z.T).T).ravel()

    # Far from the minimum an exact step is wasted; near it, it makes convergence superlinear.
    remaining = float(dot(point.gradient, guess(point.gradient))) / (abs(point.cost) or 1)
    tolerance = min(max(abs(remaining) ** 0.25, 1e-3), 0.3)
    step, solved = conjugate_gradients(times, -point.gradient, guess, tolerance, MOST_PRODUCTS)
    # Products cannot show that no direction is flat. Only a ridge makes sure of that.
    return Direction(step, is_firm=solved and extra is None and problem.l2 > 0)
