"""From a name, a derived loss or its functions to an objective."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import verify
from verify.boosting.for_lightgbm import LightGBMObjective
from verify.boosting.for_xgboost import XGBoostObjective
from verify.boosting.multiclass import MulticlassLoss
from verify.boosting.scalar import Hessian, ScalarLoss
from verify.core import Functions, Multinomial
from verify.core.parameters import require_values
from verify.errors import InputError, require_extra


def xgboost_objective(
    loss: Any,
    /,
    *,
    hessian: Hessian | None = None,
    hessian_scale: float | None = None,
    **parameters: ArrayLike,
) -> XGBoostObjective:
    """An XGBoost objective for `loss`, which is whatever `verify.functions` takes.

    By default the `hessian` is a safe one, chosen from what is proved of the loss, and
    `hessian_scale` follows the library's own objectives.
    """
    require_extra("xgboost", "xgboost")
    return XGBoostObjective(_boostable(loss, hessian, parameters), hessian_scale)


def lightgbm_objective(
    loss: Any,
    /,
    *,
    hessian: Hessian | None = None,
    hessian_scale: float | None = None,
    **parameters: ArrayLike,
) -> LightGBMObjective:
    """A LightGBM objective. The arguments are those of `xgboost_objective`."""
    require_extra("lightgbm", "lightgbm")
    return LightGBMObjective(_boostable(loss, hessian, parameters), hessian_scale)


def facts_for_boosting(functions: Functions) -> dict[str, Any]:
    """All that an objective must know of a loss, as plain values that an export can spell."""
    require_values(functions.parameters)
    facts = asdict(functions.facts)
    del facts["parameters"]
    return facts | {
        "response": functions.has_response,
        "threshold": functions.threshold if functions.classes else None,
        "varies_by_row": any(np.ndim(value) for value in functions.parameters.values()),
    }


def _boostable(
    loss: Any, hessian: Hessian | None, parameters: dict[str, ArrayLike]
) -> ScalarLoss | MulticlassLoss:
    functions = verify.functions(loss)(**parameters)
    if not isinstance(functions, Multinomial):
        return ScalarLoss(functions, facts_for_boosting(functions), hessian)
    if hessian is not None:
        raise InputError("multinomial always gives the diagonal of ℓ″. Use hessian_scale.")
    return MulticlassLoss(functions)
