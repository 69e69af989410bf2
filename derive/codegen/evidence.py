"""Points, with what the reference says ℓ, ℓ′ and ℓ″ may be at each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sympy import Expr

from derive.balls.contract import HUGE, MOVE, ULPS, Array, exact_range, floats, widened
from derive.balls.reference import derivatives
from derive.codegen.sampling import Points, joined
from derive.formula.definition import Formula
from derive.formula.domains import REAL
from derive.formula.language import y, z


@dataclass(frozen=True)
class Evidence:
    """Row k of each array is for the k-th derivative.

    The exact range is from `low` − `slack` to `high` + `slack`. At a seam or a limit it is worked
    out in full. Elsewhere `low` is `high`, and the slack comes from the next derivative.
    """

    points: Points
    low: Array
    high: Array
    slack: Array

    @classmethod
    def gathered(
        cls, expression: Expr, formula: Formula, points: Points, at_seam: NDArray[np.bool_]
    ) -> "Evidence":
        found = np.zeros((3, 3, len(at_seam)))
        for k, in_full in enumerate(at_seam | np.isinf(points[z])):
            point = {name: float(values[k]) for name, values in points.items()}
            if in_full:
                found[:2, :, k] = exact_range(expression, point, formula)
            else:
                found[:, :, k] = _to_first_order(expression, point, formula.labels == REAL)
        return cls(points, *found)

    @classmethod
    def pooled(cls, batches: Sequence["Evidence"]) -> "Evidence":
        arrays = zip(*((each.low, each.high, each.slack) for each in batches), strict=True)
        return cls(joined([each.points for each in batches]), *map(np.hstack, arrays))

    def __len__(self) -> int:
        return len(self.points[z])

    @np.errstate(over="ignore")
    def bounds(self, share: float) -> tuple[Array, Array]:
        """The least and greatest results that use at most this share of what is allowed."""
        return widened(self.low - share * self.slack, self.high + share * self.slack, share * ULPS)


@np.errstate(all="ignore")
def _to_first_order(expression: Expr, point: dict, label_moves: bool) -> tuple[Array, ...]:
    balls = derivatives(expression, point, 3)
    exact = floats(balls[:3])
    # Whether a result just overflows or just does not turns on its last bit.
    exact[[abs(abs(ball) / HUGE - 1) < 1e-11 for ball in balls[:3]]] = np.nan
    slack = np.array([float((slope * point[z] * MOVE).abs_lower()) for slope in balls[1:]])
    if label_moves and point[y]:
        moved = derivatives(expression, {**point, y: point[y] * (1 - MOVE)}, 2)
        slack += np.nan_to_num([float((a - b).abs_lower()) for a, b in zip(moved, balls)])
    return exact, exact, np.where(np.isfinite(slack) & np.isfinite(exact), slack, 0.0)
