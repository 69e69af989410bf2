"""Products of a block of sparse rows with a vector.

A block is (entries, columns, ends), where `ends` begins at the block's first row. Indices are
made unsigned, or Numba would test each for counting from the end.
"""

from typing import Any

import numpy as np
from numba import njit

from verify.core.compiled.llvm.native import lean, prefetch
from verify.core.compiled.llvm.vectors import LINE

# Rows at least this long count as equally long.
LONG = 63


@lean
def sort_rows(order: Any, ends: Any) -> None:
    """By length, so that the processor foresees where each ends. `order` has LONG + 2 to spare."""
    count = len(ends) - 1
    places = order[count:]
    for length in range(LONG + 2):
        places[length] = 0
    for i in range(count):
        places[min(ends[i + 1] - ends[i], LONG) + 1] += 1
    for length in range(LONG):
        places[length + 1] += places[length]
    for i in range(count):
        length = min(ends[i + 1] - ends[i], LONG)
        order[places[length]] = i
        places[length] += 1


# Not regrouped into vectors: to gather one is slower than to read its entries singly.
@njit(no_cpython_wrapper=True, _nrt=False, fastmath=False)
def add_scores(scores: Any, w: Any, block: Any, order: Any) -> None:
    """Meanwhile the next block is fetched, since it will not be read in order."""
    entries, columns, ends = block
    count, ahead = len(ends) - 1, np.int64(ends[-1])
    lines = (ends[-1] - ends[0]) // (LINE * count) + 1
    for i in order[:count]:
        for _ in range(lines):
            prefetch(entries, ahead)
            prefetch(columns, ahead)
            ahead += LINE
        score = 0.0
        for n in range(np.uintp(ends[i]), np.uintp(ends[i + 1])):
            score += entries[n] * w[np.uintp(columns[n])]
        scores[i] += score


@lean
def add_rows(gradient: Any, slopes: Any, block: Any, order: Any) -> None:
    entries, columns, ends = block
    for i in order[: len(ends) - 1]:
        slope = slopes[i]
        for n in range(np.uintp(ends[i]), np.uintp(ends[i + 1])):
            gradient[np.uintp(columns[n])] += slope * entries[n]
