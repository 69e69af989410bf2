"""A run's status is true, and its message names the cause."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import derive
from verify import losses, train
from verify.losses import cross_entropy, multinomial, poisson, softmax

x = np.arange(1.0, 9.0)
y = np.array([0, 0, 1, 0, 1, 0, 1, 1])


@pytest.mark.parametrize("name", ["softmax", "probit", "exponential", "dwd", "savage", "cauchit"])
def test_separable_data_has_no_minimum(name):
    run = train(name, [[-3], [-2], [-1], [1], [2], [3]], [-1, -1, -1, 1, 1, 1])
    assert (run.status, run.separating, bool(run)) == ("no minimum", (0,), False)
    assert ": complete separation" in run.message
    with pytest.raises(AssertionError, match="l2"):
        run.require()


@pytest.mark.parametrize("name", ["hinge", "squared_hinge", "smooth_hinge"])
def test_a_loss_that_reaches_zero_has_a_minimum_on_separable_data(name):
    run = train(name, x[:, None], np.sign(x - 4.5)).require()
    assert run.cost < 1e-14


def test_a_hair_of_overlap_gives_a_minimum():
    run = train(softmax, [[-1], [1e-9], [-1e-9], [1]], [-1, -1, 1, 1]).require()
    assert run.weights[1] == pytest.approx(np.log(2e9))


def test_one_wild_value_is_not_separation():
    assert train(cross_entropy, np.append(x, 1e12)[:, None], np.append(y, 1)).status == "converged"


def test_only_the_columns_responsible_are_named():
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((300, 5)), columns=list("abcde"))
    run = train(softmax, X, np.sign(X.b - X.d))
    assert run.separating == (1, 3)
    assert "weights of b and d grow" in run.message


def test_quasi_complete_separation_leaves_the_other_weights_right():
    X, labels = np.column_stack([[*x, 1, 2], [0] * 8 + [1, 1]]), [*y, 1, 1]
    run = train(cross_entropy, X, labels)
    assert (run.status, run.separating) == ("no minimum", (1,))
    assert "quasi-complete" in run.message
    assert "2 of the 10 rows" in run.message
    assert_allclose(run.weights[:2], [-2.67337962089, 0.594084360199], rtol=1e-9)
    assert train(cross_entropy, X, labels, l2=1e-3).status == "converged"


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "tweedie"])
def test_a_group_whose_counts_are_all_zero(name):
    run = train(name, np.column_stack([x, x > 6]), [1, 3, 2, 5, 1, 7, 0, 0])
    assert (run.status, run.separating) == ("no minimum", (1,))


def test_one_class_of_three_that_stands_apart():
    X = np.column_stack([[*x, 3, 5], [0] * 8 + [1, 1]])
    run = train(multinomial, X, [*y, 2, 2])
    assert (run.status, run.separating) == ("no minimum", (1,))


@pytest.mark.parametrize(
    ("f", "labels"), [(softmax, 1 + 0 * y), (poisson, 0 * y), (multinomial, 2 * y)]
)
def test_a_ridge_does_not_hold_the_bias(f, labels):
    run = train(f, x[:, None], labels, l2=1)
    assert (run.status, run.separating) == ("no minimum", ())
    assert "spares the bias" in run.message


def test_separation_is_found_where_the_loss_fades_slowly():
    X = [[1, 1], [2, 2], [-1, -1], [3, 3], [1, 0], [0, 3], [2, -1]]
    assert train(losses.dwd, X, [1, -1, -1, 1, 1, -1, 1]).separating == (0, 1)


def test_a_row_of_no_weight_cannot_prevent_separation():
    assert train(cross_entropy, x[:, None], y, sample_weight=[1, 1, 0, 1, 1, 0, 1, 1]).separating


def test_separation_is_found_in_wide_sparse_data():
    random = np.random.default_rng(0)
    groups = np.append(np.arange(1100).repeat(4), [1100, 1100])
    X = scipy.sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))
    labels = np.append(random.permuted([[1, 1, 1, -1]] * 1100, axis=1), [1, 1])
    assert train(softmax, X, labels, bias=False).separating == (1100,)
    assert_allclose(
        train(softmax, X[:-2, :-1], labels[:-2], bias=False).require().weights, np.log(3)
    )


@pytest.mark.parametrize("seed", range(60))
def test_the_status_agrees_with_a_linear_program(seed):
    random = np.random.default_rng(seed)
    rows, classes = random.choice([1, 4, 12, 30]), random.integers(2, 4)
    X, labels = (
        random.integers(-1, 3, (rows, 3)),
        np.eye(classes)[random.integers(classes, size=rows)],
    )
    leads = [
        np.kron([1, *row], a - b) for row, a in zip(X, labels, strict=True) for b in np.eye(classes)
    ]
    growth = -linprog(
        -np.sum(leads, axis=0), -np.array(leads), np.zeros(len(leads)), bounds=(-1, 1)
    ).fun
    X = (X + 2.0**30 * random.integers(2, size=3)) * 2.0 ** random.integers(-30, 30, 3)
    f, labels = (multinomial, labels) if classes > 2 else (cross_entropy, labels[:, 1])
    assert train(f, X, labels).status == ("no minimum" if growth > 1e-9 else "converged")


def test_a_cost_that_falls_without_bound():
    run = train(derive.loss("1 - y*z", labels="-1,1"), x[:, None], 2 * y - 1)
    assert run.status == "no minimum"
    assert "without bound" in run.message


def test_a_bounded_loss_whose_weights_run_off():
    run = train(losses.savage, np.arange(40.0)[:, None], [1] + [-1] * 19 + [1] * 20)
    assert run.status == "no minimum"


def test_a_plateau_is_not_called_a_minimum():
    run = train(losses.welsch, x[:, None], 1e6 + y, start=[0, 0])
    assert run.status == "step limit"
    assert "plateau" in run.message


def test_an_infimum_at_the_end_of_the_scores():
    loss = derive.loss("z - y*log(z)", labels="nonnegative", scores=(0, None))
    run = train(loss, x[:, None], [0, 0, 0, 1, 2, 4, 8, 13])
    assert run.status == "no minimum"
    assert_allclose(run.weights, [-1, 1], rtol=1e-8)  # Zero at x = 1, and the right mean.


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
def test_collinear_and_constant_columns_are_named(form):
    X = form(np.column_stack([x, 2 * x, 0 * x + 0.1, 1.8 * x + 32]))
    run = train(cross_entropy, X, y, names=["c", "twice", "flat", "f"]).require()
    assert_allclose(run.weights, [-2.67337962089, 0.594084360199, 0, 0, 0], rtol=1e-10)
    assert run.redundant == (1, 2, 3)
    for words in ("twice = 2·c", "f = 32 + 1.8·c", "constant, and so tell nothing: flat"):
        assert words in run.explain()


def test_a_ridge_shares_the_weight_between_collinear_columns():
    run = train(cross_entropy, np.column_stack([x, 2 * x]), y, l2=0.1).require()
    assert run.weights[2] == pytest.approx(2 * run.weights[1])
    assert "collinear" in run.explain()


def test_a_small_gradient_on_unscaled_data_is_not_convergence():
    X = 1_700_000_000 + 86_400 * x[:, None]
    assert train(cross_entropy, X, y, method="gradient", steps=200).status == "step limit"
