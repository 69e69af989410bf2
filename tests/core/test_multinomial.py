import numpy as np
import pytest

from verify.losses import multinomial


def test_indices_and_one_hot_rows_agree(case, engine):
    c = case("multinomial", engine)
    expected = c.f.gradient(c.w, c.X, c.y)
    for y in (c.y.astype(float), np.eye(3, dtype=bool)[c.y], np.asfortranarray(np.eye(3)[c.y])):
        assert c.f.gradient(c.w, c.X, y) == pytest.approx(expected, rel=1e-13)


def test_soft_rows(case, engine):
    c = case("multinomial", engine, classes=11)
    c.y = np.random.default_rng(0).dirichlet(np.ones(11), len(c.y))
    c.assert_literal(l2=0.1)


def test_rows_normalised_in_float32_are_taken():
    assert multinomial.value([0, 0, 0], np.float32([1, 1, 1]) / 3) == pytest.approx(np.log(3))


def test_a_tiny_loss_keeps_its_digits(loss, engine):
    data = np.array([[40.0, 0, 0], [0, 0, 0]]), np.zeros((1, 1)), np.array([0])
    cost, gradient = loss("multinomial", engine).cost_and_gradient(*data)
    assert (cost, -gradient[0, 0]) == pytest.approx([8.496708510583178e-18] * 2, rel=1e-15, abs=0)


@pytest.mark.parametrize("order", "CF")
def test_many_classes_sum_within_16_ulp(order):
    z = np.full((3, 1001), -30.0, order=order)
    z[:, 0] = 0
    expected = np.log1p(1000 * np.exp(-30))
    assert abs(multinomial.value(z, [0, 0, 0]) - expected).max() <= 16 * np.spacing(expected)


def test_minus_infinity_masks_a_class():
    z = [[0, -np.inf, 0], [1e300, -1e300, 0]]
    assert multinomial.value(z, [0, 1]) == pytest.approx([np.log(2), 2e300])
    assert multinomial.derivative(z, [0, 1]).tolist() == [[-0.5, 0, 0.5], [1, -1, 0]]


def test_leading_axes_are_kept():
    z, y = np.zeros((4, 5, 3)), np.zeros((4, 5), int)
    assert multinomial.value(z, y).shape == (4, 5)
    assert multinomial.second_derivative(z, y).shape == (4, 5, 3, 3)


def test_probabilities_and_predictions():
    w, X = [[0, 0, 0], [0, np.log(2), -np.log(2)]], [[1], [-1]]
    assert multinomial.probabilities(w, X) * 7 == pytest.approx(np.array([[2, 4, 1], [2, 1, 4]]))
    assert multinomial.predict(w, X).tolist() == [1, 2]


def test_the_last_class_need_not_occur():
    assert multinomial.problem([[1], [2]], [0, 1], classes=4).shape == (2, 4)
    assert multinomial.cost(np.zeros((2, 4)), [[1], [2]], [0, 1]) == pytest.approx(np.log(4))
