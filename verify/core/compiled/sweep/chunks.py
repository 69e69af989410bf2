"""The compiled sweep: chunks of rows are shared between threads, and swept a block at a time.

This is compiled once for all losses; each brings only the address of its pointwise loop.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import cfunc, njit, types

from verify.core.compiled.llvm.caching import compile_once
from verify.core.compiled.llvm.native import FAST, call, lean
from verify.core.compiled.llvm.vectors import LINE
from verify.core.compiled.pointwise.lowering import LABEL, PARAMETERS, SCORE, SLOPE, VALUE
from verify.core.compiled.sweep import blocks, sparse
from verify.core.compiled.sweep.plan import Plan
from verify.core.compiled.threads.board import share


class Task(NamedTuple):
    """W has a line of weights for each class, and then any direction for a Hessian product."""

    loss: int
    parameters: Any
    X: Any
    y: Any
    weights: Any
    total: float
    W: Any
    bias: int
    plan: Plan


class Sweep:
    """`run(task, result, crew)` is `sweep`, compiled for dense data or for a type of sparse index.

    It skips Numba's dispatch, and so does not check its arguments' types.
    """

    def __init__(self, index: np.dtype[Any] | None) -> None:
        task, word = _task_type(index), types.int64
        shared = types.Tuple([task, types.float64[::1], types.float64[:, :, :]])
        compiler = partial(cfunc, types.void(types.CPointer(shared), word), **FAST)
        self.chunk = compile_once(compiler, sweep_chunk, str(index))
        signature = word, task, types.float64[::1], types.Tuple([word[::1], word])
        compiler = partial(njit, signature, nogil=True, _nrt=False)
        self.whole = compile_once(compiler, sweep, str(index))
        self.run = partial(self.whole.get_overload(signature), self.chunk.address)


sweep_for = cache(Sweep)


def _task_type(index: np.dtype[Any] | None) -> Any:
    def given(dimensions: int, layout: Any = "C", kind: Any = types.float64) -> Any:
        return types.Array(kind, dimensions, layout, readonly=True)

    X, word = given(2, "A"), types.int64
    if index is not None:
        indices = given(1, kind=getattr(types, index.name))
        X = types.Tuple([given(1), indices, indices])
    plan = types.NamedUniTuple(word, len(Plan._fields), Plan)
    fields = word, given(2), X, given(1), given(1), types.float64, given(1), word, plan
    return types.NamedTuple(fields, Task)


def sweep(chunk: int, task: Task, result: Any, crew: Any) -> float:
    """These rows' part of the mean loss. It is not finite if any entry or result is bad.

    With d the weighted slopes, dᵀX̊ is added to the first lines of `result`, one for each class,
    and X̊ᵀdiag(d)X̊ to any after those.
    """
    # A function apart, since one that allocates counts references to each of its arguments.
    return sweep_chunks(chunk, task, result, crew)


@njit(no_cpython_wrapper=True, _nrt=True, **FAST)
def sweep_chunks(chunk: int, task: Task, result: Any, crew: Any) -> float:
    chunks, lines, width = task.plan.chunks, task.plan.lines, len(result) // task.plan.lines
    costs = np.empty(chunks)
    blocks.fill(costs, np.nan, chunks)  # A chunk that runs out of memory cannot raise.
    # With a gap after each line, so that no two threads write to one line of the cache.
    parts = np.empty((chunks, lines, width + LINE))[:, :, :width]
    share(crew[0], crew[1], chunk, (task, costs, parts), chunks)
    return add_parts(costs, parts, 1.0 if len(task.weights) else task.total, result)


@lean
def add_parts(costs: Any, parts: Any, divisor: float, result: Any) -> float:
    """In a fixed order, whichever thread made each. The cost is NaN unless every sum is finite."""
    alarm = 0.0
    for i in range(parts.shape[1]):
        line, sums = parts[0, i], result[i * parts.shape[2] :]
        for n in range(1, len(parts)):
            for j in range(len(line)):
                line[j] += parts[n, i, j]
        for j in range(len(line)):
            sums[j] += line[j] / divisor
            alarm += 0 * sums[j]
    return blocks.total_of(costs, len(costs)) / divisor + alarm


def sweep_chunk(shared: Any, number: int) -> None:
    task, costs, parts = shared[0]
    plan, part = task.plan, parts[number]
    # Lines of a power of two would all compete for the same few places in the cache.
    lines, length = (PARAMETERS + len(task.parameters)) * plan.classes, plan.block + LINE
    room = np.empty(lines * length + LINE)
    aligned = room[LINE - np.intp(room.ctypes.data) // 8 % LINE :]
    table = aligned[: lines * length].reshape(lines, length)
    copies = plan.lines > plan.classes or plan.classes >= blocks.MANY_CLASSES
    rows = np.empty((plan.block, plan.width if copies else 0))
    order = np.empty(plan.block + sparse.LONG + 2, np.uint32)
    costs[number] = sweep_blocks(task, number * plan.chunk, part, table, rows, order)


@lean
def sweep_blocks(task: Task, first: int, part: Any, table: Any, rows: Any, order: Any) -> float:
    """`table`, `rows` and `order` are room to work in."""
    X, bias, plan, classes = task.X, task.bias, task.plan, task.plan.classes
    for i in range(len(part)):
        blocks.fill(part[i], 0.0, part.shape[1])
    W = task.W.reshape(-1, plan.width)
    G, H, cost = part[:classes], part[classes:], 0.0
    labels, slopes = table[LABEL * classes :][:classes], table[SLOPE * classes :][:classes]
    stop = min(first + plan.chunk, plan.height)
    for start in range(first, stop, plan.block):
        count = min(plan.block, stop - start)
        blocks.load_scores(table[SCORE * classes :], W, bias, X, start, count, order)
        blocks.load_labels(labels, task.y, plan.height, start, count)
        for k in range(len(task.parameters)):
            blocks.load(table[PARAMETERS + k], task.parameters[k], start, count)
        address, stride, runs = blocks.first_runs(X, start + count, plan.ahead)
        call(task.loss, (table.ctypes.data, table.shape[1], count, classes, address, stride, runs))

        if len(task.weights):
            blocks.weigh(table[VALUE], slopes, task.weights[start:], task.total, count)
        cost += blocks.total_of(table[VALUE], count)
        if G.size:
            blocks.add_gradient(G, bias, slopes, X, start, count, rows, order, plan.ahead)
        if H.size:
            blocks.add_gram(H[bias:, bias:], slopes[0], X, start, count, rows)
    blocks.complete_gram(H, G[0], bias)
    return cost
