"""Which way each row's scores may run off without its loss ever rising."""

from dataclasses import dataclass

import numpy as np

from verify.core import Array, Problem
from verify.training.algebra import Indices, Mask

FAR = 1e300
# Far out first, where most losses show at once that they rise.
LADDER = np.outer([FAR, *2.0 ** np.arange(-3, 11), 1e4, 1e6, 1e9, 1e15, 1e50], [1, -1]).ravel()
# A slope that is this small just before it turns to 0 has underflowed; it has not ended.
UNDERFLOW = 1e-200


@dataclass(frozen=True, eq=False)
class Tails:
    """Each row's lead over each class: the score of its `favourite`, less that class's score.

    A loss of one score has two classes here, with scores 0 and z.
    """

    favourite: Indices
    may_grow: Mask  # The lead can grow for ever, and the loss will not rise.
    gains: Mask  # The loss even keeps falling.

    @classmethod
    def of(cls, problem: Problem) -> "Tails":
        if len(problem.shape) == 2:
            labels = problem.functions.encode(problem.y, problem.shape)
            return cls(labels.argmax(axis=1), labels == 0, labels == 0)
        distinct, places = _distinct_rows(problem)
        (up, gains_up), (down, gains_down) = (_tail(distinct, side) for side in (1, -1))
        may_grow = np.column_stack([up, down & ~up])[places]
        gains = np.column_stack([gains_up, gains_down])[places]
        return cls(up[places].astype(np.intp), may_grow, gains & may_grow)

    def leads(self, z: Array) -> Array:
        z = z if z.ndim == 2 else np.column_stack([np.zeros_like(z), z])
        return np.take_along_axis(z, self.favourite[:, None], axis=1) - z


def _distinct_rows(problem: Problem) -> tuple[Problem, Indices]:
    """One row for each label, unless parameters set the rows apart, and where each row went."""
    if any(np.ndim(value) for value in problem.functions.parameters.values()):
        return problem, np.arange(len(problem.y))
    _, firsts, places = np.unique(problem.y, return_index=True, return_inverse=True)
    return problem.subset(firsts), places


def _tail(problem: Problem, side: int) -> tuple[Mask, Mask]:
    """The rows whose loss never rises towards this side, and those where it keeps falling."""
    scores, y = problem.functions.declared.scores, problem.y.astype(float)

    def slope(z: Array) -> Array:
        return side * problem.pointwise("derivative", z.clip(*scores.inside))

    never_rises = np.full(len(y), side * np.inf in (scores.low, scores.high))
    for z in (centre + offset for offset in LADDER for centre in (0 * y, y)):
        never_rises &= slope(z) <= 0
        if not never_rises.any():
            return never_rises, never_rises
    # Bisect for the last score with any slope, on a scale that is logarithmic far out.
    near, far = np.zeros_like(y), np.full_like(y, side * np.arcsinh(FAR))
    for _ in range(24):
        middle = (near + far) / 2
        falls = slope(np.sinh(middle)) < 0
        near, far = np.where(falls, middle, near), np.where(falls, far, middle)
    last = slope(np.sinh(near))
    fades = (last < 0) & (last > -UNDERFLOW)
    return never_rises, fades | (slope(np.full_like(y, side * FAR)) < 0)
