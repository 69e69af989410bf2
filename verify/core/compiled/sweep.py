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

# Numba's reference counts would cost more than these loops do, and none of them allocates.
helper = njit(_nrt=False, no_cpython_wrapper=True, error_model="numpy", fastmath={"reassoc"})


@cache
def sweep_for(index: np.dtype[Any] | None) -> Any:
    """The sweep for dense data, or for sparse rows with indices of this type."""

    def given(dimensions: int, layout: Any = "A", kind: Any = types.float64) -> Any:
        return types.Array(kind, dimensions, layout, readonly=True)

    X = given(2)
    if index is not None:
        indices = given(1, "C", getattr(types, index.name))
        X = types.Tuple([given(1, "C"), indices, indices])
    loss, parameters, y, weights = types.intp, given(2, "C"), given(2, "C"), given(1, "C")
    total, length, W, bias = types.float64, types.intp, given(2, "C"), types.intp
    G = H = types.float64[:, ::1]
    signature = types.float64(loss, parameters, X, y, weights, total, length, W, bias, G, H)
    compiler = partial(njit, signature, nogil=True, error_model="numpy")
    return compile_once(compiler, sweep, variant=str(index))


def sweep(
    loss: int,
    parameters: Any,
    X: Any,
    y: Any,
    weights: Any,
    total: float,
    length: int,
    W: Any,
    bias: int,
    G: Any,
    H: Any,
) -> float:
    """The mean of the loss's values, in blocks of `length` rows. It is NaN on any bad entry.

    W has a line of weights for each class, and then any direction for a Hessian product. With d
    the weighted slopes, dᵀX̊ is added to G and X̊ᵀdiag(d)X̊ to H, unless they are empty.
    """
    classes, cost = len(G), 0.0
    table = aligned_table((PARAMETERS + len(parameters)) * classes, length)
    rows = np.empty((length, len(H) - bias if H.size else 0))
    for start in range(0, len(y), length):
        count = min(length, len(y) - start)
        load_scores(table[SCORE * classes :], W, bias, X, start, count)
        load_labels(table[LABEL * classes : SCORE * classes], y, start, count)
        for k in range(len(parameters)):
            load(table[PARAMETERS + k], parameters[k], start, count)
        call(loss, table.ctypes.data, table.shape[1], count, classes)

        shares, slopes = table[LABEL * classes], table[SLOPE * classes : LABEL * classes]
        load_shares(shares, weights, total, start, count)
        cost += weigh(table[VALUE], shares, count)
        for k in range(classes if G.size else 0):
            slope = weigh(slopes[k], shares, count)
            cost += 0 * slope  # NaN, unless every slope is finite.
            if bias:
                G[k, 0] += slope
        if G.size:
            add_gradient(G[:, bias:], slopes, X, start, count)
        if H.size:
            add_gram(H[bias:, bias:], slopes[0], X, start, rows[:count])
    complete_gram(H, G[0], bias)
    return cost


@njit
def aligned_table(lines: int, length: int) -> Any:
    """Each line starts a cache line, and is one longer, lest all fall in one set of the cache."""
    size = lines * (length + 8)
    memory = np.zeros(size + 8)
    skip = -(np.intp(memory.ctypes.data) // 8) % 8
    return memory[skip : skip + size].reshape(lines, length + 8)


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
def add_gradient(G: Any, slopes: Any, X: Any, start: int, count: int) -> None:
    if isinstance(X, tuple):
        add_sparse_rows(G[0], slopes[0], X, start, count)
    else:
        # This block is in cache by now, so the memory is free to fetch the next.
        add_product(G, slopes[:, :count], None, X[start : start + count], count * X.strides[0])


@helper
def add_gram(H: Any, d: Any, X: Any, start: int, rows: Any) -> None:
    """The upper triangle, for dense data. It needs contiguous rows, and copies them if it must."""
    if not isinstance(X, tuple):
        block = X[start : start + len(rows)]
        if X.strides[1] != X.itemsize:
            for i in range(len(rows)):
                for j in range(X.shape[1]):
                    rows[i, j] = block[i, j]
            block = rows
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
def load_labels(lines: Any, y: Any, start: int, count: int) -> None:
    """Labels as they are, or class indices as one-hot rows."""
    classes = len(lines)
    if classes == 1:
        load(lines[0], y.reshape(len(y)), start, count)
    elif y.shape[1] == classes:
        for i in range(count):
            for k in range(classes):
                lines[k, i] = y[start + i, k]
    else:
        indices = y.reshape(len(y))[start:]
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
