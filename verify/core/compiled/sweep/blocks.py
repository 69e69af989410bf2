"""The steps of a sweep, each on one block of rows. A line of the table has an entry for each."""

from typing import Any

import numpy as np

from verify.core.compiled.llvm.native import inlined, lean
from verify.core.compiled.sweep import sparse
from verify.core.compiled.sweep.dense import add_product

# So many of the next block's columns are fetched during the loss, and the rest after it.
RUNS = 16
# With this many, a gradient from rows is so much quicker that it repays a copy of the block.
MANY_CLASSES = 32


@inlined
def load_scores(lines: Any, W: Any, bias: int, X: Any, start: int, count: int, order: Any) -> None:
    for k in range(len(W)):
        fill(lines[k], W[k, 0] if bias else 0.0, count)
    if isinstance(X, tuple):
        ends = X[2][start : start + count + 1]
        sparse.sort_rows(order, ends)
        for k in range(len(W)):
            sparse.add_scores(lines[k], W[k, bias:], (X[0], X[1], ends), order)
    else:
        add_product(lines, W[:, bias:], None, X[start : start + count].T, None)


@inlined
def add_gradient(
    G: Any,
    bias: int,
    slopes: Any,
    X: Any,
    start: int,
    count: int,
    room: Any,
    order: Any,
    ahead: int,
) -> None:
    for k in range(len(G) if bias else 0):
        G[k, 0] += total_of(slopes[k], count)
    if isinstance(X, tuple):
        block = X[0], X[1], X[2][start : start + count + 1]
        sparse.add_rows(G[0, bias:], slopes[0], block, order)
    else:
        rows = X[start : start + count]
        if len(G) >= MANY_CLASSES:
            rows = by_rows(rows, room)
        # This block is in cache by now, so the memory is free to fetch the rows ahead.
        add_product(G[:, bias:], slopes[:, :count], None, rows, ahead * X.strides[0])


@lean
def first_runs(X: Any, start: int, count: int) -> tuple[int, int, int]:
    """A part of these rows as runs of `count` entries: an address, a stride, and how many."""
    if isinstance(X, tuple):
        return 0, 0, 0
    stride = X.strides[1] if X.strides[0] == X.itemsize else count * X.itemsize
    return np.int64(X.ctypes.data) + start * X.strides[0], stride, min(X.shape[1], RUNS, count)


@inlined
def add_gram(H: Any, d: Any, X: Any, start: int, count: int, room: Any) -> None:
    """The upper triangle, for dense data."""
    if not isinstance(X, tuple):
        block = by_rows(X[start : start + count], room)
        add_product(H, block.T, d, block, None)


@inlined
def by_rows(block: Any, room: Any) -> Any:
    """The block with each row contiguous, copied if it must be."""
    if block.strides[1] == block.itemsize:
        return block
    for i in range(len(block)):
        for j in range(block.shape[1]):
            room[i, j] = block[i, j]
    return room[: len(block), : block.shape[1]]


@lean
def complete_gram(H: Any, border: Any, bias: int) -> None:
    """From the upper triangle. The bias's row is X̊ᵀd, which is the gradient's sum."""
    for i in range(len(H)):
        if bias:
            H[0, i] = border[i]
        for j in range(i):
            H[i, j] = H[j, i]


@lean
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


@lean
def load(line: Any, values: Any, start: int, count: int) -> None:
    """The block's part of `values`, or the only one throughout."""
    if len(values) == 1:
        fill(line, values[0], count)
        return
    part = values[start:]
    for i in range(count):
        line[i] = part[i]


@lean
def fill(line: Any, number: float, count: int) -> None:
    for i in range(count):
        line[i] = number


@lean
def weigh(values: Any, slopes: Any, weights: Any, total: float, count: int) -> None:
    """Multiply each row's results by its share of the weight."""
    for i in range(count):
        values[i] *= weights[i] / total
    for k in range(len(slopes)):
        for i in range(count):
            slopes[k, i] *= weights[i] / total


@lean
def total_of(line: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += line[i]
    return total
