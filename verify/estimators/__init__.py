"""Estimators for scikit-learn, under any loss from the catalogue or a formula."""

from verify.errors import require_extra

require_extra("sklearn", "sklearn")

from verify.estimators.linear import LossClassifier, LossRegressor  # noqa: E402

__all__ = ["LossClassifier", "LossRegressor"]
