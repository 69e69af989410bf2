"""Build a loss's functions, or fetch them where they are ready made."""

from functools import lru_cache
from typing import Any

import derive
from derive.analysis import MULTICLASS, Loss
from derive.codegen.module import Code
from verify import losses
from verify.core import Costs, Functions


def functions(loss: Any) -> Any:
    """Accurate NumPy functions for a loss, or for a name in the catalogue.

    The code is tested against the formula in ball arithmetic before it is handed over. Points at
    which no fast form holds take a slow exact path, and `.declared.slow` says where they are.
    """
    if isinstance(loss, Costs):
        return loss
    if isinstance(loss, str) and loss in losses.NAMES:
        return getattr(losses, loss)
    if not hasattr(loss, "convexity"):
        return functions(derive.loss(loss))
    return losses.multinomial if loss.name == MULTICLASS else _built(loss)


@lru_cache(maxsize=128)
def _built(loss: Loss) -> Functions:
    return Functions.from_source(Code(loss).source())
