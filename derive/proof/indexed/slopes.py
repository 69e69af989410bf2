"""Derivatives as a textbook gives them: piece by piece, with nothing said of the seams.

These are for reading, so they keep the formula's own abs, max and where. A derivative that must
be right on a seam too comes from `language.differentiate`, and is far longer.
"""

from collections.abc import Iterator
from functools import lru_cache

from sympy import Add, Expr, Mul, Pow, S, Symbol, log, ordered

from derive.formula.language import (
    CONDITIONS,
    ROWS,
    absolute,
    both,
    branch,
    clip,
    either,
    less,
    maximum,
    minimum,
    sign,
    where,
)

PIECEWISE = (branch, *(head for head, row in ROWS.items() if row.piecewise))


@lru_cache(maxsize=4096)
def slope(expression: Expr, x: Symbol) -> Expr:
    """The derivative in `x`, wherever the same piece of the formula holds on both sides."""
    if not expression.has(x):
        return S.Zero
    if expression == x:
        return S.One
    if isinstance(expression, PIECEWISE):
        return _by_pieces(expression, x)
    derivative = chain_rule(expression, [slope(argument, x) for argument in expression.args])
    return derivative.xreplace(_powers_of_signs(derivative, x))


def seams(expression: Expr, x: Symbol) -> Iterator[tuple[Expr, Expr]]:
    """Each pair of terms at whose meeting the formula may change pieces, as `x` moves."""
    for call in ordered(expression.atoms(*PIECEWISE)):
        for a, b in _compared(call):
            if (a - b).has(x):
                yield (a, b) if a.has(x) else (b, a)


def chain_rule(expression: Expr, slopes: list[Expr]) -> Expr:
    """The derivative of a smooth operation, from the derivatives of its arguments."""
    arguments = expression.args
    if expression.is_Add:
        return Add(*slopes)
    if expression.is_Mul:
        return Add(*(Mul(*arguments[:k], d, *arguments[k + 1 :]) for k, d in enumerate(slopes)))
    if expression.is_Pow:
        base, exponent = arguments
        in_base = Mul(exponent, base ** (exponent - 1), slopes[0])
        return in_base + (expression * log(base) * slopes[1] if slopes[1] != 0 else 0)
    return ROWS[expression.func].derivative(*arguments) * slopes[0]


def _compared(call: Expr) -> list[tuple[Expr, Expr]]:
    first, *others = call.args
    if call.func in (absolute, sign, branch):
        return [(first, S.Zero)]
    if call.func in (where, both, either):  # A condition is a call with seams of its own.
        tests = [first] if call.func is where else call.args
        return [(test, S.Zero) for test in tests if not isinstance(test, CONDITIONS)]
    return [(first, other) for other in others]


def _powers_of_signs(expression: Expr, x: Symbol) -> dict[Expr, Expr]:
    """Where u moves steadily with x it is 0 at one point only, so sign(u)² is 1 on both sides."""
    powers = (power.args for power in expression.atoms(Pow) if isinstance(power.base, sign))
    return {
        base**n: base ** (n % 2)
        for base, n in powers
        if n.is_Integer and (rate := slope(*base.args, x)).is_Rational and rate != 0
    }


def _by_pieces(call: Expr, x: Symbol) -> Expr:
    head, arguments = call.func, call.args
    if head is absolute:
        return sign(*arguments) * slope(arguments[0], x)
    if head is clip:
        return slope(ROWS[clip].meaning(*arguments), x)
    if head in (maximum, minimum):
        a, b = arguments
        return _by_pieces(where(less(b, a) if head is maximum else less(a, b), a, b), x)
    if head in (where, branch):
        slopes = [slope(piece, x) for piece in arguments[1:]]
        return slopes[0] if len(set(slopes)) == 1 else head(arguments[0], *slopes)
    return S.Zero  # a sign or a condition
