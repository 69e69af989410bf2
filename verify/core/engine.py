"""When a loss runs compiled, and when on NumPy."""

from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Literal, get_args

from verify.core.arrays import Matrix
from verify.core.facts import Facts
from verify.errors import InputError, require_extra

if TYPE_CHECKING:
    from verify.core.compiled.kernels import Kernels

Choice = Literal["auto", "numpy", "numba"]

# Entries of X from which the compiled path is always used.
LARGE = 1 << 18
# Smaller data must first have cost about as long as loading Numba takes, call after call.
# That is counted in entries and not timed, so a program switches at the same call in every run.
PATIENCE = 1 << 26
CALL_OVERHEAD = 1 << 14


class Engine:
    """Shared by a loss and all its rebindings, so that it is compiled once."""

    def __init__(self, module: ModuleType, facts: Facts, choice: Choice) -> None:
        if choice not in get_args(Choice):
            raise InputError(f"There is no engine {choice!r}. Choose from {get_args(Choice)}.")
        if choice == "numba":
            require_extra("numba", "fast")
        self.module, self.facts, self.choice = module, facts, choice
        self.loaded = False
        self._streak = (0, 0)

    def suits(self, X: Matrix) -> bool:
        """Whether data is worth compiling for. The answer never depends on earlier calls."""
        return X.size >= LARGE if self.choice == "auto" else self.choice == "numba"

    def suits_by_now(self, X: Matrix) -> bool:
        """As `suits`, or the wait is already over, or this data keeps coming back."""
        size, calls = self._streak
        self._streak = size, calls = X.size, calls + 1 if size == X.size else 1
        patient = self.choice == "auto" and calls * (size + CALL_OVERHEAD) >= PATIENCE
        return self.loaded or patient or self.suits(X)

    @cached_property
    def kernels(self) -> "Kernels | None":
        from concurrent.futures import ThreadPoolExecutor

        try:
            # On a thread that Ctrl-C does not reach: half imported, Numba never works again.
            with ThreadPoolExecutor(1) as aside:
                kernels = aside.submit(self._import_kernels).result()
        except (ImportError, RuntimeError):  # The second, once the interpreter is shutting down.
            return None
        self.loaded = kernels is not None
        return kernels

    def _import_kernels(self) -> "Kernels | None":
        from numba import config

        from verify.core.compiled.kernels import Kernels

        return None if config.DISABLE_JIT else Kernels(self.module, self.facts)
