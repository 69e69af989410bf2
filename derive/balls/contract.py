"""What "accurate" means.

A result is accurate if it is within 16 ulp of the range that the exact function takes when z moves
by a relative 8ε, and a real label likewise. Differences below the smallest normal float do not
count. A float result says nothing against a reference of NaN, which means "cannot tell".
"""

from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, partial
from itertools import product
from math import copysign, inf, isinf

import numpy as np
from flint import arb
from numpy.typing import ArrayLike, NDArray
from sympy import Expr

from derive.balls.reference import Exact, Point, derivatives, is_tight, located
from derive.formula import language
from derive.formula.definition import Formula
from derive.formula.domains import REAL
from derive.formula.language import branch, unfold

Array = NDArray[np.float64]

ULPS = 16
MOVE = 8 * 2.0**-52
TINY, HUGE = float(np.finfo(float).tiny), float(np.finfo(float).max)
_BISECTIONS = 16
_FAR = (1e100, 1e200, 1e300)


def accurate_range(
    formula: Formula, z: float, y: float, parameters: Mapping[str, float] | None = None
) -> tuple[Array, Array]:
    """The least and the greatest float that ℓ, ℓ′ and ℓ″ may be, at a point or at z = ±inf."""
    expression, point = located(formula, z, y, parameters)
    return widened(*exact_range(expression, point, formula))


def exact_range(expression: Expr, point: Point, formula: Formula) -> tuple[Array, Array]:
    """The range of the exact ℓ, ℓ′ and ℓ″ as z, and a real label, move past any seam."""
    z, y = point[language.z], point[language.y]
    if isinf(z):
        limit = _limit(expression, point)
        return limit, limit
    scores = [near for near in _moved(z) if near == z or near in formula.scores]
    labels = _moved(y) if formula.labels == REAL else [y]
    sides = (1, -1) if unfold(expression).has(branch) else (1,)

    @cache
    def at(label: Exact, side: int, score: Exact) -> Array:
        moved = {**point, language.z: score, language.y: label}
        return floats(derivatives(expression, moved, 2, side))

    found = [at(*corner) for corner in [*product(labels, [1], scores), *product([y], sides, [z])]]
    for label, order in product(labels, (0, 1)):
        found += _turning(partial(at, label, 1), order, min(scores), max(scores))
    return np.fmin.reduce(found), np.fmax.reduce(found)


@np.errstate(all="ignore")
def _turning(at: Callable[[Exact], Array], order: int, low: Exact, high: Exact) -> list[Array]:
    """A bound on one derivative, and NaN for the others, if it turns between the two scores."""
    first, last = (np.sign(at(end)[order + 1]) for end in (low, high))
    if first * last != -1:
        return []
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if np.sign(at(middle)[order + 1]) == first else (low, middle)
    bound = at(low)[order] + at(low)[order + 1] * float(high - low)
    return [np.where((np.arange(3) == order) & np.isfinite(bound), bound, np.nan)]


def exact_values(expression: Expr, point: Point) -> Array:
    """ℓ, ℓ′ and ℓ″ at a point, rounded; at z = ±inf, their limits."""
    if isinf(point[language.z]):
        return _limit(expression, point)
    return floats(derivatives(expression, point, 2))


def floats(balls: list[arb]) -> Array:
    """Each ball as a float, or NaN if it is too wide to tell which. One that overflows is inf."""
    beyond = arb(2) ** 1024
    return np.array([float(b) if is_tight(b) or abs(b) > beyond else np.nan for b in balls])


@np.errstate(all="ignore")
def widened(low: Array, high: Array, ulps: float = ULPS) -> tuple[Array, Array]:
    """A range with `ulps` more at each end. It reaches infinity only if the range itself does."""

    def upward(end: Array) -> Array:
        size = np.minimum(np.abs(end), HUGE / 2)
        moved = np.minimum(end + np.maximum(ulps * np.spacing(size), TINY), HUGE)
        return np.where(np.isnan(end), inf, np.where(np.isinf(end), end, moved))

    return -upward(-low), upward(high)


@np.errstate(all="ignore")
def ulps_outside(computed: ArrayLike, low: Array, high: Array) -> Array:
    """How many ulp each result lies outside the exact range: inf for NaN or a needless overflow."""
    computed = np.asarray(computed)
    nearest = np.clip(computed, low, high)
    gap = np.abs(computed - nearest)
    ulps = gap / np.spacing(np.minimum(np.abs(nearest), HUGE / 2))
    right = (computed == nearest) | (gap <= TINY) | np.isnan(low)
    return np.where(np.isnan(computed), inf, np.where(right, 0.0, ulps))


def _moved(number: Exact) -> list[Fraction]:
    exact, move = Fraction(number), Fraction(MOVE)
    return [near for near in {exact * (1 - move), exact, exact * (1 + move)} if abs(near) <= HUGE]


@np.errstate(all="ignore")
def _limit(expression: Expr, point: Point) -> Array:
    """The limits, as far as three ever farther scores show them."""
    side = copysign(1, point[language.z])
    near, far, farthest = (
        floats(derivatives(expression, {**point, language.z: side * z}, 2)) for z in _FAR
    )
    first, second = far - near, farthest - far
    settled = np.isinf(farthest) | (np.abs(second) <= 2.0**-50 * np.abs(farthest))
    vanishing = np.abs(farthest) <= np.abs(far) / 4
    growing = np.abs(second) >= np.abs(first) / 2
    return np.select([settled, vanishing, growing], [farthest, 0.0, second * inf], np.nan)
