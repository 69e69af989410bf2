"""Recover the straight pieces of a convex loss from its tangents."""

import numpy as np

from verify.core import Array, Problem
from verify.core.arrays import EPSILON
from verify.errors import InputError
from verify.training.objective import finite_ends
from verify.training.separation.tails import FAR

MOST_PIECES = 12
MOST_WEIGHTS = 4000


def straight_pieces(problem: Problem) -> tuple[Array, Array]:
    """Slopes and intercepts, a column for each row, of the lines whose maximum is its loss.

    A loss with any other kind of kink is refused.
    """
    facts, is_convex = problem.facts, problem.facts.convexity == "proved"
    if facts.jumps:
        reason = "jumps, so its slope does not lead to its minimum"
    elif not is_convex:
        reason = "has kinks and is not known to be convex"
    elif problem.shape[0] > MOST_WEIGHTS:
        reason = f"has kinks, which can be solved for {MOST_WEIGHTS:,} weights at most"
    elif finite_ends(problem).size or (lines := _tangents(problem)) is None:
        reason = "has kinks, and is not just a few straight pieces over all scores"
    else:
        return lines
    if facts.labels.points is not None:
        smooth = "squared_hinge, smooth_hinge or softmax" if is_convex else "softmax or savage"
    else:
        smooth = "huber, log_cosh or smooth_pinball" if is_convex else "huber, tukey or welsch"
    raise InputError(f"{facts.name} cannot be trained: it {reason}. Use a smooth loss: {smooth}.")


def _tangents(problem: Problem) -> tuple[Array, Array] | None:
    """A convex function that meets its tangents wherever two of them cross is their maximum."""
    y = problem.y.astype(float)

    def tangent(z: Array) -> Array:
        value, slope = problem.pointwise("value_and_derivative", z)
        return np.array([slope, value - slope * z])

    def outermost(side: int) -> Array:
        """Touch no farther out than need be, since that costs the intercept its digits."""
        z, final = side * (abs(y) + (abs(y).mean() or 1)), tangent(np.full_like(y, side * FAR))[0]
        while (short := (tangent(z)[0] != final) & (abs(z) < FAR**0.5)).any():
            z = np.where(short, 16 * z, z)
        return np.where(tangent(z)[0] == final, tangent(z), np.nan)

    lines = np.stack([outermost(-1), outermost(1)], axis=1)
    while lines.shape[1] <= MOST_PIECES and np.isfinite(lines).all():
        slopes, intercepts = lines
        crossings = -np.diff(intercepts, axis=0) / np.diff(slopes, axis=0)
        corners = np.nan_to_num(crossings, posinf=0, neginf=0)
        excess = np.array([_excess(problem, lines, corner) for corner in corners])
        if excess.max() <= 0:
            return slopes, intercepts
        worst = np.take_along_axis(corners, excess.argmax(axis=0)[None], axis=0)[0]
        lines = np.concatenate([lines, tangent(worst)[:, None]], axis=1)
        lines = np.take_along_axis(lines, lines[:1].argsort(axis=1), axis=1)
    return None


def _excess(problem: Problem, lines: Array, z: Array) -> Array:
    """How far the loss lies above all the lines, beyond rounding."""
    (slopes, intercepts), sizes = lines, abs(problem.y.astype(float))
    terms = abs(slopes) * (sizes.mean() + sizes + abs(z)) + abs(intercepts)
    highest = (slopes * z + intercepts).max(axis=0)
    return problem.pointwise("value", z) - highest - 256 * EPSILON * terms.max(axis=0)
