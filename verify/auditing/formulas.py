"""Audit a claim that is a formula. The points only diagnose it: the prover has the last word."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import softmax
from sympy import Expr, Rational, S, Symbol

import derive
from derive.balls.evaluation import PRECISIONS, ball, enclose, precision
from derive.balls.reference import is_tight
from derive.formula.definition import Formula
from derive.formula.language import branch, differentiate, sigmoid, where, y, z
from derive.formula.notation import plain
from derive.formula.parser import Parsed, parse
from derive.formula.syntax import statements
from derive.formula.tokens import tokenize
from derive.proof.search import prove, refute
from derive.proof.steps import Relation
from verify.auditing.brief import Brief
from verify.auditing.claims import ORDERS, SYMBOLS, Claim
from verify.auditing.evidence import DOUBLE, Evidence
from verify.auditing.findings import right_formula
from verify.auditing.mistakes import with_constant_restored
from verify.auditing.notes import notes_on_mathematics
from verify.auditing.places import seams_without_value, switches
from verify.auditing.pointwise import failure
from verify.auditing.results import Code, Finding, Judgement
from verify.errors import InputError
from verify.properties.cases import Array
from verify.properties.subject import Subject, inside

SECONDS = 4.0  # for each search

_P = Symbol("p")


@np.errstate(all="ignore")
def audit_formula(name: str, given: Any, brief: Brief) -> Judgement:
    multiclass, order = bool(brief.subjects[0].classes), ORDERS[name]
    # With the other scores held still, each class is cross-entropy in its own log-odds.
    formula = derive.loss("cross_entropy").formula if multiclass else brief.loss.formula
    parsed = read_claim(
        name, given, {"p": sigmoid(z), "y": y} if multiclass else names_in(formula, given)
    )
    claim = _evaluated(name, parsed.expression, multiclass)
    if brief.up_to_constant and order == 0:
        claim = with_constant_restored(claim)
    evidence = Evidence.gather(claim, brief.landmarks, DOUBLE, brief.upper_bound and order == 2)
    task = _Task(evidence, formula, parsed, brief)
    if evidence.wrong.any():
        return Judgement(name, "refuted", (task.with_bound_settled(failure(evidence, brief)),))
    return task.decided()


def read_claim(name: str, given: Any, names: Mapping[str, Expr]) -> Parsed:
    if not isinstance(given, str | Expr | Real):
        raise InputError(f"The {name} must be a formula or a function, not {type(given).__name__}.")
    return parse(_text(given), names)


def _text(given: Any) -> str:
    return plain(given) if isinstance(given, Expr) else str(given)


def names_in(formula: Formula, claim: Any) -> dict[str, Expr]:
    """All that a claim may mention: z, y, the parameters, and the loss's own definitions."""
    names = {str(symbol): symbol for symbol in formula.region} | {
        str(k): v for k, v in formula.values.items()
    }
    *definitions, _ = statements(formula.text)
    ends = [token.place.end for token in tokenize(formula.text.rstrip("; \n")) if token.kind == ";"]
    own = {name.text for name, _ in statements(_text(claim)) if name}
    defined = {name.text for name, _ in definitions if name} - own
    return names | {
        name: parse(formula.text[: ends[-1]] + name, names).expression for name in defined
    }


def _evaluated(name: str, expression: Expr, multiclass: bool) -> Claim:
    def of_score(subject: Subject, scores: Array, labels: Array) -> list[float]:
        # Values go in exactly, since a negative number has a power only if that is a whole number.
        fixed = expression.xreplace({Symbol(key): Rational(v) for key, v in subject.values.items()})
        return [
            value_at(fixed, {z: score, y: label})
            for score, label in zip(scores.flat, labels.flat, strict=True)
        ]

    def of_classes(subject: Subject, scores: Array, labels: Array) -> Array:
        in_p = expression.xreplace({sigmoid(z): _P})
        pairs = zip(softmax(scores, axis=1).flat, labels.flat, strict=True)
        terms = np.reshape([value_at(in_p, {_P: p, y: label}) for p, label in pairs], scores.shape)
        return terms[labels == 1] if name == "value" else terms

    diagonal = multiclass and name == "second_derivative"
    return Claim(
        name,
        ORDERS[name],
        of_classes if multiclass else of_score,
        diagonal=diagonal,
        one_hot=multiclass,
    )


def value_at(expression: Expr, point: Mapping[Symbol, Any]) -> float:
    """The nearest float, or NaN where there is no value or the balls cannot tell."""
    for bits in PRECISIONS[:-1]:
        with precision(2 * bits):
            found = enclose(expression, {name: ball(value) for name, value in point.items()})
            if is_tight(found):
                return float(found)
    return np.nan


@dataclass(frozen=True)
class _Task:
    """What must be proved of a claim that no point has refuted."""

    evidence: Evidence
    formula: Formula
    parsed: Parsed
    brief: Brief

    @property
    def order(self) -> int:
        return self.evidence.claim.order

    @property
    def multiclass(self) -> bool:
        return bool(self.brief.subjects[0].classes)

    @property
    def truth(self) -> Expr:
        return differentiate(self.formula.expression, z, self.order)

    def decided(self) -> Judgement:
        name = self.evidence.claim.name
        unproved = [
            (relation, fault)
            for relation, fault in self._obligations()
            if not prove(relation, seconds=SECONDS)
        ]
        for relation, fault in unproved:
            if step := refute(relation, seconds=SECONDS):
                return Judgement(name, "refuted", (self._finding(fault, step.claim.point),))
        if not unproved:
            return Judgement(name, "proved", (), tuple(notes_on_mathematics(self.evidence)))
        sentence = (
            f"It agrees at all {len(self.evidence.points)} points tried, but no proof was found in time. "
            "Give free parameters values, or audit it as a function."
        )
        return Judgement(name, "unknown", (), (Finding(name, {Code.UNPROVED: sentence}),))

    def with_bound_settled(self, finding: Finding) -> Finding:
        """An upper bound is called valid only once it is proved."""
        diagnoses = dict(finding.diagnoses)
        # diag(d) − ℓ″ has no negative eigenvalue if it is diagonally dominant: d ≥ 2p(1 − p).
        if Code.UPPER_BOUND in diagnoses and prove(
            self._at_least(self.truth * (1 + self.multiclass)), seconds=1
        ):
            diagnoses[Code.UPPER_BOUND] = diagnoses[Code.UPPER_BOUND].replace(
                "at every point tried", "proved"
            )
        return replace(finding, diagnoses=diagnoses)

    def _obligations(self) -> Iterator[tuple[Relation, Mapping[Code, str]]]:
        singular, claimed = seams_without_value(self.evidence), self.parsed.expression
        for needed in self.parsed.requirements:
            guarded = _off(singular, needed.guarded, S.One)
            yield (
                self._relation(guarded, needed.op),
                {
                    Code.NOT_FINITE: f"{needed.place} has no value, where {SYMBOLS[self.order]} has one."
                },
            )
        differs = {
            Code.MISMATCH: "It differs from the right value, though by too little or too rarely for sampling to show."
        }
        error = claimed - self.truth
        if self.evidence.one_sided:
            yield self._at_least(self.truth), {Code.NOT_A_BOUND: "It is not an upper bound on ℓ″."}
        elif self.order == 0:
            constant = error.xreplace({z: Rational(inside(self.formula.scores, 0.0))})
            yield (
                self._relation(error - constant if self.brief.up_to_constant else error, "="),
                differs,
            )
        else:
            seams = switches(self.formula)
            yield self._relation(_off(seams, error, S.Zero), "="), differs
            # On a seam, a claim may lie anywhere between the derivatives from the two sides.
            mirrored = differentiate(self.formula.expression.xreplace({z: -z}), z, self.order)
            between = error * (claimed - (-1) ** self.order * mirrored.xreplace({z: -z}))
            for seam in (each for each in seams if each not in singular):
                yield (
                    self._relation(branch(seam, 0, between, 0), "<="),
                    {Code.AT_SEAM: "It is wrong on a seam, where the pieces of the loss meet."},
                )

    def _at_least(self, bound: Expr) -> Relation:
        return self._relation(
            _off(switches(self.formula), self.parsed.expression - bound, S.Zero), ">="
        )

    def _relation(self, expression: Expr, op: str) -> Relation:
        """A multiclass value is the term of the point's own class."""
        own_class = {y: S.One} if self.multiclass and self.order == 0 else {}
        return Relation(expression.xreplace(own_class), op, S.Zero, self.formula.region)

    def _finding(self, diagnoses: Mapping[Code, str], witness: Mapping[Symbol, Expr]) -> Finding:
        point = {
            name: witness.get(name, Rational(inside(span, 1.0)))
            for name, span in self.formula.region.items()
        }
        claimed, right = (
            value_at(each.xreplace(point), {}) for each in (self.parsed.expression, self.truth)
        )
        if Code.NOT_FINITE in diagnoses:
            claimed = np.nan
        inputs = {
            str(name): float(v) if Rational(float(v)) == v else str(v) for name, v in point.items()
        }
        claim = self.evidence.claim
        return Finding(
            claim.name,
            diagnoses,
            inputs,
            claimed,
            right,
            right_formula(self.brief.subjects[0], claim.order, claim.diagonal),
        )


def _off(seams: list[Expr], expression: Expr, on_seam: Expr) -> Expr:
    for seam in seams:
        expression = where(seam, expression, on_seam)
    return expression
