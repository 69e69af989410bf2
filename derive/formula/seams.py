"""What must hold for `diff(f, x)` to have a value: no kink, no jump and no infinite slope."""

from collections.abc import Iterator
from functools import reduce

from sympy import Expr, Pow, Symbol, ordered

from derive.formula.language import SLOPES_OF_A_SWITCH, branch, from_the_right, unfold


def slope_conditions(f: Expr, slope: Expr, x: Symbol) -> Iterator[tuple[Expr, str]]:
    """Expressions, each with its relation to 0, that make `slope` the derivative of `f`."""
    if unfold(f).has(branch):
        for gap in (*_gaps(f, slope, x), *_gaps_at_flat_switches(f, x)):
            yield gap, "="
    else:  # a root may have no slope at 0, and what follows could cancel that hole
        for power in ordered(slope.atoms(Pow)):
            if power.exp.is_Rational and power.exp < 0:
                yield power.base, "!="


def _gaps(f: Expr, slope: Expr, x: Symbol) -> Iterator[Expr]:
    """From `f` to its limit on each side, and between its slopes. Left is right in a mirror."""
    mirror = {x: -x}
    mirrored = f.xreplace(mirror)
    yield f - from_the_right(f, x)
    yield f - from_the_right(mirrored, x).xreplace(mirror)
    yield slope + mirrored.diff(x).xreplace(mirror)


def _gaps_at_flat_switches(f: Expr, x: Symbol) -> Iterator[Expr]:
    """Where a switch is too flat for its slopes to pick a case, these are 0 if the cases agree."""
    for seam in ordered(unfold(f).atoms(branch)):
        switch, negative, zero, positive = seam.args
        slopes = [switch.diff(x, order) for order in range(SLOPES_OF_A_SWITCH + 1)]
        if slopes[-1] == 0:  # a cubic that flat is constant
            continue
        for gap in (negative - zero, positive - zero):
            for part in (gap, gap.diff(x)):
                yield reduce(lambda rest, s: branch(s, 0, rest, 0), reversed(slopes), part)
