"""The textbook's iterations, taken literally and in the user's own units."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from verify.core import Array, Problem
from verify.training.methods.line_search import search
from verify.training.methods.starts import require_finite_start
from verify.training.objective import Point, evaluate, normalised
from verify.training.options import Plan
from verify.training.run import Trace

MOST_STEPS = 10_000


def follow_rule(problem: Problem, start: Array, plan: Plan, trace: Trace) -> bool:
    """Record the plan's steps, and say whether they kept from diverging."""
    first = require_finite_start(problem, evaluate(problem, start))
    trace.record(first.w, first.cost)
    nil = 1e-4 * plan.tolerance**0.5 * abs(first.gradient).max()
    limit = MOST_STEPS if plan.steps is None else plan.steps
    for point in islice(_steps(problem, first, plan), limit):
        if point.cost == np.inf:
            return False
        previous = trace.path[-1]
        trace.record(point.w, point.cost)
        if plan.steps is None and (abs(point.gradient).max() <= nil or (point.w == previous).all()):
            break
    return trace.costs[-1] <= first.cost + 1e-9 * abs(first.cost)


def _steps(problem: Problem, point: Point, plan: Plan) -> Iterator[Point]:
    size = plan.step_size
    if size is None and 0 < (lipschitz := problem.lipschitz()) < np.inf:
        size = 1 / lipschitz
    if size is None or isinstance(size, str):
        return _searched_gradient_steps(problem, point)
    rule = _gradient_steps if plan.method == "gradient" else _undamped_newton_steps
    return rule(problem, point, size)


def _gradient_steps(problem: Problem, point: Point, size: float) -> Iterator[Point]:
    while True:
        point = evaluate(problem, point.w - size * point.gradient)
        yield point


def _searched_gradient_steps(problem: Problem, point: Point) -> Iterator[Point]:
    """Each search begins at the length that the last step's curvature suggests."""
    size = 1 / max(float(np.linalg.norm(point.gradient)), 1)
    while True:
        following, t = search(partial(evaluate, problem), point, -size * point.gradient, 1.0)
        moved, turned = following.w - point.w, following.gradient - point.gradient
        curvature = float(moved @ turned)
        size = curvature / float(turned @ turned) if curvature > 1e-150 else size * (t or 1)
        point = following
        yield point


def _undamped_newton_steps(problem: Problem, point: Point, size: float) -> Iterator[Point]:
    while True:
        hessian = problem.hessian(point.w)
        step = np.full_like(point.w, np.inf)
        if np.isfinite(hessian).all() and (hessian.any() or not point.gradient.any()):
            scales = np.where(hessian.diagonal(), abs(hessian.diagonal()), 1) ** -0.5
            scaled = hessian * scales * scales[:, None]
            step = scales * np.linalg.lstsq(scaled, scales * point.gradient)[0]
        point = evaluate(problem, point.w - size * normalised(problem, step))
        yield point
