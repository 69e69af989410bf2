"""`train`: read the options, run the chosen method, and judge where it ended."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

import verify
from verify.core import Array, Costs, Problem
from verify.core.arrays import Matrix, as_floats
from verify.errors import InputError
from verify.training import wording
from verify.training.coordinates import Coordinates, choose_coordinates
from verify.training.fixed_rules import (
    gradient_steps,
    searched_gradient_steps,
    undamped_newton_steps,
)
from verify.training.minimum import Outcome, minimise, require_finite_start
from verify.training.newton import End
from verify.training.objective import Point, evaluate, normalised
from verify.training.run import Progress, Run, Trace
from verify.training.starts import origin

StepSize = float | Literal["search"] | None

MOST_FIXED_STEPS = 10_000


def train(
    f: Any,
    X: Matrix,
    y: ArrayLike,
    *,
    method: Literal["newton", "gradient"] = "newton",
    steps: int | None = None,
    step_size: StepSize = None,
    start: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    path: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Run:
    """Minimise the mean loss of a linear model. `f` is a loss's functions, a loss, or its name.

    method: "newton" needs no tuning or scaling. "gradient" is plain gradient descent.
    steps: take exactly this many. By default the run goes on until it converges.
    step_size: a number, or "search". By default Newton's method searches, and gradient descent
        takes 1/L, or searches if there is no L.
    start: the first weights.
    names: what to call the columns of X in messages. A data frame has its own.
    path: keep the weights of every step.
    progress: called with the number of steps taken and the cost, after each.
    Other options are those of the cost: l2, sample_weight, bias, and the loss's parameters.
    """
    _require_options(method, steps, step_size)
    functions = f if isinstance(f, Costs) else verify.functions(f)
    problem = _posed(functions, X, y, start, options)
    names = _column_names(problem, getattr(X, "columns", None) if names is None else names)
    first = None if start is None else _read_start(problem, start)
    trace = Trace(path, progress and _outside_errstate(progress))
    with np.errstate(all="ignore"):
        coordinates = choose_coordinates(problem)
        if method == "newton" and step_size in (None, "search"):
            outcome = _safeguarded(coordinates, first, steps, trace)
        else:
            point = evaluate(problem, origin(problem) if first is None else first)
            rule = _rule(problem, require_finite_start(problem, point), method, step_size)
            outcome = _follow(rule, point, steps, trace) or _judge(coordinates, trace)
    status, message = wording.verdict(problem, outcome, trace.steps, names)
    separating = outcome.separation.columns if outcome.separation else ()
    return Run(
        weights=trace.path[-1].reshape(problem.shape),
        costs=np.array(trace.costs),
        status=status,
        message=message,
        notes=wording.notes(problem, coordinates.redundancies, names),
        separating=tuple(j - problem.bias for j in separating if j >= problem.bias),
        redundant=tuple(each.column - problem.bias for each in coordinates.redundancies),
        path=np.reshape(trace.path, (-1, *problem.shape)) if path else None,
    )


def _outside_errstate(progress: Progress) -> Progress:
    return np.errstate(**np.geterr())(progress)


def _safeguarded(
    coordinates: Coordinates, start: Array | None, steps: int | None, trace: Trace
) -> Outcome:
    first = None if start is None else coordinates.inward(start)
    if steps is not None and first is None:
        first = origin(coordinates.problem)
    outcome = minimise(coordinates, first, trace, steps)
    while trace.steps < (steps or 0):  # There is nowhere further to go.
        trace.record(trace.path[-1], trace.costs[-1])
    trace.path = [coordinates.outward(w) for w in trace.path]
    return _judge(coordinates, trace) if outcome.end is End.LIMIT and steps is not None else outcome


def _rule(problem: Problem, point: Point, method: str, step_size: StepSize) -> Iterator[Point]:
    if step_size is None and 0 < (lipschitz := problem.lipschitz()) < np.inf:
        step_size = 1 / lipschitz
    if step_size is None or isinstance(step_size, str):
        return searched_gradient_steps(problem, point)
    rule = gradient_steps if method == "gradient" else undamped_newton_steps
    return rule(problem, point, step_size)


def _follow(rule: Iterator[Point], first: Point, steps: int | None, trace: Trace) -> Outcome | None:
    """Record the rule's steps. The outcome is known at once only if they diverge."""
    trace.record(first.w, first.cost)
    nil = 1e-11 * abs(first.gradient).max()
    for point in islice(rule, MOST_FIXED_STEPS if steps is None else steps):
        if point.cost == np.inf:
            return Outcome(End.DIVERGED)
        is_still = steps is None and np.array_equal(point.w, trace.path[-1])
        trace.record(point.w, point.cost)
        if is_still or (steps is None and abs(point.gradient).max() <= nil):
            break
    has_risen = trace.costs[-1] > first.cost + 1e-9 * abs(first.cost)
    return Outcome(End.DIVERGED) if has_risen else None


def _judge(coordinates: Coordinates, trace: Trace) -> Outcome:
    """See how much lower the safeguarded method gets from where the run ended.

    A small gradient would prove nothing: on unscaled data it is small far from the minimum.
    """
    onward = Trace()
    outcome = minimise(coordinates, coordinates.inward(trace.path[-1]), onward)
    if outcome.end not in (End.MINIMUM, End.LEVEL):
        return outcome
    left, lowest = onward.costs[0] - onward.costs[-1], abs(onward.costs[-1])
    return (
        outcome if left <= 1e-12 * max(lowest, 1e-8 * abs(trace.costs[0])) else Outcome(End.LIMIT)
    )


def _posed(
    functions: Costs, X: Matrix, y: ArrayLike, start: ArrayLike | None, options: dict[str, Any]
) -> Problem:
    problem = functions.problem(X, y, **options)
    if not problem.shape[0]:
        raise InputError("There is nothing to train: X has no columns, and bias is False.")
    if problem.weights is not None and not problem.weights.all():
        problem = problem.subset(np.flatnonzero(problem.weights))
    # The start may know of classes that come after the last in y.
    shape = () if start is None else as_floats("start", start).shape
    if len(shape) == len(problem.shape) == 2 and problem.y.ndim == 1:
        return replace(problem, shape=(problem.shape[0], max(problem.shape[1], shape[1])))
    return problem


def _read_start(problem: Problem, start: ArrayLike) -> Array:
    w = as_floats("start", start)
    if w.shape not in (problem.shape, (np.prod(problem.shape),)):
        order = ", the bias first" * problem.bias
        raise InputError(f"start has shape {w.shape}, but the weights have {problem.shape}{order}.")
    if not np.isfinite(w).all():
        raise InputError("start holds a NaN or an infinity. Give finite weights, or leave it out.")
    return normalised(problem, w.flatten())


def _column_names(problem: Problem, names: Sequence[str] | None) -> Sequence[str]:
    """A name for each column of X̊."""
    count = problem.X.shape[1]
    if names is None:
        names = [f"X[:, {j}]" for j in range(count)]
    if len(names) != count:
        raise InputError(f"names has {len(names)} entries, but X has {count} columns.")
    return ["bias"] * problem.bias + list(map(str, names))


def _require_options(method: object, steps: object, step_size: object) -> None:
    if method not in ("newton", "gradient"):
        raise InputError(f'method is {method!r}. Use "newton" or "gradient".')
    if steps is not None and not (isinstance(steps, Integral) and int(steps) >= 0):
        raise InputError(f"steps is {steps!r}. Give a whole number, 0 or more, or leave it out.")
    is_number = isinstance(step_size, Real) and 0 < float(step_size) < np.inf
    if not (
        is_number or step_size is None or (isinstance(step_size, str) and step_size == "search")
    ):
        raise InputError(f'step_size is {step_size!r}. Give a positive number, or "search".')
