"""Objectives for XGBoost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from verify.boosting.objective import POISSON_STEP, Objective
from verify.boosting.scalar import Array
from verify.errors import InputError


class XGBoostObjective(Objective):
    def train(self, params: Mapping[str, Any], dtrain: Any, *args: Any, **options: Any) -> Any:
        """`xgboost.train`, with this objective, its metric and its starting score."""
        import xgboost

        if "objective" in params:
            raise InputError("This loss is the objective. Take 'objective' out of the parameters.")
        objective, start = self._begin(params, dtrain.get_label(), dtrain.get_weight())
        defaults = self._defaults(start)
        if options.get("xgb_model") is not None:
            del defaults["base_score"]  # The model to be continued has its own.
        options = {"custom_metric": objective.metric} | options
        return xgboost.train(defaults | dict(params), dtrain, *args, obj=objective, **options)

    def fit(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Any:
        """Fit a copy of an `XGBRegressor` or `XGBClassifier`, or of their Dask versions."""
        from sklearn.base import clone, is_classifier

        given = {name: value for name, value in estimator.get_params().items() if value is not None}
        objective, start = self._begin(given, y, sample_weight)
        defaults = self._defaults(start) | {"eval_metric": objective.cost}
        if is_classifier(estimator) and len(start) == 2:
            raise InputError("XGBClassifier keeps one score for two classes. Use softmax.")
        if is_classifier(estimator) and len(start) == 1:
            # It forces binary:logistic, under which base_score is a probability.
            defaults["base_score"] = 1 / (1 + np.exp(-start[0]))
        if options.get("xgb_model") is not None:
            del defaults["base_score"]
        params = {name: value for name, value in defaults.items() if name not in given}
        model = clone(estimator).set_params(**params | {"objective": objective.derivatives})
        return model.fit(X, y, sample_weight=sample_weight, **options)

    def metric(self, scores: ArrayLike, data: Any) -> tuple[str, float]:
        """The native `custom_metric`."""
        return "cost", self.cost(data.get_label(), scores, data.get_weight())

    def scores(self, model: Any, X: Any, **options: Any) -> Array:
        import xgboost

        if isinstance(model, xgboost.Booster):
            if not isinstance(X, xgboost.DMatrix):
                X = xgboost.DMatrix(X, enable_categorical=True)
            # An estimator stops at the best round by itself, and a booster does not.
            if (best := model.attr("best_iteration")) is not None:
                options = {"iteration_range": (0, int(best) + 1)} | options
        return np.asarray(model.predict(X, output_margin=True, **options), dtype=float)

    def _multiclass_factor(self, classes: int) -> float:
        return 2.0

    def _defaults(self, start: Array) -> dict[str, Any]:
        defaults: dict[str, Any] = {"base_score": start[0], "disable_default_eval_metric": True}
        if len(start) > 1:
            defaults |= {"num_class": len(start), "base_score": (start - start.mean()).tolist()}
        if self._is_damped:
            defaults["max_delta_step"] = POISSON_STEP
        return defaults
