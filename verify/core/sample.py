"""The rows of the data, and how much each counts."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from verify.core.arrays import ALL, Array, Numbers, as_numbers, require_one_per_row, widened
from verify.core.design import Design
from verify.core.facts import Domain
from verify.core.spectrum import largest_eigenvalue
from verify.errors import InputError

NONNEGATIVE = Domain(0.0, low_closed=True)


@dataclass(eq=False, slots=True)
class Sample:
    design: Design
    weights: Numbers | None
    total: float

    @classmethod
    def read(cls, design: Design, sample_weight: ArrayLike | None) -> "Sample":
        if sample_weight is None:
            return cls(design, None, float(design.height))
        weights = as_numbers("sample_weight", sample_weight)
        require_one_per_row("sample_weight", weights, design.height)
        NONNEGATIVE.require("sample_weight", weights, "Give a row weight 0 to leave it out.")
        with np.errstate(over="ignore"):
            total = float(weights.sum(dtype=np.float64))
        if total == 0:
            raise InputError("sample_weight is zero throughout. Give some row a positive weight.")
        if total == np.inf:
            raise InputError("The sum of sample_weight overflows. Divide it by its largest entry.")
        return cls(design, weights, total)

    def subset(self, rows: Any) -> "Sample":
        design = Design.read(self.design.X[rows], self.design.bias)
        return self.read(design, None if self.weights is None else self.weights[rows])

    def shares(self, rows: slice = ALL) -> Array:
        """Each row's part of the whole weight."""
        if self.weights is None:
            return np.broadcast_to(1 / self.total, self.design.height)[rows]
        return widened(self.weights[rows]) / self.total

    def weighted(self, terms: Array, rows: slice = ALL) -> Array:
        """Each row's terms, times its share. A row of no weight adds 0, even to an overflow."""
        if self.weights is None:
            return terms * (1 / self.total)
        shares = self.shares(rows)
        weighted = (terms.T * shares).T
        weighted[shares == 0] = 0
        return weighted

    def mean(self, values: Array, rows: slice = ALL) -> float:
        """These rows' part of the mean."""
        if self.weights is None and isfinite(total := float(np.add.reduce(values))):
            return total / self.total
        return float(self.weighted(values, rows).sum())

    def lipschitz(self, curvature: float) -> float:
        self.design.require_finite()
        if curvature in (0, np.inf):
            return curvature
        return curvature * largest_eigenvalue(self.design, self.shares())
