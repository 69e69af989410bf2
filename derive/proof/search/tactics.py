"""The ways to prove a relation, cheapest first. Each gives a checked step, or None."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations

from sympy import Add, Expr, Function, Symbol, count_ops, log, sqrt

from derive.formula.domains import REAL, Region
from derive.formula.language import branch, erfc, unfold
from derive.proof.arithmetic.algebra.field import Field
from derive.proof.arithmetic.algebra.polynomials import factored
from derive.proof.arithmetic.expansions import towards
from derive.proof.arithmetic.regions import End, ends_of
from derive.proof.arithmetic.signs import (
    NONZERO,
    SIGNS,
    ZERO,
    Signs,
    Undecided,
    Unsettled,
    opposite,
)
from derive.proof.search.context import Search
from derive.proof.search.covering import cover
from derive.proof.search.divisions import (
    Change,
    Split,
    affine_change,
    affine_parts,
    by_label,
    cut,
    divide,
)
from derive.proof.search.samples import moving, names_in, sampled_signs, samples
from derive.proof.search.zeros import constant_zeros
from derive.proof.steps import Relation, Step
from derive.proof.wording import text


def attempt(search: Search, claim: Relation) -> Step | None:
    if step := search.conclude(claim, "ranges", [], (), "The range of each part shows it."):
        return step
    expression, region = claim.difference, claim.region
    if split := by_label(expression, region):
        return _by_algebra(search, claim) or _divided(search, claim, split)
    try:
        normal, factors = search.compute(partial(_open_factors, expression), region)
    except Unsettled as gap:
        return _divided(search, claim, divide(search, gap, names_in(expression)))
    except Undecided:  # too large for algebra, though perhaps not for balls
        return _by_covering(search, claim)
    if claim.op == "=":
        return _by_algebra(search, claim) or _by_no_slope(search, claim)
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
        tactic = _by_covering if len(expression.free_symbols) == 1 else _by_affine_ends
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
        return _divided(search, claim, divide(search, gap, names_in(expression)))
    return _in_many_variables(search, claim)


def _in_many_variables(search: Search, claim: Relation) -> Step | None:
    tactics = (
        _by_affine_ends,
        _by_reduction,
        _by_grouping,
        _by_slope,
        _by_covering,
        _by_parting,
        _by_centring,
    )
    steps = (search.briefly(0.6, partial(tactic, search, claim)) for tactic in tactics)
    return next(filter(None, steps), None)


def _by_algebra(search: Search, claim: Relation) -> Step | None:
    note = "Factor, and take the sign of each factor."
    if claim.op == "=":
        note = "The two sides have one normal form."
    return search.conclude(claim, "algebra", [], (), note)


def _open_factors(expression: Expr, field: Field) -> tuple[Expr, list[Expr]]:
    """The normal form, and those of its factors whose sign is not plain."""
    value = field.read(expression)
    _, factors = factored(value.top)
    return field.write(value), list(map(field.write.bracket, field.doubtful(factors)))


def _divided(search: Search, claim: Relation, division: Split | Change | None) -> Step | None:
    if isinstance(division, Change):
        left, right = map(division.of, claim.parts)
        step = search.prove(Relation(left, claim.op, right, division.region(claim.region)))
        return step and search.conclude(claim, "substitution", [step], division.data, division.note)
    if division is None:
        return None
    steps = []
    for region in division.regions(claim.region):
        if not (step := search.prove(replace(claim, region=region))):
            return None
        steps.append(step)
    return search.conclude(claim, "cases", steps, (division.x,), division.note)


def _by_terms(search: Search, claim: Relation, addends: list[Expr], signs: Signs) -> Step | None:
    """Each has these signs; for a strict sum it is enough that one is strict."""
    steps = []
    for addend in addends:
        if not (step := _strictly_if_possible(search, addend, signs, claim.region)):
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


def _by_covering(search: Search, claim: Relation) -> Step | None:
    names = names_in(claim.difference)
    domains = {x: claim.region.get(x, REAL) for x in names}
    unbounded = [x for x, d in domains.items() if d.low.is_infinite or d.high.is_infinite]
    candidates = unbounded or moving(claim.difference, claim.region)
    if len(unbounded) > 1 or not candidates or claim.op in ("=", "!="):
        return None
    return cover(search, claim, candidates[0])


def _along_a_line(search: Search, claim: Relation, x: Symbol) -> Step | None:
    """A normal tail expands best about its centre, and on one side of it nothing cancels."""
    arguments = (call.args[0] for call in claim.difference.atoms(erfc))
    centres = {at for u in arguments for at in constant_zeros(search, u, x, claim.region)}
    if len(centres) == 1 and (centre := min(centres)).is_Rational and centre != 0:
        change = affine_change(x, x - centre, claim.region, [])
        if step := search.briefly(0.6, partial(_divided, search, claim, change)):
            return step
    split = cut(x, claim.region.get(x, REAL), centres)
    return _by_covering(search, claim) or _divided(search, claim, split)


def _by_reduction(search: Search, claim: Relation) -> Step | None:
    """A change of variable that leaves fewer variables in the factor that is in doubt."""
    expression = claim.difference
    variables = moving(expression, claim.region)
    for x, forward in _mixtures(expression, variables, claim.region):
        change = affine_change(x, forward, claim.region, variables)
        with suppress(Undecided):
            changed, region = change.of(expression), change.region(claim.region)
            _, factors = search.compute(partial(_open_factors, changed), region)
            fewer = all(len(moving(factor, region)) < len(variables) for factor in factors)
            if fewer and (step := _divided(search, claim, change)):
                return step
    return None


def _by_parting(search: Search, claim: Relation) -> Step | None:
    """A change of variable after which no function mixes variables: u = yz in y²·σ′(yz)."""

    def mixes(expression: Expr) -> bool:
        return any(len(call.free_symbols) > 1 for call in expression.atoms(Function))

    expression = claim.difference
    variables = moving(expression, claim.region)
    for x, forward in _mixtures(expression, variables, claim.region) if mixes(expression) else ():
        change = affine_change(x, forward, claim.region, variables)
        if not mixes(change.of(expression)):
            return _divided(search, claim, change)
    return None


def _by_centring(search: Search, claim: Relation) -> Step | None:
    """Complete the square of a quadratic: u = z − y/2 in z² − zy + y²."""
    expression = claim.difference
    variables = moving(expression, claim.region)
    for x in (x for x in variables if expression.is_polynomial(x)):
        match expression.as_poly(x).all_coeffs():
            case [a, b, _] if a.is_number and b.free_symbols:
                change = affine_change(x, x + b / a / 2, claim.region, variables)
                return _divided(search, claim, change)
    return None


def _mixtures(
    expression: Expr, variables: list[Symbol], region: Region
) -> Iterator[tuple[Symbol, Expr]]:
    first = variables[0]
    yield from ((first, part) for part in dict.fromkeys(affine_parts(expression, first, region)))
    for x, v in combinations(variables[:3], 2):
        yield from ((x, x - v), (x, x + v))
        if sampled_signs(v, region) == {1}:
            yield from ((x, form) for form in (x / v, x * v, x - log(v), x + log(v), x / sqrt(v)))


def _end_value(search: Search, claim: Relation, x: Symbol, end: End) -> Step | None:
    with suppress(Undecided):
        value = search.limit(claim.difference, {x: towards(end)}, claim.region)
        if not value.is_infinite:
            return _strictly_if_possible(search, value, SIGNS[claim.op], claim.region)
    return None


def _strictly_if_possible(search: Search, value: Expr, signs: Signs, region: Region) -> Step | None:
    return search.holds(value, signs, region) or search.holds(value, signs | ZERO, region)


def _by_affine_ends(search: Search, claim: Relation) -> Step | None:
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


def _by_slope(search: Search, claim: Relation) -> Step | None:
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
        if step := _divided(search, claim, split):
            return step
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


def _by_no_slope(search: Search, claim: Relation) -> Step | None:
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
            return _divided(search, claim, cut(x, domain, samples(domain)[:1]))
    return None
