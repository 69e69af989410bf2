"""The finding for a claim that fails: its mistake, its extent, the simplest input, and the fix."""

from collections.abc import Callable
from operator import attrgetter

from verify.auditing.comparison import Comparison, Mask, Witness
from verify.auditing.diagnosis.correction import right_formula
from verify.auditing.diagnosis.extent import where_wrong
from verify.auditing.diagnosis.mistakes import name_mistakes
from verify.auditing.diagnosis.overflow import not_finite
from verify.auditing.results import Code, Diagnoses, Finding
from verify.auditing.sample import Sample

NOT_A_BOUND = {Code.NOT_A_BOUND: "It is not an upper bound on ℓ″."}
_MISMATCH = {Code.MISMATCH: "It is not the right value."}


def diagnose(comparison: Comparison, sample: Sample) -> Finding:
    mistakes = name_mistakes(comparison)
    # Digits often fade just before an overflow, and that is one fault, not two.
    wrong_early = (comparison.wrong & comparison.moderate).any()
    if comparison.not_finite.any() and not wrong_early and mistakes.keys() <= {Code.APPROXIMATE}:
        witness = _simplest(comparison, attrgetter("not_finite"), sample)
        return witness.finding(not_finite(comparison, witness), right_formula(comparison))
    fault = attrgetter("wrong" if comparison.wrong.any() else "not_finite")
    witness = _simplest(comparison, fault, sample)
    return witness.finding(_in_full(mistakes, comparison), right_formula(comparison))


def _in_full(mistakes: Diagnoses, comparison: Comparison) -> Diagnoses:
    bound = NOT_A_BOUND if comparison.one_sided else {}
    # Where so small an error shows depends on the tolerance, and not on the claim.
    extent = {} if Code.APPROXIMATE in mistakes else where_wrong(comparison)
    return {**bound, **mistakes, **extent} or _MISMATCH


def _simplest(
    comparison: Comparison, fault: Callable[[Comparison], Mask], sample: Sample
) -> Witness:
    """The first landmark that shows the fault, or else what Hypothesis shrinks its example to."""
    first = comparison.witness(fault(comparison))
    if first.point in sample.landmarks:
        return first
    point = sample.point_search.shrink(first.point, lambda other: fault(comparison.on([other]))[0])
    alone = comparison.on([point])
    return alone.witness(fault(alone))
