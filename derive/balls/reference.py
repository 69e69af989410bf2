"""The reference that numeric code is tested against: the author's own formula, in balls.

No precision can tell 1 − sigmoid(1e300) from zero. Past the cap, the formula is rewritten by the
proved identities that hold wherever both sides are defined, and evaluated in balls again.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache

from flint import arb
from sympy import Expr, Integer, Symbol

from derive.balls.evaluation import Balls, ball, enclose, precision, taylor
from derive.formula import language
from derive.formula.definition import Formula
from derive.formula.language import branch, unfold
from derive.rewriting.algebra import TooLargeError
from derive.rewriting.guide import Guide
from derive.rewriting.heads import TAILS, erfc_tail, in_language
from derive.rewriting.rewriter import Rewriter
from derive.rewriting.rules import EXPANSIONS, REFLECTIONS

Exact = float | Fraction
Point = Mapping[Symbol, Exact | Expr]

PRECISIONS = (128, 1280, 6400)
_GOOD_BITS = 64
_NEGLIGIBLE = arb(2) ** -1140  # far below the smallest float

_REFLECTIONS = tuple(rule for rule in REFLECTIONS if not rule.region)
_EXPANSIONS = tuple(rule for rule in EXPANSIONS if not rule.right.has(*TAILS, erfc_tail))


def jet(
    formula: Formula,
    z: Exact,
    y: Exact,
    parameters: Mapping[str, Exact] | None = None,
    side: int = 1,
) -> tuple[arb, arb, arb]:
    """ℓ, ℓ′ and ℓ″ at an exact point. At a seam, the derivatives are the limits from `side`.

    A ball that is not `is_tight` means that neither precision nor identities were enough.
    """
    expression, point = located(formula, z, y, parameters)
    value, slope, bend = derivatives(expression, point, 2, side)
    return value, slope, bend


def located(
    formula: Formula, z: Exact, y: Exact, parameters: Mapping[str, Exact] | None = None
) -> tuple[Expr, Point]:
    """The formula's expression, and a value for each of its symbols."""
    given = {Symbol(name): value for name, value in (parameters or {}).items()}
    expression = formula.general if given else formula.expression
    return expression, {**formula.values, **given, language.z: z, language.y: y}


def derivatives(expression: Expr, point: Point, order: int, side: int = 1) -> list[arb]:
    """The value and derivatives in z up to `order`. Those past the second may be loose."""
    whole = tuple((n, int(v)) for n, v in point.items() if n != language.z and v in (-1, 0, 1))
    expression = _with_values(expression, whole)
    best = [arb.nan()] * (order + 1)
    for form, bits, nudge in _attempts(expression, point):
        with precision(bits):
            balls = {name: ball(value) for name, value in point.items()}
            if nudge:
                balls[language.z] += side * _nudge(balls[language.z])
            found = taylor(form, language.z, balls, order, side)
            if form is expression and not nudge and unfold(form).has(branch):
                found[0] = enclose(form, balls)  # on a seam, the value may be that of neither side
        best = [old if is_tight(old) else new for old, new in zip(best, found, strict=True)]
        if all(map(is_tight, best[:3])):
            break
    return best


def is_tight(number: arb) -> bool:
    """Whether the ball pins down a float."""
    return number.is_finite() and (
        number.rel_accuracy_bits() >= _GOOD_BITS or number.abs_upper() < _NEGLIGIBLE
    )


def identity(expression: Expr, point: Point) -> Expr:
    """The smooth piece of `expression` that holds at the point, with its cancellation taken out.

    It is equal to that piece wherever it is defined.
    """
    with precision(PRECISIONS[-1]):
        piece = _piece(unfold(expression), {name: ball(value) for name, value in point.items()})
    # Far points of one sign call for the same identity, so one near point stands for them all.
    coarse = {name: _coarse(float(value), name == language.z) for name, value in point.items()}
    return _identity(piece, tuple(coarse.items()))


@lru_cache(maxsize=256)
def _with_values(expression: Expr, values: tuple[tuple[Symbol, int], ...]) -> Expr:
    """Labels such as 0 go in as numbers: √y has no Taylor series there, and needs none."""
    return expression.xreplace({name: Integer(value) for name, value in values})


def _attempts(expression: Expr, point: Point) -> Iterator[tuple[Expr, int, bool]]:
    """What to evaluate, to how many bits, and whether a little to one side of the point."""
    for bits in PRECISIONS[:2]:
        yield expression, bits, False
    rewritten = identity(expression, point)
    for bits in PRECISIONS:
        yield rewritten, bits, False
    # Still undefined: the point is singular, as 0 is for |z|^1.5, and the limit is wanted.
    yield expression, PRECISIONS[-1], False
    yield expression, PRECISIONS[-1], True
    yield rewritten, PRECISIONS[-1], True


def _nudge(z: arb) -> arb:
    return arb(2) ** -(2**30) if z == 0 else abs(z) * arb(2) ** -5000


def _coarse(value: float, is_score: bool) -> float:
    """A stand-in of the same sign that is 0, below 1, 1 or above 1 as `value` is, or far out."""
    size = abs(value)
    if is_score and size > 100:
        return value / size * 1e9
    return value if size in (0, 1) else value / size * (0.4375 if size < 1 else 1.4375)


def _piece(expression: Expr, balls: Balls) -> Expr:
    """`expression` with each branch replaced by its case at the point, where that is certain."""
    if not expression.has(branch):
        return expression
    arguments = [_piece(argument, balls) for argument in expression.args]
    if isinstance(expression, branch):
        switch = enclose(arguments[0], balls)
        if not (switch > 0 or switch < 0):
            switch = enclose(identity(arguments[0], {k: float(v) for k, v in balls.items()}), balls)
        if switch > 0 or switch < 0:
            return arguments[3 if switch > 0 else 1]
    return expression.func(*arguments)


@lru_cache(maxsize=256)
def _identity(piece: Expr, point: tuple[tuple[Symbol, float], ...]) -> Expr:
    with precision(256), suppress(TooLargeError):
        if not piece.has(branch):
            guide = Guide({name: arb(value) for name, value in point}, language.z)
            return in_language(Rewriter(guide, _REFLECTIONS, _EXPANSIONS)(piece))
    return piece
