"""What a wrong claim computes in place of the truth. Each diagnosis is one short function."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from scipy import special
from sympy import Expr, Symbol, exp, preorder_traversal

from derive.balls.evaluation import ball, precision, taylor
from derive.formula.language import CONDITIONS, sigmoid, y, z
from derive.formula.notation import unicode
from verify.auditing.claims import SYMBOLS, Claim
from verify.auditing.evidence import Evidence, bounds_matrices, every
from verify.auditing.results import Code, Diagnoses
from verify.properties.cases import Array, Point
from verify.properties.subject import Subject, inside

_FEWEST = 4  # failing points: any fewer would fit a pattern by chance
_MOST = 60
_MOST_INNER = 12


@dataclass(frozen=True)
class Clues:
    whole: Evidence
    moderate: Evidence  # where rounding blurs nothing
    failing: Evidence  # the simplest of the points at which the claim is finite and wrong

    @property
    def claim(self) -> Claim:
        return self.whole.claim

    @property
    def subject(self) -> Subject:
        return self.whole.points[0].subject

    def explained_by(self, values: Array) -> bool:
        """Whether the wrong values are these. A few may lie on kinks, where the truth is two-faced."""
        return len(values) >= _FEWEST and bool(np.mean(self.failing.agrees(values)) >= 0.8)

    def repaired_by(self, claim: Claim) -> bool:
        repaired = self.moderate.on(self.moderate.points, claim)
        return bool(self.moderate.failing.any() and np.mean(repaired.failing) <= 0.02)


def mistakes(evidence: Evidence) -> Diagnoses:
    moderate = evidence.on(evidence.among(evidence.moderate)[: 3 * _MOST])
    wrong = evidence.among(evidence.wrong & evidence.moderate) or evidence.among(evidence.wrong)
    # Where every value is NaN there is no pattern to see, but a repair may still work.
    clues = Clues(evidence, moderate, evidence.on(wrong[:_MOST] or evidence.points[:1]))
    # A value that depends on the other points would mislead every other test.
    for code, test in {Code.MEAN_FOR_SUM: _mean_for_sum, Code.MIXES_ROWS: _mixes_rows}.items():
        if sentence := test(clues):
            return {code: sentence}
    return {code: sentence for code, test in _TESTS.items() if (sentence := test(clues))}


def _wrong_sign(clues: Clues) -> str | None:
    if clues.explained_by(-clues.failing.right):
        return "It has the wrong sign."
    return None


def _constant_factor(clues: Clues) -> str | None:
    ratios = clues.failing.claimed / clues.failing.right
    ratios = np.sort(ratios[np.isfinite(ratios)])
    factor = ratios[len(ratios) // 2] if ratios.size else 0
    if factor and not np.isclose(factor, -1) and clues.explained_by(factor * clues.failing.right):
        truth = "true diagonal" if clues.claim.diagonal else "right value"
        return f"It is off by a constant factor: {times(factor)} the {truth}."
    return None


def times(factor: float) -> str:
    """ "twice", "3/2 times" or "0.7071 times"."""
    simple = Fraction(factor).limit_denominator(12)
    number = str(simple) if abs(simple - factor) < 1e-6 * abs(factor) else f"{factor:.7g}"
    return {"2": "twice", "1/2": "half"}.get(number, f"{number} times")


def _constant_term(clues: Clues) -> str | None:
    if clues.claim.order == 0 and clues.repaired_by(with_constant_restored(clues.claim)):
        return (
            "It differs from the loss by a term that does not depend on the score. "
            "If that is intended, say up_to_constant=True (--up-to-constant)."
        )
    offset = np.median(clues.failing.claimed - clues.failing.right)
    if np.ptp(clues.failing.right) > 0 and clues.explained_by(clues.failing.right + offset):
        return f"It is off by the constant {offset:.7g}."
    return None


def with_constant_restored(claim: Claim) -> Claim:
    """The claim, moved so that for each label it is right at one score."""

    @cache
    def correction(subject: Subject, label: float) -> float:
        near = label if subject.labels.name == "real" else 0.0
        anchor = Point(
            subject,
            np.zeros(subject.classes) if subject.classes else inside(subject.scores, near),
            label,
        )
        return float(anchor.exact[0] - claim.at([anchor])[0])

    def restore(subject: Subject, labels: Array, values: Array) -> Array:
        return values.reshape(labels.size) + [correction(subject, label) for label in labels.flat]

    return claim.then(restore)


def _wrong_derivative(clues: Clues) -> str | None:
    for order in {0, 1, 2} - {clues.claim.order}:
        values = clues.failing.exact(order)
        if (
            values.shape == clues.failing.right.shape
            and values.any()
            and clues.explained_by(values)
        ):
            return f"It is {SYMBOLS[order]}, not {SYMBOLS[clues.claim.order]}."
    return None


def _swapped_arguments(clues: Clues) -> str | None:
    if clues.repaired_by(clues.claim.through(lambda scores, labels: (labels, scores))):
        return (
            "It is right with its arguments swapped. "
            'The score comes first, unless you say order="y,z" (--order y,z).'
        )
    return None


def _label_coding(clues: Clues) -> str | None:
    recodings = {
        "-1,1": ("0 and 1", lambda v: (v + 1) / 2),
        "0,1": ("-1 and 1", lambda v: 2 * v - 1),
    }
    other, recode = recodings.get(clues.subject.labels.name or "", ("", None))
    if (
        recode
        and not clues.subject.classes
        and clues.repaired_by(clues.claim.through(lambda s, v: (s, recode(v))))
    ):
        return f"It is written for the labels {other}, but the loss has {clues.subject.labels}."
    return None


def _mean_for_sum(clues: Clues) -> str | None:
    if clues.repaired_by(clues.claim.then(lambda _, labels, values: values * labels.size)):
        return (
            "It is divided by the number of points: a mean, where each point's own term is wanted."
        )
    return None


def _mixes_rows(clues: Clues) -> str | None:
    rows = np.flatnonzero(clues.whole.failing)[:_FEWEST]
    if not any(clues.whole.on([clues.whole.points[row]]).failing[0] for row in rows):
        return "It is right for this point alone, but wrong among others: look for a sum or a maximum over the wrong axis."
    return None


@dataclass(frozen=True)
class _Inner:
    """A function u of the score through which the loss may be written, at some points."""

    name: str
    slope: Array
    derivatives: Sequence[Array]  # what the claim might be, if it forgot that u depends on z


def _inner_functions(
    evidence: Evidence, candidates: Sequence[Expr] | None = None
) -> Iterator[_Inner]:
    order, first = evidence.claim.order, evidence.exact(1)
    if evidence.points[0].subject.classes:
        p = special.softmax([point.z for point in evidence.points], axis=1)
        if order == 1:
            yield _Inner("the probability p", p * (1 - p), [first / p - 1, first / (p * (1 - p))])
        return
    for inner in candidates or _inner_expressions(evidence.points[0].subject):
        _, slope, bend = np.array([_jet_of(inner, point) for point in evidence.points]).T
        in_u = (evidence.exact(2) - first / slope * bend) / slope**2
        forgetful = [[], [first / slope], [in_u, in_u * slope, in_u * slope**2]][order]
        yield _Inner(unicode(inner), slope, forgetful)


def _inner_expressions(subject: Subject) -> list[Expr]:
    parts = preorder_traversal(subject.general.formula.expression)
    curved = {
        part
        for part in parts
        if part.func not in CONDITIONS and part.has(z) and part.diff(z) not in (1, -1)
    }
    small_first = sorted(curved, key=lambda part: (part.count_ops(), str(part)))
    return list(dict.fromkeys([sigmoid(z), exp(z), *small_first[:_MOST_INNER]]))


def _jet_of(expression: Expr, point: Point) -> list[float]:
    values = {z: point.z, y: point.y} | {
        Symbol(name): v for name, v in point.subject.values.items()
    }
    with precision(128):
        terms = taylor(expression, z, {name: ball(value) for name, value in values.items()}, 2, 1)
    return [float(term) for term in terms]


def _missing_chain_factor(clues: Clues) -> str | None:
    for inner in _inner_functions(clues.failing):
        if any(map(clues.explained_by, inner.derivatives)):
            return f"The chain factor is missing: this differentiates in {inner.name}, not in the score z."
    return None


def _extra_chain_factor(clues: Clues) -> str | None:
    for inner in _inner_functions(clues.failing, [sigmoid(z), exp(z)]):
        if clues.claim.order and clues.explained_by(clues.failing.right * inner.slope):
            return f"It has one chain factor too many: the derivative of {inner.name}."
    return None


def _score_as_probability(clues: Clues) -> str | None:
    """The claim comes right, or is the derivative in p, once it is handed p in place of z."""
    links: list[tuple[str, Expr, Callable[[Any], Any]]] = (
        [("probability, softmax(z)", z, lambda scores: special.softmax(scores, axis=-1))]
        if clues.subject.classes
        else [("probability, σ(z)", sigmoid(z), special.expit), ("mean, exp(z)", exp(z), np.exp)]
    )
    for name, inner, link in links:
        linked = clues.claim.through(lambda scores, labels, link=link: (link(scores), labels))
        moved = clues.moderate.on(clues.moderate.points[:_MOST], linked)
        forgetful = [
            values for each in _inner_functions(moved, [inner]) for values in each.derivatives
        ]
        if np.ptp(moved.claimed) > 0 and any(
            np.mean(moved.agrees(v)) >= 0.98 for v in [moved.right, *forgetful]
        ):
            return f"It treats the score as a {name.partition(',')[0]}: it expects {name.partition(', ')[2]}, and is given z."
    return None


def _upper_bound(clues: Clues) -> str | None:
    whole = clues.whole
    if clues.claim.order < 2 or whole.not_finite.any() or not whole.above[whole.wrong].all():
        return None
    if clues.claim.diagonal and not bounds_whole_hessian(whole):
        return None
    bounded = "the whole Hessian" if clues.subject.classes else "it"
    return (
        f"It is not the second derivative, but a valid upper bound on {bounded} (at every point tried): "
        "safe for Newton steps and boosting. If that is intended, say upper_bound=True (--upper-bound)."
    )


def bounds_whole_hessian(evidence: Evidence) -> bool:
    """Whether a claimed diagonal, as a matrix, is at least ℓ″ in every direction."""
    hessians = np.array([point.exact[2] for point in evidence.points])
    excess = evidence.claimed[:, :, None] * np.eye(hessians.shape[1]) - hessians
    return bool(bounds_matrices(excess, evidence.tolerance(hessians)).all())


def _approximate(clues: Clues) -> str | None:
    whole = clues.whole
    errors = (abs(whole.claimed - whole.right) / (abs(whole.right) + whole.typical))[whole.wrong]
    if errors.size and every(errors < 1e-3).all():
        return f"It is close, within a relative {errors.max():.0e}: look for a rounded constant, an epsilon or finite differences."
    return None


_TESTS: dict[Code, Callable[[Clues], str | None]] = {
    Code.WRONG_SIGN: _wrong_sign,
    Code.SWAPPED_ARGUMENTS: _swapped_arguments,
    Code.LABEL_CODING: _label_coding,
    Code.CONSTANT_FACTOR: _constant_factor,
    Code.SCORE_AS_PROBABILITY: _score_as_probability,
    Code.MISSING_CHAIN_FACTOR: _missing_chain_factor,
    Code.EXTRA_CHAIN_FACTOR: _extra_chain_factor,
    Code.WRONG_DERIVATIVE: _wrong_derivative,
    Code.CONSTANT_TERM: _constant_term,
    Code.UPPER_BOUND: _upper_bound,
    Code.APPROXIMATE: _approximate,
}
