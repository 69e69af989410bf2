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


@pytest.mark.parametrize("hole", ["0/((z-pi)^2 + (y^2-3)^2)", "0*log((z-pi*y)^2 + (y^2-3)^2)"])
def test_a_cancelled_hole_at_one_point_of_the_plane_is_found(hole):
    with pytest.raises(FormulaError, match=r"no value at z = π.*, y = √3"):
        derive.loss(f"z^2 + {hole}", "real")


def test_a_hole_that_is_not_found_withholds_every_verdict():
    # Both squares are zero near z = 1.53, y = 1.95.
    text = "(z-y)^2 + 0/((exp(z) - 2*z - y + 0.4)^2 + (exp(y) + y - 9)^2)"
    loss = derive.loss(text, "real")
    results = [loss.convexity, loss.curvature, derive.equal(text, "(z-y)^2"), derive.equal(loss, 0)]
    for result in results:
        assert result.verdict == "unknown"
        assert "must not be zero" in result.explain()
    assert [kink.kind for kink in loss.kinks] == ["unknown"]
    assert (loss.meaning.verdict, loss.claims) == ("unknown", ())


def test_a_formula_is_not_tried_on_labels_for_which_it_has_no_value():
    assert not derive.equal("softmax", "log(1 + exp(z)) - y*z + 0/y", up_to="labels")


@pytest.mark.parametrize("tiny", ["softplus(-1000) - exp(-2000)", "log(1 + exp(-200)) - exp(-300)"])
def test_a_constant_whose_sign_sympy_gets_wrong_is_refused(tiny):
    with pytest.raises(FormulaError, match="too near 0"):
        derive.equal(f"sqrt(({tiny})^2)", tiny)


def test_the_root_of_a_squared_constant_is_its_size():
    assert derive.loss("z^2*sqrt((log(6) - log(2) - log(3) - 1e-300)^2)").convexity


def test_a_comparison_of_losses_keeps_to_the_given_labels():
    assert derive.equal("huber", "squared", labels=(0, 0.1), scores=(0, 0.1))
    assert derive.equal("huber", "squared", labels=(0, 2), scores=(0, 0.1)).verdict == "refuted"


def test_a_comparison_gives_its_values_to_a_loss_too():
    scaled = derive.loss("a*z^2", ranges={"a": "positive"})
    assert derive.equal(scaled, "2*z^2", params={"a": 2})
    with pytest.raises(FormulaError, match="outside its range"):
        derive.equal(scaled, "-z^2", params={"a": -1})


@pytest.mark.parametrize(
    ("text", "labels", "convex", "kinked"),
    [
        ("where(z == 1, 1, z^2)", "real", True, False),
        ("where(exp(z) == z + 3, 0, z^2)", "real", False, True),
        ("where(z == 1 and y == pi, 0, z^2)", "real", False, True),
        ("sqrt(z^2 + y)", "positive", True, False),
        ("sqrt(z^2 + y)", "nonnegative", True, True),
        ("sqrt(exp(z) - 1 - z)", "real", False, True),
        ("z^2 - 1e-300*abs(z - 1e300)", "real", False, True),
    ],
)
def test_a_flaw_at_one_point_or_one_label_counts(text, labels, convex, kinked):
    loss = derive.loss(text, labels)
    assert loss.convexity.verdict == ("proved" if convex else "refuted")
    assert bool(loss.kinks) == kinked
    assert all(kink.kind != "unknown" for kink in loss.kinks)


@pytest.mark.parametrize("label", ["1/3", "pi"])
def test_a_loss_that_bends_down_for_one_label_is_not_convex(label):
    witness = derive.loss(f"where(y == {label}, -z^2, z^2)", "real").convexity.witness
    assert (witness.kind, str(witness.y)) == ("negative_curvature", label)


def test_the_softmax_cost_with_soft_labels_has_its_curvature():
    assert str(derive.loss("log(1 + exp(-y*z))", (-1, 1)).curvature.exact) == "1/4"
