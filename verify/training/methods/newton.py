"""Newton's method, safeguarded by a line search and by damping."""

import numpy as np

from verify.core import Array
from verify.training.algebra import dot
from verify.training.methods.directions import Direction, newton_direction
from verify.training.methods.line_search import BOTTOMLESS, search
from verify.training.objective import COST_ROUNDING, Objective, Point, finite_ends, normalised
from verify.training.run import End, Trace

PATIENCE = 4


def promise(point: Point, step: Array) -> float:
    """How far a quadratic model expects the cost to fall."""
    return -dot(point.gradient, step) / 2


def is_last_step(objective: Objective, point: Point, step: Array) -> bool:
    """Whether the cost and the weights have both settled. Taking it then squares their error."""
    if promise(point, step) > objective.tolerance * abs(point.cost):
        return False
    return objective.length(step) <= objective.tolerance**0.5 * objective.length(point.w)


def advance(objective: Objective, point: Point, step: Array) -> tuple[Point, float]:
    """Search along a step. Where there is almost no curvature, its length means nothing."""
    reach = 1e3 * max(objective.length(point.w), 1)
    return search(objective.at, point, step, reach / max(objective.length(step), reach))


def newton(
    objective: Objective, point: Point, trace: Trace, limit: int, negligible: float = 0.0
) -> tuple[Point, End]:
    """Step until `trace` holds `limit` steps, or they gain no more than is `negligible`."""
    damping, idle, least_promise, earlier = 0.0, 0, np.inf, None
    while point.cost > BOTTOMLESS:
        # So near the minimum the Hessian has hardly changed, and the last step needs no new one.
        if earlier and is_last_step(objective, point, step := earlier(-point.gradient)):
            return finish(objective, point, step, trace, limit), End.MINIMUM
        direction = newton_direction(objective, point, damping)
        if is_last_step(objective, point, direction.step):
            pure = newton_direction(objective, point) if damping else direction
            if pure.is_firm and is_last_step(objective, point, pure.step):
                return finish(objective, point, pure.step, trace, limit), End.MINIMUM
        if trace.steps >= limit:
            return point, End.LIMIT
        fall, least_gain = promise(point, direction.step), COST_ROUNDING * abs(point.cost)
        following, t = advance(objective, point, _downhill(point, direction))
        gained = point.cost - following.cost > max(least_gain, negligible)
        closing = not negligible and fall < least_promise / 2
        idle, least_promise = 0 if gained or closing else idle + 1, min(fall, least_promise)
        if t:
            trace.record(following.w, following.cost)
        if idle >= PATIENCE or not (t or damping):
            return following, _why_idle(objective, following, direction, negligible)
        earlier = direction.inverse if fall < 1e-6 * abs(point.cost) else None
        point, damping = following, _next_damping(damping, t) if gained else damping / 100
    return point, End.BOTTOMLESS


def finish(objective: Objective, point: Point, step: Array, trace: Trace, limit: int) -> Point:
    """Take the last step, which needs no search."""
    problem, rounding = objective.problem, COST_ROUNDING * abs(point.cost)
    if trace.steps >= limit:
        return point
    last = point._replace(w=point.w + normalised(problem, step))
    # A short step on a curved loss changes the cost by less than its rounding, so a pass is saved.
    is_short = objective.length(step) < 1e-6 and promise(point, step) <= rounding
    is_curved = (problem.facts.strict or objective.outputs > 1) and not finite_ends(problem).size
    if not (is_short and is_curved):
        last = objective.at(last.w)
        if last.cost > point.cost + rounding:
            return point
    trace.record(last.w, last.cost)
    return last


def _downhill(point: Point, direction: Direction) -> Array:
    """At a saddle the step is nil, and the way on is where the cost curves downwards."""
    if direction.descent is None or promise(point, direction.step) > 1e-8 * abs(point.cost):
        return direction.step
    return direction.descent * (-1 if point.gradient @ direction.descent > 0 else 1)


def _next_damping(damping: float, t: float) -> float:
    """Damping begins when a step of `t` times Newton's shows the Hessian to be a poor guide."""
    if not damping:
        return 0.0 if 0.05 < t < 1e3 else 1.0
    return damping * (0.3 if t >= 1 else 2)


def _why_idle(objective: Objective, point: Point, direction: Direction, negligible: float) -> End:
    if objective.length(direction.step) <= 1e-11 * objective.length(point.w):
        return End.MINIMUM if direction.is_firm else End.LEVEL
    rounding = 1e3 * max(COST_ROUNDING * abs(point.cost), negligible)
    return End.LEVEL if promise(point, direction.step) <= rounding else End.STUCK
