"""What a wrong claim computes in place of the truth. Each diagnosis is one short function."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from verify.auditing.claims import SYMBOLS
from verify.auditing.diagnosis import chain_rule
from verify.auditing.diagnosis.clues import FEWEST, Clues
from verify.auditing.evidence import Evidence
from verify.auditing.results import Code, Diagnoses

SAMPLED = "at every point tried"

_OTHER_CODING = {
    "-1,1": ("0 and 1", lambda labels: (labels + 1) / 2),
    "0,1": ("-1 and 1", lambda labels: 2 * labels - 1),
}


def mistakes(evidence: Evidence) -> Diagnoses:
    clues = Clues.of(evidence)
    # A value that depends on the other points would mislead every other test.
    for code, test in {Code.MEAN_FOR_SUM: _mean_for_sum, Code.MIXES_ROWS: _mixes_rows}.items():
        if sentence := test(clues):
            return {code: sentence}
    return {code: sentence for code, test in _TESTS.items() if (sentence := test(clues))}


def _mean_for_sum(clues: Clues) -> str | None:
    if clues.repaired_by(clues.claim.then(lambda _, labels, values: values * labels.size)):
        return "It is divided by the number of points: a mean, where each one's term is wanted."
    return None


def _mixes_rows(clues: Clues) -> str | None:
    alone = (clues.whole.on([point]) for point in clues.whole.among(clues.whole.failing)[:FEWEST])
    if not any(each.failing[0] for each in alone):
        return (
            "It is right for this point alone, but wrong among others: "
            "look for a sum or a maximum over the wrong axis."
        )
    return None


def _wrong_sign(clues: Clues) -> str | None:
    return "It has the wrong sign." if clues.explained_by(-clues.wrong.right) else None


def _swapped_arguments(clues: Clues) -> str | None:
    if clues.repaired_by(clues.claim.through(lambda scores, labels: (labels, scores))):
        return f"It is right with the arguments z and y swapped.{clues.claim.on_swapping}"
    return None


def _label_coding(clues: Clues) -> str | None:
    labels = clues.subject.labels
    if clues.subject.classes or labels.name not in _OTHER_CODING:
        return None
    other, recode = _OTHER_CODING[labels.name]
    if clues.repaired_by(clues.claim.through(lambda scores, ours: (scores, recode(ours)))):
        return f"It is written for the labels {other}, but the loss has {labels}."
    return None


def _constant_factor(clues: Clues) -> str | None:
    ratios = clues.wrong.claimed / clues.wrong.right
    ratios = np.sort(ratios[np.isfinite(ratios)])
    factor = ratios[len(ratios) // 2] if ratios.size else 0
    if factor and not np.isclose(factor, -1) and clues.explained_by(factor * clues.wrong.right):
        truth = "true diagonal" if clues.claim.diagonal else "right value"
        return f"It is off by a constant factor: {times(factor)} the {truth}."
    return None


def times(factor: float) -> str:
    """A factor in words: twice, 3/2 times, 0.7071 times."""
    simple = Fraction(factor).limit_denominator(12)
    close = simple != 1 and abs(simple - factor) < 1e-7 * abs(factor)
    number = (
        str(simple) if close else f"{factor:.7g}" if abs(factor - 1) > 1e-5 else f"{factor:.12g}"
    )
    return {"2": "twice", "1/2": "half"}.get(number, f"{number} times")


def _wrong_derivative(clues: Clues) -> str | None:
    for order in {0, 1, 2} - {clues.claim.order}:
        values = clues.wrong.exact(order)
        if (
            values.shape == clues.wrong.right.shape
            and np.ptp(values)
            and clues.explained_by(values)
        ):
            return f"It is {SYMBOLS[order]}, not {SYMBOLS[clues.claim.order]}."
    return None


def _constant_term(clues: Clues) -> str | None:
    if clues.claim.order == 0 and clues.repaired_by(clues.claim.with_constant_restored()):
        return (
            "It differs from the loss by a term that does not depend on the score. "
            "If that is intended, say up_to_constant=True (--up-to-constant)."
        )
    offset = np.median(clues.wrong.claimed - clues.wrong.right)
    varies = np.ptp(clues.wrong.right) > 1e-3 * clues.wrong.typical
    if varies and clues.explained_by(clues.wrong.right + offset):
        return f"It is off by the constant {offset:.7g}."
    return None


def _upper_bound(clues: Clues) -> str | None:
    whole = clues.whole
    if clues.claim.order < 2 or whole.not_finite.any() or not whole.above[whole.wrong].all():
        return None
    if clues.claim.diagonal and not whole.bounds_whole_hessian:
        return None
    bounded = "the whole Hessian" if clues.subject.classes else "it"
    return (
        f"It is not the second derivative, but a valid upper bound on {bounded} ({SAMPLED}): safe "
        "for Newton steps and boosting. If that is intended, say upper_bound=True (--upper-bound)."
    )


def _approximate(clues: Clues) -> str | None:
    whole = clues.whole
    errors = (abs(whole.claimed - whole.right) / (abs(whole.right) + whole.typical))[whole.wrong]
    if errors.size and errors.max() < whole.arithmetic.at_most:
        return (
            f"It is close, to a relative {errors.max():.0e}: "
            "look for a rounded constant, an epsilon or finite differences."
        )
    return None


_TESTS: dict[Code, Callable[[Clues], str | None]] = {
    Code.WRONG_SIGN: _wrong_sign,
    Code.SWAPPED_ARGUMENTS: _swapped_arguments,
    Code.LABEL_CODING: _label_coding,
    Code.CONSTANT_FACTOR: _constant_factor,
    Code.SCORE_AS_PROBABILITY: chain_rule.score_as_probability,
    Code.MISSING_CHAIN_FACTOR: chain_rule.missing_chain_factor,
    Code.EXTRA_CHAIN_FACTOR: chain_rule.extra_chain_factor,
    Code.WRONG_DERIVATIVE: _wrong_derivative,
    Code.CONSTANT_TERM: _constant_term,
    Code.UPPER_BOUND: _upper_bound,
    Code.APPROXIMATE: _approximate,
}
