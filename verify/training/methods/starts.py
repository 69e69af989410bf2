"""Where to start, when the caller does not say."""

from collections.abc import Iterator

import numpy as np

from verify.core import Array, Problem
from verify.core.arrays import is_sparse
from verify.errors import InputError
from verify.training.algebra import conjugate_gradients
from verify.training.methods.preconditioners import uniform_inverse
from verify.training.methods.quasi_newton import quasi_newton
from verify.training.objective import Objective, Point
from verify.training.run import Trace

REWEIGHTINGS = 10


def first_point(objective: Objective, start: Array | None) -> Point:
    for w in _default_starts(objective) if start is None else [start]:
        if (point := objective.at(w)).cost < np.inf:
            break
    return require_finite_start(objective.problem, point)


def require_finite_start(problem: Problem, point: Point) -> Point:
    if point.cost == np.inf:
        problem.scores(point.w)  # This names a score outside the loss's interval.
        raise InputError(
            "The cost or its gradient overflows at the starting weights. Give a start nearer the "
            "minimum, or scale the labels down."
        )
    return point


def origin(problem: Problem) -> Array:
    """Zero, or if the loss is not defined there, weights that put every score in its interval."""
    w, scores = np.zeros(problem.shape), problem.functions.declared.scores
    if scores.low < 0 < scores.high:
        return w.ravel()
    low, high = scores.low, scores.high
    margin = min((high - low) / 2, max(1, min(abs(low), abs(high))))
    if not problem.bias:
        return _feasible(problem, margin)
    w[0] = low + margin if low >= 0 else high - margin
    return w


def _feasible(problem: Problem, most: float) -> Array:
    """The weights that keep the scores farthest inside their interval, by up to `most`."""
    from scipy.optimize import linprog
    from scipy.sparse import csr_array, hstack, vstack

    scores, X = problem.functions.declared.scores, csr_array(problem.X, dtype=float)
    sides = [(sign, end) for sign, end in ((-1, scores.low), (1, scores.high)) if np.isfinite(end)]
    found = linprog(
        np.append(np.zeros(X.shape[1]), -1),
        vstack([hstack([sign * X, np.ones((X.shape[0], 1))]) for sign, _ in sides]),
        np.repeat([sign * end for sign, end in sides], X.shape[0]),
        bounds=[(None, None)] * X.shape[1] + [(None, most)],
    )
    if not found.success or found.x[-1] <= 0:
        raise InputError(
            f"Without a bias, no weights put every score in {scores}, where the loss is defined. "
            "Use bias=True."
        )
    return found.x[:-1]


def _default_starts(objective: Objective) -> Iterator[Array]:
    """The best start first, and then others in case the loss overflows there."""
    problem = objective.problem
    yield _warm_start(objective)
    if problem.bias and objective.outputs == 1:
        yield from _levels(objective, problem.y.max(), problem.y.min())
    yield origin(problem)


def _levels(objective: Objective, *scores: float) -> list[Array]:
    """Weights that give every row the same score."""
    return [np.append(score, np.zeros(objective.size - 1)) for score in scores]


def _warm_start(objective: Objective) -> Array:
    """On many rows, the minimum for a few of them: it is nearly as good, and nearly free."""
    problem, count = objective.problem, len(objective.problem.y) // 16
    if count < max(1000, 20 * objective.size) or is_sparse(problem.X) or problem.facts.kinks:
        return _informed_start(objective)
    sample = objective.sampled(count)
    start = sample.at(_warm_start(sample))
    point, _ = quasi_newton(sample, start, Trace(), limit=15, enough=objective.size / count / 10)
    return point.w


def _informed_start(objective: Objective) -> Array:
    """The best of the origin and a few guesses from the labels.

    Labels in the thousands are a long way from zero, and a bounded loss is flat out there.
    """
    problem, start = objective.problem, origin(objective.problem)
    if objective.outputs > 1 or problem.functions.declared.labels.points is not None:
        return start
    sample = objective.sampled(2000 + 10 * objective.size)
    y = sample.problem.y.astype(float)
    guesses = [start]
    if problem.bias:
        guesses += _levels(objective, np.median(y), np.log(y.mean()))
    if not objective.is_convex:
        guesses += [
            _median_fit(sample, target) for target in (y, np.log(y)) if np.isfinite(target).all()
        ]
    return min(guesses, key=lambda w: sample.at(w).cost)


def _median_fit(objective: Objective, target: Array) -> Array:
    """Roughly the least absolute deviations from `target`, by reweighted least squares."""
    design, shares = objective.problem.sample.design, objective.problem.sample.shares()
    w, trust, guess = np.zeros(objective.size), shares.copy(), uniform_inverse(objective, 1.0)

    def times(v: Array) -> Array:
        return design.transposed_times(trust * design.times(v))

    for _ in range(REWEIGHTINGS):
        pull = design.transposed_times(trust * (target - design.times(w)))
        w = w + conjugate_gradients(times, pull, guess, tolerance=1e-6, most_steps=100)[0]
        errors = abs(target - design.times(w))
        if not (typical := np.median(errors)) > 0:
            break
        trust[:] = shares / np.maximum(errors / typical, 0.1)
    return w
