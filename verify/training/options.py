"""Read what the caller of `train` has asked for, or say what is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from verify.core import Array, Costs, Problem
from verify.core.arrays import Matrix, as_floats, require_finite
from verify.errors import InputError
from verify.training.objective import COST_ROUNDING, normalised

Method: TypeAlias = Literal["newton", "gradient"]
StepSize: TypeAlias = float | Literal["search"] | None

LOOSEST_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Plan:
    method: Method
    steps: int | None
    step_size: StepSize
    tolerance: float

    def __post_init__(self) -> None:
        steps, size, tolerance = self.steps, self.step_size, self.tolerance
        if self.method not in ("newton", "gradient"):
            raise InputError(f'method is {self.method!r}. Use "newton" or "gradient".')
        if steps is not None and not (isinstance(steps, Integral) and steps >= 0):
            raise InputError(f"steps is {steps!r}. Give a whole number, 0 or more.")
        if not (size is None or str(size) == "search" or 0 < _number(size) < np.inf):
            raise InputError(f'step_size is {size!r}. Give a positive number, or "search".')
        if not COST_ROUNDING <= _number(tolerance) <= LOOSEST_TOLERANCE:
            raise InputError(
                f"tolerance is {tolerance!r}. Give a number from {COST_ROUNDING:g} to "
                f"{LOOSEST_TOLERANCE:g}."
            )

    @property
    def is_safeguarded(self) -> bool:
        return self.method == "newton" and self.step_size in (None, "search")


def read_problem(
    functions: Costs, X: Matrix, y: ArrayLike, start: ArrayLike | None, options: dict[str, Any]
) -> Problem:
    """Rows of no weight are left out, so that they can neither hide nor cause a fault."""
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


def read_start(problem: Problem, start: ArrayLike) -> Array:
    w = as_floats("start", start)
    if w.shape not in (problem.shape, (np.prod(problem.shape),)):
        order = ", the bias first" * problem.bias
        raise InputError(f"start has shape {w.shape}, but the weights have {problem.shape}{order}.")
    require_finite("start", w, "Weights must be finite.")
    return normalised(problem, w.flatten())


def read_names(problem: Problem, names: Sequence[str] | None) -> Sequence[str]:
    """A name for each column of X̊."""
    count = problem.X.shape[1]
    if names is None:
        names = [f"X[:, {j}]" for j in range(count)]
    if len(names) != count:
        raise InputError(f"names has {len(names)} entries, but X has {count} columns.")
    return ["bias"] * problem.bias + list(map(str, names))


def _number(given: object) -> float:
    return float(given) if isinstance(given, Real) else np.nan
