"""Proves a relation from its derivatives, and its values at the ends of a range."""

from contextlib import suppress

from sympy import Expr, Symbol

from derive.formula.domains import REAL
from derive.proof.arithmetic.expansions import towards
from derive.proof.arithmetic.regions import End, ends_of
from derive.proof.arithmetic.signs import NONZERO, SIGNS, ZERO, Signs, Undecided, opposite
from derive.proof.search.context import Search
from derive.proof.search.divisions import cut
from derive.proof.search.samples import moving, sampled_signs, samples
from derive.proof.search.tactics.variables import by_division
from derive.proof.search.zeros import constant_zeros
from derive.proof.steps import Relation, Step
from derive.proof.wording import text


def by_ends(search: Search, claim: Relation) -> Step | None:
    """A polynomial in a bounded variable, which bends the right way, is worst at an end."""
    expression, region = claim.difference, claim.region
    for x in reversed(moving(expression, region)):
        domain = region.get(x, REAL)
        if domain.low.is_infinite or domain.high.is_infinite or not expression.is_polynomial(x):
            continue
        second = search.derivative(expression, x, region, 2)
        bend = search.holds(second, opposite(SIGNS[claim.op]) | ZERO if second else ZERO, region)
        first, last = ends_of(domain)
        low = bend and _end_value(search, claim, x, first)
        if bend and low and (high := _end_value(search, claim, x, last)):
            note = text(["As a function of ", x, ", it comes nearest to failing at an end."])
            if step := search.conclude(claim, "ends", [bend, low, high], (x,), note):
                return step
    return None


def by_slope(search: Search, claim: Relation) -> Step | None:
    """Follow a variable from the end where the relation is tightest, or else cut where it turns."""
    expression, region, turning = claim.difference, claim.region, []
    for x in reversed(moving(expression, region)):
        slope = search.derivative(expression, x, region)
        if (seen := sampled_signs(slope, region)) >= NONZERO:
            turning.append((x, slope))
            continue
        low, high = ends_of(region.get(x, REAL))
        tightest = low if seen <= SIGNS[claim.op] | ZERO else high
        if step := _from_end(search, claim, x, tightest, slope, seen - ZERO):
            return step
    for x, slope in turning:
        split = cut(x, region.get(x, REAL), constant_zeros(search, slope, x, region))
        if step := by_division(search, claim, split):
            return step
    return None


def by_no_slope(search: Search, claim: Relation) -> Step | None:
    """Two sides with one derivative are equal if they agree at a point."""
    expression, region = claim.difference, claim.region
    for x in moving(expression, region):
        if (slope := search.derivative(expression, x, region)) != 0:
            continue
        domain = region.get(x, REAL)
        for end in ends_of(domain):
            if step := _from_end(search, claim, x, end, slope, frozenset()):
                return step
        if domain == REAL:
            return by_division(search, claim, cut(x, domain, samples(domain)[:1]))
    return None


def _from_end(
    search: Search, claim: Relation, x: Symbol, end: End, slope: Expr, sign: Signs
) -> Step | None:
    if not (start := _end_value(search, claim, x, end)):
        return None
    if SIGNS[start.claim.op] <= SIGNS[claim.op] or not sign:
        sign |= ZERO
    if not (rise := search.holds(slope, sign, claim.region)):
        return None
    which = "low" if end.side > 0 else "high"
    note = text(["These are its derivative in ", x, f" and its value at the {which} end."])
    return search.conclude(claim, "monotone", [rise, start], (x, end), note)


def _end_value(search: Search, claim: Relation, x: Symbol, end: End) -> Step | None:
    with suppress(Undecided):
        value = search.limit(claim.difference, {x: towards(end)}, claim.region)
        if not value.is_infinite:
            return search.holds_or_is_zero(value, SIGNS[claim.op], claim.region)
    return None
