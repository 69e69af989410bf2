"""An upper bound on the largest eigenvalue of X̊ᵀSX̊, with S the rows' shares of the weight."""

import numpy as np

from verify.core.arrays import EPSILON, TINY, Array, is_sparse, widened
from verify.core.design import Design

# Below this, squares may have been lost altogether.
UNDERFLOW = TINY / EPSILON
# Past this order, the dense eigenvalues of sparse data would dwarf the data.
LARGEST_ORDER = 4000
POWER_STEPS = 50


@np.errstate(all="ignore")
def largest_eigenvalue(design: Design, shares: Array) -> float:
    """Never below the exact value: what rounding may have taken off is added back."""
    if is_sparse(design.X) and min(design.height, design.width) > LARGEST_ORDER:
        value = size = _bound_from_magnitudes(design, shares)
    else:
        gram = _smaller_gram(design, shares)
        if not np.isfinite(gram).all():
            return np.inf
        value, size = np.linalg.eigvalsh(gram).max(initial=0), gram.trace()
    if value < UNDERFLOW and (design.X != 0).sum():
        return 2 * UNDERFLOW
    # A sum of n terms errs by under nε/2 of their size; so, in effect, does LAPACK.
    return float(value + (design.height + design.width + 16) * EPSILON / 2 * size)


def _smaller_gram(design: Design, shares: Array) -> Array:
    """AᵀA or AAᵀ, which have the same nonzero eigenvalues."""
    if design.width <= design.height:
        gram = np.zeros((design.width, design.width))
        for rows, block in design.blocks(results=gram.size):
            gram += block.gram(shares[rows])
        return gram
    X, root = widened(design.X), np.sqrt(shares)
    inner = (X @ X.T).toarray() if is_sparse(X) else X @ X.T
    return (inner + design.bias) * root * root[:, None]


def _bound_from_magnitudes(design: Design, shares: Array) -> float:
    """Collatz and Wielandt: no eigenvalue of a nonnegative B passes max (Bv)ᵢ/vᵢ, for any v > 0.

    With B made from |X| it holds for X too, and is tight if X has no negative entry.
    """
    magnitudes = Design(abs(design.X), design.bias)
    v, bound = np.ones(design.width), np.inf
    for _ in range(POWER_STEPS):
        image = magnitudes.transposed_times(shares * magnitudes.times(v))
        bound = min(bound, (image / v).max())
        v = image / image.max() + EPSILON
    return bound
