"""The reference that numeric code is tested against: the author's own formula, in balls."""

from collections.abc import Mapping
from fractions import Fraction

from flint import arb
from sympy import Symbol

from derive.balls.evaluation import ball, enclose, precision, taylor
from derive.formula import language
from derive.formula.definition import Formula

Exact = float | Fraction

_PRECISIONS = (128, 512, 2560, 10240)
_GOOD_BITS = 64
_NEGLIGIBLE = arb(2) ** -1140  # far below the smallest float
_NUDGE = arb(2) ** -4500


def jet(
    formula: Formula,
    z: Exact,
    y: Exact,
    parameters: Mapping[str, Exact] | None = None,
    side: int = 1,
) -> tuple[arb, arb, arb]:
    """ℓ, ℓ′ and ℓ″ at an exact point. At a seam, the derivatives are the limits from `side`.

    A ball that is not `is_tight` means that the highest precision was not enough.
    """
    given = {Symbol(name): value for name, value in (parameters or {}).items()}
    expression = formula.general if given else formula.expression
    point = {**formula.values, **given, language.z: z, language.y: y}
    for bits in _PRECISIONS:
        with precision(bits):
            balls = {name: ball(value) for name, value in point.items()}
            value = enclose(expression, balls)
            _, slope, bend = taylor(expression, language.z, balls, 2, side)
            if bits == _PRECISIONS[-1] and not bend.is_finite():
                balls[language.z] += side * _NUDGE
                _, slope, bend = taylor(expression, language.z, balls, 2, side)
            if all(map(is_tight, (value, slope, bend))):
                break
    return value, slope, bend


def is_tight(number: arb) -> bool:
    """Whether the ball pins down a float."""
    return number.is_finite() and (
        number.rel_accuracy_bits() >= _GOOD_BITS or number.abs_upper() < _NEGLIGIBLE
    )
