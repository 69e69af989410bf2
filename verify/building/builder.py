"""Build a loss's functions, or fetch them where they are ready made."""

from functools import lru_cache
from typing import Literal, overload

from sympy import Expr

import derive
from derive.analysis import Loss
from derive.codegen.writing.code import Code
from derive.codegen.writing.for_verify import module_source
from derive.costs.multinomial import MultinomialLoss
from verify import losses
from verify.core import Costs, Functions, Multinomial
from verify.losses.generated import NAMES


@overload
def functions(  # type: ignore[overload-overlap]
    loss: MultinomialLoss | Multinomial | Literal["multinomial"],
) -> Multinomial: ...
@overload
def functions(loss: Loss | Functions | str) -> Functions: ...
@overload
def functions(loss: Costs | Expr) -> Functions | Multinomial: ...
def functions(loss: Loss | MultinomialLoss | Costs | str | Expr) -> Costs:
    """Accurate NumPy functions for a loss, or for a name in the catalogue.

    The code is tested against the formula in ball arithmetic before it is handed over. Points at
    which no fast form holds take a slow exact path, and `.declared.slow` says where they are.
    """
    if isinstance(loss, Costs):
        return loss
    if isinstance(loss, str) and loss in NAMES:
        return getattr(losses, loss)
    if not isinstance(loss, Loss | MultinomialLoss):
        return functions(derive.loss(loss))
    return _built(loss) if isinstance(loss, Loss) else functions(loss.name)


@lru_cache(maxsize=128)
def _built(loss: Loss) -> Functions:
    return Functions.from_source(module_source(Code(loss)))
