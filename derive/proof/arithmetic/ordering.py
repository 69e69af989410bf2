"""Exact questions of sign, order and inclusion, about numbers that need not be rational."""

from collections.abc import Iterable

from sympy import Expr, oo

from derive.balls.evaluation import PRECISIONS, ball, enclose, precision
from derive.formula.domains import REAL, Domain, Region
from derive.proof.arithmetic.algebra.field import compute
from derive.proof.arithmetic.regions import Point, at, components
from derive.proof.arithmetic.signs import Undecided


def ball_sign(expression: Expr, point: Point, bits: int) -> int | None:
    with precision(bits):
        value = enclose(expression, {x: ball(number) for x, number in point.items()})
        return 1 if value > 0 else -1 if value < 0 else 0 if value == 0 else None


def exact_sign(expression: Expr, point: Point) -> int:
    """The sign at a point: by balls where they can tell, and by algebra at a zero or a seam."""
    for bits in PRECISIONS:
        if (sign := ball_sign(expression, point, bits)) is not None:
            return sign
        if bits == PRECISIONS[1]:
            try:
                return compute(lambda field: field.sign(field.read(expression)), at(point))
            except Undecided:
                continue
    raise Undecided(f"the sign of {expression} cannot be told")


def order(first: Expr, second: Expr) -> int:
    """The sign of `first − second`, either of which may be infinite."""
    if first == second:
        return 0
    if first in (oo, -oo) or second in (oo, -oo):
        return 1 if first is oo or second is -oo else -1
    difference = first - second
    return (1 if difference.p > 0 else -1) if difference.is_Rational else exact_sign(difference, {})


def covers(parts: Iterable[Domain], whole: Domain) -> bool:
    """Whether `parts`, taken from left to right, leave out no point of `whole`."""
    intervals = [piece for part in parts for piece in components(part)]
    return all(_reach_across(intervals, piece) for piece in components(whole))


def _reach_across(parts: list[Domain], whole: Domain) -> bool:
    # All of `whole` below `edge` is covered, and `edge` itself is if `included`.
    edge, included = whole.low, not whole.low_closed
    for part in parts:
        gap = order(part.low, edge)
        if gap > 0 or (gap == 0 and not (included or part.low_closed)):
            continue
        if (gain := order(part.high, edge)) > 0:
            edge, included = part.high, part.high_closed
        elif gain == 0:
            included = included or part.high_closed
    excess = order(edge, whole.high)
    return excess > 0 or (excess == 0 and (included or not whole.high_closed))


def within(inner: Region, outer: Region) -> bool:
    return all(
        inner.get(x, REAL) == domain or covers([domain], inner.get(x, REAL))
        for x, domain in outer.items()
    )


def holds_point(region: Region, point: Point) -> bool:
    return within(at(point), {x: region.get(x, REAL) for x in point})
