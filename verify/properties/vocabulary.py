"""The words in which a property is written."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from verify.core import Array
from verify.trials import strategies
from verify.trials.examples import Case
from verify.trials.reference import CostReference, Estimate
from verify.trials.subject import Subject

_LARGEST = 1e150  # so that a square is still finite


class ViolationError(AssertionError):
    """The property fails on this example."""


class InapplicableError(Exception):
    """The example does not meet the property's hypotheses, and so is not counted."""


@dataclass(frozen=True)
class Property:
    test: Callable[[Any], None]
    strategy: Callable[..., Any]
    concerns: Callable[[Subject], object]
    trains: bool

    @property
    def name(self) -> str:
        return self.test.__name__

    @property
    def claim(self) -> str:
        return " ".join((self.test.__doc__ or self.name).split())

    def examples_of(self, asked: int) -> int:
        """A training run is many evaluations, so a fifth as many examples take as long."""
        return ceil(asked / 5) if self.trains else asked


def holds(
    on: Callable[..., Any] = strategies.cases,
    concerns: Callable[[Subject], object] = lambda subject: True,
    trains: bool = False,
) -> Callable[[Callable[[Any], None]], Property]:
    """Make a function a property, whose docstring is its claim. `check` finds it by itself."""
    return lambda test: Property(test, on, concerns, trains)


def given_that(hypothesis: object, otherwise: str) -> None:
    if not hypothesis:
        raise InapplicableError(otherwise)


def given_convex(case: Case) -> None:
    convexity = case.subject.loss.convexity
    given_that(convexity.verdict != "refuted", f"the loss is not convex: {convexity.reason}")
    given_that(convexity.verdict == "proved", "the loss is not known to be convex")


def given_lipschitz(case: Case) -> float:
    """L, as the functions under test compute it."""
    given_that(
        case.subject.loss.curvature.upper < np.inf, "|ℓ″| has no known bound, so there is no L"
    )
    return case.lipschitz()


def exact(case: Case, w: Array, quantity: str) -> Estimate:
    """The reference for "cost", "gradient" or "hessian", where floating point can hold it."""
    reference: CostReference = case.reference(w)
    estimate = getattr(reference, quantity)
    given_that(np.all(abs(estimate.value) + estimate.error < _LARGEST), f"the {quantity} overflows")
    return estimate


def expect(truth: object, otherwise: str) -> None:
    if not truth:
        raise ViolationError(otherwise)


def expect_close(what: str, found: Any, wanted: Any, tolerance: Any) -> None:
    expect(
        np.shape(found) == np.shape(wanted),
        f"{what} has shape {np.shape(found)}, not {np.shape(wanted)}",
    )
    _expect_each(
        abs(found - wanted) <= tolerance, f"{what} is {{}}, not {{}}", found, wanted, tolerance
    )


def expect_at_most(what: str, found: Any, bound: Any, tolerance: Any) -> None:
    _expect_each(found <= bound + tolerance, f"{what} is {{}}, above {{}}", found, bound, tolerance)


def _expect_each(truths: Any, message: str, *numbers: Any) -> None:
    if not np.all(truths):
        first = np.argmin(truths)
        found, wanted, tolerance = (
            float(each.flat[first]) for each in np.broadcast_arrays(*numbers)
        )
        raise ViolationError(f"{message.format(found, wanted)}; rounding explains {tolerance:.1e}")
