"""Proves a relation by cases, or in other variables."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from sympy import Expr, Function, Symbol, log, sqrt

from derive.formula.domains import Region
from derive.proof.arithmetic.signs import Undecided
from derive.proof.search.context import Search
from derive.proof.search.divisions import Change, Split, affine_change, affine_parts
from derive.proof.search.samples import moving, sampled_signs
from derive.proof.steps import Relation, Step


def by_division(search: Search, claim: Relation, division: Split | Change | None) -> Step | None:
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


def by_reduction(search: Search, claim: Relation) -> Step | None:
    """A change of variable that leaves fewer variables in the factor that is in doubt."""
    expression = claim.difference
    variables = moving(expression, claim.region)
    for x, forward in _mixtures(expression, variables, claim.region):
        change = affine_change(x, forward, claim.region, variables)
        with suppress(Undecided):
            changed, region = change.of(expression), change.region(claim.region)
            _, factors = search.factorise(changed, region)
            fewer = all(len(moving(factor, region)) < len(variables) for factor in factors)
            if fewer and (step := by_division(search, claim, change)):
                return step
    return None


def by_parting(search: Search, claim: Relation) -> Step | None:
    """A change of variable after which no function mixes variables: u = yz in y²·σ′(yz)."""

    def mixes(expression: Expr) -> bool:
        return any(len(call.free_symbols) > 1 for call in expression.atoms(Function))

    expression = claim.difference
    variables = moving(expression, claim.region)
    for x, forward in _mixtures(expression, variables, claim.region) if mixes(expression) else ():
        change = affine_change(x, forward, claim.region, variables)
        if not mixes(change.of(expression)):
            return by_division(search, claim, change)
    return None


def by_centring(search: Search, claim: Relation) -> Step | None:
    """Complete the square of a quadratic: u = z − y/2 in z² − zy + y²."""
    expression = claim.difference
    variables = moving(expression, claim.region)
    for x in (x for x in variables if expression.is_polynomial(x)):
        match expression.as_poly(x).all_coeffs():
            case [a, b, _] if a.is_number and b.free_symbols:
                change = affine_change(x, x + b / a / 2, claim.region, variables)
                return by_division(search, claim, change)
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
