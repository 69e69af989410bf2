"""The default method reaches the minimum, on data as it comes."""

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import derive
import verify
from derive.catalogue import CATALOGUE
from verify import losses, train
from verify.losses import cross_entropy, multinomial, softmax

x = np.arange(1.0, 9.0)[:, None]
y = np.array([0, 0, 1, 0, 1, 0, 1, 1])
BIAS, SLOPE = -2.67337962089, 0.594084360199


def regression(rows=200, columns=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, columns))
    return X, 1 + X @ random.standard_normal(columns) / np.sqrt(columns) + random.logistic(
        size=rows
    )


def test_timestamps_need_no_scaling():
    run = train(cross_entropy, 1_700_000_000 + 86_400 * x, y).require()
    assert_allclose(run.weights, [-11691.8332446, 6.87597639119e-6], rtol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("offset", "unit"), [(1.7e12, 1), (0, 1e200), (0, 1e-200), (2**40, 0.125)])
def test_weights_are_in_the_users_units(form, offset, unit):
    run = train(cross_entropy, form(offset + unit * x), y).require()
    assert_allclose(run.weights, [BIAS - SLOPE * offset / unit, SLOPE / unit], rtol=1e-9)


@pytest.mark.parametrize("l2", [0, 1e-12])
def test_raw_powers_fit_as_well_as_orthogonal_polynomials(l2):
    random = np.random.default_rng(1)
    t = random.uniform(1000, 3000, 500)
    labels = np.sign(np.sin(t / 300) + random.logistic(size=500))
    tame = train(softmax, np.polynomial.legendre.legvander(t / 1000 - 2, 8)[:, 1:], labels)
    raw = train(softmax, t[:, None] ** np.arange(1, 9), labels, l2=l2).require()
    assert raw.cost == pytest.approx(tame.cost, rel=1e-8)


@pytest.mark.parametrize("method", ["newton", "gradient"])
def test_sample_weights_enter_the_step(method):
    X, labels, weights = (
        [[-2], [-1], [1], [2], [1], [-1]],
        [0, 0, 1, 1, 0, 1],
        [1, 1, 500, 1, 500, 1],
    )
    options = {"sample_weight": weights, "bias": False, "l2": 1 / 1004, "method": method}
    run = train(cross_entropy, X, labels, **options).require()
    assert_allclose(run.weights, [0.00788958808233], rtol=1e-9)


@pytest.mark.parametrize(
    ("loss", "dataset", "family"),
    [
        ("probit", "spector", sm.families.Binomial(sm.families.links.Probit())),
        ("poisson", "cpunish", sm.families.Poisson()),
        ("poisson", "randhie", sm.families.Poisson()),
        ("gamma", "scotland", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_fits_agree_with_statsmodels(loss, dataset, family):
    data = getattr(sm.datasets, dataset).load_pandas()
    theirs = sm.GLM(data.endog, sm.add_constant(data.exog), family).fit(
        tol=1e-13, tol_criterion="params"
    )
    labels = 2 * data.endog - 1 if loss == "probit" else data.endog
    assert_allclose(train(loss, data.exog, labels).require().weights, theirs.params, rtol=1e-6)


def test_digits_agree_with_scikit_learn():
    X, labels = load_digits(return_X_y=True)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, labels)
    run = train(multinomial, X, labels, l2=1 / len(labels)).require()
    assert_allclose(multinomial.probabilities(run.weights, X), theirs.predict_proba(X), atol=1e-6)
    assert_allclose(run.weights.sum(axis=1), 0, atol=1e-10)
    assert "sums to 0" in run.explain()


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_named_loss_is_minimised_or_refused(name):
    f, (X, z) = getattr(losses, name), regression()
    labels = np.where(z > 0, *f.classes[::-1]) if f.classes else z
    labels = np.exp(z / 2) if not f.classes and f.facts.labels.low == 0 else labels
    if f.facts.kinks and f.facts.convexity != "proved":
        with pytest.raises(verify.InputError, match="Use a smooth loss: softmax"):
            train(f, X, labels)
        return
    run = train(f, X, labels, l2=0.01).require()
    nearby = run.weights + 1e-4 * np.random.default_rng(0).standard_normal((20, 5))
    assert min(f.cost(w, X, labels, l2=0.01) for w in nearby) > run.cost
    assert run.cost == pytest.approx(f.cost(run.weights, X, labels, l2=0.01), rel=1e-13)
    assert ("local" in run.message) == (f.facts.convexity != "proved")


def least_pinball_cost(X, labels, tau):
    rows = len(labels)
    design = np.column_stack([np.ones(rows), X, np.eye(rows), -np.eye(rows)])
    prices = np.repeat([0, tau, 1 - tau], [X.shape[1] + 1, rows, rows]) / rows
    bounds = [(None, None)] * (X.shape[1] + 1) + [(0, None)] * 2 * rows
    return linprog(prices, A_eq=design, b_eq=labels, bounds=bounds)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_a_quantile_is_the_solution_of_its_linear_program(unit):
    X, labels = regression(201)
    exact = least_pinball_cost(X, labels, 0.9)
    run = train(losses.pinball, X, unit * labels, tau=0.9).require()
    assert run.cost == pytest.approx(unit * exact.fun, rel=1e-11)
    assert_allclose(run.weights, unit * exact.x[:5], rtol=1e-8)


def test_the_hinge_gives_the_support_vector_machine():
    X, z = regression()
    theirs = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**5, random_state=0)
    run = train(
        losses.hinge, scipy.sparse.csr_array(X), np.sign(z), l2=1 / 200, bias=False
    ).require()
    assert_allclose(run.weights, theirs.fit(X, np.sign(z)).coef_[0], atol=1e-8)


def test_a_kink_between_curves_is_refused():
    loss = derive.loss("abs(z-y) + (z-y)^2", labels="real")
    with pytest.raises(verify.InputError, match="Use a smooth loss: huber"):
        train(loss, *regression())


@pytest.mark.parametrize("name", ["huber", "log_cosh", "pseudo_huber"])
def test_labels_in_the_millions_make_a_robust_loss_the_median(name):
    X, labels = regression(201)
    run = train(name, X, 1e6 * labels).require()
    assert_allclose(run.weights, 1e6 * least_pinball_cost(X, labels, 0.5).x[:5], atol=100)


@pytest.mark.parametrize("name", ["tukey", "welsch", "cauchy"])
def test_a_bounded_loss_finds_labels_far_from_zero(name):
    X, noise = regression()[0], np.random.default_rng(1).normal(0, 0.3, 200)
    labels = 5000 + X @ [100, -200, 300, 0] + noise + 1e4 * (np.arange(200) % 10 == 0)
    assert_allclose(train(name, X, labels).require().weights, [5000, 100, -200, 300, 0], atol=0.1)


def test_a_start_on_a_maximum_is_left():
    run = train(losses.cauchy, np.empty((2, 0)), [-5, 5], start=[0]).require()
    assert abs(run.weights[0]) == pytest.approx(np.sqrt(24))


@pytest.mark.parametrize("bias", [True, False])
def test_scores_stay_in_their_interval(bias):
    loss = derive.loss("z - y*log(z)", labels="nonnegative", scores=(0, None))
    counts, X = [1, 0, 2, 1, 9, 4, 30, 25], x if bias else sm.add_constant(x)
    run = train(loss, X, counts, bias=bias, path=True).require()
    assert (sm.add_constant(x) @ run.path.T > 0).all()
    assert_allclose(verify.functions(loss).gradient(run.weights, x, counts), 0, atol=1e-10)


@pytest.mark.parametrize(
    ("rows", "columns", "l2"), [(20_000, 8, 0), (20_000, 8, 1e-4), (3000, 300, 1e-3)]
)
def test_shortcuts_for_large_data_reach_the_same_minimum(rows, columns, l2):
    X, z = regression(rows, columns)
    f = softmax.using("numpy")
    quick, plain = (train(f, X, np.sign(z), l2=l2, steps=steps).require() for steps in (None, 9))
    assert_allclose(quick.weights, plain.weights, atol=1e-7)


@pytest.mark.parametrize("steps", [None, 15])
def test_wide_sparse_data_is_trained_without_a_hessian(steps):
    random = np.random.default_rng(0)
    X = scipy.sparse.random_array((2000, 20_000), density=5e-4, format="csr", rng=random)
    labels, f = random.choice([-1, 1], 2000), softmax.using("numpy")
    run = train(f, X, labels, l2=1e-4, steps=steps).require()
    assert abs(f.gradient(run.weights, X, labels, l2=1e-4)).max() < 1e-8


def test_a_parameter_may_differ_by_row():
    (X, z), a = regression(), np.linspace(1, 5, 200)
    by_parameter = train(losses.weighted_cross_entropy, X, z > 0, a=a)
    by_weight = train(cross_entropy, X, z > 0, sample_weight=np.where(z > 0, a, 1))
    assert_allclose(by_parameter.weights, by_weight.weights, rtol=1e-8)


def test_the_functions_go_straight_into_scipy():
    options = {"jac": True, "hess": cross_entropy.hessian, "method": "trust-exact", "tol": 1e-9}
    found = minimize(cross_entropy.cost_and_gradient, [0, 0], (x, y), **options)
    assert_allclose(found.x, [BIAS, SLOPE], rtol=1e-7)


def test_a_repeated_column_among_a_few_hundred_is_found_and_changes_no_cost():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 150))
    y = np.where(X[:, 0] + 3 * random.normal(size=1500) > 0, 1, -1)
    sound, repeated = (verify.train("softmax", Z, y) for Z in (X, np.c_[X, X[:, 70] - X[:, 140]]))
    assert abs(softmax.gradient(sound.require().weights, X, y)).max() < 1e-9
    assert (sound.redundant, repeated.redundant) == ((), (150,))
    assert repeated.require().cost == pytest.approx(sound.cost, rel=1e-12)
