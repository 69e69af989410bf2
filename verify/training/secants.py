"""Cheap steps for large problems: a rough Hessian, corrected by the gradients seen (L-BFGS)."""

from collections import deque

from verify.core import Array
from verify.core.arrays import is_sparse
from verify.training.algebra import Operator, dot, inverse_of
from verify.training.directions import is_matrix_free
from verify.training.line_search import BOTTOMLESS
from verify.training.newton import COST_TOLERANCE, advance, finish, promise
from verify.training.objective import Objective, Point, normalised
from verify.training.preconditioners import uniform_inverse
from verify.training.run import Trace

MEMORY = 20
# Below this many multiplications, a Hessian costs little more than the call that asks for it.
SMALL_HESSIAN = 1e6
# About how many columns a Hessian may have and cost no more than a gradient.
COLUMNS_PER_PASS = 15
MOST_STEPS = 300


def is_large(objective: Objective) -> bool:
    return len(objective.problem.y) * objective.size**2 > SMALL_HESSIAN


def quasi_newton(
    objective: Objective, point: Point, trace: Trace, limit: int, tolerance: float = COST_TOLERANCE
) -> tuple[Point, bool]:
    """Step for as long as that is cheaper than Newton's method, and say if the minimum is sure."""
    rough, rescales = _rough_inverse(objective, point.w)
    secants: deque[tuple[Array, Array, float]] = deque(maxlen=MEMORY)
    worthwhile = (
        MOST_STEPS if is_matrix_free(objective) else 20 + 3 * objective.size // COLUMNS_PER_PASS
    )
    for _ in range(min(worthwhile, limit - trace.steps)):
        step = normalised(objective.problem, _corrected(rough, rescales, secants, -point.gradient))
        if promise(point, step) <= tolerance * abs(point.cost):
            if secants and _is_sure(objective, point, secants[-1][0]):
                return finish(objective, point, step, trace, limit), True
            break
        following, t = advance(objective, point, step)
        moved, turned = following.w - point.w, following.gradient - point.gradient
        if not t or dot(moved, turned) <= 0 or following.cost < BOTTOMLESS:
            break
        secants.append((moved, turned, dot(moved, turned)))
        point = following
        trace.record(point.w, point.cost)
    return point, False


def _rough_inverse(objective: Objective, w: Array) -> tuple[Operator, bool]:
    """From the Hessian of as many rows as two passes pay for; if too few, from a diagonal."""
    rows, size = len(objective.problem.y), objective.size
    count = min(2 * rows * COLUMNS_PER_PASS // size, max(rows // 16, 100 * size), rows)
    is_enough = count >= 8 * size and not (
        is_matrix_free(objective) or is_sparse(objective.problem.X)
    )
    if is_enough and (solve := inverse_of(objective.sampled(count).hessian(w), 1e10)):
        return solve, False
    curvature = objective.sampled(256).curvatures(w).sum() / objective.outputs
    return uniform_inverse(objective, curvature or 1.0), True


def _corrected(
    rough: Operator, rescales: bool, secants: deque[tuple[Array, Array, float]], v: Array
) -> Array:
    """Nocedal's two loops."""
    shares = []
    for moved, turned, curvature in reversed(secants):
        shares.append(dot(moved, v) / curvature)
        v = v - shares[-1] * turned
    v = rough(v)
    if secants and rescales:
        _, turned, curvature = secants[-1]
        v *= curvature / dot(turned, rough(turned))
    for moved, turned, curvature in secants:
        v += (shares.pop() - dot(turned, v) / curvature) * moved
    return v


def _is_sure(objective: Objective, point: Point, last_step: Array) -> bool:
    """A rough Hessian may promise too little. But under a ridge, at most ‖∇g‖²/2l2 is left.

    The ridge spares the bias, so the steps must have died down too.
    """
    bound = 2 * objective.problem.l2 * 1e-10 * abs(point.cost)
    has_settled = objective.length(last_step) <= 1e-4 * objective.length(point.w)
    return objective.is_convex and has_settled and bool(dot(point.gradient, point.gradient) < bound)
