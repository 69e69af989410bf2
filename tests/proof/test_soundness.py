"""Formulas that aim at a weak spot: each once had, or could easily get, a wrong verdict."""

import pytest

import derive
from derive.errors import FormulaError


@pytest.mark.parametrize(
    ("text", "labels", "scores", "expected"),
    [
        ("(z - y - 1e-30)^2", "real", None, "z - 1e-30"),
        ("exp(z) - y*z", (2, 10), (0, 1), "exp(z)"),
        ("(z - log1p(y))^2", "nonnegative", None, "exp(z) - 1"),
    ],
)
def test_a_score_means_the_label_that_it_fits(text, labels, scores, expected):
    meaning = derive.loss(text, labels, scores=scores).meaning
    assert derive.equal(meaning.expression, expected)


def test_a_local_minimum_is_not_called_the_best_score():
    # For y = 0.9 the slope is zero at z = -0.1, but the loss is lower at z = 0.9.
    assert derive.loss("z^2/2 + min(z, 0) - y*z", "real").meaning.expression is None


@pytest.mark.parametrize("text", ["exp(log((exp(z) - z - 2)^2))", "1/(exp(z) - z - 2)^2"])
def test_a_hole_where_a_square_touches_zero_is_found(text):
    with pytest.raises(FormulaError, match=r"no value at z = 1\.146"):
        derive.loss(text)
