"""NumPy's functions in operations that a processor does on whole vectors, with no branch.

The C library's take one number at a time, which would make them most of the cost of narrow data.
These are traced like a generated loss, and so become part of its loop.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from verify.core.arrays import HUGE, TINY

LN2 = Fraction(Decimal("0.69314718055994530941723212145817656807550013436"))
# So short that its product with any exponent of a float is exact.
LN2_HIGH = round(LN2 * 2**32) / 2**32
LN2_LOW = float(LN2 - Fraction(LN2_HIGH))

# (eʳ − 1 − r)/r² for |r| ≤ ln(2)/2: mpmath's `chebyfit`, which gives eʳ within 2⁻⁶².
EXP_SERIES = [
    0.5, 0.1666666666666667, 0.04166666666666667, 0.008333333333326136, 0.0013888888888883748,
    0.00019841269874820627, 2.4801587325547743e-05, 2.7557255400206422e-06, 2.75572736431103e-07,
    2.5105217004720745e-08, 2.0914686968086876e-09,
]  # fmt: skip
# (2 atanh(s) − 2s)/s³, in s². For |s| ≤ 3 − √8 the first term left out is under 2⁻⁶⁵ of the sum,
# or 2⁻⁵⁵ without the last two.
ATANH_SERIES = [2 / n for n in range(3, 25, 2)]
# The same for |s| ≤ 1/3: `chebyfit`, within 2⁻⁵⁷ of the sum.
WIDE_ATANH_SERIES = [
    0.6666666666666666, 0.40000000000014585, 0.2857142856710876, 0.22222222717427864,
    0.18181789436132859, 0.15385570064958623, 0.13314144209654935, 0.12001072809590713,
    0.08800738486144674, 0.1616404561194353,
]  # fmt: skip
# (1 + 2x) erfcx(x) − 1 for x ≥ 0, in q = (x − 4)/(x + 4): mpmath's `chebyfit`, within 2⁻⁵⁴.
ERFCX_SERIES = [
    0.23299511862555256, -0.1396211168405625, 0.015379652102610162,
    0.0680970542546862, -0.10103906603585294, 0.09373283499865172,
    -0.06633036582050367, 0.0371675155318432, -0.01619773397992426,
    0.005031970032548695, -0.0007577737141838885, -0.00019925700412184812,
    0.00015062311785162067, -2.4398117942079984e-05, -1.1225140354449629e-05,
    5.707239573693316e-06, 2.9805960553224094e-07, -8.218020654813745e-07,
    7.111912428013234e-08, 1.068344292674979e-07, -1.635738398213717e-08,
    -1.2544825403877473e-08, 1.5712153638342643e-09, 9.655408225523027e-10,
]  # fmt: skip


def fma(a: Any, b: Any, c: Any) -> Any:
    """ab + c, rounded once."""
    return a.tape.apply("fma", a, b, c)


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Even and odd terms apart, which halves the chain of operations that wait on each other."""
    square = x * x
    halves: list[Any] = []
    for *lower, highest in (coefficients[::2], coefficients[1::2]):
        for coefficient in reversed(lower):
            highest = fma(square, highest, coefficient)
        halves.append(highest)
    return fma(x, halves[1], halves[0])


def two_to(k: Any) -> Any:
    return k.tape.apply("two_to", k)


def reduce_exp(x: Any, low: Any = None) -> tuple[Any, Any, Any]:
    """An integer k, and r and a small tail, such that exp(x + low) = 2ᵏ(1 + r + tail)."""
    x = np.maximum(x if x.high <= 0 else np.minimum(x, 710.0), -746.0)
    k = np.rint(x * float(1 / LN2))
    exact = fma(k, -LN2_HIGH, x)
    small = k * -LN2_LOW if low is None else fma(k, -LN2_LOW, low)
    r = exact + small
    return k, r, fma(r * r, polynomial(r, EXP_SERIES), (exact - r) + small)


def exp(x: Any, low: Any = None) -> Any:
    k, r, tail = reduce_exp(x, low)
    # 2ᵏ itself may not be a float when the result is.
    last = x.tape.term(-64.0) if x.high <= 0 else np.floor(k / 2)
    scale = two_to(k - last)
    return fma(scale, r + tail, scale) * two_to(last)


def expm1(x: Any) -> Any:
    k, r, tail = reduce_exp(np.maximum(x, -40.0))
    modest = np.minimum(k, 1000.0)
    scale = two_to(modest)
    return fma(scale, tail, fma(scale, r, scale - 1)) * two_to(k - modest)


def reduce_log(x: Any) -> tuple[Any, Any]:
    """An integer k, and f between √½ − 1 and √2 − 1, such that x = 2ᵏ(1 + f)."""
    subnormal = x < TINY
    k, f = reduce_normal(np.where(subnormal, x * 2.0**54, x))
    return np.where(subnormal, k - 54, k), f


def reduce_normal(x: Any) -> tuple[Any, Any]:
    return x.tape.apply("exponent", x), x.tape.apply("mantissa", x) - 1


def log_at_edges(x: Any, inside: Any) -> Any:
    edge = np.where(x == 0, -np.inf, np.where(x < 0, np.nan, x))
    return np.where((x > 0) & (x < np.inf), inside, edge)


def log_of_parts(k: Any, f: Any, correction: Any) -> Any:
    """log(1 + f) = 2 atanh(s) for s = f/(2 + f), arranged so that f enters unrounded."""
    s, half_square = f / (2 + f), f * f / 2
    series = fma(s * s, polynomial(s * s, ATANH_SERIES[:-2]), half_square)
    small = fma(s, series, fma(k, LN2_LOW, correction))
    return fma(k, LN2_HIGH, f - (half_square - small))


def log(x: Any) -> Any:
    return log_at_edges(x, log_of_parts(*reduce_log(x), 0.0))


def log1p(x: Any) -> Any:
    if x.low >= 0 and x.high <= 1:
        return log1p_of_fraction(x)
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return log_at_edges(rounded, log_of_parts(*reduce_normal(rounded), lost))


def log1p_of_fraction(x: Any) -> Any:
    """2 atanh(s) as in softplus, with no reduction and no edges. The remainder corrects s."""
    s = x / (2 + x)
    remainder = fma(s, -x, fma(s, -2.0, x))
    series = polynomial(s * s, WIDE_ATANH_SERIES)
    return fma(s, 2.0, fma(s * (s * s), series, fma(remainder, -s, remainder)))


def ordered_sum(large: Any, small: Any) -> tuple[Any, Any]:
    """The rounded sum, and exactly what the rounding lost."""
    total = large + small
    return total, small - (total - large)


def log_in_two_parts(x: Any) -> tuple[Any, Any]:
    """log(x) to about 63 bits: a power multiplies the error of its logarithm by up to 745."""
    k, f = reduce_log(x)
    divisor, divisor_low = ordered_sum(2.0, f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = (fma(s, -divisor, f) - s * divisor_low) * inverse
    square = s * s
    cube = square * s
    cube_low = fma(square, s, -cube) + fma(s, s, -square) * s + 3 * square * s_low
    # The term 2s³/3 in two parts, and the later terms in one.
    third = cube * ATANH_SERIES[0]
    rest = 2 * s_low + (fma(third, -3.0, 2 * cube) + 2 * cube_low) * (1 / 3)
    rest = fma(cube * square, polynomial(square, ATANH_SERIES[1:]), fma(k, LN2_LOW, rest))
    high, lost = ordered_sum(k * LN2_HIGH, 2 * s)
    high, also_lost = ordered_sum(high, third)
    return ordered_sum(high, lost + also_lost + rest)


def power(x: Any, a: Any) -> Any:
    if a.constant in PLAIN_POWERS:
        return PLAIN_POWERS[a.constant](x)
    high, low = log_in_two_parts(abs(x))
    high = log_at_edges(abs(x), high)
    product = a * high
    size = exp(product, np.where(abs(product) < 746, fma(a, high, -product) + a * low, 0.0))
    whole, odd = np.rint(a) == a, np.rint(a / 2) != a / 2
    signed = np.where(whole, np.where(odd, np.copysign(size, x), size), size)
    undefined = (x < 0) & (x > -np.inf) & ~whole
    return np.where(
        (a == 0) | (x == 1) | ((x == -1) & np.isinf(a)), 1.0, np.where(undefined, np.nan, signed)
    )


def tanh(x: Any) -> Any:
    t = expm1(2 * np.minimum(abs(x), 20.0))
    return np.copysign(t / (t + 2), x)


def hypot(x: Any, y: Any) -> Any:
    largest = np.maximum(abs(x), abs(y))
    # A power of two keeps the squares in range, and rounds nothing.
    scale = np.where(largest > 2.0**500, 2.0**-600, np.where(largest < 2.0**-500, 2.0**600, 1.0))
    x, y = x * scale, y * scale
    return np.where(np.isinf(x) | np.isinf(y), np.inf, np.sqrt(fma(x, x, y * y)) / scale)


def erfcx_of_size(x: Any) -> Any:
    """erfcx(|x|). Each quotient is corrected by its exact remainder."""
    size = np.minimum(abs(x), HUGE)
    inverse = 1 / (size + 4)
    q = (size - 4) * inverse
    q = fma(inverse, fma(q, -size, fma(q + 1, -4.0, size)), q)
    half = polynomial(q, ERFCX_SERIES) / 2
    inverse = 1 / (size + 0.5)
    result = (half + 0.5) * inverse
    remainder = fma(result, -size, 0.5) + fma(result, -0.5, half)
    return np.where(np.isinf(x), 0.0, fma(remainder, inverse, result))


def gaussian(x: Any, sign: float) -> Any:
    """exp(±x²), without the rounding of x²."""
    x = np.minimum(abs(x), 28.0)
    return exp(sign * (x * x), sign * fma(x, x, -(x * x)))


def erfcx(x: Any) -> Any:
    return np.where(x < 0, 2 * gaussian(x, 1.0) - erfcx_of_size(x), erfcx_of_size(x))


def erfc(x: Any) -> Any:
    tail = gaussian(x, -1.0) * erfcx_of_size(x)
    return np.where(x < 0, 2 - tail, tail)


PLAIN_POWERS: dict[float | None, Callable[[Any], Any]] = {
    -1: lambda x: 1 / x,
    0.5: np.sqrt,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
}

EXPANSIONS: dict[str, Callable[..., Any]] = {
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "power": power,
    "tanh": tanh,
    "hypot": hypot,
    "erfc": erfc,
    "erfcx": erfcx,
    "ndtr": lambda x: erfc(x * -(0.5**0.5)) / 2,
    "expit": lambda x: 1 / (1 + exp(-x)),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "positive": lambda x: x,
    "maximum": lambda a, b: np.where((a < b) | (b != b), b, a),
    "minimum": lambda a, b: np.where((a > b) | (b != b), b, a),
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "sign": lambda x: np.where(x > 0, 1.0, np.where(x < 0, -1.0, abs(x))),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == np.inf,
    "isfinite": lambda x: abs(x) < np.inf,
    "logical_and": lambda a, b: a & b,
    "logical_or": lambda a, b: a | b,
    "logical_not": lambda a: ~a,
}
