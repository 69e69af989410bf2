"""What is worth saying about a claim that passes."""

from collections.abc import Iterator

import numpy as np
from sympy import Expr, Mul, Rational, Symbol, factor, solve

from derive.balls.evaluation import enclose, precision
from derive.formula.language import branch, differentiate, unfold, y, z
from derive.formula.notation import unicode
from verify.auditing.brief import Brief
from verify.auditing.evidence import SINGLE, Evidence, every
from verify.auditing.findings import boundary, finding_at, onset, what_it_gives
from verify.auditing.mistakes import bounds_whole_hessian
from verify.auditing.results import Code, Finding, spelled
from verify.properties.cases import Point

_SIMPLE_ENOUGH = 60  # operations in a formula that SymPy factors at once


def notes_on_mathematics(evidence: Evidence) -> Iterator[Finding]:
    if evidence.claim.order < 2:
        return
    if evidence.claim.diagonal and not bounds_whole_hessian(evidence):
        sentence = "As a diagonal matrix it does not bound the whole Hessian, so a full Newton step may overshoot. Twice the true diagonal does."
        yield Finding(evidence.claim.name, {Code.DIAGONAL_ONLY: sentence})
    if evidence.points[0].subject.classes:
        return
    negative = evidence.claimed < -evidence.tolerance(evidence.right)
    if negative.any():
        sentence = (
            f"ℓ″ is negative {_turning(evidence, evidence.among(negative)[0])}: the loss is not convex, "
            "and Newton steps or boosting can diverge there."
        )
        yield finding_at((evidence, int(negative.argmax())), {Code.NEGATIVE_CURVATURE: sentence})


def _turning(evidence: Evidence, point: Point) -> str:
    alike = (
        other
        for other in evidence.among(evidence.right > 0)
        if (other.subject, other.y) == (point.subject, point.y)
    )
    if (positive := min(alike, key=lambda other: abs(other.z - point.z), default=None)) is None:
        return f"at {spelled(point.to_json())}"
    edge = boundary(positive, point, lambda other: other.exact[2] < 0)
    root = _closed_form(edge)
    return (
        f"past z = {unicode(root)}"
        if root is not None
        else f"past z = {edge.z:.5g} for y = {edge.y:g}"
    )


def _closed_form(edge: Point) -> Expr | None:
    """The zero of ℓ″ at `edge` as a formula, if it comes from a factor in which z occurs once."""
    bend = differentiate(edge.subject.general.formula.expression, z, 2)
    if (
        unfold(bend).has(branch)
        or bend.count_ops() > _SIMPLE_ENOUGH
        or any(abs(n) > 64 or n.q > 64 for n in bend.atoms(Rational))
    ):
        return None
    values = {y: edge.y} | {Symbol(name): value for name, value in edge.subject.values.items()}
    for part in Mul.make_args(factor(bend)):
        try:
            roots = solve(part, z, check=False, simplify=False) if part.count(z) == 1 else []
        except NotImplementedError:
            continue
        for root in roots:
            with precision(64):
                place = float(
                    enclose(root.xreplace({name: Rational(v) for name, v in values.items()}), {})
                )
            if np.isclose(place, edge.z, rtol=1e-6):
                return root
    return None


def notes_on_code(evidence: Evidence, brief: Brief) -> Iterator[Finding]:
    if evidence.arithmetic is SINGLE:
        sentence = "It works in float32, and is right to that precision only."
        yield Finding(evidence.claim.name, {Code.FLOAT32_ROUNDING: sentence})
    yield from _lost_digits(evidence)
    if brief.far_points and (far := evidence.on(brief.far_points)).failing.any():
        witness = far, int(far.failing.argmax())
        trouble = "is wrong" if far.wrong[witness[1]] else f"gives {what_it_gives(witness)}"
        sentence = f"It {trouble} beyond the audited range, which ends at {brief.limit:g}."
        yield finding_at(witness, {Code.BEYOND_RANGE: sentence})


def _lost_digits(evidence: Evidence) -> Iterator[Finding]:
    """Errors that are large beside the true value, and still negligible beside its usual size."""
    error, size = abs(evidence.claimed - evidence.right), abs(evidence.right)
    significant = (error > evidence.arithmetic.at_most * size) & (
        size > np.finfo(evidence.arithmetic.dtype).tiny
    )
    lost = evidence.judged & ~every(~significant) & evidence.agrees(evidence.right)
    lost &= ~evidence.moderate
    if lost.any() and not evidence.one_sided:
        sentence = "It loses its relative accuracy in a tail, where the true value is negligible."
        yield finding_at((evidence, int(lost.argmax())), {Code.LOST_DIGITS: sentence})
