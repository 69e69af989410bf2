"""Share a fixed list of tasks between threads, so that their number never changes a result."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_all(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """The results in order. The caller works too, and never waits for a helper to begin."""
    if len(tasks) == 1:
        return [work(tasks[0])]
    results: list[Any] = [None] * len(tasks)
    queue = iter(range(len(tasks)))

    def drain() -> None:
        for number in queue:
            results[number] = work(tasks[number])

    helpers: list[Future[None]] = []
    with suppress(RuntimeError):  # No thread may start once the interpreter is shutting down.
        for _ in range(min(len(tasks), allowed_threads()) - 1):
            helpers.append(_pool(os.getpid()).submit(drain))
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


def allowed_threads() -> int:
    """The tightest of the user's limits.

    The limit on BLAS is the one that threadpoolctl and joblib set.
    """
    limit = numba.config.NUMBA_NUM_THREADS
    with suppress(ValueError):  # Raised until Numba starts its own threads, as setting them does.
        numba.threading_layer()
        limit = numba.get_num_threads()
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        limit = min(limit, int(asked))
    return min([limit, *(library.num_threads for library in _blas_libraries())])


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="lossproof")
