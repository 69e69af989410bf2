"""Hand numbered tasks to other threads within compiled code, through a board in shared memory.

Waking a Python thread takes longer than a mid-sized sweep does, so a helper that has finished
watches the board a little longer. Numba's `prange` would do as much, but of the thread pools
that come with it one aborts after a fork, and the other when two threads call at once.
"""

from typing import Any

from verify.core.compiled.llvm.native import add, address_of, call, lean, read, swap

# The board's entries. After them comes one for each seat, which is 1 while its helper watches.
YIELD, TAKEN, FUNCTION, ARGUMENT, SEATS, UNCLAIMED, LAST, UNFINISHED, WATCHING = range(9)
# Looks at the board between offers of the core to other threads: some tens of microseconds.
LOOKS = 1 << 16
# Offers after which an idle helper goes back to sleep.
PATIENCE = 8


@lean
def share(board: Any, seats: int, function: int, argument: Any, tasks: int) -> None:
    """Call `function(&argument, task)` for each task, on up to `seats` threads with this one.

    The caller works from the first task and the helpers from the last, so that from call to call
    each core finds its rows in its own cache. It never waits for a helper to begin, and works
    alone while another caller has the board.
    """
    address, task = address_of(argument), 0
    if seats == 1 or not swap(board, TAKEN, 0, 1):
        for task in range(tasks):
            call(function, (address, task))
        return
    board[FUNCTION], board[ARGUMENT], board[SEATS] = function, address, seats
    board[LAST] = board[UNFINISHED] = tasks
    add(board, UNCLAIMED, tasks)
    while claim(board):
        call(function, (address, task))
        task += 1
    add(board, UNFINISHED, -task)
    looks = 0
    while read(board, UNFINISHED):
        looks = wait(board, looks)
    add(board, TAKEN, -1)


def watch(board: Any, seat: int) -> None:
    """A helper's life between two sleeps."""
    looks = 0
    while looks < PATIENCE * LOOKS:
        if seat < read(board, SEATS) and claim(board):
            # The caller cannot leave before this task is done, so the board stands still.
            call(board[FUNCTION], (board[ARGUMENT], add(board, LAST, -1)))
            add(board, UNFINISHED, -1)
            looks = 0
        looks = wait(board, looks)
    board[WATCHING + seat] = 0


@lean
def claim(board: Any) -> bool:
    left = read(board, UNCLAIMED)
    while left > 0 and not swap(board, UNCLAIMED, left, left - 1):
        left = read(board, UNCLAIMED)
    return left > 0


@lean
def wait(board: Any, looks: int) -> int:
    if looks % LOOKS == LOOKS - 1:
        call(board[YIELD], ())
    return looks + 1
