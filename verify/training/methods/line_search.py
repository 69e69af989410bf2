"""Choose how far to go in a direction."""

from collections.abc import Callable

import numpy as np

from verify.core import Array
from verify.core.arrays import EPSILON
from verify.training.algebra import dot
from verify.training.objective import Point

SUFFICIENT_FALL = 1e-4
LEVELLING = 0.9
ROUNDING = 32 * EPSILON
MOST_TRIALS = 60
# A cost below this is taken to fall without bound.
BOTTOMLESS = -1e100


def search(
    at: Callable[[Array], Point], start: Point, direction: Array, t: float
) -> tuple[Point, float]:
    """A lower point where the slope has shrunk, and its multiple of `direction`.

    These are the strong Wolfe conditions. Failing them it is the farthest lower point found, and
    failing that, `start` and 0.
    """
    slope = dot(start.gradient, direction)
    best, low, low_slope, high, high_slope = start, 0.0, slope, np.inf, np.nan
    if not (slope < 0 or (slope == 0 and direction.any())):
        return start, 0.0
    for _ in range(MOST_TRIALS):
        trial = at(start.w + t * direction)
        trial_slope = dot(trial.gradient, direction)
        # Close to the minimum the cost's fall is lost in rounding, but its slope still tells.
        allowed = SUFFICIENT_FALL * t * slope + ROUNDING * abs(start.cost)
        is_lower = trial.cost - start.cost <= allowed
        is_level = abs(trial_slope) <= -LEVELLING * slope or not slope
        if is_lower and (is_level or trial.cost < BOTTOMLESS):
            return trial, t
        if is_lower and trial_slope < 0:
            best, low, low_slope = trial, t, trial_slope
        else:
            high, high_slope = t, trial_slope
        if low > 0.999999 * high or np.array_equal(start.w + high * direction, best.w):
            break
        t = _next_trial(low, low_slope, high, high_slope)
    return best, low


def _next_trial(low: float, low_slope: float, high: float, high_slope: float) -> float:
    if high == np.inf:
        return min(16 * low, 1) if low < 1 else low * max(4, low**0.5)
    if not high_slope > 0:
        return (low + high) / 2 if low else high / 8
    # Where the slope would be zero if it were linear, kept clear of both ends.
    return low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
