"""The textbook's iterations, taken literally and in the user's own units."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from verify.core import Problem
from verify.training.line_search import search
from verify.training.objective import Point, evaluate, normalised


def gradient_steps(problem: Problem, point: Point, size: float) -> Iterator[Point]:
    while True:
        point = evaluate(problem, point.w - size * point.gradient)
        yield point


def searched_gradient_steps(problem: Problem, point: Point) -> Iterator[Point]:
    """Each search begins at the length that the last step's curvature suggests."""
    size = 1 / max(float(np.linalg.norm(point.gradient)), 1)
    while True:
        following, t = search(partial(evaluate, problem), point, -size * point.gradient, 1.0)
        moved, turned = following.w - point.w, following.gradient - point.gradient
        curvature = float(moved @ turned)
        size = curvature / float(turned @ turned) if curvature > 1e-150 else size * (t or 1)
        point = following
        yield point


def undamped_newton_steps(problem: Problem, point: Point, size: float) -> Iterator[Point]:
    while True:
        hessian = problem.hessian(point.w)
        step = np.full_like(point.w, np.inf)
        if np.isfinite(hessian).all() and (hessian.any() or not point.gradient.any()):
            scales = np.where(hessian.diagonal(), abs(hessian.diagonal()), 1) ** -0.5
            scaled = hessian * scales * scales[:, None]
            step = scales * np.linalg.lstsq(scaled, scales * point.gradient)[0]
        point = evaluate(problem, point.w - size * normalised(problem, step))
        yield point
