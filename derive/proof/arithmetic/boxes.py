"""The sign of an expression on a small closed box, by Taylor's theorem in ball arithmetic."""

from collections.abc import Mapping
from contextlib import suppress
from math import factorial

from flint import arb
from sympy import Expr, Symbol

from derive.balls.evaluation import taylor
from derive.proof.arithmetic.intervals import Span, span_over
from derive.proof.arithmetic.signs import Undecided

ORDER = 7

Box = Mapping[Symbol, Span]


def halves(box: Box, x: Symbol, cut: arb) -> tuple[Box, Box]:
    return {**box, x: Span(box[x].low, cut)}, {**box, x: Span(cut, box[x].high)}


def keeps_sign(expression: Expr, box: Box, sign: int) -> bool:
    """Whether `expression` is defined, and strictly of this sign, on the whole box."""
    with suppress(Undecided):
        if span_over(expression, box).signs == {sign}:
            return True
    balls = {x: side.ball() for x, side in box.items()}
    centre = {x: side.mid() for x, side in balls.items()}
    first, *others = box
    step = balls[first] - centre[first]
    # Move along the first variable by a Taylor polynomial, then along the others by their slopes.
    terms = taylor(expression, first, centre, ORDER - 1)
    terms.append(taylor(expression, first, centre | {first: balls[first]}, ORDER)[ORDER])
    value = arb(0)
    for k in reversed(range(ORDER + 1)):
        value = value * step + terms[k] / factorial(k)
    for x in others:
        value += taylor(expression, x, balls, 1)[1] * (balls[x] - centre[x])
    return bool(sign * value > 0)
