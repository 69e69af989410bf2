"""What is worth saying about a claim that passes."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from sympy import Expr, Mul, Rational, factor, solve

from derive.formula.language import branch, differentiate, unfold, z
from derive.formula.notation import unicode
from verify.auditing.brief import Brief
from verify.auditing.diagnosis.findings import boundary, finding_at, what_it_gives
from verify.auditing.evidence import SINGLE, Evidence, every
from verify.auditing.reading import value_at
from verify.auditing.results import Code, Finding, spelled
from verify.trials.examples import Point

_SIMPLE_ENOUGH = 60  # operations, and the size of numbers, in what SymPy factors at once

_NOT_WHOLE = (
    "As a diagonal matrix it does not bound the whole Hessian, so a full Newton step may "
    "overshoot. Twice the true diagonal does."
)


def notes_on_mathematics(evidence: Evidence) -> Iterator[Finding]:
    claim = evidence.claim
    if claim.diagonal and not evidence.bounds_whole_hessian:
        yield Finding(claim.name, {Code.DIAGONAL_ONLY: _NOT_WHOLE})
    if claim.order < 2 or evidence.points[0].subject.classes:
        return
    if (negative := evidence.claimed < -evidence.tolerance(evidence.right)).any():
        sentence = (
            f"ℓ″ is negative {_turning(evidence, evidence.among(negative)[0])}: the loss is not "
            "convex, and Newton steps or boosting can diverge there."
        )
        yield finding_at((evidence, int(negative.argmax())), {Code.NEGATIVE_CURVATURE: sentence})


def _turning(evidence: Evidence, point: Point) -> str:
    if not (positive := evidence.like(point, evidence.right > 0)):
        return f"at {spelled(point.to_json())}"
    nearest = min(positive, key=lambda other: abs(other.z - point.z))
    edge = boundary(nearest, point, lambda other: other.exact[2] < 0)
    for root in _roots(edge.subject.general.formula.expression):
        if np.isclose(value_at(root, edge.symbols), edge.z, rtol=1e-6):
            return f"past z = {unicode(root)}"
    return f"past z = {edge.z:.5g} for y = {edge.y:g}"


def _roots(loss: Expr) -> Iterator[Expr]:
    """Candidate zeros of ℓ″, from those of its factors in which z occurs once."""
    bend = differentiate(loss, z, 2)
    sizes = [bend.count_ops(), *(max(abs(number.p), number.q) for number in bend.atoms(Rational))]
    if unfold(bend).has(branch) or max(sizes) > _SIMPLE_ENOUGH:
        return
    for part in Mul.make_args(factor(bend)):
        if part.count(z) == 1:
            with suppress(NotImplementedError):
                yield from solve(part, z, check=False, simplify=False)


def notes_on_code(evidence: Evidence, brief: Brief) -> Iterator[Finding]:
    if evidence.arithmetic is SINGLE:
        sentence = "It works in float32, and is right to that precision only."
        yield Finding(evidence.claim.name, {Code.FLOAT32_ROUNDING: sentence})
    yield from _lost_digits(evidence)
    if brief.sample.far_points and (far := evidence.on(brief.sample.far_points)).failing.any():
        witness = far, int(far.failing.argmax())
        trouble = "is wrong" if far.wrong[witness[1]] else f"gives {what_it_gives(witness)}"
        sentence = f"It {trouble} beyond the audited range, which ends at {brief.sample.limit:g}."
        yield finding_at(witness, {Code.BEYOND_RANGE: sentence})


def _lost_digits(evidence: Evidence) -> Iterator[Finding]:
    """Errors that are large beside the true value, and still negligible beside its usual size."""
    error, size = abs(evidence.claimed - evidence.right), abs(evidence.right)
    arithmetic = evidence.arithmetic
    kept = every((error <= arithmetic.at_most * size) | (size < np.finfo(arithmetic.dtype).tiny))
    lost = evidence.judged & ~evidence.moderate & ~kept & evidence.agrees(evidence.right)
    if lost.any() and not evidence.one_sided:
        sentence = "It loses its relative accuracy in a tail, where the true value is negligible."
        yield finding_at((evidence, int(lost.argmax())), {Code.LOST_DIGITS: sentence})
