"""A formula evaluated in floats just as it is written, with nothing done to make it stable."""

from collections.abc import Callable
from operator import attrgetter
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sympy import Expr, Rational, lambdify

from derive.formula.language import ROWS, unfold, y, z

Array = NDArray[np.float64]


def lambdified(formula: Expr) -> Callable[[Array, Array | float], Array]:
    """`formula` as a function of scores and labels."""
    # NumPy takes an integer past 64 bits for an object, and cannot compute with it.
    long = {n: n.evalf(17) for n in formula.atoms(Rational) if max(abs(n.p), n.q) >= 2**63}
    function = lambdify(
        (z, y), unfold(formula).xreplace(long), [_numpy_functions(), "scipy", "numpy"]
    )

    @np.errstate(all="ignore")  # a piece that is not selected may have no value
    def evaluate(scores: Array, labels: Array | float) -> Array:
        return function(scores, np.asarray(labels)) + np.zeros_like(scores)

    return evaluate


def _numpy_functions() -> dict[str, Callable[..., Array]]:
    modules = SimpleNamespace(np=np, special=special)
    known = {head.__name__: attrgetter(row.numpy)(modules) for head, row in ROWS.items()}
    return known | {"branch": lambda s, a, b, c: np.where(s < 0, a, np.where(s > 0, c, b))}
