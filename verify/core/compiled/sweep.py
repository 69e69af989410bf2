"""One pass over X: for each block of rows its scores, the loss, and its part of the derivatives.

This is compiled once for all losses; each brings only the address of its pointwise loop.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from verify.core.compiled.lowering import LABEL, PARAMETERS, SCORE, SLOPE, VALUE
from verify.core.compiled.products import add_product

# Numba's reference counts would cost more than these loops do, and none of them allocates.
helper = njit(_nrt=False, no_cpython_wrapper=True, error_model="numpy", fastmath={"reassoc"})


@cache
def sweep_for(index: np.dtype[Any] | None) -> Any:
    """The sweep for dense data, or for sparse rows with indices of this type."""

    def given(dimensions: int, layout: Any = "A", kind: Any = types.float64) -> Any:
        return types.Array(kind, dimensions, layout, readonly=True)

    X, result = given(2), types.float64[:, ::1]
    if index is not None:
        indices = given(1, "C", getattr(types, index.name))
        X = types.Tuple([given(1, "C"), indices, indices])
    loss, rows = (types.intp, given(2)), (X, given(2), given(1), types.float64, types.intp)
    signature = types.float64(*loss, *rows, given(2, "C"), types.intp, result, result)
    return njit(signature, nogil=True, cache=True, error_model="numpy")(sweep)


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
    the weighted slopes, dᵀX̊ is added to G and Xᵀdiag(d)X to H, unless they are empty.
    """
    classes, cost = len(G), 0.0
    # Lines a little longer than a power of two do not compete for the same places in the cache.
    table = np.zeros(((PARAMETERS + len(parameters)) * classes, length + 8))
    for start in range(0, len(y), length):
        count = min(length, len(y) - start)
        load_scores(table[SCORE * classes :, :count], W, bias, X, start)
        load_labels(table[LABEL * classes : (LABEL + 1) * classes, :count], y, start)
        for k in range(len(parameters)):
            load(table[PARAMETERS + k, :count], parameters[k], start)
        call(loss, table.ctypes.data, table.shape[1], count, classes)

        shares = table[LABEL * classes, :count]
        load_shares(shares, weights, total, start)
        cost += weigh(table[VALUE], shares)
        for k in range(classes if G.size else 0):
            slope = weigh(table[SLOPE * classes + k], shares)
            cost += 0 * slope
            if bias:
                G[k, 0] += slope
        if G.size:
            add_derivatives(G[:, bias:], H, table[SLOPE * classes : 2 * classes, :count], X, start)
    return cost


@helper
def load_scores(table: Any, W: Any, bias: int, X: Any, start: int) -> None:
    scores = table[: len(W)]
    for k in range(len(W)):
        fill(scores[k], W[k, 0] if bias else 0.0)
    if isinstance(X, tuple):
        for k in range(len(W)):
            add_sparse_scores(scores[k], W[k, bias:], X, start)
    else:
        add_product(scores, W[:, bias:], None, X[start : start + scores.shape[1]].T)


@helper
def add_derivatives(G: Any, H: Any, slopes: Any, X: Any, start: int) -> None:
    if isinstance(X, tuple):
        add_sparse_rows(G[0], slopes[0], X, start)
    else:
        block = X[start : start + slopes.shape[1]]
        add_product(G, slopes, None, block)
        if H.size:
            add_product(H, block.T, slopes[0], block)


@helper
def add_sparse_scores(scores: Any, w: Any, X: Any, start: int) -> None:
    entries, columns, ends = X
    for i in range(len(scores)):
        score = 0.0
        # Unsigned, or Numba would test each index for counting from the end.
        for n in range(np.uintp(ends[start + i]), np.uintp(ends[start + i + 1])):
            score += entries[n] * w[np.uintp(columns[n])]
        scores[i] += score


@helper
def add_sparse_rows(gradient: Any, slopes: Any, X: Any, start: int) -> None:
    entries, columns, ends = X
    for i in range(len(slopes)):
        slope = slopes[i]
        for n in range(np.uintp(ends[start + i]), np.uintp(ends[start + i + 1])):
            gradient[np.uintp(columns[n])] += slope * entries[n]


@helper
def load_labels(lines: Any, y: Any, start: int) -> None:
    classes, count = lines.shape
    if y.shape[1] == classes:
        for k in range(classes):
            load(lines[k], y[:, k], start)
        return
    for k in range(classes):
        fill(lines[k], 0.0)
    for i in range(count):
        index = y[start + i, 0]
        if 0 <= index < classes and index == int(index):
            lines[int(index), i] = 1.0
        else:
            lines[0, i] = np.nan


@helper
def load_shares(shares: Any, weights: Any, total: float, start: int) -> None:
    if not len(weights):
        fill(shares, 1 / total)
        return
    load(shares, weights, start)
    for i in range(len(shares)):
        shares[i] /= total


@helper
def load(line: Any, values: Any, start: int) -> None:
    """The block's part of `values`, or the only one throughout."""
    if len(values) == 1:
        fill(line, values[0])
        return
    part = values[start:]
    for i in range(len(line)):
        line[i] = part[i]


@helper
def fill(line: Any, number: float) -> None:
    for i in range(len(line)):
        line[i] = number


@helper
def weigh(line: Any, shares: Any) -> float:
    """Multiply a line by the shares, and sum it."""
    total = 0.0
    for i in range(len(shares)):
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
