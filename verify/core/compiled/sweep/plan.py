"""How a sweep cuts up its rows: a chunk is one thread's task, and a block of it stays in cache.

The sizes depend on the data alone, so the number of threads never changes a result.
"""

from functools import lru_cache
from math import ceil, isqrt, prod
from typing import NamedTuple

from verify.core.compiled.pointwise.lowering import LANES
from verify.core.problem import Job

# Work is counted in entries of X, and the loss of a row costs as much as this many.
POINTWISE_WORK = 12
# Less than this is done sooner than it is handed to another thread.
CHUNK_WORK, MOST_CHUNKS = 1 << 15, 64
# A block has about this many entries, within these numbers of rows.
BLOCK_ENTRIES = 1 << 16
SHORTEST_BLOCK, LONGEST_BLOCK, LONGEST_SPARSE_BLOCK = 64, 768, 256
# Data this large comes from main memory. On less, to ask for rows ahead only gets in the way.
UNCACHED_WORK = 1 << 22


class Plan(NamedTuple):
    height: int
    classes: int
    lines: int  # Of the result, each `width` long.
    width: int
    chunks: int
    chunk: int  # Rows in a chunk.
    block: int  # Rows in a block.
    ahead: int  # Rows to fetch before they are needed.


@lru_cache
def plan_for(job: Job, shape: tuple[int, ...], height: int, entries: int) -> Plan:
    """For weights of this shape, and X with this many rows and stored entries."""
    width, classes, lines = shape[0], prod(shape[1:]), lines_for(job, shape)
    is_cached, is_dense = work(height, entries, 1) < UNCACHED_WORK, entries >= height * (width - 1)
    # Rows that are fetched ahead need room in the cache too.
    room = BLOCK_ENTRIES if is_cached else BLOCK_ENTRIES // 3
    fitting = max(room // (entries // height + 8 * classes), SHORTEST_BLOCK)
    longest = LONGEST_BLOCK if is_dense else LONGEST_SPARSE_BLOCK
    block = _whole_vectors(min(fitting, longest, height))
    chunk = _whole_vectors(height / _count_chunks(height, entries, lines, width))
    ahead = 0 if is_cached else block
    return Plan(height, classes, lines, width, ceil(height / chunk), chunk, block, ahead)


def lines_for(job: Job, shape: tuple[int, ...]) -> int:
    """One for each class. A Hessian comes below that line, which gives it its border."""
    return 1 + shape[0] if job == "hessian" else prod(shape[1:])


def work(height: int, entries: int, lines: int) -> int:
    """A few lines of results cost no more than reading X does."""
    return (entries + POINTWISE_WORK * height) * (1 + lines // 8)


def _count_chunks(height: int, entries: int, lines: int, width: int) -> int:
    """A power of two, to share out evenly, and so few that their results are small beside X."""
    affordable = max(entries // (32 * lines * width), 2)
    wanted = min(isqrt(2 * work(height, entries, lines) // CHUNK_WORK), affordable, MOST_CHUNKS)
    return 1 << max(wanted.bit_length() - 1, 0)


def _whole_vectors(rows: float) -> int:
    return ceil(rows / LANES) * LANES
