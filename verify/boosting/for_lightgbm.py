"""Objectives for LightGBM."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from verify.boosting.objective import Objective
from verify.boosting.scalar import Array
from verify.errors import InputError

# LightGBM's own Poisson has no cap. This one acts only on a leaf some 20 times above its forecast.
LONGEST_STEP = 10.0


class LightGBMObjective(Objective):
    def train(
        self,
        params: Mapping[str, Any],
        train_set: Any,
        num_boost_round: int = 100,
        valid_sets: Sequence[Any] = (),
        **options: Any,
    ) -> Any:
        """`lightgbm.train`, with this objective, its metric and its starting score."""
        import lightgbm

        if "objective" in params:
            raise InputError("This loss is the objective. Take 'objective' out of the parameters.")
        objective, start = self._begin(params, _labels(train_set), train_set.weight)
        params = self._defaults(start) | dict(params) | {"objective": objective}
        options = {"feval": objective.metric, "valid_sets": list(valid_sets) or None} | options
        if train_set.init_score is not None or options.get("init_model") is not None:
            return lightgbm.train(params, train_set, num_boost_round, **options)
        _require_plain_leaves(params)
        with _starting_at(start, [train_set, *valid_sets]):
            booster = lightgbm.train(params, train_set, num_boost_round, **options)
        _add_to_first_trees(booster, start)
        return booster

    def fit(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Any:
        """Fit a copy of an `LGBMRegressor` or `LGBMClassifier`, or of their Dask versions."""
        from sklearn.base import clone

        given = estimator.get_params()
        objective, start = self._begin(given, y, sample_weight)
        # A custom objective crashes LightGBM if a small table has all its features filtered out.
        defaults = self._defaults(start) | {"feature_pre_filter": False}
        params = {name: value for name, value in defaults.items() if name not in given}
        model = clone(estimator).set_params(**params, objective=objective.derivatives)
        options = {
            "sample_weight": sample_weight,
            "eval_metric": objective._estimator_metric,
        } | options
        if options.get("init_score") is not None or options.get("init_model") is not None:
            return model.fit(X, y, **options)
        _require_plain_leaves(given)
        held_out = options.get("eval_y", tuple(pair[1] for pair in options.get("eval_set") or ()))
        held_out = held_out if isinstance(held_out, tuple) else (held_out,)
        options["eval_init_score"] = [_constant(start, labels) for labels in held_out] or None
        model.fit(X, y, init_score=_constant(start, y), **options)
        _add_to_first_trees(model.booster_, start)
        return model

    def metric(self, scores: ArrayLike, data: Any) -> tuple[str, float, bool]:
        """The native `feval`."""
        return self._estimator_metric(data.get_label(), scores, data.get_weight())

    def scores(self, model: Any, X: Any, **options: Any) -> Array:
        return np.asarray(model.predict(X, raw_score=True, **options), dtype=float)

    def _estimator_metric(
        self, y: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[str, float, bool]:
        return "cost", self.cost(y, scores, sample_weight), False

    def _multiclass_factor(self, classes: int) -> float:
        return classes / (classes - 1)

    def _defaults(self, start: Array) -> dict[str, Any]:
        cap = {"max_delta_step": LONGEST_STEP} if self._is_damped else {}
        return {"num_class": len(start), "metric": "None"} | cap


def _labels(dataset: Any) -> Any:
    """Constructing fixes a dataset's binning, so it waits unless the labels are in a file."""
    return dataset.construct().get_label() if dataset.label is None else dataset.label


def _constant(start: Array, y: Any) -> Any:
    """`start` for each label, as a Dask array if `y` is one."""
    scores = np.zeros_like(y, dtype=float)[:, None] + start
    return scores if len(start) > 1 else scores[:, 0]


@contextmanager
def _starting_at(start: Array, datasets: Sequence[Any]) -> Iterator[None]:
    """Lend the caller's datasets an `init_score`, and take it back."""
    borrowers = [dataset for dataset in datasets if dataset.init_score is None]
    try:
        for dataset in borrowers:
            dataset.set_init_score(_constant(start, _labels(dataset)))
        yield
    finally:
        for dataset in borrowers:
            dataset.set_init_score(None)
            if dataset._handle is not None:  # Once constructed, it keeps a copy of its own.
                dataset.set_field("init_score", None)


def _require_plain_leaves(params: Mapping[str, Any]) -> None:
    if params.get("linear_tree") or params.get("linear_trees"):
        raise InputError(
            "The starting score cannot be stored in linear trees. Pass an init_score of your own, "
            "such as zeros, or leave out linear_tree."
        )


def _add_to_first_trees(booster: Any, start: Array) -> None:
    """A saved model forgets `init_score`, so it goes where the built-in objectives keep theirs."""
    first_round = booster.dump_model(num_iteration=1)["tree_info"]
    for tree, score in enumerate(start):
        for leaf in range(first_round[tree]["num_leaves"]):
            booster.set_leaf_output(tree, leaf, booster.get_leaf_output(tree, leaf) + score)
