"""Audit code for a whole cost, its gradient or its Hessian, over (w, X, y).

Hypothesis looks among small data sets for mistakes in the assembly. On a single point a cost is just
the loss, so the pointwise audit then does the rest, with all its diagnoses.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from verify.auditing.brief import Brief
from verify.auditing.claims import Claim, numbers, weight_keyword, with_parameters
from verify.auditing.evidence import DOUBLE, SINGLE, Arithmetic
from verify.auditing.findings import right_formula
from verify.auditing.pointwise import audit_code
from verify.auditing.results import Code, Finding, Judgement
from verify.properties.cases import Array, Case
from verify.properties.subject import Subject

QUANTITIES = ("cost", "gradient", "hessian")
ARGUMENTS = ("w", "X", "y")

_ASSEMBLED = ("mean of ℓ, with ℓ", "mean of ℓ′·x̊, with ℓ′", "mean of ℓ″·x̊x̊ᵀ, with ℓ″")
_TRIAL_CASES = 12

Wanted = Callable[[Case], tuple[Array, Array]]  # a value, and how far from it a kink allows


@dataclass(frozen=True)
class _Routine:
    """A function of (w, X, y), with the conventions that it follows."""

    order: int
    invoke: Callable[..., Any]
    arguments: Sequence[str]
    weight_keyword: str | None
    brief: Brief
    bias: bool = True
    one_hot: bool = False
    arithmetic: Arithmetic = SINGLE

    def call(self, case: Case) -> Array:
        dtype, classes = self.brief.dtype, case.subject.classes
        y = case.y.astype(int if classes else dtype)
        y = np.eye(classes, dtype=dtype)[y] if classes and self.one_hot else y
        values = {"w": case.w.astype(dtype), "X": case.X.astype(dtype), "y": y}
        more = {self.weight_keyword: case.row_weights.astype(dtype)} if self.weight_keyword else {}
        result = self.invoke(case.subject, *(values[name] for name in self.arguments), **more)
        return numbers(result).reshape([(), case.w.shape, (case.w.size,) * 2][self.order])

    def at(self, case: Case) -> Array:
        try:
            if self.order == 0 and self.brief.up_to_constant:
                other = replace(case, w=case.u)
                return self.call(case) - self.call(other) + self.right(other)[0]
            return self.call(case)
        except Exception:
            return np.array(np.nan)

    def right(self, case: Case) -> tuple[Array, Array]:
        estimate = getattr(case.reference(case.w), QUANTITIES[self.order])
        return estimate.value, estimate.error

    def fails(self, case: Case, wanted: Wanted | None = None) -> bool:
        value, error = (wanted or self.right)(case)
        allowance = self.arithmetic.allowance(np.max(abs(case.design @ case.w)))
        # Terms of about this size may have cancelled.
        size = np.max(abs(value)) + np.max(abs(case.design)) ** self.order
        found = self.at(case)
        return np.isfinite(value + error).all() and not np.all(
            abs(found - value) <= error + allowance * size
        )

    def posed(self, case: Case) -> Case:
        """The case, in the model that this code is written for."""
        w, u = (
            np.insert(each[case.bias :], [0] * self.bias, each[0], axis=0)
            for each in (case.w, case.u)
        )
        weights = case.sample_weight if self.weight_keyword else None
        y = case.y if case.y.ndim == 1 else case.y.argmax(axis=1)
        return Case(case.subject, case.X, y, w, u, weights, self.bias, self.brief.l2)

    def faults(self) -> tuple[int, int]:
        trials = [self.posed(case) for case in self.brief.case_search.examples[:_TRIAL_CASES]]
        return sum(np.isnan(self.at(case)).any() for case in trials), sum(map(self.fails, trials))

    def best_reading(self) -> "_Routine":
        biases = (True, False) if self.brief.bias is None else (self.brief.bias,)
        codings = (False, True) if self.brief.subjects[0].classes else (False,)
        readings = [replace(self, bias=bias, one_hot=rows) for bias in biases for rows in codings]
        return min(readings, key=lambda reading: reading.faults()[::-1])

    def one_point(self, subject: Subject, z: Any, y: Any) -> Case:
        """A single input of 1, whose weight is the score."""
        w = np.array([np.zeros_like(z)] * self.bias + [z], dtype=float)
        return Case(subject, np.ones((1, 1)), np.array([y]), w, w, None, self.bias, self.brief.l2)

    def pointwise(self, subject: Subject, scores: Array, labels: Array) -> list[Array]:
        """The ℓ, ℓ′ or ℓ″ that the code holds, without its ridge."""
        classes, found = subject.classes or 1, []
        for z, y in zip(
            scores.reshape(labels.size, *[classes] * bool(subject.classes)),
            labels.flat,
            strict=True,
        ):
            result = self.call(self.one_point(subject, z, y))
            ridge = (
                self.brief.l2 * [np.sum(np.square(z)) / 2, np.ravel(z), np.eye(classes)][self.order]
            )
            own = result.reshape((-1,) * min(self.order, 1)) if self.order < 2 else result
            found.append(own[(slice(-classes, None),) * self.order] - ridge)
        return found


@np.errstate(all="ignore")
def audit_cost(
    name: str, function: Callable[..., Any], arguments: Sequence[str], brief: Brief
) -> Judgement:
    keyword = weight_keyword(function, after=3)
    invoke = with_parameters(name, function, 3, brief, *filter(None, [keyword]))
    stated = _Routine(QUANTITIES.index(name), invoke, arguments, keyword, brief)
    routine = stated.best_reading()
    if routine.faults()[1] and (swapped := _swapped(stated)):
        return Judgement.of_code(name, [Finding(name, {Code.SWAPPED_ARGUMENTS: swapped})])

    pointwise = audit_code(Claim(name, routine.order, routine.pointwise, brief.dtype), brief)
    single = brief.dtype == np.float32 or any(
        Code.FLOAT32_ROUNDING in note.codes for note in pointwise.notes
    )
    routine = replace(routine, arithmetic=SINGLE if single else DOUBLE)
    finding = _in_assembly(routine, pointwise.findings) or next(iter(pointwise.findings), None)
    return Judgement.of_code(name, [finding] if finding else [], () if finding else pointwise.notes)


def _swapped(routine: _Routine) -> str | None:
    for arguments in permutations(ARGUMENTS):
        if arguments != routine.arguments and not any(
            replace(routine, arguments=arguments).best_reading().faults()
        ):
            order = ",".join(arguments)
            return f'It is right with its arguments swapped. Say order="{order}" (--order {order}).'
    return None


def _in_assembly(routine: _Routine, pointwise: Sequence[Finding]) -> Finding | None:
    brief, name = routine.brief, QUANTITIES[routine.order]
    cases = [routine.posed(case) for case in brief.case_search.examples]
    if not any(map(routine.fails, cases)):
        return None
    fitting = (
        {code: sentence}
        for code, sentence, wanted in _other_assemblies(routine)
        if not any(routine.fails(case, wanted) for case in cases)
    )
    unexplained = {Code.MISMATCH: "It is right for one point with one input, but not on this data."}
    diagnoses = next(fitting, pointwise[0].diagnoses if pointwise else unexplained)
    failing = next(filter(routine.fails, cases))
    case = routine.posed(
        brief.case_search.shrink(failing, lambda case: routine.fails(routine.posed(case)))
    )
    inputs = {key: value for key, value in case.to_json().items() if key != "u"}
    formula = f"the {_ASSEMBLED[routine.order]} = {right_formula(case.subject, routine.order)}"
    return Finding(
        name, diagnoses, inputs, routine.at(case).tolist(), routine.right(case)[0].tolist(), formula
    )


def _other_assemblies(routine: _Routine) -> Iterator[tuple[Code, str, Wanted]]:
    """The usual ways of putting the right loss together wrongly."""

    def variant(
        scale: Callable[[Case], float] = lambda case: 1,
        ridge: Callable[[Case], float] = lambda case: 1,
        **changes: Any,
    ) -> Wanted:
        def wanted(case: Case) -> tuple[Array, Array]:
            factor = scale(case)
            value, error = routine.right(
                replace(case, l2=case.l2 * ridge(case) / factor, **changes)
            )
            return factor * value, factor * error

        return wanted

    def bias_last(case: Case) -> tuple[Array, Array]:
        return routine.right(replace(case, X=np.c_[case.X, np.ones(len(case.X))], bias=False))

    def bias_dropped(case: Case) -> tuple[Array, Array]:
        return routine.right(replace(case, X=np.insert(case.X, 0, 0.0, axis=1), bias=False))

    def bias_penalised(case: Case) -> tuple[Array, Array]:
        return routine.right(replace(case, X=case.design, bias=False))

    total = lambda case: case.row_weights.sum()  # noqa: E731
    yield (
        Code.SUM_FOR_MEAN,
        "It is the sum over the points, where the cost is their mean.",
        variant(total),
    )
    yield Code.WEIGHTS_IGNORED, "It ignores the sample weights.", variant(sample_weight=None)
    yield (
        Code.WEIGHTS_MISAPPLIED,
        "It divides by the number of points, not by the sum of their weights.",
        variant(lambda case: total(case) / len(case.y)),
    )
    if routine.bias:
        yield (
            Code.BIAS_MISHANDLED,
            "It takes the bias to be the last weight, not the first.",
            bias_last,
        )
        yield Code.BIAS_MISHANDLED, "It drops the bias.", bias_dropped
        yield Code.RIDGE_MISHANDLED, "Its ridge penalises the bias too.", bias_penalised
    yield Code.RIDGE_MISHANDLED, "It leaves out the ridge.", variant(ridge=lambda case: 0)
    yield (
        Code.RIDGE_MISHANDLED,
        "Its ridge is l2·‖w‖², not half of that.",
        variant(ridge=lambda case: 2),
    )
    yield (
        Code.RIDGE_MISHANDLED,
        "It divides the ridge by the number of points.",
        variant(ridge=lambda case: 1 / total(case)),
    )
