"""Cut a problem's rows into chunks, sweep each, and add the results in a fixed order.

A chunk is one thread's task, a piece of it one call of the sweep, and a block of that stays in
cache. Their sizes depend on the data alone, so the number of threads never changes a result.
"""

from functools import partial, reduce
from math import isfinite, isqrt
from operator import iadd
from typing import Any

import numpy as np

from verify.core.arrays import REAL_KINDS, Array, Matrix, Numbers, spans
from verify.core.compiled.lowering import LANES, PARAMETERS
from verify.core.compiled.sweep import sweep_for
from verify.core.compiled.threads import run_all
from verify.core.parameters import Values, values_on
from verify.core.problem import Job, Problem, Sums

# Work is counted in entries of X. Less than a chunk is done before a second thread has woken.
CHUNK_WORK, MOST_CHUNKS = 1 << 19, 64
POINTWISE_WORK = 12
# Whatever is not yet contiguous float64 is copied, a piece at a time.
PIECE_ROWS, PIECE_ENTRIES = 1 << 16, 1 << 16
BLOCK_ROWS, BLOCK_ENTRIES = 256, 1 << 15
# Past these, the work is nearly all in large matrix products, which BLAS does best.
MOST_CLASSES, WIDEST_HESSIAN = 512, 512

FLOAT = np.dtype(np.float64)
NO_WEIGHTS, NO_PARAMETERS, NO_GRAM = np.empty(0), np.empty((0, 1)), np.empty((0, 0))


def sweep_in_chunks(
    loop: int, job: Job, problem: Problem, w: Array, v: Array | None
) -> Sums | None:
    """None for data that the sweep does not take, and for any result that is not finite."""
    X, classes = problem.X, w.shape[1] if w.ndim == 2 else 1
    if not (X.size and _takes(job, X, classes)):
        return None
    W = _by_class(w if v is None else np.column_stack([w, v]))
    size = -(-X.shape[0] // _count_chunks(X, len(w) if job == "hessian" else classes))
    sweep = partial(_sweep_chunk, loop, job, problem, W, classes)
    parts = run_all(sweep, spans(X.shape[0], size))
    cost, derivative = parts[0] if len(parts) == 1 else _add(parts)
    return (cost, derivative) if isfinite(cost) else None


def sweep_at_once(
    loop: int, job: Job, w: Array, X: Array, y: Numbers, values: Values
) -> Sums | None:
    """With a bias and no weights, if the arrays are small and need no conversion."""
    W = _by_class(w)
    (classes, width), count = W.shape, y.size
    if not (
        (X.shape, y.ndim) == ((count, width - 1), 1)
        and w.ndim <= classes <= MOST_CLASSES
        and _work(X, width if job == "hessian" else classes) < 2 * CHUNK_WORK
        and X.size > 0
        and X.dtype is w.dtype is FLOAT
        and y.dtype.kind in REAL_KINDS
        and X.flags.forc
        and (not values or all(type(value) is float for value in values.values()))
    ):
        return None
    G, H = np.zeros(W.shape), np.zeros((width, width)) if job == "hessian" else NO_GRAM
    data = X, np.ascontiguousarray(y, FLOAT), NO_WEIGHTS, float(count), count
    room = _room(count, width, classes, len(values), job)
    cost = sweep_for(None)(loop, _lines(values), *data, W, 1, G, H, *room)
    return (cost, _derivative(G, H)) if isfinite(cost) else None


@np.errstate(all="ignore")
def _add(parts: list[Sums]) -> Sums:
    costs, derivatives = zip(*parts, strict=True)
    return sum(costs), reduce(iadd, derivatives)


def _count_chunks(X: Matrix, lines: int) -> int:
    """A power of two, to share out evenly, and so few that their results are small beside X.

    Each costs tens of microseconds of Python, so they grow in size as well as in number.
    """
    room = max(X.size // (32 * lines * X.shape[1]), 2)
    wanted = min(isqrt(2 * _work(X, lines) // CHUNK_WORK), room, MOST_CHUNKS)
    return 1 << max(wanted.bit_length() - 1, 0)


def _work(X: Matrix, lines: int) -> int:
    """For a result with this many lines. A few cost no more than reading X does."""
    return (X.size + POINTWISE_WORK * X.shape[0]) * (1 + lines // 8)


def _takes(job: Job, X: Matrix, classes: int) -> bool:
    if not isinstance(X, np.ndarray):
        return X.format == "csr" and classes == 1 and job != "hessian"
    return classes <= MOST_CLASSES and (job != "hessian" or X.shape[1] <= WIDEST_HESSIAN)


def _sweep_chunk(
    loop: int, job: Job, problem: Problem, W: Array, classes: int, chunk: slice
) -> Sums:
    sample, values, width, cost = problem.sample, problem.functions.parameters, W.shape[1], 0.0
    G = np.zeros((classes, 0 if job == "cost" else width))
    H = np.zeros((width, width)) if job == "hessian" else NO_GRAM
    columns = width if isinstance(problem.X, np.ndarray) else 0
    room = _room(chunk.stop - chunk.start, columns, classes, len(values), job)
    step = PIECE_ROWS if _is_ready(problem.X) else max(PIECE_ENTRIES // width, LANES)
    for start in range(chunk.start, chunk.stop, step):
        rows = slice(start, min(start + step, chunk.stop))
        X, index = _rows_of(problem.X, rows)
        y = np.ascontiguousarray(problem.y[rows], FLOAT).ravel()
        weights = NO_WEIGHTS if sample.weights is None else sample.weights[rows]
        data = X, y, np.ascontiguousarray(weights, FLOAT), sample.total, rows.stop - start
        parameters = _lines(values_on(values, rows))
        cost += sweep_for(index)(loop, parameters, *data, W, problem.bias, G, H, *room)
    return cost, _derivative(G, H)


def _is_ready(X: Matrix) -> bool:
    return not isinstance(X, np.ndarray) or (X.dtype == FLOAT and X.itemsize in X.strides)


def _rows_of(X: Matrix, rows: slice) -> tuple[Any, np.dtype[Any] | None]:
    """The rows as the sweep takes them, and the type of any indices."""
    if isinstance(X, np.ndarray):
        return X[rows] if _is_ready(X) else X[rows].astype(FLOAT), None
    ends = np.ascontiguousarray(X.indptr[rows.start : rows.stop + 1], X.indices.dtype)
    return (*map(np.ascontiguousarray, (X.data, X.indices)), ends), ends.dtype


def _room(count: int, width: int, classes: int, parameters: int, job: Job) -> tuple[Array, Array]:
    """The loss's table, and space for a block's rows, which are a whole number of its vectors."""
    most = min(count + LANES, BLOCK_ROWS, BLOCK_ENTRIES // (width + 4 * classes))
    length = most // LANES * LANES or LANES
    # Lines of a power of two would all compete for the same few places in the cache.
    table = np.zeros(((PARAMETERS + parameters) * classes, length + 8))
    return table, np.empty((length, width if job == "hessian" else 0))


def _lines(values: Values) -> Array:
    """A line for each parameter: of one entry if none of them varies by row."""
    if not values:
        return NO_PARAMETERS
    if all(type(value) is float for value in values.values()):
        return np.array([*values.values()])[:, None]
    return np.array(np.broadcast_arrays(*values.values()))


def _by_class(w: Array) -> Array:
    return np.ascontiguousarray(w[None] if w.ndim == 1 else w.T)


def _derivative(G: Array, H: Array) -> Array:
    return H if H.size else G[0] if len(G) == 1 else G.T.copy()
