"""How a sweep cuts up its rows: a chunk is one thread's task, and a block of it stays in cache.

The sizes depend on the data alone, so the number of threads never changes a result.
"""

from functools import lru_cache
from math import isqrt, prod
from typing import NamedTuple

from verify.core.compiled.lowering import LANES
from verify.core.problem import Job

# Work is counted in entries of X, and the loss of a row costs as much as this many.
POINTWISE_WORK = 12
# Less than this is done sooner than it is handed to another thread.
CHUNK_WORK, MOST_CHUNKS = 1 << 15, 64
SHORTEST_BLOCK, LONGEST_BLOCK, LONGEST_SPARSE_BLOCK, BLOCK_ENTRIES = 64, 768, 256, 1 << 16
# Data this large comes from main memory. On less, to ask for rows ahead only gets in the way.
UNCACHED_WORK = 1 << 22


class Plan(NamedTuple):
    """The result has `lines` × `width` entries. `height` and the last three count rows."""

    height: int
    classes: int
    lines: int
    width: int
    chunks: int
    chunk: int
    block: int
    ahead: int


@lru_cache
def plan_for(job: Job, shape: tuple[int, ...], height: int, entries: int) -> Plan:
    """For weights of this shape, and X with this many rows and stored entries."""
    width, classes, lines = shape[0], prod(shape[1:]), lines_for(job, shape)
    cached, dense = work(height, entries, 1) < UNCACHED_WORK, entries >= height * (width - 1)
    # The next block needs room in the cache too, if it is fetched ahead.
    fitting = BLOCK_ENTRIES // (1 if cached else 3) // (entries // height + 8 * classes)
    longest = LONGEST_BLOCK if dense else LONGEST_SPARSE_BLOCK
    block = _whole_vectors(min(height, max(fitting, SHORTEST_BLOCK), longest))
    # A power of two shares out evenly, and the chunks' results must be small beside X.
    room = max(entries // (32 * lines * width), 2)
    wanted = min(isqrt(2 * work(height, entries, lines) // CHUNK_WORK), room, MOST_CHUNKS)
    chunk = _whole_vectors(-(-height >> max(wanted.bit_length() - 1, 0)))
    ahead = 0 if cached else block
    return Plan(height, classes, lines, width, -(-height // chunk), chunk, block, ahead)


def lines_for(job: Job, shape: tuple[int, ...]) -> int:
    """One for each class. A Hessian comes below that line, which gives it its border."""
    return 1 + shape[0] if job == "hessian" else prod(shape[1:])


def work(height: int, entries: int, lines: int) -> int:
    """A few lines of results cost no more than reading X does."""
    return (entries + POINTWISE_WORK * height) * (1 + lines // 8)


def _whole_vectors(rows: int) -> int:
    return -(-rows // LANES) * LANES
