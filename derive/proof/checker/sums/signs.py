"""The signs that a term can take, read from its shape alone."""

from functools import reduce

from sympy import Expr, KroneckerDelta, S

from derive.formula.domains import Domain
from derive.formula.language import ROWS
from derive.proof.arithmetic.signs import ANY, NONZERO, POSITIVE, SIGNS, Signs, product, total
from derive.proof.checker.sums.meaning import Eigenvalue, Over, stands_for
from derive.proof.indexed.statements import Given
from derive.proof.indexed.terms import At, K, P, Term

NONNEGATIVE = SIGNS[">="]


class Signed(Term):
    """`Signed(term, *signs)`: a premise has shown that the term takes only these signs."""

    operands = slice(1)


def signs(term: Expr, given: Given = ()) -> Signs:
    if domain := _range(term, given):
        return signs_in(domain)
    if term in (P, K, S.Pi, S.Exp1):
        return POSITIVE
    match term:
        case Signed():
            return frozenset(map(int, term.args[1:]))
        case Over():  # no sum is empty, and any number of terms has the signs of two
            each = signs(term.args[0], given)
            return total(each, each)
        case At():
            return signs(term.opened(), given)
    if term.is_Add and (domain := _range(1 - term, given)) and domain.high <= 1:
        return NONNEGATIVE if 1 in domain else POSITIVE
    if term.is_Add or term.is_Mul:
        return reduce(total if term.is_Add else product, (signs(a, given) for a in term.args))
    return _of_power(signs(term.base, given), term.exp) if term.is_Pow else ANY


def is_smooth(term: Expr, given: Given = ()) -> bool:
    """Whether `term` has derivatives of every order everywhere, by its shape alone."""
    if term.is_Atom or isinstance(term, Signed | KroneckerDelta):
        return bool(term.is_Symbol or not term.is_number or term.is_finite)
    if isinstance(term, At):
        return is_smooth(term.opened(), given)
    if term.is_Pow and not (term.exp.is_Integer and term.exp > 0):
        allowed = NONZERO if term.exp.is_Integer else POSITIVE
        regular = signs(term.base, given) <= allowed
    elif (row := ROWS.get(term.func)) and not row.piecewise:
        on_positives = row.domain.low <= 0 and row.domain.high == S.Infinity
        regular = row.domain == Domain() or (
            on_positives and signs(term.args[0], given) == POSITIVE
        )
    else:
        regular = term.is_Add or term.is_Mul or term.is_Pow or isinstance(term, Over | Eigenvalue)
    return regular and all(is_smooth(part, given) for part in term.args)


def _range(term: Expr, given: Given) -> Domain | None:
    for known, domain in given:
        if term == known or stands_for(known, term):
            return domain
    if term.is_Rational:
        return Domain.of(term)
    if isinstance(term, KroneckerDelta):
        return Domain.of(0, 1)
    return ROWS[term.func].range if term.func in ROWS else None


def signs_in(domain: Domain) -> Signs:
    possible = {-1: domain.low < 0, 0: 0 in domain, 1: domain.high > 0}
    return frozenset(sign for sign, can in possible.items() if can)


def _of_power(base: Signs, exponent: Expr) -> Signs:
    if exponent.is_Integer:
        return base if exponent % 2 else frozenset(map(abs, base))
    return POSITIVE if base == POSITIVE else ANY
