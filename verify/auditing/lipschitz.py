"""Audit a claimed Lipschitz constant: of ℓ′, as a number or formula, or of a cost's gradient, as code."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import eigvalsh
from sympy import Expr, Rational, Symbol

from derive.balls.evaluation import sign_at
from derive.formula.language import y, z
from derive.formula.notation import plain
from derive.proof.search import prove
from derive.proof.steps import Relation
from verify.auditing.brief import Brief
from verify.auditing.claims import numbers, weight_keyword, with_parameters
from verify.auditing.formulas import SECONDS, names_in, read_claim, value_at
from verify.auditing.mistakes import times
from verify.auditing.results import Code, Diagnoses, Finding, Judgement
from verify.errors import InputError
from verify.properties.cases import Case, Point

_NAME = "lipschitz"
_ROUNDING = 1e-6  # of an eigenvalue found by iteration, or in float32


@np.errstate(all="ignore")
def audit_lipschitz(claim: Any, brief: Brief) -> Judgement:
    return _audit_function(claim, brief) if callable(claim) else _audit_constant(claim, brief)


def _audit_constant(given: Any, brief: Brief) -> Judgement:
    multiclass, curvature = bool(brief.subjects[0].classes), brief.loss.curvature
    claimed = read_claim(
        _NAME, given, {} if multiclass else names_in(brief.loss.formula, given)
    ).expression
    if claimed.has(z, y):
        raise InputError(
            "A Lipschitz constant cannot depend on z or y. Audit such a bound as the second derivative, with upper_bound."
        )
    for subject in brief.subjects:
        value = claimed.xreplace({Symbol(name): Rational(v) for name, v in subject.values.items()})
        if _is_below(value, subject.loss.curvature):
            return Judgement(_NAME, "refuted", (_too_small(value, subject, brief),))
    bound = (
        curvature.exact
        if curvature.exact is not None
        else Rational(curvature.upper)
        if curvature.upper < np.inf
        else None
    )
    region = {} if multiclass else brief.loss.formula.ranges
    if bound is None or not prove(Relation(claimed, ">=", bound, region), seconds=SECONDS):
        sentence = f"It could be neither proved nor refuted: {curvature.reason}"
        return Judgement(_NAME, "unknown", (), (Finding(_NAME, {Code.UNPROVED: sentence}),))
    loose = (
        value_at(value, {}) / subject.loss.curvature.upper > 1 + _ROUNDING
        if subject.loss.curvature.upper
        else value != 0
    )
    note = Finding(_NAME, {Code.LOOSE_BOUND: f"It is valid, and {_shown(curvature)} would do."})
    return Judgement(_NAME, "proved", (), (note,) * bool(loose))


def _is_below(value: Expr, curvature: Any) -> bool:
    if curvature.lower == np.inf:
        return True
    return (
        sign_at(value - (Rational(curvature.lower) if curvature.exact is None else curvature.exact))
        == -1
    )


def _shown(curvature: Any) -> str:
    return f"{curvature.upper:.10g}" if curvature.exact is None else plain(curvature.exact)


def _too_small(value: Expr, subject: Any, brief: Brief) -> Finding:
    curvature, claimed = subject.loss.curvature, value_at(value, {})
    if curvature.lower == np.inf:
        sentence = f"No constant will do: {curvature.reason}"
    else:
        sentence = (
            f"It is too small: the least upper bound on the curvature is {_shown(curvature)}."
        )
    for point in (each for each in brief.landmarks if each.subject is subject):
        bend = np.atleast_2d(point.exact[2])
        if np.isfinite(bend).all() and (size := np.max(abs(eigvalsh(bend)))) > claimed * (
            1 + _ROUNDING
        ):
            return Finding(
                _NAME, {Code.NOT_A_BOUND: sentence}, point.to_json(), claimed, float(size)
            )
    return Finding(_NAME, {Code.NOT_A_BOUND: sentence}, subject.values, claimed, curvature.lower)


def _audit_function(function: Callable[..., Any], brief: Brief) -> Judgement:
    keyword = weight_keyword(function, after=1)
    invoke = with_parameters(_NAME, function, 1, brief, *filter(None, [keyword]))

    def posed(case: Case) -> Case:
        return replace(
            case,
            sample_weight=case.sample_weight if keyword else None,
            bias=brief.bias is not False,
            l2=brief.l2,
        )

    def claimed(case: Case) -> float:
        more = {keyword: case.row_weights.copy()} if keyword else {}
        try:
            return numbers(invoke(case.subject, case.X.copy(), **more)).item()
        except Exception as error:
            raise InputError(
                f"The {_NAME} function raised {type(error).__name__}: {error}"
            ) from error

    def fails(case: Case) -> bool:
        return not claimed(case) >= _attained(case) * (1 - _ROUNDING)

    # A wrong power of the eigenvalue is too small only where the inputs are small.
    cases = [posed(case) for case in brief.case_search.examples]
    for scale in (1.0, 0.5, 2.0**-10, 2.0**10):

        def scaled(case: Case, scale: float = scale) -> Case:
            return replace(posed(case), X=case.X * scale)

        if failing := next((case for case in cases if fails(scaled(case))), None):
            case = scaled(brief.case_search.shrink(failing, lambda case: fails(scaled(case))))
            diagnoses = {
                Code.NOT_A_BOUND: "It is too small: the Hessian has a larger eigenvalue.",
                **_diagnoses(claimed, cases),
            }
            return Judgement.of_code(
                _NAME, [_finding(diagnoses, case, claimed(case), _attained(case))]
            )
    if any(case.subject.loss.curvature.verdict != "proved" for case in cases):
        return Judgement(
            _NAME,
            "unknown",
            (),
            (Finding(_NAME, {Code.UNPROVED: "No bound on |ℓ″| is known to compare it with."}),),
        )
    loose = next((case for case in cases if claimed(case) > _bound(case) * (1 + _ROUNDING)), None)
    diagnoses = {
        Code.LOOSE_BOUND: "It is valid but larger than need be, so steps of 1/L will be short.",
        **_diagnoses(claimed, cases),
    }
    return Judgement.of_code(
        _NAME, [], [_finding(diagnoses, loose, claimed(loose), _bound(loose))] if loose else []
    )


def _gram(case: Case) -> Any:
    return case.design.T @ (case.shares[:, None] * case.design)


def _bound(case: Case) -> float:
    return float(case.subject.loss.curvature.upper * eigvalsh(_gram(case))[-1] + case.l2)


def _attained(case: Case) -> float:
    """An eigenvalue that the Hessian reaches or approaches, for some labels and weights."""
    subject, largest = case.subject, case.subject.loss.curvature.lower
    if not (case.bias or len(case.X) == 1 or subject.classes):
        # With no bias to put every score at the peak of ℓ″, only a score of 0 is sure to be shared.
        largest = (
            abs(np.nan_to_num(Point(subject, 0.0, case.y[0]).exact[2]))
            if 0 in subject.scores
            else 0.0
        )
    if largest == np.inf:
        return np.inf if case.design.any() else 0.0
    ridge = np.diag(case.ridge) * (subject.loss.convexity.verdict == "proved")
    return float(eigvalsh(largest * _gram(case) + ridge)[-1])


def _diagnoses(claimed: Callable[[Case], float], cases: list[Case]) -> Diagnoses:
    found, right = np.array([(claimed(case), _bound(case)) for case in cases]).T
    factor = np.nanmedian(found / right)
    usual = (
        (
            Code.CONSTANT_FACTOR,
            f"It is {times(factor) if np.isfinite(factor) else ''} the right constant.",
            lambda case: factor * _bound(case),
        ),
        (
            Code.BIAS_MISHANDLED,
            "It leaves out the bias's column of ones. If there is no bias, say bias=False (--no-bias).",
            lambda case: _bound(replace(case, bias=False)),
        ),
        (
            Code.WEIGHTS_IGNORED,
            "It ignores the sample weights.",
            lambda case: _bound(replace(case, sample_weight=None)),
        ),
        (
            Code.SUM_FOR_MEAN,
            "It is the constant for the sum over the points, not their mean.",
            lambda case: _bound(case) * case.row_weights.sum(),
        ),
        (
            Code.RIDGE_MISHANDLED,
            "It leaves out the ridge.",
            lambda case: _bound(replace(case, l2=0.0)),
        ),
    )
    fitting = (
        {code: sentence}
        for code, sentence, wanted in usual
        if np.allclose(found, [wanted(case) for case in cases], rtol=_ROUNDING, atol=0)
    )
    return next(fitting, {})


def _finding(diagnoses: Diagnoses, case: Case, claimed: float, right: float) -> Finding:
    inputs = {key: value for key, value in case.to_json().items() if key not in ("y", "w", "u")}
    curvature = case.subject.loss.curvature
    formula = (
        f"{_shown(curvature)} · λmax(X̊ᵀX̊)/P" + " + l2" * bool(case.l2)
        if curvature.upper < np.inf
        else None
    )
    return Finding(_NAME, diagnoses, inputs, claimed, right, formula)
