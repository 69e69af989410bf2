"""A problem as the optimisers see it: a function of one flat vector, infinite where undefined."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import isfinite, prod
from typing import NamedTuple, Self

import numpy as np

from verify.core import Array, Problem
from verify.errors import InputError
from verify.training.algebra import Moments, Operator, gram_of, spread_rows

# A little above the rounding of a mean. Past this, a lower cost cannot be told from noise.
COST_ROUNDING = 1e-14


class Point(NamedTuple):
    w: Array
    cost: float
    gradient: Array


def evaluate(problem: Problem, w: Array) -> Point:
    """The cost is infinite wherever it, or its gradient, cannot be had."""
    try:
        cost, gradient = problem.cost_and_gradient(w)
        if isfinite(cost) and isfinite(np.add.reduce(gradient)):
            return Point(w, cost, gradient)
    except InputError:  # The data is known to be good, so it is the weights or their scores.
        pass
    return Point(w, np.inf, np.full_like(w, np.nan))


def normalised(problem: Problem, w: Array) -> Array:
    """Make each row of multiclass weights sum to 0, which changes no probability."""
    if len(problem.shape) == 1:
        return w
    matrix = w.reshape(problem.shape)
    return (matrix - matrix.mean(axis=1, keepdims=True)).ravel()


def penalties(problem: Problem) -> Array:
    """The ridge on each row of the weights."""
    return np.where(np.arange(problem.shape[0]) < problem.bias, 0.0, problem.l2)


def finite_ends(problem: Problem) -> Array:
    """The ends of the interval of scores, where it has any."""
    scores = problem.functions.declared.scores
    return np.array([end for end in (scores.low, scores.high) if abs(end) < np.inf])


@dataclass(frozen=True, eq=False)
class Objective:
    problem: Problem
    moments: Moments
    tolerance: float  # The part of the cost that may be left to gain.

    @cached_property
    def size(self) -> int:
        return prod(self.problem.shape)

    @cached_property
    def outputs(self) -> int:
        """The number of scores a row has."""
        return prod(self.problem.shape[1:])

    @property
    def is_convex(self) -> bool:
        return self.problem.facts.convexity == "proved"

    def at(self, w: Array) -> Point:
        return evaluate(self.problem, w)

    def hessian(self, w: Array) -> Array:
        """With curvature added along a multiclass cost's flat direction, where no step goes."""
        hessian, classes = self.problem.hessian(w), self.outputs
        if classes > 1:
            blocks = hessian.reshape(self.problem.shape * 2)
            for row in range(self.problem.shape[0]):
                blocks[row, :, row] += blocks[row, :, row].trace() / classes**2
        return hessian

    def hessian_operator(self, w: Array) -> Operator:
        return partial(self.problem.hessian_product, w)

    def length(self, w: Array) -> float:
        """The most that any one weight adds to a typical score."""
        return float(np.maximum.reduce(abs(w) * self._reach))

    def sampled(self, count: int) -> Self:
        rows = spread_rows(len(self.problem.y), count)
        return self if isinstance(rows, slice) else replace(self, problem=self.problem.subset(rows))

    @cached_property
    def metric(self) -> Array:
        """The Hessian if every row had curvature 1, kept positive definite."""
        sample = self.problem.sample
        gram = gram_of(sample.design, sample.shares())
        gram += np.diag(1e-12 * self.moments.squares + penalties(self.problem) + 1e-200)
        return self.for_each_score(gram)

    def for_each_score(self, gram: Array) -> Array:
        return np.asarray(np.kron(gram, np.eye(self.outputs)))

    def chords(self, w: Array) -> Array:
        """Each row's mean curvature between its score and the bend of its loss, times its share.

        Far from the bend ℓ″ is nil, as in Huber's loss, and only this warns that one is coming.
        It is the weight that reweighted least squares gives the row.
        """
        problem, z = self.problem, self.problem.scores(w)
        if z.ndim == 2:
            return problem.sample.weighted(1 / (2 + np.ptp(z, axis=1)))
        facts, y = problem.functions.declared, problem.y.astype(float)
        bend = y if facts.labels.low == -np.inf else np.zeros_like(y)
        bend = np.where(facts.scores.contains(bend), bend, z)
        here, there = (problem.pointwise("derivative", end) for end in (z, bend))
        return problem.sample.weighted(np.nan_to_num(abs((here - there) / (z - bend)), posinf=0))

    def curvatures(self, w: Array) -> Array:
        """Each row's |ℓ″| times its share, with a column for each of its scores."""
        problem, z = self.problem, self.problem.scores(w)
        name = "second_derivative" if z.ndim == 1 else "second_derivative_diagonal"
        found = problem.pointwise(name, z)
        return problem.sample.weighted(np.nan_to_num(abs(found), posinf=0)).reshape(len(z), -1)

    @cached_property
    def _reach(self) -> Array:
        return np.sqrt(self.moments.squares).repeat(self.outputs)
