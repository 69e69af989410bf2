"""The data as a linear map from weights to scores."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from verify.core.arrays import (
    ALL,
    Array,
    Matrix,
    as_matrix,
    is_sparse,
    require_finite,
    spans,
    widened,
)
from verify.errors import InputError

# A block is read twice, for the scores and for the gradient; the second time it is in cache.
BLOCK_ENTRIES = 1 << 19
# Few enough that the temporaries of a pointwise function stay in cache too.
BLOCK_ROWS = 1 << 14
# Below this many columns NumPy's loops are quicker down the columns than along the rows.
NARROW = 24


@dataclass(eq=False, slots=True)
class Design:
    """X̊: the matrix X behind a column of ones, which is not stored.

    Weights are a vector, or a matrix with a column for each class.
    """

    X: Matrix
    bias: bool

    @classmethod
    def read(cls, X: Matrix, bias: bool) -> "Design":
        if not isinstance(bias, bool | np.bool_):
            raise InputError(f"bias is {bias!r}. Give True or False; its value is w[0].")
        return cls(as_matrix(X), bool(bias))

    @property
    def height(self) -> int:
        return self.X.shape[0]

    @property
    def width(self) -> int:
        return self.X.shape[1] + self.bias

    def require_finite(self) -> None:
        require_finite("X", self.X, "Drop that row, or fill in the value.")

    def require_fit(self, name: str, w: Array) -> None:
        if len(w) == self.width:
            return
        inputs, unit = self.X.shape[1], "entries" if w.ndim == 1 else "rows"
        fix = {
            inputs: "Put the bias first, or pass bias=False. X needs no column of ones.",
            inputs + 1: "With bias=False there is no bias.",
        }.get(len(w), "X must have one point a row.")
        raise InputError(
            f"{name} has {len(w)} {unit}, but X has {inputs} columns, "
            f"so it needs {self.width}. {fix}"
        )

    def blocks(self, per_row: int = 1, results: int = 0) -> Iterable[tuple[slice, "Design"]]:
        """Runs of rows in float64, for work that holds `per_row` numbers for each row.

        If each block gives many `results`, blocks grow until adding those up is the lesser part.
        """
        X, height = self.X, self.height
        if height * per_row <= BLOCK_ROWS and X.size <= BLOCK_ENTRIES and X.dtype == np.float64:
            return [(ALL, self)]
        size = max(BLOCK_ENTRIES, 4 * results) // max(X.size // height, 16 * per_row) or 1
        if not is_sparse(X):
            size = min(size, BLOCK_ROWS)
        elif per_row * height <= X.nnz + max(BLOCK_ENTRIES, height) or X.format == "csc":
            size = height  # A slice of a sparse matrix is a copy.
        if size >= height:
            return [(ALL, Design(widened(X), self.bias))]
        return ((rows, Design(widened(X[rows]), self.bias)) for rows in spans(height, size))

    def formed(self) -> Array:
        """X̊ itself, for a few dense rows."""
        return np.column_stack([np.ones((self.height, int(self.bias))), self.X])

    def times(self, w: Array) -> Array:
        """X̊w. Each class's scores lie together, so that sums over classes are quick."""
        slopes = w[self.bias :]
        z = self.X @ slopes if w.ndim == 1 else (slopes.T @ self.X.T).T
        if self.bias:
            z += w[0]
        return z

    def transposed_times(self, d: Array) -> Array:
        """X̊ᵀd."""
        if not self.bias:
            return self.X.T @ d
        product = np.empty((self.width, *d.shape[1:]))
        product[0], product[1:] = np.add.reduce(d), self.X.T @ d
        return product

    def gram(self, d: Array) -> Array:
        """The sum over rows of x̊x̊ᵀ ⊗ d, where a row's d is a number or a symmetric matrix."""
        if d.ndim == 1:
            return self._scalar_gram(d)
        classes = d.shape[1]
        k, m = np.triu_indices(classes)
        gram = np.empty((self.width, classes, self.width, classes))
        gram[:, k, :, m] = gram[:, m, :, k] = self._scalar_grams(d[:, k, m])
        return gram.reshape(self.width * classes, -1)

    def _scalar_grams(self, columns: Array) -> Array:
        """A Gram matrix for each column, in as few products as can be."""
        if is_sparse(self.X) or columns.shape[1] <= self.width:
            return np.array([self._scalar_gram(column) for column in columns.T])
        full = self.formed()
        grams = np.empty((columns.shape[1], self.width, self.width))
        for i in range(self.width):
            grams[:, i, i:] = grams[:, i:, i] = columns.T @ (full[:, i:] * full[:, i, None])
        return grams

    def _scalar_gram(self, d: Array) -> Array:
        """X̊ᵀ diag(d) X̊, exactly symmetric."""
        if np.minimum.reduce(d) < 0:
            below = self._scalar_gram(np.maximum(-d, 0))
            return self._scalar_gram(np.maximum(d, 0)) - below if d.max() > 0 else -below
        # As AᵀA, for which BLAS does half the work of a general product.
        root = np.sqrt(d)
        scaled = self._rows_scaled(root)
        inner = scaled.T @ scaled
        gram = np.empty((self.width, self.width))
        gram[self.bias :, self.bias :] = inner.toarray() if is_sparse(inner) else inner
        if self.bias:
            gram[0, 0] = np.add.reduce(d)
            gram[0, 1:] = gram[1:, 0] = scaled.T @ root
        return gram

    def _rows_scaled(self, factors: Array) -> Matrix:
        if is_sparse(self.X):
            return self.X.multiply(factors[:, None]).tocsr()
        return np.multiply(self.X, factors[:, None], order="F" if self.width < NARROW else "K")
