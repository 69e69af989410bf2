"""Polynomials over the rationals: their factors, and the signs that their coefficients show."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import TypeAlias

from flint import fmpq, fmpq_mpoly

from derive.proof.arithmetic.signs import ANY, Signs, Undecided

MOST_TERMS = 3000
MOST_PRODUCTS = 300_000
HIGHEST_FACTORED_DEGREE = 120

Polynomial: TypeAlias = fmpq_mpoly
Factors = list[tuple[Polynomial, int]]  # each with its power
Bound = tuple[fmpq, bool] | None  # a finite end of a generator's range, and whether it is reached


def times(first: Polynomial, second: Polynomial) -> Polynomial:
    if len(first) * len(second) > MOST_PRODUCTS:
        raise Undecided("the algebra grows too large")
    return first * second


def generators_of(polynomial: Polynomial) -> list[int]:
    return [index for index, degree in enumerate(polynomial.degrees()) if degree > 0]


def grouped(polynomial: Polynomial, indices: list[int]) -> dict[tuple[int, ...], Polynomial]:
    """The coefficient of each monomial in the generators `indices`."""
    groups: dict[tuple[int, ...], dict[tuple[int, ...], fmpq]] = defaultdict(dict)
    for monomial, coefficient in polynomial.terms():
        rest = list(monomial)
        for index in indices:
            rest[index] = 0
        groups[tuple(int(monomial[index]) for index in indices)][tuple(rest)] = coefficient
    return {key: polynomial.context().from_dict(terms) for key, terms in groups.items()}


def factored(polynomial: Polynomial) -> tuple[fmpq, Factors]:
    """A constant and powers of factors. 1 + t¹⁰ stays whole, since its sign is plain to see."""
    if polynomial.is_constant():
        return fmpq(0) if polynomial.is_zero() else polynomial.leading_coefficient(), []
    context, content = polynomial.context(), polynomial.term_content()
    factors = [(context.gen(i), int(content.degrees()[i])) for i in generators_of(content)]
    if len(polynomial) == 1:
        return polynomial.leading_coefficient(), factors
    deflated, strides = (polynomial / content).deflation()
    if deflated.total_degree() > HIGHEST_FACTORED_DEGREE:
        return fmpq(1), [*factors, (polynomial / content, 1)]
    constant, coarse = deflated.factor()
    for part, power in coarse:
        whole = part.inflate(strides)
        if whole == part or min(part.coeffs()) > 0 or whole.total_degree() > 24:
            factors.append((whole, int(power)))
        else:
            unit, fine = whole.factor()
            constant *= unit**power
            factors += [(factor, int(power * more)) for factor, more in fine]
    return constant, factors


def signs_by_coefficients(
    polynomial: Polynomial, ranges: Mapping[int, tuple[Bound, Bound]]
) -> Signs:
    """Map each generator's range onto t ≥ 0. If the coefficients then share a sign, so does it."""
    degrees = polynomial.degrees()
    if prod(int(degrees[i]) + 1 for i, ends in ranges.items() if _shifts(*ends)) > MOST_TERMS:
        return ANY
    # For each generator, the exponents that alone survive at the ends that it reaches.
    corners: list[Sequence[int | None]] = []
    for index, (low, high) in ranges.items():
        if not (low or high):
            if any(monomial[index] % 2 for monomial in polynomial.monoms()):
                return ANY
            corners.append([0])
            continue
        polynomial = _onto_half_line(polynomial, index, low, high)
        ends = zip((0, degrees[index]), (end for end in (low, high) if end), strict=False)
        corners.append([exponent for exponent, (_, reached) in ends if reached] or [None])
    signs = {1 if coefficient > 0 else -1 for coefficient in polynomial.coeffs()}
    if len(signs) != 1:
        return ANY
    monomials = [[monomial[index] for index in ranges] for monomial in polynomial.monoms()]
    never_zero = all(
        any(all(c is None or c == e for c, e in zip(corner, m, strict=True)) for m in monomials)
        for corner in product(*corners)
    )
    return frozenset(signs if never_zero else signs | {0})


def _shifts(low: Bound, high: Bound) -> bool:
    return bool(low and high) or any(end[0] for end in (low, high) if end)


def _onto_half_line(polynomial: Polynomial, index: int, low: Bound, high: Bound) -> Polynomial:
    """Put low + t, high − t or (low + high·t)/(1 + t) for a generator, and clear denominators."""
    t = polynomial.context().gen(index)
    if low and high:
        top, bottom = low[0] + high[0] * t, 1 + t
    else:
        top, bottom = (low[0] + t if low else high[0] - t if high else t), t**0
    if top == t and bottom == 1:
        return polynomial
    degree = int(polynomial.degrees()[index])
    terms = grouped(polynomial, [index]).items()
    return sum((times(c, top**k * bottom ** (degree - k)) for (k,), c in terms), t * 0)
