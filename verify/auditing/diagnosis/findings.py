"""Findings about one point: the values there, the right formula, and where trouble starts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sympy import S

from derive.formula.language import differentiate, sign, z
from derive.formula.notation import plain
from verify.auditing.claims import SYMBOLS
from verify.auditing.evidence import Evidence
from verify.auditing.reading import evaluated
from verify.auditing.results import Code, Diagnoses, Finding, shown
from verify.trials.examples import Point

Witness = tuple[Evidence, int]  # the row of the evidence that shows a fault

_BISECTIONS = 40
_MULTICLASS = ("-sum(y*log(p))", "p - y", "diag(p) - outer(p, p)", "p*(1 - p)")


def finding_at(witness: Witness, diagnoses: Diagnoses, formula: str | None = None) -> Finding:
    evidence, row = witness
    values = evidence.claimed[row].tolist(), (evidence.right[row] + 0.0).tolist()
    return Finding(evidence.claim.name, diagnoses, evidence.points[row].to_json(), *values, formula)


def right_formula(evidence: Evidence) -> str:
    """The tidy derivative holds away from seams, so it is offered only if it holds on them too."""
    claim, subject = evidence.claim, evidence.points[0].subject
    if subject.classes:
        return f"{_MULTICLASS[claim.order + claim.diagonal]}, with p = softmax(z) and y one-hot"
    loss = subject.general
    if claim.order == 0:
        return loss.formula.text
    tidy = (loss.gradient if claim.order == 1 else loss.hessian).pointwise
    for form in (tidy, tidy.xreplace({call**2: S.One for call in tidy.atoms(sign)})):
        trial = evaluated(claim.name, claim.order, form, multiclass=False)
        if not evidence.on(evidence.among(evidence.moderate), trial).wrong.any():
            return plain(form)
    return plain(differentiate(loss.formula.expression, z, claim.order))


def not_finite(evidence: Evidence, witness: Witness) -> Finding:
    """For a claim that is right wherever it is finite."""
    claim, point = evidence.claim, witness[0].points[witness[1]]
    complaint = claim.complaint(point)
    trouble = complaint or f"gives {what_it_gives(witness)}"
    if not evidence.like(point, ~evidence.not_finite):
        code = Code.RAISES if complaint else Code.NOT_FINITE
        return finding_at(
            witness, {code: f"Whatever the score, it {trouble}."}, right_formula(evidence)
        )
    sentence = (
        f"It is right in exact arithmetic, but {trouble} {onset(evidence, point)}, where "
        f"{SYMBOLS[claim.order]} is finite. `lossproof export` writes a form that is safe."
    )
    return finding_at(witness, {Code.NOT_FINITE: sentence}, right_formula(evidence))


def what_it_gives(witness: Witness) -> str:
    return "NaN" if np.isnan(witness[0].claimed[witness[1]]).any() else "inf"


def onset(evidence: Evidence, point: Point) -> str:
    """Where, on the way out to `point` from the simplest score, the claim stops being finite."""

    def broken(other: Point) -> bool:
        return not np.isfinite(evidence.claim.at([other])).all()

    start = next(iter(evidence.like(point, ~evidence.not_finite)), point)
    edge = boundary(start, point, broken)
    if point.subject.classes:
        return f"once scores reach {np.max(abs(edge.z)):.5g} in size"
    isolated = not broken(replace(point, z=point.z + 1e-6 * (point.z - start.z)))
    place = f"at z = {shown(point.z)}" if isolated else f"past z = {edge.z:.5g}"
    return f"{place} for y = {point.y:g}"


def boundary(outside: Point, within: Point, holds: Callable[[Point], bool]) -> Point:
    """Bisect between the scores of two points, for where `holds` starts to."""
    for _ in range(_BISECTIONS):
        middle = replace(within, z=(outside.z + within.z) / 2)
        outside, within = (outside, middle) if holds(middle) else (middle, within)
    return within
