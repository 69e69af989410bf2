"""Refuses a formula that has no value somewhere in its domain, and says where."""

from collections.abc import Iterable
from functools import partial

from sympy import S, postorder_traversal

from derive.balls.evaluation import sign_at
from derive.formula.definition import Formula
from derive.formula.domains import Region
from derive.formula.parser import Requirement
from derive.proof.search import searching
from derive.proof.search.context import Search
from derive.proof.search.counterexamples import counterexample
from derive.proof.steps import Relation
from derive.proof.wording import Words, assignments, text

SECONDS = 3.0

_NEEDS = {
    ">": "{} must be positive",
    ">=": "{} must not be negative",
    "!=": "{} must not be zero",
    "=": "there is no derivative at a kink or a jump",
}


def require_defined(formula: Formula, seconds: float = SECONDS) -> None:
    """Raise `FormulaError` at a place where the formula is undefined, if one can be found.

    If none is found, each proof shows for itself that what is left after cancelling is defined.
    """
    advice = "Limit the scores with --scores or scores=, narrow the other ranges, or use where()."
    refuse_undefined(formula.requirements, formula.region, advice, seconds)


def refuse_undefined(
    requirements: Iterable[Requirement], region: Region, advice: str, seconds: float = SECONDS
) -> None:
    def examine(search: Search) -> None:
        for requirement in requirements:
            _refuse_misjudged(requirement)
            claim = Relation(requirement.guarded, requirement.op, S.Zero, region)
            if (place := search.briefly(0.5, partial(_failure, search, claim))) is not None:
                need = _NEEDS[requirement.op].format(text([requirement.expression]))
                problem = [f": {need}. {advice}"]
                raise requirement.place.error(text(["This has no value", *place, *problem]))

    searching(seconds, examine)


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


def _failure(search: Search, claim: Relation) -> Words | None:
    if search.briefly(0.5, lambda: search.prove(claim)):
        return None
    if (point := counterexample(search, claim)) is None:
        return None
    return [" at ", *assignments(point)] if point else []
