"""Newton's method, safeguarded by a line search and by damping."""

from enum import Enum, auto

import numpy as np

from verify.core import Array
from verify.training.directions import Direction, newton_direction
from verify.training.line_search import search
from verify.training.objective import Objective, Point
from verify.training.run import Trace

# A run ends with a step that promises less than this part of the cost, and moves the weights by
# less than this part of their size. Convergence is quadratic, so that step squares the error.
COST_TOLERANCE = 1e-14
STEP_TOLERANCE = 1e-7
BOTTOMLESS = -1e100
PATIENCE = 4


class End(Enum):
    MINIMUM = auto()  # The gradient is nil and the cost curves upwards every way.
    LEVEL = auto()  # The cost has stopped falling, but the weights are not pinned down.
    SEPARATED = auto()
    RUNAWAY = auto()  # A bounded loss levels off as the weights grow.
    EDGE = auto()  # The cost falls all the way to an end of the interval of scores.
    BOTTOMLESS = auto()
    DIVERGED = auto()
    STUCK = auto()  # The cost should fall further, yet no step lowers it.
    LIMIT = auto()


def promise(point: Point, step: Array) -> float:
    """How far a quadratic model expects the cost to fall."""
    return float(-point.gradient @ step / 2)


def is_last_step(objective: Objective, point: Point, step: Array) -> bool:
    if promise(point, step) > COST_TOLERANCE * abs(point.cost):
        return False
    return objective.length(step) <= STEP_TOLERANCE * objective.length(point.w)


def advance(objective: Objective, point: Point, step: Array) -> tuple[Point, float]:
    """Search along a step. Where there is almost no curvature, its length means nothing."""
    reach = 1e3 * max(objective.length(point.w), 1)
    return search(objective.at, point, step, reach / max(objective.length(step), reach))


def newton(
    objective: Objective, point: Point, trace: Trace, limit: int, negligible: float = 0.0
) -> tuple[Point, End]:
    """Step until `trace` holds `limit` steps, or they promise no more than is `negligible`."""
    damping, idle, least_promise = 0.0, 0, np.inf
    while point.cost > BOTTOMLESS:
        direction = newton_direction(objective, point, damping)
        fall = promise(point, direction.step)
        if direction.is_firm and is_last_step(objective, point, direction.step):
            return _last_step(objective, point, direction.step, trace, limit), End.MINIMUM
        if trace.steps >= limit:
            return point, End.LIMIT
        following, t = advance(objective, point, _downhill(point, direction))
        if t:
            trace.record(following.w, following.cost)
        gained = point.cost - following.cost > max(COST_TOLERANCE * abs(point.cost), negligible)
        closing = not negligible and fall < least_promise / 2
        idle, least_promise = 0 if gained or closing else idle + 1, min(fall, least_promise)
        if (idle >= PATIENCE or not t) and not damping:
            return following, _why_idle(objective, following, direction, fall <= 100 * negligible)
        damping = _next_damping(objective, damping, direction.step, fall, t) if gained else 0.0
        point = following
    return point, End.BOTTOMLESS


def _last_step(objective: Objective, point: Point, step: Array, trace: Trace, limit: int) -> Point:
    if trace.steps >= limit or objective.length(step) <= 1e-15 * objective.length(point.w):
        return point
    last = objective.at(point.w + step)
    if not last.cost <= point.cost + COST_TOLERANCE * abs(point.cost):
        return point
    trace.record(last.w, last.cost)
    return last


def _downhill(point: Point, direction: Direction) -> Array:
    """At a saddle the step is nil, and the way on is where the cost curves downwards."""
    if direction.descent is None or promise(point, direction.step) > 1e-8 * abs(point.cost):
        return direction.step
    return direction.descent * (-1 if point.gradient @ direction.descent > 0 else 1)


def _next_damping(
    objective: Objective, damping: float, step: Array, fall: float, t: float
) -> float:
    """A step cut short met curvature that the Hessian lacks, as Huber's does outside its bowl."""
    if t < 0.1:
        return 2 * fall / t / objective.length(step) ** 2 / 10
    felt = damping * objective.length(step) ** 2 > 1e-2 * fall
    return damping / (10 if t >= 1 else 1) if felt else 0.0


def _why_idle(objective: Objective, point: Point, direction: Direction, negligible: bool) -> End:
    if objective.length(direction.step) <= 1e-11 * objective.length(point.w):
        return End.MINIMUM if direction.is_firm else End.LEVEL
    is_level = negligible or promise(point, direction.step) <= 1e-11 * abs(point.cost)
    return End.LEVEL if is_level else End.STUCK
