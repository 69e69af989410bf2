"""scikit-learn estimators that boost with any loss, and predict in the labels' own terms."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

import verify
from verify.boosting.building import lightgbm_objective, xgboost_objective
from verify.boosting.for_lightgbm import LightGBMObjective
from verify.boosting.for_xgboost import XGBoostObjective
from verify.core import Array, Multinomial
from verify.errors import InputError, require_extra
from verify.estimators.base import Classifier, Estimator, Regressor
from verify.losses import is_logistic

require_extra("sklearn", "sklearn")

from sklearn.base import MetaEstimatorMixin, clone  # noqa: E402
from sklearn.preprocessing import LabelEncoder  # noqa: E402
from sklearn.utils import Tags, assert_all_finite  # noqa: E402
from sklearn.utils.metaestimators import available_if  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

OBJECTIVES: dict[str, Callable[..., XGBoostObjective | LightGBMObjective]] = {
    "xgboost": xgboost_objective,
    "lightgbm": lightgbm_objective,
}


class _Boosted(MetaEstimatorMixin, Estimator):
    """`estimator` holds the library's settings, and `params` the objective's keyword arguments."""

    estimator_: Any
    objective_: XGBoostObjective | LightGBMObjective

    def __init__(self, estimator: Any, loss: Any, params: Mapping[str, Any] | None = None) -> None:
        self.estimator, self.loss, self.params = estimator, loss, params

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _build_functions(self) -> Any:
        return verify.functions(self.loss)

    def _build_objective(self) -> None:
        """Set `objective_`, and give `functions_` the values of its parameters."""
        packages = (kind.__module__.partition(".")[0] for kind in type(self.estimator).__mro__)
        library = next((package for package in packages if package in OBJECTIVES), None)
        if library is None:
            raise InputError(f"{self.estimator!r} is not an estimator of XGBoost or LightGBM.")
        self.objective_ = OBJECTIVES[library](self.functions_, **self.params or {})
        self.functions_ = self.objective_.loss.functions

    def _validated(self, X: Any, *, reset: bool) -> Any:
        """Only an array is converted: the library reads a table's categories for itself."""
        is_array = isinstance(X, np.ndarray | list)
        return validate_data(
            self, X, reset=reset, skip_check_array=not is_array, dtype=None, ensure_all_finite=False
        )

    def _scores(self, X: Any, **options: Any) -> Array:
        check_is_fitted(self, "estimator_")
        return self.objective_.scores(self.estimator_, self._validated(X, reset=False), **options)


class BoostedRegressor(Regressor, _Boosted):
    """Boosted trees whose prediction is the label that suits the score best."""

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **options: Any
    ) -> Self:
        """`options` go to the estimator's own `fit`."""
        X, y = self._validated(X, reset=True), column_or_1d(y, warn=True)
        self.functions_ = self._build_functions()
        self._build_objective()
        if self.objective_.loss.is_classifier:
            raise InputError("This is a loss for classes. Use BoostedClassifier.")
        self.estimator_ = self.objective_.fit(self.estimator, X, y, sample_weight, **options)
        return self

    def predict(self, X: Any, **options: Any) -> Array:
        scores = self._scores(X, **options)
        return self.objective_.loss.predict(scores)


class BoostedClassifier(Classifier, _Boosted):
    """Boosted trees for classes of any type. Only the logistic loss takes more than two."""

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **options: Any
    ) -> Self:
        """`options` go to the estimator's own `fit`."""
        X, y = self._validated(X, reset=True), column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        indices = self._learn_classes(y)
        count = len(self.classes_)
        if count == 2 and isinstance(self.functions_, Multinomial):
            self.functions_ = verify.functions("softmax")  # The libraries keep one score for two.
        self._build_objective()
        if not self.objective_.loss.is_classifier:
            raise InputError("This is not a loss for classes. Use BoostedRegressor.")
        if count > 2 and not is_logistic(self.functions_):
            raise InputError(
                f"Only binary classification is supported. For these {count} classes, "
                f"use multinomial in place of {self.functions_.name}."
            )
        encoder = LabelEncoder().fit(self.classes_)
        estimator = _with_encoded_class_weights(self.estimator, encoder)
        options = _with_encoded_held_out(options, encoder)
        self.estimator_ = self.objective_.fit(estimator, X, indices, sample_weight, **options)
        return self

    def decision_function(self, X: Any, **options: Any) -> Array:
        return self._decision(self._scores(X, **options))

    def predict(self, X: Any, **options: Any) -> NDArray[Any]:
        """A tie goes to the first class, as in the libraries' own classifiers."""
        z = self.decision_function(X, **options)
        return self.classes_[z.argmax(axis=1) if z.ndim == 2 else (z > 0).astype(int)]

    @available_if(Classifier._has_probabilities)
    def predict_proba(self, X: Any, **options: Any) -> Array:
        scores = self._scores(X, **options)
        return self.objective_.loss.probabilities(scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = is_logistic(self._functions())
        return tags


def _with_encoded_class_weights(estimator: Any, encoder: LabelEncoder) -> Any:
    weights = getattr(estimator, "class_weight", None)
    if not isinstance(weights, Mapping):
        return estimator
    by_index = zip(encoder.transform(list(weights)), weights.values(), strict=True)
    return clone(estimator).set_params(class_weight=dict(by_index))


def _with_encoded_held_out(options: dict[str, Any], encoder: LabelEncoder) -> dict[str, Any]:
    """Held-out labels come in `eval_set`, or in LightGBM's `eval_y`, alone or as a tuple."""
    if pairs := options.get("eval_set"):
        options = options | {"eval_set": [(X, encoder.transform(y)) for X, y in pairs]}
    held_out = options.get("eval_y")
    if isinstance(held_out, tuple):
        return options | {"eval_y": tuple(map(encoder.transform, held_out))}
    return options if held_out is None else options | {"eval_y": encoder.transform(held_out)}
