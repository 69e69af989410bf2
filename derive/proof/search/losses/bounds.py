"""Proofs that ℓ″ lies between two bounds, piece by piece and across the seams."""

from dataclasses import replace
from functools import partial
from itertools import chain

from sympy import Add, Expr, S, oo

from derive.formula.definition import Formula
from derive.formula.domains import REAL
from derive.formula.language import maximum, z
from derive.proof.arithmetic.regions import only
from derive.proof.arithmetic.signs import Undecided
from derive.proof.claims import Curved
from derive.proof.search.context import Search, trimmed
from derive.proof.search.divisions import Change
from derive.proof.search.losses.pieces import Part, squared_slope, take_apart
from derive.proof.search.samples import samples
from derive.proof.steps import Relation, Step


def prove_curved(search: Search, part: Part, low: Expr, high: Expr) -> Step | None:
    """low ≤ ℓ″ ≤ high. A proof of convexity is made strict where it can be."""
    claim = trimmed(Curved(part.loss, part.x, part.region, low, high))
    if part.second:
        return _on_piece(search, claim, part.second)
    if isinstance(part.division, Change):
        low, high = (_scaled(bound, part, part.division) for bound in (low, high))
    steps = []
    for inner in part.parts:
        if not (step := prove_curved(search, inner, low, high)):
            return None
        steps.append(step)
    claim = replace(claim, strict=all(step.claim.strict for step in steps))
    if isinstance(part.division, Change):
        return search.conclude(claim, "substitution", steps, part.division.data, part.division.note)
    if part.division and not part.seams:
        return search.conclude(claim, "cases", steps, (part.division.x,), part.division.note)
    premises = [steps[0], *chain.from_iterable(zip(part.seams, steps[1:], strict=False))]
    slope = "never falls" if high is oo else "does not jump"
    return search.conclude(
        claim, "joining", premises, (), f"The pieces meet, and the slope {slope}."
    )


def _scaled(bound: Expr, part: Part, change: Change) -> Expr:
    if bound.is_infinite or change.old != part.x:
        return change.of(bound)
    return bound * squared_slope(change.inverse, change.new, part.region)


def _on_piece(search: Search, claim: Curved, second: Step) -> Step | None:
    def bounded(op: str, bound: Expr, place: Expr | None = None) -> Step | None:
        region = claim.region if place is None else {**claim.region, claim.x: only(place)}
        return search.prove(Relation(second.claim.value, op, bound, region))

    def conclude(strict: bool, note: str, *bounds: Step) -> Step | None:
        shown = (step for step in bounds if not step.claim.difference.is_Rational)
        stated = replace(claim, strict=strict)
        return search.conclude(stated, "second derivative", [second, *shown], (), note)

    if claim.high is not oo:
        above = bounded("<=", claim.high)
        below = above and bounded(">=", claim.low)
        return above and below and conclude(False, "Both bounds hold.", above, below)
    if positive := search.briefly(0.3, partial(bounded, ">", S.Zero)):
        return conclude(True, "ℓ″ is positive.", positive)
    if not (weak := bounded(">=", S.Zero)):
        return None
    for place in samples(claim.region.get(claim.x, REAL))[:4]:
        if somewhere := search.briefly(0.1, partial(bounded, ">", S.Zero, place)):
            note = "ℓ″ is analytic, never negative and not always zero."
            return conclude(True, note, weak, somewhere)
    return conclude(False, "ℓ″ is never negative.", weak)


def prove_by_combination(search: Search, formula: Formula) -> Step | None:
    """Convexity of a sum or a maximum from that of its parts, whose seams need not be found."""
    weight, rest = formula.expression.as_coeff_Mul()
    is_maximum = rest.func is maximum and weight > 0
    if not (is_maximum or formula.expression.is_Add):
        return None
    steps = []
    for loss in rest.args if is_maximum else Add.make_args(formula.expression):
        part = replace(formula, expression=loss)
        try:
            step = prove_curved(search, take_apart(search, part), S.Zero, oo)
        except Undecided:
            step = prove_by_combination(search, part)
        if step is None:
            return None
        steps.append(step)
    strict = (all if is_maximum else any)(step.claim.strict for step in steps)
    claim = Curved(formula.expression, z, formula.region, strict=strict)
    note = f"A {'maximum' if is_maximum else 'sum'} of convex functions is convex."
    return search.conclude(claim, "combination", steps, (), note)
