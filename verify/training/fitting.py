"""`train`: read the options, run the chosen method, and judge where it ended."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import verify
from verify.core import Array, Costs, Problem
from verify.core.arrays import Matrix
from verify.training import wording
from verify.training.conditioning.coordinates import Coordinates, choose_coordinates
from verify.training.methods.starts import origin
from verify.training.methods.textbook import follow_rule
from verify.training.minimum import Outcome, minimise
from verify.training.objective import COST_ROUNDING
from verify.training.options import Method, Plan, StepSize, read_names, read_problem, read_start
from verify.training.run import End, Progress, Run, Trace


def train(
    f: Any,
    X: Matrix,
    y: ArrayLike,
    *,
    method: Method = "newton",
    steps: int | None = None,
    step_size: StepSize = None,
    tolerance: float = COST_ROUNDING,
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
    tolerance: the part of the cost that may be left to gain. By default, only its rounding.
    start: the first weights.
    names: what to call the columns of X in messages. A data frame has its own.
    path: keep the weights of every step.
    progress: called with the number of steps taken and the cost, after each.
    Other options are those of the cost: l2, sample_weight, bias, and the loss's parameters.
    """
    plan = Plan(method, steps, step_size, tolerance)
    problem = read_problem(f if isinstance(f, Costs) else verify.functions(f), X, y, start, options)
    names = read_names(problem, getattr(X, "columns", None) if names is None else names)
    first = None if start is None else read_start(problem, start)
    trace = Trace(path, progress)
    with np.errstate(all="ignore"):
        coordinates = choose_coordinates(problem)
        if plan.is_safeguarded:
            outcome = _safeguarded(coordinates, first, plan, trace)
        elif follow_rule(problem, origin(problem) if first is None else first, plan, trace):
            outcome = _judge(coordinates, plan, trace)
        else:
            outcome = Outcome(End.DIVERGED)
    return _run(problem, coordinates, outcome, trace, names)


def _safeguarded(
    coordinates: Coordinates, start: Array | None, plan: Plan, trace: Trace
) -> Outcome:
    first = None if start is None else coordinates.inward(start)
    if plan.steps is not None and first is None:
        first = origin(coordinates.problem)
    outcome = minimise(coordinates, first, trace, plan.tolerance, plan.steps)
    while trace.steps < (plan.steps or 0):  # There is nowhere further to go.
        trace.record(trace.path[-1], trace.costs[-1])
    trace.path = [coordinates.outward(w) for w in trace.path]
    is_cut_short = outcome.end is End.LIMIT and plan.steps is not None
    return _judge(coordinates, plan, trace) if is_cut_short else outcome


def _judge(coordinates: Coordinates, plan: Plan, trace: Trace) -> Outcome:
    """See how much lower the safeguarded method gets from where the run ended.

    A small gradient would prove nothing: on unscaled data it is small far from the minimum.
    """
    onward = Trace()
    outcome = minimise(coordinates, coordinates.inward(trace.path[-1]), onward, COST_ROUNDING)
    if outcome.end not in (End.MINIMUM, End.LEVEL):
        return outcome
    # A perfect fit ends at a cost of 0, beside which nothing is small.
    scale = max(abs(onward.costs[-1]), 1e-8 * abs(trace.costs[0]))
    is_close = onward.costs[0] - onward.costs[-1] <= max(plan.tolerance, 1e-12) * scale
    return outcome if is_close else Outcome(End.LIMIT)


def _run(
    problem: Problem, coordinates: Coordinates, outcome: Outcome, trace: Trace, names: Sequence[str]
) -> Run:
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
        path=np.reshape(trace.path, (-1, *problem.shape)) if trace.keeps_path else None,
    )
