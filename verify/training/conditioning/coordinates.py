"""Restate a problem in coordinates in which floating point can solve it.

Newton's method does not mind units, but it does mind a column that is nearly a combination of
others, such as a timestamp, which is nearly constant. Sound data is used as it is, with no copy.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from verify.core import Array, Design, Problem
from verify.core.arrays import ALL, Matrix, is_sparse, widened
from verify.errors import InputError
from verify.training.algebra import Indices, Mask, Moments, gram_of, inverse_of, spread_rows
from verify.training.conditioning.redundancy import Redundancy, Root
from verify.training.objective import penalties

SOUND_CONDITION = 1e8
# The search for collinear columns takes time N² a row. With a ridge it cannot change the result.
MOST_SEARCHED, MOST_SEARCHED_WITH_RIDGE = 2000, 250
# Mean squares between these leave room for the products in a Hessian.
LEAST_SQUARE, GREATEST_SQUARE = 1e-200, 1e200


@dataclass(frozen=True, eq=False)
class Change:
    """A change of coordinates, as the maps of weights out of it and into it."""

    outward: Callable[[Array], Array]
    inward: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Coordinates:
    problem: Problem
    moments: Moments
    # The problem before any rotation, and which columns of the user's X̊ its columns stand for.
    aligned: Problem
    columns: Indices
    changes: tuple[Change, ...] = ()
    redundancies: tuple[Redundancy, ...] = ()

    def outward(self, w: Array) -> Array:
        """The user's weights for these."""
        matrix = w.reshape(self.problem.shape[0], -1)
        for change in reversed(self.changes):
            matrix = change.outward(matrix)
        return matrix.ravel()

    def inward(self, w: Array) -> Array:
        """Weights that give the scores that the user's `w` gives."""
        matrix = w.reshape(-1, *self.problem.shape[1:] or [1])
        for change in self.changes:
            matrix = change.inward(matrix)
        return matrix.ravel()


def is_searched(problem: Problem) -> bool:
    """Whether collinear columns are looked for. Constant ones always are."""
    return problem.shape[0] <= (MOST_SEARCHED_WITH_RIDGE if problem.l2 else MOST_SEARCHED)


def choose_coordinates(problem: Problem) -> Coordinates:
    columns = np.arange(problem.shape[0])
    for design in _samples(problem):
        if moments := _moments_if_sound(design, is_searched(problem)):
            return Coordinates(problem, moments, problem, columns)

    problem, shift, scale = _standardised(problem)
    changes = [_shifting(shift, scale)]
    moments = Moments.of(problem.sample.design)
    root = Root.of(problem.sample.design, exact=not problem.l2) if is_searched(problem) else None
    if root is None:
        found = [Redundancy(int(j), {}) for j in np.flatnonzero(moments.squares == 0)]
    else:
        found = root.redundancies(np.sqrt(len(problem.y) * (moments.squares + shift**2)))
    if found and not problem.l2 and len(found) < len(columns):
        columns = np.delete(columns, [each.column for each in found])
        changes.append(_dropping(found, columns))
        problem = _with_inputs(problem, problem.X[:, columns[problem.bias :] - problem.bias])
        moments = Moments(moments.means[columns], moments.squares[columns])

    redundancies = tuple(_in_user_units(each, shift, scale) for each in found)
    aligned = Coordinates(problem, moments, problem, columns, tuple(changes), redundancies)
    if root is None or is_sparse(problem.X):
        return aligned
    return _rotated(aligned, root.matrix[:, columns])


def _samples(problem: Problem) -> Iterator[Design]:
    """Columns that are independent on some of the rows are independent on all of them."""
    design = problem.sample.design
    count = 1000 + 4 * design.width * is_searched(problem)
    if design.height > 2 * count and not is_sparse(design.X):
        yield Design(design.X[spread_rows(design.height, count)], design.bias)
    yield design


def _moments_if_sound(design: Design, searched: bool) -> Moments | None:
    moments = Moments.of(design)
    if not _is_in_range(moments).all():
        return None
    if not searched:
        return None if _is_offset(moments, design.bias).any() else moments
    # Continuous columns show their independence on very few rows.
    rows = spread_rows(design.height, 2 * design.width + 50) if design.width > 16 else ALL
    parts = [design] if isinstance(rows, slice) else [Design(design.X[rows], design.bias), design]
    grams = (gram_of(part, np.ones(part.height)) for part in parts)
    return moments if any(inverse_of(gram, SOUND_CONDITION) for gram in grams) else None


def _is_in_range(moments: Moments) -> Mask:
    return (moments.squares > LEAST_SQUARE) & (moments.squares < GREATEST_SQUARE)


def _is_offset(moments: Moments, bias: bool) -> Mask:
    """Which columns lie far from zero for their spread. Only a bias can take up the offset."""
    return (moments.variances < 1e-4 * moments.squares)[bias:] & bias


def _standardised(problem: Problem) -> tuple[Problem, Array, Array]:
    """The problem on X̊/scale − shift, which changes only the columns that need it."""
    X, bias = widened(problem.X), problem.bias
    shift, scale = np.zeros(problem.shape[0]), np.ones(problem.shape[0])
    moments = Moments.of(problem.sample.design)
    if (extreme := np.flatnonzero(~_is_in_range(moments)[bias:])).size:
        sizes = abs(X[:, extreme]).max(axis=0)
        sizes = (sizes.toarray() if is_sparse(sizes) else sizes).ravel()
        if problem.l2 and sizes.max() > 1:
            raise InputError(
                f"X holds {sizes.max():.3g}, which is too large to train on with l2. "
                "Divide that column by a power of ten."
            )
        if not problem.l2 and sizes.any():
            scale[bias + extreme] = np.where(sizes > 0, sizes.clip(1e-300), 1)
            X = X.multiply(1 / scale[bias:]).tocsr() if is_sparse(X) else X / scale[bias:]
            moments = Moments.of(Design(X, bias))
    if (offset := np.flatnonzero(_is_offset(moments, bias))).size:
        # Shifting by one of its own entries is exact, and turns a constant column into zeros.
        entries = X[:, offset].toarray() if is_sparse(X) else X[:, offset]
        shift[bias + offset] = np.quantile(entries, 0.5, axis=0, method="lower")
        X = X - _repeated_rows(shift[bias:], X)
    return _with_inputs(problem, X), shift, scale


def _repeated_rows(row: Array, X: Matrix) -> Matrix:
    if not is_sparse(X):
        return row
    from scipy.sparse import csr_array

    return csr_array(np.ones((X.shape[0], 1))) @ csr_array(row[None])


def _shifting(shift: Array, scale: Array) -> Change:
    def outward(w: Array) -> Array:
        return np.vstack([w[0] - shift @ w, w[1:]]) / scale[:, None]

    def inward(w: Array) -> Array:
        w = w * scale[:, None]
        return np.vstack([w[0] + shift @ w, w[1:]])

    return Change(outward, inward)


def _dropping(redundancies: list[Redundancy], kept: Indices) -> Change:
    def outward(w: Array) -> Array:
        full = np.zeros((len(kept) + len(redundancies), w.shape[1]))
        full[kept] = w
        return full

    def inward(w: Array) -> Array:
        w = w.copy()
        for redundancy in redundancies:
            for column, factor in redundancy.factors.items():
                w[column] += factor * w[redundancy.column]
        return w[kept]

    return Change(outward, inward)


def _rotated(coordinates: Coordinates, root: Array) -> Coordinates:
    """Centre and rotate nearly collinear inputs until they are far from parallel.

    The rotation is from Stewart's QLP decomposition. It leaves the ridge as it is.
    """
    from scipy.linalg import block_diag, qr

    problem, bias = coordinates.problem, coordinates.problem.bias
    gram = root.T @ root / len(problem.y) + np.diag(penalties(problem))
    if inverse_of(gram, SOUND_CONDITION):
        return coordinates
    means = np.append(0, coordinates.moments.means[1:] * bias)
    triangle, order = qr((root - np.outer(root[:, 0], means))[:, bias:], mode="r", pivoting=True)
    turn = qr(triangle.T)[0][np.argsort(order)]
    rotation = block_diag(np.eye(int(bias)), turn)
    problem = _with_inputs(problem, (problem.X - means[bias:]) @ turn)
    changes = _shifting(means, np.ones_like(means)), Change(rotation.dot, rotation.T.dot)
    return replace(
        coordinates,
        problem=problem,
        moments=Moments.of(problem.sample.design),
        changes=coordinates.changes + changes,
    )


def _in_user_units(redundancy: Redundancy, shift: Array, scale: Array) -> Redundancy:
    j, factors = redundancy.column, dict(redundancy.factors)
    terms = [factors.pop(0, 0.0), shift[j], *(-factor * shift[i] for i, factor in factors.items())]
    if abs(sum(terms)) > 1e-9 * sum(map(abs, terms)):
        factors = {0: sum(terms), **factors}
    return Redundancy(j, {i: float(factor * scale[j] / scale[i]) for i, factor in factors.items()})


def _with_inputs(problem: Problem, X: Matrix) -> Problem:
    design = Design(X, problem.bias)
    sample = replace(problem.sample, design=design)
    return replace(problem, sample=sample, shape=(design.width, *problem.shape[1:]))
