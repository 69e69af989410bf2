"""One pass over X: for each block of rows its scores, the loss, and its part of the derivatives.

This is compiled once for all losses; each brings only the address of its pointwise loop.
"""

from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from verify.core.compiled.caching import compile_once
from verify.core.compiled.lowering import LABEL, PARAMETERS, SCORE, SLOPE, VALUE
from verify.core.compiled.products import add_product

# Numba's reference counts would cost more than a small block does, and nothing here allocates.
LEAN: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"reassoc"}}
helper = njit(no_cpython_wrapper=True, **LEAN)


@cache
def sweep_for(index: np.dtype[Any] | None) -> Any:
    """The sweep for dense data, or for sparse rows with indices of this type."""

    def given(dimensions: int, layout: Any = "A", kind: Any = types.float64) -> Any:
        return types.Array(kind, dimensions, layout, readonly=True)

    X = given(2)
    if index is not None:
        indices = given(1, "C", getattr(types, index.name))
        X = types.Tuple([given(1, "C"), indices, indices])
    loss, parameters = types.intp, given(2, "C")
    data = X, given(1, "C"), given(1, "C"), types.float64, types.intp
    W, bias = given(2, "C"), types.intp
    G = H = table = rows = types.float64[:, ::1]
    signature = types.float64(loss, parameters, *data, W, bias, G, H, table, rows)
    return compile_once(partial(njit, signature, nogil=True, **LEAN), sweep, variant=str(index))


def sweep(
    loss: int,
    parameters: Any,
    X: Any,
    y: Any,
    weights: Any,
    total: float,
    height: int,
    W: Any,
    bias: int,
    G: Any,
    H: Any,
    table: Any,
    rows: Any,
) -> float:
    """These rows' part of the mean loss. It is not finite if any entry is bad.

    W has a line of weights for each class, and then any direction for a Hessian product. With d
    the weighted slopes, dᵀX̊ is added to G and X̊ᵀdiag(d)X̊ to H, unless they are empty.
    `table` and `rows` are room to work in; a block is as long as `rows`.
    """
    classes, cost = len(G), 0.0
    labels, slopes = table[LABEL * classes :][:classes], table[SLOPE * classes :][:classes]
    for start in range(0, height, len(rows)):
        count = min(len(rows), height - start)
        load_scores(table[SCORE * classes :], W, bias, X, start, count)
        load_labels(labels, y, height, start, count)
        for k in range(len(parameters)):
            load(table[PARAMETERS + k], parameters[k], start, count)
        call(loss, table.ctypes.data, table.shape[1], count, classes)

        shares = labels[0]
        load_shares(shares, weights, total, start, count)
        cost += weigh(table[VALUE], shares, count)
        if G.size:
            cost += add_gradient(G, bias, slopes, shares, X, start, count)
        if H.size:
            add_gram(H[bias:, bias:], slopes[0], X, start, rows[:count])
    complete_gram(H, G[0], bias)
    return cost


@helper
def load_scores(lines: Any, W: Any, bias: int, X: Any, start: int, count: int) -> None:
    for k in range(len(W)):
        fill(lines[k], W[k, 0] if bias else 0.0, count)
    if isinstance(X, tuple):
        for k in range(len(W)):
            add_sparse_scores(lines[k], W[k, bias:], X, start, count)
    else:
        add_product(lines, W[:, bias:], None, X[start : start + count].T, None)


@helper
def add_gradient(
    G: Any, bias: int, slopes: Any, shares: Any, X: Any, start: int, count: int
) -> float:
    """Returns 0, or NaN if a slope is not finite."""
    alarm = 0.0
    for k in range(len(G)):
        slope = weigh(slopes[k], shares, count)
        if not abs(slope) < np.inf:
            alarm = np.nan
        if bias:
            G[k, 0] += slope
    if isinstance(X, tuple):
        add_sparse_rows(G[0, bias:], slopes[0], X, start, count)
    else:
        # This block is in cache by now, so the memory is free to fetch the next.
        block = X[start : start + count]
        add_product(G[:, bias:], slopes[:, :count], None, block, count * X.strides[0])
    return alarm


@helper
def add_gram(H: Any, d: Any, X: Any, start: int, rows: Any) -> None:
    """The upper triangle, for dense data. It needs contiguous rows, and copies them if it must."""
    if not isinstance(X, tuple):
        block = X[start : start + len(rows)]
        if X.strides[1] != X.itemsize:
            for i in range(len(rows)):
                for j in range(X.shape[1]):
                    rows[i, j] = block[i, j]
            block = rows[:, : X.shape[1]]
        add_product(H, block.T, d, block, None)


@helper
def complete_gram(H: Any, border: Any, bias: int) -> None:
    """From the upper triangle. The bias's row is X̊ᵀd, which is the gradient's sum."""
    for i in range(len(H)):
        if bias:
            H[0, i] = border[i]
        for j in range(i):
            H[i, j] = H[j, i]


@helper
def add_sparse_scores(scores: Any, w: Any, X: Any, start: int, count: int) -> None:
    entries, columns, ends = X
    for i in range(count):
        score = 0.0
        # Unsigned, or Numba would test each index for counting from the end.
        for n in range(np.uintp(ends[start + i]), np.uintp(ends[start + i + 1])):
            score += entries[n] * w[np.uintp(columns[n])]
        scores[i] += score


@helper
def add_sparse_rows(gradient: Any, slopes: Any, X: Any, start: int, count: int) -> None:
    entries, columns, ends = X
    for i in range(count):
        slope = slopes[i]
        for n in range(np.uintp(ends[start + i]), np.uintp(ends[start + i + 1])):
            gradient[np.uintp(columns[n])] += slope * entries[n]


@helper
def load_labels(lines: Any, y: Any, height: int, start: int, count: int) -> None:
    """A label a row, or flattened rows of them, or class indices, which become one-hot rows."""
    classes = len(lines)
    if classes == 1:
        load(lines[0], y, start, count)
    elif len(y) > height:
        for i in range(count):
            for k in range(classes):
                lines[k, i] = y[(start + i) * classes + k]
    else:
        indices = y[start:]
        for k in range(classes):
            for i in range(count):
                lines[k, i] = indices[i] == k


@helper
def load_shares(shares: Any, weights: Any, total: float, start: int, count: int) -> None:
    if not len(weights):
        fill(shares, 1 / total, count)
        return
    part = weights[start:]
    for i in range(count):
        shares[i] = part[i] / total


@helper
def load(line: Any, values: Any, start: int, count: int) -> None:
    """The block's part of `values`, or the only one throughout."""
    if len(values) == 1:
        fill(line, values[0], count)
        return
    part = values[start:]
    for i in range(count):
        line[i] = part[i]


@helper
def fill(line: Any, number: float, count: int) -> None:
    for i in range(count):
        line[i] = number


@helper
def weigh(line: Any, shares: Any, count: int) -> float:
    """Multiply a line by the shares, and sum it."""
    total = 0.0
    for i in range(count):
        line[i] *= shares[i]
        total += line[i]
    return total


@intrinsic
def call(_: Any, address: Any, table: Any, length: Any, count: Any, classes: Any) -> Any:
    """Call a compiled loss. Given as a function, it would take microseconds to pass in."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments[1:]])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.void(address, table, length, count, classes), write
