"""Where a claim is wrong, when that is not everywhere."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np
from sympy import Dummy, Expr, ordered, preorder_traversal

from derive.balls.evaluation import ball, enclose, precision
from derive.formula.definition import Formula
from derive.formula.language import CONDITIONS, ROWS, branch, unfold, z
from derive.formula.notation import unicode
from verify.auditing.evidence import Evidence, Mask, every
from verify.auditing.results import Code, Diagnoses, shown, spelled
from verify.trials.examples import Point

_SIGNS = {-1: "<", 0: "=", 1: ">"}
_MOST_SWITCHES = 8


def places(evidence: Evidence) -> Diagnoses:
    found = {code: sentence for code, test in _TESTS.items() if (sentence := test(evidence))}
    if not found and (sentence := _some_scores(evidence)):
        return {Code.SOME_SCORES: sentence}
    return found


def _failing(evidence: Evidence) -> Mask:
    """A NaN in a far tail is another fault, which would hide the pattern of this one."""
    return evidence.wrong | (evidence.not_finite & evidence.moderate)


def _telling(evidence: Evidence) -> Mask:
    """Where the truth is 0, or lost in rounding, a wrong claim may be right by accident."""
    faint = every(abs(evidence.right) <= 8 * evidence.tolerance(evidence.right))
    return _failing(evidence) | (evidence.judged & ~evidence.not_finite & ~faint)


def _split(evidence: Evidence, key: Callable[[Point], Hashable]) -> tuple[list[Any], list[Any]]:
    """The keys of the groups of points with a failure in them, and of those with none."""
    failing = dict.fromkeys(map(key, evidence.among(_failing(evidence))))
    others = dict.fromkeys(map(key, evidence.among(_telling(evidence))))
    return list(failing), [group for group in others if group not in failing]


def _one_label(evidence: Evidence) -> str | None:
    wrong, right = _split(evidence, lambda point: point.y)
    if evidence.points[0].subject.labels.points and right:
        return f"It is wrong for y = {_listed(wrong)}, and right for y = {_listed(right)}."
    return None


def _some_parameters(evidence: Evidence) -> str | None:
    wrong, right = _split(evidence, lambda point: spelled(point.subject.values))
    if right:
        return f"It is right for {'; '.join(right)}, but wrong for {'; '.join(wrong)}."
    return None


def _one_branch(evidence: Evidence) -> str | None:
    for switch in _switches(evidence):
        wrong, right = _split(evidence, partial(_sign, switch))
        if len(sides := set(wrong) - {0}) == 1 and -min(sides) in right:
            return (
                f"It is wrong on one branch only, where {unicode(switch)} {_SIGNS[min(sides)]} 0."
            )
    return None


def _at_seam(evidence: Evidence) -> str | None:
    failing = evidence.among(_failing(evidence))
    for switch in _switches(evidence):
        if all(_sign(switch, point) == 0 for point in failing):
            return f"It is wrong only on the seam {unicode(switch)} = 0, where the pieces meet."
    return None


def _some_scores(evidence: Evidence) -> str | None:
    if evidence.points[0].subject.classes:
        return None
    failing = _failing(evidence)
    scores, labels = np.array([(point.z, point.y) for point in evidence.points]).T
    residuals = scores - labels
    measures = {
        "z": scores,
        "|z|": abs(scores),
        "z − y": residuals,
        "|z − y|": abs(residuals),
        "yz": labels * scores,
    }
    for name, values in measures.items():
        low, high = values[failing].min(), values[failing].max()
        within, telling = (low <= values) & (values <= high), _telling(evidence)
        if np.mean(failing[within & telling]) > 0.95 and np.mean(~within[telling]) > 0.05:
            span = f"= {low + 0:.4g}" if low == high else f"from {low + 0:.4g} to {high + 0:.4g}"
            return f"Of the points tried, it is wrong only for {name} {span}."
    return None


def switches(formula: Formula) -> list[Expr]:
    """The expressions in z whose signs choose among the pieces of the loss."""
    found = []
    for part in preorder_traversal(formula.expression):
        if part.func is branch or (part.func in ROWS and ROWS[part.func].piecewise):
            # Only this function is unfolded, so that a switch still reads |z − y| − δ.
            slots = {Dummy(): argument for argument in part.args}
            cases = unfold(part.func(*slots)).atoms(branch)
            found += [case.args[0].xreplace(slots) for case in ordered(cases)]
    return [each for each in dict.fromkeys(found) if each.has(z) and each.func not in CONDITIONS]


def _switches(evidence: Evidence) -> list[Expr]:
    subject = evidence.points[0].subject
    return [] if subject.classes else switches(subject.general.formula)[:_MOST_SWITCHES]


def seams_without_value(evidence: Evidence) -> list[Expr]:
    """Those on which the truth is infinite, as ℓ″ is for |z − y|^1.5: no claim is wrong there."""
    points = evidence.among(~every(np.isfinite(evidence.right)) & evidence.moderate)
    return [
        switch
        for switch in _switches(evidence)
        if any(_sign(switch, point) == 0 for point in points)
    ]


def _sign(switch: Expr, point: Point) -> int:
    with precision(128):
        value = enclose(switch, {name: ball(number) for name, number in point.symbols.items()})
    return (value > 0) - (value < 0)


def _listed(labels: Iterable[float]) -> str:
    return ", ".join(map(shown, sorted(labels)))


_TESTS: dict[Code, Callable[[Evidence], str | None]] = {
    Code.SOME_PARAMETERS: _some_parameters,
    Code.AT_SEAM: _at_seam,
    Code.ONE_BRANCH: _one_branch,
    Code.ONE_LABEL: _one_label,
}
