"""Derivatives as a textbook gives them: piece by piece, with nothing said of the seams."""

from functools import lru_cache

from sympy import Add, Expr, Mul, S, Symbol, log

from derive.formula.language import (
    ROWS,
    absolute,
    branch,
    clip,
    less,
    maximum,
    minimum,
    sign,
    where,
)


@lru_cache(maxsize=4096)
def slope(expression: Expr, x: Symbol) -> Expr:
    """The derivative in `x`, wherever the same piece of the formula holds on both sides."""
    if not expression.has(x):
        return S.Zero
    if expression == x:
        return S.One
    row = ROWS.get(expression.func)
    if isinstance(expression, branch) or (row and row.piecewise):
        return _by_pieces(expression, x)
    return chain_rule(expression, [slope(argument, x) for argument in expression.args])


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
