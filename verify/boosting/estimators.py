"""scikit-learn estimators that boost with any loss, and predict in the labels' own terms."""

from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import NDArray

from verify.boosting.building import lightgbm_objective, xgboost_objective
from verify.boosting.scalar import Array
from verify.errors import InputError, require_extra

require_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone  # noqa: E402
from sklearn.preprocessing import LabelEncoder  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d  # noqa: E402

OBJECTIVES = {"xgboost": xgboost_objective, "lightgbm": lightgbm_objective}


class _Boosted(MetaEstimatorMixin, BaseEstimator):
    """`estimator` holds the library's settings, and `params` the objective's keyword arguments."""

    estimator_: Any
    objective_: Any

    def __init__(self, estimator: Any, loss: Any, params: Mapping[str, Any] | None = None) -> None:
        self.estimator, self.loss, self.params = estimator, loss, params

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _objective(self, loss: Any) -> Any:
        for ancestor in type(self.estimator).__mro__:
            if build := OBJECTIVES.get(ancestor.__module__.partition(".")[0]):
                return build(loss, **self.params or {})
        raise InputError(f"{self.estimator!r} is not an estimator of XGBoost or LightGBM.")

    def _scores(self, X: Any, **options: Any) -> Array:
        check_is_fitted(self)
        return self.objective_.scores(self.estimator_, X, **options)


class BoostedRegressor(RegressorMixin, _Boosted):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Self:
        """`options` go to the estimator's own `fit`."""
        objective = self._objective(self.loss)
        if objective.loss.is_classifier:
            raise InputError("This is a loss for classes. Use BoostedClassifier.")
        y = column_or_1d(y, warn=True)
        self.estimator_ = objective.fit(self.estimator, X, y, sample_weight, **options)
        self.objective_ = objective
        return self

    def predict(self, X: Any, **options: Any) -> Array:
        scores = self._scores(X, **options)
        return self.objective_.loss.predict(scores)


class BoostedClassifier(ClassifierMixin, _Boosted):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Self:
        """`options` go to the estimator's own `fit`. The classes may be any values."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        encoder = LabelEncoder().fit(y)
        # The two are one loss, under the names for two classes and for more.
        is_softmax = self.loss in ("softmax", "multinomial")
        softmax = "multinomial" if len(encoder.classes_) > 2 else "softmax"
        objective = self._objective(softmax if is_softmax else self.loss)
        if not objective.loss.is_classifier:
            raise InputError("This is not a loss for classes. Use BoostedRegressor.")
        if (count := len(encoder.classes_)) != 2 and (count < 2 or objective.hessian != "diagonal"):
            raise InputError(f"y has {count} class(es). Give two, or more with multinomial.")
        if options.get("eval_set"):
            options["eval_set"] = [(x, encoder.transform(t)) for x, t in options["eval_set"]]
        if (held_out := options.get("eval_y")) is not None:
            each = held_out if isinstance(held_out, tuple) else (held_out,)
            encoded = tuple(map(encoder.transform, each))
            options["eval_y"] = encoded if each is held_out else encoded[0]
        estimator = clone(self.estimator)
        if isinstance(weights := getattr(estimator, "class_weight", None), Mapping):
            by_index = zip(encoder.transform(list(weights)), weights.values(), strict=True)
            estimator.set_params(class_weight=dict(by_index))
        self.estimator_ = objective.fit(
            estimator, X, encoder.transform(y), sample_weight, **options
        )
        self.objective_, self.classes_ = objective, encoder.classes_
        return self

    def decision_function(self, X: Any, **options: Any) -> Array:
        return self._scores(X, **options)

    def predict(self, X: Any, **options: Any) -> NDArray[Any]:
        scores = self._scores(X, **options)
        return self.classes_[self.objective_.loss.predict(scores)]

    def predict_proba(self, X: Any, **options: Any) -> Array:
        scores = self._scores(X, **options)
        return self.objective_.loss.probabilities(scores)
