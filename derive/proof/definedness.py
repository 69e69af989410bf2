"""Whether a formula has a value everywhere in its domain.

SymPy cancels 0/x and x/x, so no proof about the expression can show this. The parser's
requirements do. One that fails is an error. One that is not settled withholds every verdict but a
witness against convexity.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sympy import S, postorder_traversal

from derive.balls.evaluation import sign_at
from derive.formula.definition import Formula
from derive.formula.domains import Region
from derive.formula.parser import Requirement
from derive.proof.checker import replay
from derive.proof.search import new_search
from derive.proof.search.context import Search
from derive.proof.search.counterexamples import counterexample
from derive.proof.steps import Relation
from derive.proof.wording import assignments, text

SECONDS = 3.0  # to look for a place with no value
SECONDS_TO_PROVE = 5.0  # for what that left open

_NEEDS = {
    ">": "{} must be positive",
    ">=": "{} must not be negative",
    "!=": "{} must not be zero",
    "=": "there is no derivative at a kink or a jump",
}


def require_defined(formula: Formula) -> Formula:
    """The formula, less the requirements that are proved. Raises `FormulaError` if one fails."""
    advice = "Limit the scores with --scores or scores=, narrow the other ranges, or use where()."
    unsettled = refuse_undefined(formula.requirements, formula.region, advice)
    return replace(formula, requirements=unsettled)


def refuse_undefined(
    requirements: Sequence[Requirement], region: Region, advice: str
) -> tuple[Requirement, ...]:
    """Raise `FormulaError` at a place where one fails. Return those that are not settled."""
    search, unsettled = new_search(SECONDS), []
    for requirement in requirements:
        _refuse_misjudged(requirement)
        claim = _claim(requirement, region)
        if _is_proved(search, 0.25, claim):
            continue
        if (point := search.briefly(0.5, partial(counterexample, search, claim))) is not None:
            place = text([" at ", *assignments(point)]) if point else ""
            message = f"This has no value{place}: {_need(requirement)}. {advice}"
            raise requirement.place.error(message)
        unsettled.append(requirement)
    return tuple(unsettled)


def doubt(requirements: Sequence[Requirement], region: Region) -> str | None:
    """Why no verdict may be given, or None if each requirement is proved."""
    search = new_search(SECONDS_TO_PROVE)
    for requirement in requirements:
        if not _is_proved(search, 1, _claim(requirement, region)):
            return (
                f"The formula may have no value somewhere: {_need(requirement)}. No such place was "
                "found, and none was ruled out. Narrower ranges, or a simpler spelling, may help."
            )
    return None


def _claim(requirement: Requirement, region: Region) -> Relation:
    return Relation(requirement.guarded, requirement.op, S.Zero, region)


def _is_proved(search: Search, share: float, claim: Relation) -> bool:
    if step := search.briefly(share, partial(search.prove, claim)):
        replay(step)
    return step is not None


def _need(requirement: Requirement) -> str:
    return _NEEDS[requirement.op].format(text([requirement.expression]))


def _refuse_misjudged(requirement: Requirement) -> None:
    """SymPy rewrites a root or logarithm by the signs that its floats give to the constants in it.

    It takes log(1 + 1e-90) for 0, so those signs may be wrong, and the formula with them.
    """
    for part in postorder_traversal(requirement.expression):
        if not part.is_number:
            continue
        believed = bool(part.is_extended_positive) - bool(part.is_extended_negative)
        if believed and sign_at(part) in (0, -believed):
            raise requirement.place.error(
                text(["The constant ", part, " is too near 0 to be used here. Write its value."])
            )
