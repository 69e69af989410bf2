"""Audit code that claims to compute ℓ, ℓ′ or ℓ″ at each point."""

from dataclasses import replace
from typing import Any

import numpy as np

from verify.auditing.brief import Brief
from verify.auditing.calling import Function, with_parameters
from verify.auditing.claims import ORDERS, Claim
from verify.auditing.diagnosis.findings import finding_at, not_finite, right_formula
from verify.auditing.diagnosis.mistakes import mistakes
from verify.auditing.diagnosis.notes import notes_on_code, notes_on_mathematics
from verify.auditing.diagnosis.places import places
from verify.auditing.evidence import DOUBLE, SINGLE, Evidence
from verify.auditing.results import Code, Finding, Judgement
from verify.core import Array
from verify.trials.examples import Point
from verify.trials.subject import Subject

_TRIAL_POINTS = 20


def audit_function(name: str, function: Function, labels_first: bool, brief: Brief) -> Judgement:
    invoke = with_parameters(name, function, 2, brief)

    def call(subject: Subject, z: Array, y: Array) -> Any:
        return invoke(subject, y, z) if labels_first else invoke(subject, z, y)

    other = "z,y" if labels_first else "y,z"
    advice = f' If that is its signature, say order="{other}" (--order {other}).'
    claim = Claim(name, ORDERS[name], call, brief.dtype, on_swapping=advice)
    return judge(examine(in_its_convention(claim, brief), brief), brief)


def judge(evidence: Evidence, brief: Brief) -> Judgement:
    if evidence.failing.any():
        return Judgement.of_code(evidence.claim.name, [failure(evidence, brief)])
    notes = [*notes_on_mathematics(evidence), *notes_on_code(evidence, brief)]
    return Judgement.of_code(evidence.claim.name, [], notes)


def in_its_convention(claim: Claim, brief: Brief) -> Claim:
    """Multiclass code takes class indices or one-hot rows, and gives all of ℓ″ or its diagonal."""
    if not brief.classes:
        return claim
    diagonals = (False, True) if claim.order == 2 else (False,)
    readings = [
        replace(claim, one_hot=rows, diagonal=diagonal)
        for rows in (False, True)
        for diagonal in diagonals
    ]

    def faults(reading: Claim) -> tuple[int, int]:
        # One at a time, in case the code mixes rows up.
        trials = [
            Evidence(reading, [point], SINGLE, 1.0) for point in brief.sample.points[:_TRIAL_POINTS]
        ]
        return sum(each.failing[0] for each in trials), sum(each.not_finite[0] for each in trials)

    return min(readings, key=faults)


def examine(claim: Claim, brief: Brief) -> Evidence:
    """Hold the claim to the precision that it works in."""
    one_sided = brief.upper_bound and claim.order == 2
    evidence = Evidence.gather(claim, brief.sample.points, DOUBLE, one_sided)
    arithmetic = SINGLE if claim.dtype == np.float32 or _is_single(evidence) else DOUBLE
    if brief.up_to_constant and claim.order == 0:
        claim = claim.with_constant_restored()
    unchanged = arithmetic is DOUBLE and claim is evidence.claim
    return evidence if unchanged else replace(evidence, claim=claim, arithmetic=arithmetic)


def _is_single(evidence: Evidence) -> bool:
    """Whether the code rounds to float32, whatever type it returns, and not just by luck."""
    claimed = evidence.claimed[np.isfinite(evidence.claimed)]
    fits = np.all(claimed.astype(np.float32) == claimed)
    rounded = np.any(np.frexp(claimed)[0] * 2**12 % 1) and evidence.wrong.any()
    return bool(fits and rounded)


def failure(evidence: Evidence, brief: Brief) -> Finding:
    """Digits often fade just before an overflow, and that is one fault, not two."""
    diagnoses = mistakes(evidence)
    wrong_early = (evidence.wrong & evidence.moderate).any()
    if evidence.not_finite.any() and not wrong_early and diagnoses.keys() <= {Code.APPROXIMATE}:
        return not_finite(evidence, _simplest(evidence, "not_finite", brief))
    if evidence.one_sided:
        diagnoses = {Code.NOT_A_BOUND: "It is not an upper bound on ℓ″.", **diagnoses}
    # Where so small an error shows depends on the tolerance, and not on the claim.
    where = {} if Code.APPROXIMATE in diagnoses else places(evidence)
    diagnoses = {**diagnoses, **where} or {Code.MISMATCH: "It is not the right value."}
    witness = _simplest(evidence, "wrong" if evidence.wrong.any() else "not_finite", brief)
    return finding_at(witness, diagnoses, right_formula(evidence))


def _simplest(evidence: Evidence, fault: str, brief: Brief) -> tuple[Evidence, int]:
    """The first landmark that shows the fault, or else what Hypothesis shrinks its example to."""

    def shows(point: Point) -> bool:
        return getattr(evidence.on([point]), fault)[0]

    first = int(np.argmax(getattr(evidence, fault)))
    if first < len(brief.sample.landmarks):
        return evidence, first
    return evidence.on([brief.sample.point_search.shrink(evidence.points[first], shows)]), 0
