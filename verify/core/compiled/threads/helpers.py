"""The helper threads: how many the user allows, and waking them."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from verify.core.compiled.llvm.caching import compile_once
from verify.core.compiled.threads.board import WATCHING, YIELD, watch

ALONE = np.empty(0, np.int64), 1


class Helpers:
    def __init__(self) -> None:
        most = numba.config.NUMBA_NUM_THREADS
        self.pool = ThreadPoolExecutor(most, thread_name_prefix="lossproof")
        self.board = np.zeros(WATCHING + most, np.int64)
        self.board[YIELD] = ctypes.cast(_yield_function(), ctypes.c_void_p).value
        compiler = partial(numba.njit, "void(int64[::1], int64)", nogil=True)
        self.watch = compile_once(compiler, watch)

    def wake(self, seats: int) -> None:
        for seat in range(1, seats):
            if not self.board[WATCHING + seat]:
                self.board[WATCHING + seat] = 1
                # No thread may start once the interpreter is shutting down.
                with suppress(RuntimeError):
                    self.pool.submit(self.watch, self.board, seat)


def muster(tasks: int) -> tuple[Any, int]:
    """The board and the number of seats for `share`, with the helpers on their way."""
    seats = 1 if tasks == 1 else min(tasks, allowed_threads())
    if seats == 1:
        return ALONE
    helpers = _helpers(os.getpid())
    helpers.wake(seats)
    return helpers.board, seats


def allowed_threads() -> int:
    """The tightest of the user's limits.

    The limit on BLAS is the one that threadpoolctl and joblib set.
    """
    limit = _limit_at_start()
    for library in _blas_libraries():
        limit = min(limit, library.get_num_threads())
    try:
        numba.threading_layer()
    except ValueError:  # Numba has not started its own threads, as setting their number would.
        return limit
    return min(limit, numba.get_num_threads())


@cache
def _limit_at_start() -> int:
    limit, asked = numba.config.NUMBA_NUM_THREADS, os.environ.get("OMP_NUM_THREADS", "")
    return min(limit, int(asked) or limit) if asked.isdecimal() else limit


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _helpers(process: int) -> Helpers:
    """For each process, since a forked child inherits none of its parent's threads."""
    return Helpers()


def _yield_function() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield
