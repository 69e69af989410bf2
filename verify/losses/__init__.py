"""The catalogue, ready made: `from verify.losses import softmax`. It needs no SymPy.

`softmax` is the two-class Softmax cost, or logistic loss; K classes are `multinomial`.
"""

from functools import cache
from importlib import import_module
from typing import Any

from verify.core import Costs, Functions, Multinomial
from verify.losses.generated import NAMES

__all__ = [*NAMES]


def is_logistic(functions: Costs) -> bool:
    """These are one loss, under its names for two classes and for more."""
    return functions.name in ("softmax", "cross_entropy", "multinomial")


def __getattr__(name: str) -> Any:
    if name not in NAMES:
        raise AttributeError(f"The catalogue has no loss {name!r}. Run `lossproof list`.")
    return _loaded(name)


@cache
def _loaded(name: str) -> Functions | Multinomial:
    module = import_module(f"verify.losses.generated.{name}")
    return Multinomial(module) if name == "multinomial" else Functions(module)


def __dir__() -> list[str]:
    return __all__
