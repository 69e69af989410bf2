import pytest
import sympy

import derive
from derive import FormulaError

POSITIVE = {"ranges": {"t": "positive"}}


@pytest.mark.parametrize(
    ("left", "right", "options"),
    [
        ("tanh(x)", "2*sigmoid(2*x) - 1", {}),
        ("-log(t)", "log(1/t)", POSITIVE),
        ("atan(t) + atan(1/t)", "pi/2", POSITIVE),
        ("Phi(x) + Phi(-x)", 1, {}),
        ("max(x, 0) + log(1 + exp(-abs(x)))", "softplus(x)", {}),
        ("diff(softplus(x), x, 2)", "sigmoid(x)*(1 - sigmoid(x))", {}),
        ("diff(max(0, x)^2, x)", "2*max(0, x)", {}),
        ("y^2", "1", {"labels": "-1,1"}),
        ("softmax", "-log(sigmoid(y*z))", {}),
        (
            "huber",
            "m = min(abs(z-y), delta); m*(abs(z-y) - m/2)",
            {"ranges": {"delta": "positive"}},
        ),
        ("focal", "cross_entropy", {"params": {"gamma": 0}}),
        ("gamma", "2*gamma - gamma", {}),
        (sympy.sinh(2 * sympy.Symbol("x")), "2*sinh(x)*cosh(x)", {}),
    ],
)
def test_identities_are_proved(left, right, options):
    assert derive.equal(left, right, **options).require().proof.steps


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("tanh(x)", "2*sigmoid(x) - 1"),
        ("x", "x + 1e-40"),
        ("max(x, 1e30)", "1e30"),
        ("x", "x + exp(-exp(1000 - x))"),
        ("softplus(x)", "max(x, 0) + log(1 + exp(-min(abs(x), 5000)))"),
        ("sign(x)", "where(x >= 0, 1, -1)"),
        ("sqrt(x^2)", "x"),
    ],
)
def test_near_identities_are_refuted_with_a_witness(left, right):
    result = derive.equal(left, right)
    assert result.verdict == "refuted"
    assert not result
    assert not derive.equal(left, right, params=result.witness)
    with pytest.raises(AssertionError, match="At x ="):
        result.require()


def test_a_chain_names_its_first_false_link():
    notes = "p = sigmoid(x); -log(p) = log(1/p) = 1/p = 1 + exp(-x) = exp(-x)"
    result = derive.equal(notes)
    assert [link.verdict for link in result.links] == ["proved", "refuted", "proved", "refuted"]
    assert result.first_false == 2


@pytest.mark.parametrize(
    ("left", "right", "kinds"),
    [
        ("softmax", "cross_entropy", {"labels"}),
        ("softmax", "log(1 + exp(z)) - y*z", {"labels"}),
        ("softmax", "log2(1 + exp(-y*z))", {"factor"}),
        ("pinball", "absolute", {"factor"}),
        ("poisson", "exp(z) - y*z + log(1 + y)", {"constant"}),
        ("cross_entropy", "3 + 2*softplus(-y*z)", {"constant", "factor", "labels"}),
    ],
)
def test_a_difference_is_named_and_passes_only_when_allowed(left, right, kinds):
    strict = derive.equal(left, right)
    assert (strict.verdict, strict.difference.kinds) == ("refuted", kinds)
    assert derive.equal(left, right, up_to=kinds)
    for needed in kinds:
        assert derive.equal(left, right, up_to=kinds - {needed}).verdict == "refuted"


@pytest.mark.parametrize(("left", "right"), [("squared", "-(z-y)^2"), ("savage", "softmax")])
def test_no_freedom_makes_different_losses_equal(left, right):
    assert derive.equal(left, right, up_to="constant, factor, labels").verdict == "refuted"


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        (("-log(t)", "log(1/t)"), "t=positive"),
        (("x/x", "1"), "must not be zero"),
        (("diff(abs(x), x)", "sign(x)"), "no derivative"),
        (("diff(sign(x), x)", "0"), "no derivative"),
        (("softmax", "softplus(-yz)"), r"Write y\*z"),
        (("diff(sqrt(x^2), x)^2", "1"), "must not be zero"),
        (("x",), "from 2"),
    ],
)
def test_bad_sides_are_refused(sides, message):
    with pytest.raises(FormulaError, match=message):
        derive.equal(*sides)


def test_the_command(lossproof):
    assert lossproof("equal", "-log(t)", "log(1/t)", "--range", "t=positive").status == 0
    assert lossproof("equal", "softmax", "cross_entropy", "--up-to", "labels").status == 0
    assert lossproof("equal", "2x", "x").status == 2
    refuted = lossproof("equal", "tanh(x)", "2*sigmoid(x) - 1", "--json")
    assert (refuted.status, refuted.json["witness"]) == (1, {"x": "1"})


def test_losses_for_other_labels_differ_at_a_label_that_only_one_has():
    assert derive.equal("softmax", "cross_entropy").witness == {sympy.Symbol("y"): -1}


def test_a_constant_may_hold_the_label_when_the_score_cancels():
    left, right = (derive.loss(text, "real") for text in ("z - z + y", "z - z + y^2"))
    assert derive.equal(left, right, up_to="constant")


def test_a_formula_between_losses_has_the_widest_labels_in_either_order():
    chain = derive.loss("(z-y)^2/2", "0,1"), "z^2/2 - z*y + y/2", "squared"
    assert derive.equal(*chain).first_false == 2
    assert derive.equal(*reversed(chain)).first_false == 1
    with pytest.raises(derive.FormulaError, match="y = 0"):
        derive.equal(derive.loss("z^2", "-1,1"), "z^2*y/y", derive.loss("z^2", "real"))
