"""A loss's compiled loops, each made when it is first needed."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from verify.core.arrays import SUM_TOLERANCE, Array
from verify.core.compiled.pointwise import lowering
from verify.core.compiled.pointwise.tracing import UntraceableError
from verify.core.compiled.sweep.feeding import sweep_at_once, sweep_in_pieces
from verify.core.facts import Facts
from verify.core.parameters import Values
from verify.core.problem import Job, Problem, Sums


class Kernels:
    """Each method returns None for what it cannot do, and NumPy then does it."""

    def __init__(self, module: ModuleType, facts: Facts) -> None:
        self.module, self.facts = module, facts
        self.has_classes = hasattr(module, "curvature_product")
        self.loops: dict[str, Any] = {}

    def sweep(self, job: Job, problem: Problem, w: Array, v: Array | None) -> Sums | None:
        # The cost alone shares the gradient's loop, so that the two agree to the last bit.
        loop = self._loop("gradient" if job == "cost" else job)
        return loop and sweep_in_pieces(loop.address, job, problem, w, v)

    def shortcut(self, job: Job, w: Any, X: Any, y: Any, values: Values) -> Sums | None:
        """A sweep of small, plain arrays, in less time than posing a Problem takes."""
        plain = type(w) is type(X) is type(y) is np.ndarray and w.ndim == 1 + self.has_classes
        loop = plain and self._loop(job)
        return sweep_at_once(loop.address, job, w, X, y, values) if loop else None

    def pointwise(self, name: str) -> Callable[..., Array] | None:
        """The compiled counterpart of the module's function."""
        loop = self._loop(name)
        return loop and partial(lowering.apply, loop)

    def _loop(self, job: str) -> Any:
        if job not in self.loops:
            try:
                program = lowering.trace(partial(self._steps, job), len(self.facts.parameters))
                loop = lowering.compile_program(program)
            except UntraceableError:
                loop = None
            # Two threads may compile at once. Both must use the loop that stays alive.
            self.loops.setdefault(job, loop)
        return self.loops[job]

    def _steps(self, job: str, z: Any, y: Any, v: Any, *values: Any) -> tuple[Any, Any]:
        """What a loop does for a row: a value to be summed, and a slope to be pulled back."""
        module, parameters = self.module, dict(zip(self.facts.parameters, values, strict=True))
        match job:
            case "gradient":
                value, slope = module.value_and_derivative(z, y, **parameters)
            case "hessian" if self.has_classes:
                raise UntraceableError("a matrix for each row")
            case "hessian":
                value, slope = 0.0, module.second_derivative(z, y, **parameters)
            case "product" if self.has_classes:
                value, slope = 0.0, module.curvature_product(z, v)
            case "product":
                value, slope = 0.0, module.second_derivative(z, y, **parameters) * v
            case _:
                return 0.0, getattr(module, job)(z, y, **parameters)
        return np.where(self._admits(z, y), value, np.nan), slope

    def _admits(self, z: Any, y: Any) -> Any:
        """The input checks. They only raise the alarm: NumPy's find the row and explain."""
        inside = self.facts.scores.contains(z) & self.facts.labels.contains(y)
        if not self.has_classes:
            return inside
        return abs(np.sum(np.where(inside, y, np.nan), axis=-1) - 1) <= SUM_TOLERANCE
