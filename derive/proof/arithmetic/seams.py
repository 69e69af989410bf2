"""One-sided limits of a function, and of its difference quotient, at a point."""

from sympy import Expr, Symbol

from derive.proof.arithmetic.algebra.field import Field
from derive.proof.arithmetic.expansions import FAR, limit, towards
from derive.proof.arithmetic.regions import End


def values_and_slopes(
    function: Expr, x: Symbol, place: Expr, field: Field
) -> tuple[tuple[Expr, Expr, Expr], tuple[Expr, Expr] | None]:
    """The limit from the left, the value, the limit from the right; and slopes if these agree."""
    left, right = ({x: towards(End(place, side))} for side in (-1, 1))
    before, value, after = (limit(function, path, field) for path in (left, {x: place}, right))
    for end in (before, after):
        if end.is_infinite or field.read(end - value):
            return (before, value, after), None
    rise = (function - value) * FAR
    return (value, value, value), (-limit(rise, left, field), limit(rise, right, field))
