"""Find the minimum of a cost, or the reason that it has none."""

from dataclasses import dataclass, replace

import numpy as np

from verify.core import Array
from verify.training.conditioning.coordinates import Coordinates
from verify.training.methods.barrier import follow_barrier
from verify.training.methods.interior_point import interior_point
from verify.training.methods.newton import newton
from verify.training.methods.quasi_newton import is_large, quasi_newton
from verify.training.methods.starts import first_point, origin
from verify.training.methods.straight_pieces import straight_pieces
from verify.training.objective import COST_ROUNDING, Objective, Point, finite_ends
from verify.training.run import End, Trace
from verify.training.separation.escapes import UndecidedError
from verify.training.separation.search import Separation, find_separation
from verify.training.separation.tails import Tails

MOST_STEPS = 1000
SEARCHED_IN_FULL = 64


@dataclass(frozen=True)
class Outcome:
    end: End
    separation: Separation | None = None


def minimise(
    coordinates: Coordinates,
    start: Array | None,
    trace: Trace,
    tolerance: float,
    steps: int | None = None,
) -> Outcome:
    """Run from `start`. With a number of `steps`, each is one of Newton's own."""
    objective = Objective(coordinates.problem, coordinates.moments, tolerance)
    limit = MOST_STEPS if steps is None else steps
    point = first_point(objective, start)
    trace.record(point.w, point.cost)
    if objective.problem.facts.kinks:
        return Outcome(interior_point(objective, straight_pieces(objective.problem), trace, limit))
    if steps is None and is_large(objective):
        point, is_sure = quasi_newton(objective, point, trace, limit)
        if is_sure:
            return Outcome(End.MINIMUM)
    # A cost that falls towards 0 for ever is never small beside itself.
    negligible = COST_ROUNDING * min(abs(trace.costs[0]), 1)
    point, end = newton(objective, point, trace, limit, negligible)
    if end in (End.LEVEL, End.STUCK, End.LIMIT) and finite_ends(objective.problem).size:
        if follow_barrier(objective, origin(objective.problem), trace, limit):
            return Outcome(End.EDGE)
        point, end = newton(objective, objective.at(trace.path[-1]), trace, limit, negligible)
    if end in (End.MINIMUM, End.BOTTOMLESS) or (end is End.LIMIT and steps is not None):
        return Outcome(end)
    if outcome := _investigate(coordinates, objective, point, end, negligible):
        return outcome
    # There is a minimum after all, so even negligible gains may lead to it.
    is_firm = end is End.LEVEL and newton(objective, point, trace, limit)[1] is End.MINIMUM
    return Outcome(End.MINIMUM if is_firm else end)


def _investigate(
    coordinates: Coordinates, objective: Objective, point: Point, end: End, negligible: float
) -> Outcome | None:
    """Newton's method has not found a firm minimum. Look for a reason that there is none."""
    problem, z = coordinates.aligned, objective.problem.scores(point.w)
    w = coordinates.outward(point.w).reshape(-1, *problem.shape[1:])[coordinates.columns]
    tails, is_level = Tails.of(problem), end is End.LEVEL
    # A large search needs the hint that, where the cost is level, separated rows add little to it.
    faded = np.inf
    if is_level and objective.size > SEARCHED_IN_FULL:
        faded = 1e8 * max(COST_ROUNDING * abs(point.cost), negligible)
    try:
        found = find_separation(problem, tails, w, z, faded)
    except UndecidedError:
        return Outcome(End.UNDECIDED)
    if found:
        columns = tuple(coordinates.columns[list(found.columns)].tolist())
        return Outcome(End.SEPARATED, replace(found, columns=columns))
    if objective.is_convex or not is_level:
        return None
    if tails.gains.any():
        return None if problem.l2 else Outcome(End.RUNAWAY)
    curvatures = problem.pointwise("second_derivative", z)
    is_ignored = np.median(abs(curvatures)) < 1e-100 < abs(point.cost)
    return Outcome(End.PLATEAU) if is_ignored and not tails.may_grow.any() else None
