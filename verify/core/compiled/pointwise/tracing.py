"""Record what a NumPy function does, by running it on symbols in place of arrays."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# An operation and its operands: the numbers of earlier steps, or else a constant or an input.
Step: TypeAlias = tuple[Any, ...]

REDUCTIONS: dict[Any, str] = {np.sum: "sum", np.max: "max"}

# From operands' bounds to the result's. They let a function skip cases that cannot arise.
BOUNDS: dict[str, Callable[..., tuple[float, float]]] = {
    "absolute": lambda a: (0, inf),
    "negative": lambda a: (-a.high, -a.low),
    "multiply": lambda a, b: (-inf, 0 if a.high <= 0 <= b.low or b.high <= 0 <= a.low else inf),
    "exp": lambda a: (0, 1 if a.high <= 0 else inf),
}


class UntraceableError(Exception):
    """The function does something that a fixed list of vector operations cannot."""


class Tape:
    """Steps in the order they were taken, each once.

    An operation is one of the `primitives`, or is spelled out in them by one of the `expansions`.
    """

    def __init__(self, primitives: frozenset[str], expansions: Mapping[str, Callable[..., Any]]):
        self.primitives, self.expansions = primitives, expansions
        self.steps: dict[Step, int] = {}

    def input(self, slot: int) -> "Term":
        return self._record("input", slot)

    def term(self, operand: Any) -> "Term":
        if isinstance(operand, Term):
            return operand
        if np.ndim(operand):
            raise UntraceableError("a constant array")
        constant = self._record("constant", float(operand).hex())
        constant.low = constant.high = float(operand)
        return constant

    def apply(self, name: str, *operands: object) -> "Term":
        terms = [self.term(operand) for operand in operands]
        if name in self.expansions:
            result = self.term(self.expansions[name](*terms))
        elif name in self.primitives:
            result = self._record(name, *(term.number for term in terms))
        else:
            raise UntraceableError(name)
        if name in BOUNDS:
            result.low, result.high = BOUNDS[name](*terms)
        return result

    def _record(self, *step: Any) -> "Term":
        return Term(self, step, self.steps.setdefault(step, len(self.steps)))


class Term(NDArrayOperatorsMixin):
    """Stands for an array. NumPy hands every operation on it to the tape."""

    def __init__(self, tape: Tape, step: Step, number: int) -> None:
        self.tape, self.step, self.number = tape, step, number
        self.low, self.high = -inf, inf  # Each entry is between them, or is NaN.

    @property
    def constant(self) -> float | None:
        return float.fromhex(self.step[1]) if self.step[0] == "constant" else None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise UntraceableError(f"{ufunc.__name__}.{method} with {list(options)}")
        return self.tape.apply(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function in REDUCTIONS and options.get("axis") == -1:
            return self.tape.apply(REDUCTIONS[function], *operands)
        if function in REDUCTIONS or options:
            raise UntraceableError(f"{function.__name__} with {list(options)}")
        return self.tape.apply(function.__name__, *operands)

    def __getitem__(self, index: object) -> "Term":
        """Dropping the axis that a reduction kept changes no number."""
        return self if isinstance(index, tuple) and index == (..., 0) else self._refuse()

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise UntraceableError("it looks at the numbers themselves")

    __bool__ = __float__ = __len__ = __iter__ = __array__ = __setitem__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # NumPy probes for protocols, and expects this answer.
            raise AttributeError(name)
        raise UntraceableError(f"the array attribute {name}")
