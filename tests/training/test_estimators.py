"""The scikit-learn classifier and regressor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from verify import InputError
from verify.estimators import LossClassifier, LossRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:.*as the bias grows")  # One check gives a class no weight.
@pytest.mark.parametrize(
    "estimator",
    [
        LossClassifier(),
        LossClassifier("exp(-y*z)", labels="-1,1"),
        LossRegressor(),
        LossRegressor("poisson", l2=1e-3),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_the_default_is_logistic_regression(load):
    X, y = load(return_X_y=True)
    names = np.array(["a", "b", "c"])[y]
    ours = LossClassifier(l2=1 / len(y)).fit(X, names)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, names)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert (ours.predict(X) == theirs.predict(X)).all()


@pytest.mark.parametrize(
    ("loss", "meaning"),
    [("exponential", lambda z: expit(2 * z)), ("probit", ndtr), ("multinomial", expit)],
)
def test_probabilities_follow_the_meaning_of_the_score(loss, meaning):
    X, y = load_iris(return_X_y=True)
    model = LossClassifier(loss).fit(X, y == 1)
    assert_allclose(model.predict_proba(X)[:, 1], meaning(model.decision_function(X)))


def test_scores_that_mean_no_probability_give_none():
    model = LossClassifier("hinge").fit(*load_iris(return_X_y=True))
    assert model.score(*load_iris(return_X_y=True)) > 0.9
    assert not hasattr(model, "predict_proba")


def test_the_regressor_predicts_labels_not_scores():
    X, y = load_diabetes(return_X_y=True)
    theirs = PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(LossRegressor("poisson", l2=0.1).fit(X, y).predict(X), theirs.predict(X))


def test_a_grid_search_over_losses_in_a_pipeline():
    grid = [
        {"lossclassifier__loss": ["softmax", "squared"], "lossclassifier__l2": [0.01, 100]},
        {"lossclassifier__loss": ["focal"], "lossclassifier__params": [{"gamma": 1}]},
    ]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LossClassifier()), grid, cv=3, error_score="raise"
    )
    search.fit(*load_breast_cancer(return_X_y=True))
    assert search.best_params_["lossclassifier__l2"] == 0.01
    assert search.best_score_ > 0.97


def test_a_fit_with_no_minimum_warns_and_names_the_column():
    X, y = load_iris(return_X_y=True, as_frame=True)
    with pytest.warns(ConvergenceWarning, match="no minimum.*petal"):
        LossClassifier(l2=0).fit(X, y == 0)


def test_a_class_with_no_weight_leaves_no_minimum():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="as the bias grows"):
        model = LossClassifier().fit(X, y == 1, sample_weight=y == 1)
    assert model.predict(X).all()


def test_the_decision_is_positive_for_the_second_class():
    X, y = load_iris(return_X_y=True)
    model = LossClassifier("(z - y)^2", labels="0,1").fit(X, y == 0)
    assert ((model.decision_function(X) > 0) == (y == 0)).all()


@pytest.mark.parametrize("model", [LossClassifier("gamma"), LossRegressor("multinomial")], ids=repr)
def test_the_wrong_kind_of_loss_names_the_other_estimator(model):
    with pytest.raises(InputError, match=r"se Loss(Regressor|Classifier)"):
        model.fit(*load_iris(return_X_y=True))
