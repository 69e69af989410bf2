"""A loss under test, with nothing left open: its parameters have values, its classes a number."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any

from sympy import Expr, Rational, Symbol

import derive
from derive.analysis import Loss
from derive.formula.domains import REAL, Domain
from verify.core import Costs

_CLASSES = (2, 3, 4, 5)
# Several of these suit most ranges, and formulas such as (-p)^(g+1) are right for only some.
_PARAMETER_VALUES = (1.0, 2.0, 0.5, 3.0, 0.25, 0.0, -1.5, 0.75)


@dataclass(frozen=True, eq=False)
class Subject:
    general: Any  # the loss as it was given
    values: Mapping[str, float] = field(default_factory=dict)  # of its free parameters
    classes: int | None = None  # None where there is one score a point
    functions: Any = None

    @cached_property
    def loss(self) -> Any:
        exact = {name: Rational(value) for name, value in self.values.items()}
        return self.general.with_values(**exact) if exact else self.general

    def put_into(self, expression: Expr) -> Expr:
        """Exactly, since a negative number has a power only if that is a whole number."""
        return expression.xreplace({Symbol(k): Rational(v) for k, v in self.values.items()})

    @property
    def scores(self) -> Domain:
        return REAL if self.classes else self.general.formula.scores

    @property
    def labels(self) -> Domain:
        return Domain.of(*range(self.classes)) if self.classes else self.general.formula.labels


def read_loss(given: Any) -> Any:
    """The loss that is meant by a loss, a name, or the functions made from one."""
    if isinstance(given, Costs):
        return given.loss
    return given if hasattr(type(given), "convexity") else derive.loss(given)


def is_multiclass(loss: Any) -> bool:
    return not isinstance(loss, Loss)


def subjects(loss: Any, functions: Any = None, settings: int = 3) -> tuple[Subject, ...]:
    """The loss with a few numbers of classes, or at a few `settings` of its free parameters."""
    if is_multiclass(loss):
        return tuple(Subject(loss, {}, classes, functions) for classes in _CLASSES)
    return tuple(
        Subject(loss, values, None, functions(**values) if functions and values else functions)
        for values in _settings(loss.formula.ranges, settings)
    )


def _settings(ranges: Mapping[Any, Domain], count: int) -> list[dict[str, float]]:
    options = {
        str(name): list(dict.fromkeys(inside(span, value) for value in _PARAMETER_VALUES))
        for name, span in ranges.items()
    }
    # Parameters move out of step, so that mistaking one for another shows.
    every = [
        {
            name: values[(turn + lag) % len(values)]
            for lag, (name, values) in enumerate(options.items())
        }
        for turn in range(count)
    ]
    return [setting for turn, setting in enumerate(every) if setting not in every[:turn]]


def belongs(domain: Domain, number: float) -> bool:
    """SymPy compares slowly, and is needed only at the ends."""
    between = domain.points is None and float(domain.low) < number < float(domain.high)
    return between or Rational(number) in domain


def inside(domain: Domain, number: float) -> float:
    """`number` if it belongs to `domain`, and otherwise a member that depends on it."""
    for candidate in (number, -number):
        if belongs(domain, candidate):
            return candidate + 0.0
    low, high, size = float(domain.low), float(domain.high), abs(number) or 1.0
    if domain.points is not None:
        return float(domain.points[int(size) % len(domain.points)])
    if high - low < inf:
        return low + (high - low) / (1 + min(max(size, 2**-20), 2**20))
    end, inward = (low, 1) if low > -inf else (high, -1)
    return end + inward * max(size, abs(end) * 2**-20)
