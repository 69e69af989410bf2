"""Cheap steps for large problems: a rough Hessian, corrected by the gradients seen (L-BFGS)."""

import numpy as np

from verify.core import Array
from verify.core.arrays import is_sparse
from verify.training.algebra import Operator, dot, inverse_of
from verify.training.methods.directions import is_matrix_free
from verify.training.methods.line_search import BOTTOMLESS
from verify.training.methods.newton import advance, finish, promise
from verify.training.methods.preconditioners import uniform_inverse
from verify.training.objective import Objective, Point, normalised
from verify.training.run import Trace

MEMORY = 20
MOST_STEPS = 300
# Below this many multiplications, a Hessian costs little more than the call that asks for it.
SMALL_HESSIAN = 3e5
# About how many columns a Hessian may have and cost no more than a gradient.
COLUMNS_PER_PASS = 15


class _Secants:
    """The inverse Hessian of L-BFGS, in the compact form of Byrd, Nocedal and Schnabel."""

    def __init__(self, rough: Operator, size: int, *, rescales: bool) -> None:
        self.rough, self.rescales, self.scale, self.count = rough, rescales, 1.0, 0
        self.moves, self.turns = np.empty((2, MEMORY, size))
        # The inverse of the triangle of each move times each later turn.
        self.inverse = np.zeros((MEMORY, MEMORY))

    def learn(self, move: Array, turn: Array, curvature: float) -> None:
        """The gradient changed by `turn` over `move`. This takes the place of the oldest pair."""
        slot, self.count = self.count % MEMORY, self.count + 1
        self.moves[slot], self.turns[slot] = move, turn
        inverse = self.inverse[: self.count, : self.count]
        inverse[slot] = 0
        inverse[:, slot] = inverse @ (self.moves[: self.count] @ turn) / -curvature
        inverse[slot, slot] = 1 / curvature
        if self.rescales:
            self.scale = curvature / dot(turn, self.rough(turn))

    def solve(self, v: Array) -> Array:
        moves, turns = self.moves[: self.count], self.turns[: self.count]
        inverse = self.inverse[: self.count, : self.count]
        shares = inverse @ (moves @ v)
        v = self.scale * self.rough(v - shares @ turns)
        return v + (shares / inverse.diagonal() - turns @ v) @ inverse @ moves


def is_large(objective: Objective) -> bool:
    return len(objective.problem.y) * objective.size**2 > SMALL_HESSIAN


def quasi_newton(
    objective: Objective, point: Point, trace: Trace, limit: int, enough: float = 0.0
) -> tuple[Point, bool]:
    """Step for as long as that is cheaper than Newton's method, and say if the minimum is sure.

    A caller that needs only to come within some part of the cost gives that as `enough`.
    """
    secants, move = _first_guess(objective, point.w), point.w
    three_hessians = 20 + 3 * objective.size // COLUMNS_PER_PASS
    for _ in range(min(MOST_STEPS if is_matrix_free(objective) else three_hessians, limit)):
        step = normalised(objective.problem, secants.solve(-point.gradient))
        if (fall := promise(point, step)) <= objective.tolerance * abs(point.cost):
            if _is_sure(objective, point, move, secants):
                return finish(objective, point, step, trace, limit), True
            if not objective.problem.l2 or fall <= objective.tolerance / 1000 * abs(point.cost):
                break
        elif fall <= enough * abs(point.cost):
            break
        following, _ = advance(objective, point, step)
        move, turn = following.w - point.w, following.gradient - point.gradient
        if not (curvature := dot(move, turn)) > 0 or following.cost < BOTTOMLESS:
            break
        secants.learn(move, turn, curvature)
        point = following
        trace.record(point.w, point.cost)
    return point, False


def _first_guess(objective: Objective, w: Array) -> _Secants:
    """From the Hessian of as many rows as two passes pay for; if too few, from a diagonal."""
    rows, size = len(objective.problem.y), objective.size
    count = min(2 * rows * COLUMNS_PER_PASS // size, max(rows // 16, 100 * size), rows)
    is_dense = not (is_matrix_free(objective) or is_sparse(objective.problem.X))
    is_enough = is_dense and count >= 8 * size
    if is_enough and (solve := inverse_of(objective.sampled(count).hessian(w), 1e10)):
        return _Secants(solve, size, rescales=False)
    curvature = objective.sampled(64).curvatures(w).sum() / objective.outputs
    return _Secants(uniform_inverse(objective, curvature or 1.0), size, rescales=True)


def _is_sure(objective: Objective, point: Point, move: Array, secants: _Secants) -> bool:
    """A rough Hessian may promise too little. But under a ridge, at most ‖∇g‖²/2l2 is left.

    A diagonal is blind to collinear inputs, for which that bound is tight, so it is trusted less.
    The ridge spares the bias, so the last move must have been small too.
    """
    allowed = (1e4 if secants.rescales else 1e7) * objective.tolerance * abs(point.cost)
    is_near = dot(point.gradient, point.gradient) < 2 * objective.problem.l2 * allowed
    short = min(1e3 * objective.tolerance**0.5, 1e-3) * objective.length(point.w)
    has_settled = objective.length(move) <= short
    return bool(objective.is_convex and is_near and has_settled)
