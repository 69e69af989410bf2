"""Minimise a loss made of straight pieces, such as the hinge, by Mehrotra's interior-point method.

Each row has a height that must stay above each of its lines, by a positive slack. A line's share
is its part in the row's subgradient; a row's shares sum to 1. At the minimum the subgradient of
the cost is zero and every share times its slack is zero; the sum of those products is the
duality gap, which bounds how far the cost is above its minimum.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from verify.core import Array
from verify.training.algebra import Operator, gram_of, inverse_of
from verify.training.methods.line_search import BOTTOMLESS
from verify.training.objective import Objective, penalties
from verify.training.run import End, Trace

GAP_TOLERANCE = 1e-14
MOST_STEPS = 200


class State(NamedTuple):
    w: Array
    slacks: Array
    shares: Array

    def moved(self, step: "State", fraction: float) -> "State":
        """Take the step, or this fraction of as much as keeps slacks and shares positive."""
        steepest = max((-step.slacks / self.slacks).max(), (-step.shares / self.shares).max())
        t = fraction / max(steepest, fraction)
        return State(*(now + t * change for now, change in zip(self, step, strict=True)))


def interior_point(
    objective: Objective, lines: tuple[Array, Array], trace: Trace, limit: int
) -> End:
    problem, (slopes, intercepts) = objective.problem, lines
    weights, w = problem.sample.shares(), trace.path[-1]
    heights = slopes * problem.scores(w) + intercepts
    slacks = heights.max(axis=0) - heights
    state = State(w, slacks + (slacks.mean() or 1.0), np.full(slopes.shape, 1 / len(slopes)))

    def gap(state: State) -> float:
        return float((state.slacks * state.shares).sum(axis=0) @ weights)

    first_gap, end = gap(state), End.LIMIT
    for _ in range(min(MOST_STEPS, limit - trace.steps)):
        solve, products = _linearised(objective, slopes, state), state.slacks * state.shares
        # Predict with a step that aims at a gap of zero, then correct its aim and its bend.
        bold = solve(-products)
        aim = (gap(state.moved(bold, 1)) / gap(state)) ** 3 * gap(state) / len(slopes)
        state = state.moved(solve(aim - products - bold.slacks * bold.shares), 0.999)
        if not (cost := objective.at(state.w).cost) < np.inf:
            break
        trace.record_if_lower(state.w, cost)
        if cost < BOTTOMLESS:
            return End.BOTTOMLESS
        scale = max(abs(cost), 1e-6 * first_gap)
        if gap(state) <= 1e-10 * scale and _is_balanced(objective, slopes, state):
            end = End.MINIMUM
        if gap(state) <= GAP_TOLERANCE * scale:
            break
    return end


def _subgradient(objective: Objective, w: Array, slopes: Array) -> Array:
    sample = objective.problem.sample
    return (
        sample.design.transposed_times(sample.weighted(slopes)) + penalties(objective.problem) * w
    )


def _is_balanced(objective: Objective, slopes: Array, state: State) -> bool:
    """Whether the subgradient is zero, beside the terms that it sums."""
    residual = _subgradient(objective, state.w, (slopes * state.shares).sum(axis=0))
    terms = np.sqrt(objective.moments.squares) * abs(slopes).max()
    return bool((abs(residual) <= 1e-9 * terms).all())


def _linearised(objective: Objective, slopes: Array, state: State) -> Callable[[Array], State]:
    """Newton's step for a wanted change in each share times slack.

    With each row's own unknowns eliminated, what is left has the form of a Hessian.
    """
    sample, (w, slacks, shares) = objective.problem.sample, state
    stiffness = shares / slacks
    total = stiffness.sum(axis=0)
    tilts = slopes
    for _ in range(2):  # Centred twice, since a stiff line magnifies the rounding of the first.
        tilts = tilts - (stiffness * tilts).sum(axis=0) / total
    hessian = gram_of(sample.design, sample.weighted((stiffness * tilts**2).sum(axis=0)))
    inverse = _regularised_inverse(hessian + np.diag(penalties(objective.problem)))

    def solve(change: Array) -> State:
        push = change / slacks
        step = inverse(-_subgradient(objective, w, (slopes * shares + tilts * push).sum(axis=0)))
        widening = push.sum(axis=0) / total - tilts * sample.design.times(step)
        return State(step, widening, push - stiffness * widening)

    return solve


def _regularised_inverse(hessian: Array) -> Operator:
    """Near a minimum that is not unique, the matrix is singular to working precision."""
    for nudge in (0, 1e-14, 1e-11, 1e-8):
        if inverse := inverse_of(hessian + np.diag(nudge * hessian.diagonal() + 1e-300), np.inf):
            return inverse
    return np.zeros_like
