"""Find the columns that are combinations of earlier ones."""

from dataclasses import dataclass

import numpy as np

from verify.core import Array, Design
from verify.core.arrays import EPSILON, is_sparse
from verify.training.algebra import gram_of

# What may be left of a column, once the earlier ones are taken out, for it to count as nothing.
# A Gram matrix holds only half the digits that the columns had.
LEFT_BY_QR = 1e-11
LEFT_BY_GRAM = 1e-6


@dataclass(frozen=True)
class Redundancy:
    """A column of X̊ that equals the sum of `factors[j]` times column j."""

    column: int
    factors: dict[int, float]


@dataclass(frozen=True, eq=False)
class Root:
    """A small matrix whose columns have the lengths and angles of those of X̊."""

    matrix: Array
    resolution: float

    @classmethod
    def of(cls, design: Design, *, exact: bool) -> "Root":
        if exact and not is_sparse(design.X):
            matrix = np.empty((0, design.width))
            for _, block in design.blocks():
                matrix = np.asarray(np.linalg.qr(np.vstack([matrix, block.formed()]), mode="r"))
            return cls(matrix, LEFT_BY_QR)
        gram = gram_of(design, np.ones(design.height))
        lengths = np.sqrt(gram.diagonal())
        scales = np.where(lengths > 0, lengths, 1)
        values, vectors = np.linalg.eigh(gram / scales / scales[:, None])
        return cls(np.sqrt(values.clip(0))[:, None] * vectors.T * lengths, LEFT_BY_GRAM)

    def redundancies(self, magnitudes: Array) -> list[Redundancy]:
        """`magnitudes` are the columns' lengths before centring, which set their rounding error."""
        lengths = np.linalg.norm(self.matrix, axis=0)
        errors = self.resolution * lengths + 4 * EPSILON * magnitudes
        # Orthonormal rows, and how each is made from the columns.
        basis, recipes = np.zeros(self.matrix.T.shape), np.zeros((len(lengths), len(lengths)))
        found = []
        for j, left in enumerate(self.matrix.T):
            factors = np.zeros(j)
            for _ in range(2):  # Gram–Schmidt is accurate only when repeated.
                along = basis[:j] @ left
                left, factors = left - along @ basis[:j], factors + along @ recipes[:j, :j]
            length = np.linalg.norm(left)
            noise = self.resolution * lengths[j] + 4 * EPSILON * abs(factors) @ magnitudes[:j]
            if length > max(noise, errors[j]):
                basis[j], recipes[j, : j + 1] = left / length, np.append(-factors, 1) / length
            else:
                used = np.flatnonzero(abs(factors) * lengths[:j] > max(noise, errors[j]))
                found.append(Redundancy(j, {int(i): float(factors[i]) for i in used}))
        return found
