"""Keep scores off the ends of their interval, where Newton's method can jam."""

from dataclasses import dataclass

import numpy as np

from verify.core import Array
from verify.training.algebra import Operator, gram_of
from verify.training.methods.newton import newton
from verify.training.objective import Objective, Point, finite_ends
from verify.training.run import Trace

STEPS_PER_STAGE = 50


@dataclass(frozen=True, eq=False)
class Fenced(Objective):
    """The cost, less `strength` times the mean logarithm of each score's distance from an end."""

    strength: float

    def at(self, w: Array) -> Point:
        point, sample = super().at(w), self.problem.sample
        if point.cost == np.inf:
            return point
        offsets = self.offsets(w)
        barrier = -sample.weighted(np.log(abs(offsets)).sum(axis=0)).sum()
        push = -sample.design.transposed_times(sample.weighted((1 / offsets).sum(axis=0)))
        return Point(w, point.cost + self.strength * barrier, point.gradient + self.strength * push)

    def hessian(self, w: Array) -> Array:
        return super().hessian(w) + gram_of(self.problem.sample.design, self._curvatures(w))

    def hessian_operator(self, w: Array) -> Operator:
        plain, curvatures = super().hessian_operator(w), self._curvatures(w)
        design = self.problem.sample.design
        return lambda v: plain(v) + design.transposed_times(curvatures * design.times(v))

    def _curvatures(self, w: Array) -> Array:
        return self.strength * self.problem.sample.weighted((self.offsets(w) ** -2).sum(axis=0))

    def offsets(self, w: Array) -> Array:
        """Each score less each end."""
        return self.problem.scores(w) - finite_ends(self.problem)[:, None]


def follow_barrier(objective: Objective, w: Array, trace: Trace, limit: int) -> bool:
    """Lower the barrier by stages, and say whether the weights end up pressed against an end."""
    scale = abs(trace.costs[0] - trace.costs[-1]) + abs(trace.costs[-1]) or 1.0
    clearances = []
    for strength in scale * np.logspace(-1, -13, 13):
        if trace.steps >= limit:
            return False
        fenced = Fenced(objective.problem, objective.moments, objective.tolerance, strength)
        w = newton(fenced, fenced.at(w), Trace(), STEPS_PER_STAGE)[0].w
        trace.record_if_lower(w, objective.at(w).cost)
        clearances.append(abs(fenced.offsets(w)).min())
    return bool(clearances[-1] < clearances[-5] / 10)
