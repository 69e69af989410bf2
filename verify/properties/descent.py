"""Training runs for the properties, and bounds on the rounding along them.

A run visits weights whose scores are not exact, and too many of them for the reference, so these
are running error bounds: each rounding, times the rate at which the result depends on it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

import verify
from derive.balls.contract import TINY
from derive.formula.domains import REAL
from verify.core import Array
from verify.errors import InputError
from verify.properties.vocabulary import exact, given_lipschitz, given_that
from verify.training import Run
from verify.trials.examples import Case
from verify.trials.reference import gamma, norm
from verify.trials.subject import scalar

STEPS = 8


def train(case: Case, **how: Any) -> Run:
    # Class indices alone would not say how many classes there are, if the last does not occur.
    classes = case.subject.classes
    y = np.eye(classes)[case.y] if classes and case.y.ndim == 1 else case.y
    try:
        return verify.train(case.subject.functions, case.X, y, **case.options, **how)
    except InputError as refusal:
        # Training takes only some losses with kinks. To refuse any other is a failure.
        has_kinks = not classes and scalar(case.subject.loss).kinks
        given_that(not has_kinks, str(refusal))
        raise


def given_step_size(case: Case) -> float:
    """1/L, where every step of that length stays among the scores that the loss takes."""
    lipschitz = given_lipschitz(case)
    given_that(case.subject.scores == REAL, "a step could leave the range of scores")
    given_that(lipschitz > np.finfo(float).tiny, "L is 0, or too small to invert")
    exact(case, case.w, "cost")
    return 1 / lipschitz


def descend(case: Case, step_size: float, steps: int = STEPS) -> Run:
    return train(case, method="gradient", start=case.w, step_size=step_size, steps=steps, path=True)


def path(run: Run) -> Array:
    """The weights at each step, of a run that was asked to keep them."""
    return np.asarray(run.path)


def cost_error(case: Case, w: Array) -> float:
    """How far rounding can take the computed cost from the true one."""
    return _errors(case, w)[0]


def stray(case: Case, w: Array, step_size: float) -> float:
    """How far rounding can take one gradient step from where it should land."""
    return float(step_size * _errors(case, w)[1] + gamma(w.size + 4) * norm(w))


def _errors(case: Case, w: Array) -> tuple[float, float]:
    """Bounds on the error of the computed cost at `w`, and on that of the gradient in norm."""
    counted = case.row_weights > 0  # training lets any other row overflow
    case = replace(case, X=case.X[counted], y=case.y[counted], sample_weight=case.shares[counted])
    functions, z, points = case.subject.functions, case.design @ w, len(case.y)
    relative = gamma(2 * points + w.size + 32)
    value = abs(functions.value(z, case.y))
    slope = abs(functions.derivative(z, case.y)).reshape(points, -1).sum(axis=1)
    # A score is off by up to `relative` times the sizes of its terms.
    moved = (abs(case.design) @ abs(w)).reshape(points, -1).max(axis=1)
    if case.subject.classes:
        slope = slope + 2 * (case.y.ndim == 2)  # a soft label cancels against its probability
    elif case.subject.labels == REAL:
        moved = moved + abs(case.y)
    bend: Array | float = case.subject.loss.curvature.upper
    if bend == np.inf:
        bend = np.nan_to_num(abs(functions.second_derivative(z, case.y)), posinf=0)
    score_error = relative * moved
    slope_error = relative * slope + bend * score_error + TINY
    in_cost = case.shares @ (relative * value + (slope + slope_error) * score_error)
    in_gradient = norm(abs(case.design).T @ (case.shares * slope_error))
    penalty = relative * case.l2 * norm(w)
    return float(in_cost + penalty * norm(w) + TINY), float(in_gradient + penalty)
