"""Cut a problem's rows into chunks, sweep each, and add the results in a fixed order."""

from functools import partial
from math import isfinite
from typing import Any, TypeAlias

import numpy as np

from verify.core.arrays import REAL_KINDS, Array, Matrix, Numbers, spans, widened
from verify.core.compiled.lowering import LANES
from verify.core.compiled.sweep import sweep_for
from verify.core.compiled.threads import run_all
from verify.core.parameters import Values, values_on
from verify.core.problem import Job, Problem

# The mean value, and the slopes pulled back to the weights, or for the job "hessian" the Hessian.
Sums: TypeAlias = tuple[float, Array]

# Work is counted in entries of X. Less than this is done before a second thread has woken.
CHUNK_WORK = 1 << 18
POINTWISE_WORK = 12
MOST_CHUNKS = 64
# A block of X is read twice. The second time it should be in the core's own cache.
BLOCK_ENTRIES = 1 << 15
MOST_ROWS = 512
# Past these, the work is nearly all in large matrix products, which BLAS does best.
MOST_CLASSES, WIDEST_HESSIAN = 512, 256

FLOAT = np.dtype(np.float64)
NO_WEIGHTS, NO_PARAMETERS, NO_GRAM = np.empty(0), np.empty((0, 1)), np.empty((0, 0))


def sweep_in_chunks(
    loop: int, job: Job, problem: Problem, w: Array, v: Array | None
) -> Sums | None:
    """None for data that the sweep does not take, and for any result that is not finite."""
    X, classes = problem.X, w.shape[1] if w.ndim == 2 else 1
    if not _takes(job, X, classes):
        return None
    W = np.ascontiguousarray((w if v is None else np.column_stack([w, v])).T).reshape(-1, len(w))
    results = len(w) * (len(w) if job == "hessian" else classes)
    work = (X.size + POINTWISE_WORK * X.shape[0]) * (1 + results // (8 * len(w)))
    # The chunks' own results must stay small beside X.
    chunks = min(work // CHUNK_WORK, MOST_CHUNKS, max(X.size // (32 * results), 2))
    sweep = partial(_sweep_chunk, loop, job, problem, W, classes)
    size = -(-X.shape[0] // max(chunks, 1))
    (cost, G, H), *others = run_all(sweep, spans(X.shape[0], size))
    for more, G_more, H_more in others:
        cost, G, H = cost + more, G + G_more, H + H_more
    if not isfinite(cost):
        return None
    if job == "hessian":
        return cost, _bordered(H, G[0])
    return cost, G[0] if w.ndim == 1 else G.T.copy()


def sweep_at_once(loop: int, w: Array, X: Array, y: Numbers, values: Values) -> Sums | None:
    """Cost and gradient with a bias and no weights, if the arrays need no more than one chunk."""
    W = w[None] if w.ndim == 1 else np.ascontiguousarray(w.T)
    classes, width = W.shape
    if not (
        X.shape == (y.size, width - 1)
        and y.ndim == 1
        and w.ndim <= classes <= MOST_CLASSES
        and 0 < X.size * classes + POINTWISE_WORK * y.size * classes < 2 * CHUNK_WORK
        and X.dtype is w.dtype is FLOAT
        and y.dtype.kind in REAL_KINDS
        and X.flags.forc
        and W.flags.c_contiguous
        and (not values or all(type(value) is float for value in values.values()))
    ):
        return None
    G, labels, count = np.zeros(W.shape), np.ascontiguousarray(y, FLOAT)[:, None], len(y)
    length = _block_rows(count + LANES, width, classes)
    cost = sweep_for(None)(
        loop, _lines(values), X, labels, NO_WEIGHTS, float(count), length, W, 1, G, NO_GRAM
    )
    return (cost, G[0] if w.ndim == 1 else G.T.copy()) if isfinite(cost) else None


def _takes(job: Job, X: Matrix, classes: int) -> bool:
    if not isinstance(X, np.ndarray):
        return X.format == "csr" and classes == 1 and job != "hessian"
    if job == "hessian":
        return classes == 1 and 0 < X.shape[1] <= WIDEST_HESSIAN
    return classes <= MOST_CLASSES and X.size > 0


def _sweep_chunk(
    loop: int, job: Job, problem: Problem, W: Array, classes: int, rows: slice
) -> tuple[float, Array, Array]:
    """Whatever is not yet float64, or is scattered in memory, is copied a chunk at a time."""
    sample, count, columns = problem.sample, rows.stop - rows.start, problem.X.shape[1]
    X, index, length = _rows_of(problem.X, rows, classes)
    y = np.ascontiguousarray(problem.y[rows], FLOAT).reshape(count, -1)
    weights = (
        NO_WEIGHTS if sample.weights is None else np.ascontiguousarray(sample.weights[rows], FLOAT)
    )
    parameters = _lines(values_on(problem.functions.parameters, rows))
    G = np.zeros((classes, 0 if job == "cost" else W.shape[1]))
    H = np.zeros((columns, columns)) if job == "hessian" else NO_GRAM
    data = X, y, weights, sample.total, length
    return sweep_for(index)(loop, parameters, *data, W, problem.bias, G, H), G, H


def _rows_of(X: Matrix, rows: slice, classes: int) -> tuple[Any, Any, int]:
    """The rows as the sweep takes them, the type of any indices, and the rows in a block."""
    if not isinstance(X, np.ndarray):
        return (X.data, X.indices, X.indptr[rows.start : rows.stop + 1]), X.indptr.dtype, MOST_ROWS
    part = widened(X[rows])
    if part.itemsize not in part.strides:
        part = np.ascontiguousarray(part)
    if part.strides[1] != part.itemsize and classes < 8:
        return part, None, MOST_ROWS  # The prefetcher needs long pieces of each column.
    return part, None, _block_rows(len(part) + LANES, X.shape[1], classes)


def _block_rows(most: int, columns: int, classes: int) -> int:
    """A whole number of the loss's vectors."""
    return min(most, MOST_ROWS, BLOCK_ENTRIES // (columns + 4 * classes)) // LANES * LANES or LANES


def _lines(values: Values) -> Array:
    """A line for each parameter: of one entry if none of them varies by row."""
    if not values:
        return NO_PARAMETERS
    if all(type(value) is float for value in values.values()):
        return np.array([*values.values()])[:, None]
    return np.array(np.broadcast_arrays(*values.values()))


def _bordered(H: Array, border: Array) -> Array:
    """The Hessian, from its upper triangle and the row for any bias."""
    bias = len(border) - len(H)
    upper = np.empty((len(border), len(border)))
    upper[0] = border
    upper[bias:, bias:] = H
    return np.where(np.tri(len(border), dtype=bool), upper.T, upper)
