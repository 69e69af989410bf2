"""Chooses the tactics that suit a relation, cheapest first."""

from functools import partial

from sympy import Add, Expr, Symbol, count_ops

from derive.formula.domains import REAL
from derive.formula.language import branch, erfc, unfold
from derive.proof.arithmetic.signs import SIGNS, ZERO, Signs, Undecided, Unsettled
from derive.proof.search.context import Search
from derive.proof.search.divisions import affine_change, by_label, cut, divide
from derive.proof.search.samples import moving, names_in, sampled_signs
from derive.proof.search.tactics.covering import by_covering
from derive.proof.search.tactics.slopes import by_ends, by_no_slope, by_slope
from derive.proof.search.tactics.variables import by_centring, by_division, by_parting, by_reduction
from derive.proof.search.zeros import constant_zeros
from derive.proof.steps import Relation, Step


def attempt(search: Search, claim: Relation) -> Step | None:
    if step := search.conclude(claim, "ranges", [], (), "The range of each part shows it."):
        return step
    expression, region = claim.difference, claim.region
    if split := by_label(expression, region):
        return _by_algebra(search, claim) or by_division(search, claim, split)
    try:
        normal, factors = search.factorise(expression, region)
    except Unsettled as gap:
        return by_division(search, claim, divide(search, gap, names_in(expression)))
    except Undecided:  # too large for algebra, though perhaps not for balls
        return by_covering(search, claim)
    if claim.op == "=":
        return _by_algebra(search, claim) or by_no_slope(search, claim)
    if claim.op == "!=":
        return _by_algebra(search, claim)
    return _inequality(search, claim, normal, factors)


def _inequality(search: Search, claim: Relation, normal: Expr, factors: list[Expr]) -> Step | None:
    """A smooth difference, with this normal form, and these factors of it in doubt."""
    expression = claim.difference
    # Clearing denominators may only make it longer, so it is first tried as it stands.
    short = count_ops(expression) <= sum(map(count_ops, factors)) + 2
    steep = expression.has(erfc) and len(expression.free_symbols) == 1  # balls divide by it badly
    if factors and short and not steep and not unfold(expression).has(branch):
        tactic = by_covering if len(expression.free_symbols) == 1 else by_ends
        if step := search.briefly(0.25, partial(tactic, search, claim)):
            return step
    if step := _by_algebra(search, claim):
        return step
    if len(factors) == 1 and not search.is_working_on(factors[0]):
        return None  # the one factor in doubt has just had its turn
    if len(factors) > 1 and not search.is_working_on(normal):
        return _by_terms(search, claim, [normal], SIGNS[claim.op])
    if not (variables := moving(expression, claim.region)):
        return None
    if len(variables) == 1:
        return _along_a_line(search, claim, variables[0])
    if len(factors) > 1:
        gap = Unsettled(factors[0], claim.region, True)
        return by_division(search, claim, divide(search, gap, names_in(expression)))
    tactics = by_ends, by_reduction, _by_grouping, by_slope, by_covering, by_parting, by_centring
    steps = (search.briefly(0.6, partial(tactic, search, claim)) for tactic in tactics)
    return next(filter(None, steps), None)


def _by_algebra(search: Search, claim: Relation) -> Step | None:
    note = "Factor, and take the sign of each factor."
    if claim.op == "=":
        note = "The two sides have one normal form."
    return search.conclude(claim, "algebra", [], (), note)


def _by_terms(search: Search, claim: Relation, addends: list[Expr], signs: Signs) -> Step | None:
    """Each has these signs; for a strict sum it is enough that one is strict."""
    steps = []
    for addend in addends:
        if not (step := search.holds_or_is_zero(addend, signs, claim.region)):
            return None
        steps.append(step)
    note = "Add these." if len(steps) > 1 else "This is the difference of the two sides."
    return search.conclude(claim, "terms", steps, (len(steps),), note)


def _by_grouping(search: Search, claim: Relation) -> Step | None:
    """Term by term, or coefficient by coefficient in a variable."""
    expression = claim.difference
    groupings = [Add.make_args(expression)]
    for x in moving(expression, claim.region):
        if expression.is_polynomial(x):
            groupings.append(tuple(c * x**k for (k,), c in expression.as_poly(x).terms()))
    for addends in (list(grouping) for grouping in groupings if len(grouping) > 1):
        weak = SIGNS[claim.op] | ZERO
        plausible = all(sampled_signs(addend, claim.region) <= weak for addend in addends)
        if plausible and (step := _by_terms(search, claim, addends, SIGNS[claim.op])):
            return step
    return None


def _along_a_line(search: Search, claim: Relation, x: Symbol) -> Step | None:
    """A normal tail expands best about its centre, and on one side of it nothing cancels."""
    arguments = (call.args[0] for call in claim.difference.atoms(erfc))
    centres = {at for u in arguments for at in constant_zeros(search, u, x, claim.region)}
    if len(centres) == 1 and (centre := min(centres)).is_Rational and centre != 0:
        change = affine_change(x, x - centre, claim.region, [])
        if step := search.briefly(0.6, partial(by_division, search, claim, change)):
            return step
    split = cut(x, claim.region.get(x, REAL), centres)
    return by_covering(search, claim) or by_division(search, claim, split)
