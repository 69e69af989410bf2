import math

import pytest

import derive
import verify

FAIR = ("c^2*(abs(z-y)/c - log(1+abs(z-y)/c))", "real")
FOCAL = "p = sigmoid(z); -y*(1-p)^g*log(p) - (1-y)*p^g*log(1-p)"
SLOPE_FOR_0 = "-g*p^g*(1-p)*log(1-p) - (-p)^(g+1)"


def value_of(formula, **point):
    return float(derive.formula.parser.parse(formula).expression.subs(point).evalf())


def test_a_wrong_sign_beside_a_right_second_derivative():
    loss = derive.loss(*FAIR, params={"c": 2})
    audit = verify.audit(
        loss, derivative="c*(y-z)/(abs(y-z)+c)", second_derivative="c^2/(abs(y-z)+c)^2"
    )
    assert audit.verdicts == {"derivative": "refuted", "second_derivative": "proved"}
    (finding,) = audit.findings
    assert (finding.code, finding.input) == ("wrong-sign", {"z": 0, "y": 1})
    assert (finding.claimed, finding.right) == pytest.approx((2 / 3, -2 / 3))
    assert value_of(finding.formula, z=1, y=5) == pytest.approx(-4 / 3)


def test_a_free_parameter_is_varied():
    loss = derive.loss("p = sigmoid(z); -p^g*log(1-p)", ranges={"g": "positive"})
    (finding,) = verify.audit(loss, derivative=SLOPE_FOR_0).findings
    assert finding.code == "some-parameters"
    assert "right for g = 2, but wrong for g = 1" in finding.explain()
    assert value_of(finding.formula, z=0.75, g=1) == pytest.approx(0.70900220619897)
    assert verify.audit(loss.with_values(g=2), derivative=SLOPE_FOR_0).verdicts == {
        "derivative": "proved"
    }


def test_the_score_taken_for_a_probability():
    loss = derive.loss("p = sigmoid(z); -(1-p)^2*log(p)/2")
    (finding,) = verify.audit(loss, derivative="(2*(1-z)*log(z) - (1-z)^2/z)/2").findings
    assert finding.code == "score-as-probability"
    assert value_of(finding.formula, z=0.25) == pytest.approx(-0.104028189562432)


def test_a_missing_chain_factor():
    assert verify.audit("cross_entropy", derivative="(p-y)/(p*(1-p))").codes == {
        "missing-chain-factor"
    }


def test_an_upper_bound_fails_unless_it_is_intended():
    huber = derive.loss("huber", params={"delta": 1.5})
    audit = verify.audit(huber, second_derivative=1)
    assert audit.findings[0].code == "upper-bound"
    assert "(proved)" in audit.explain()
    assert verify.audit(huber, second_derivative="1", upper_bound=True)
    assert "not-a-bound" in verify.audit(huber, second_derivative="0.9", upper_bound=True).codes


def test_twice_the_multiclass_diagonal_bounds_the_whole_hessian():
    audit = verify.audit(
        "multinomial", value="-y*log(p)", derivative="p - y", second_derivative="2*p*(1-p)"
    )
    assert list(audit.verdicts.values()) == ["proved", "proved", "refuted"]
    assert "twice the true diagonal" in audit.explain()
    assert "upper bound on the whole Hessian (proved)" in audit.explain()
    assert "upper-bound" not in verify.audit("multinomial", second_derivative="1.5*p*(1-p)").codes


def test_right_formulas_with_a_note_on_negative_curvature():
    loss = derive.loss("(log(1+z) - log(1+y))^2/2", "nonnegative", scores=(-1, None))
    slope, bend = "(log(1+z)-log(1+y))/(1+z)", "(1+log(1+y)-log(1+z))/(1+z)^2"
    audit = verify.audit(loss, derivative=slope, second_derivative=bend).require()
    assert "negative past z = e (1 + y) − 1" in audit.notes[-1].explain()


@pytest.mark.parametrize(
    ("loss", "claim", "verdict"),
    [
        ("absolute", "sign(z - y)", "proved"),
        ("absolute", "where(z > y, 1, -1)", "proved"),
        ("absolute", "where(z == y, 2, sign(z - y))", "refuted"),
        ("absolute", "(z - y)/abs(z - y)", "refuted"),
        ("hinge", "where(y*z <= 1, -y, 0)", "proved"),
        ("huber", "clip(z - y, -delta, delta)", "proved"),
    ],
)
def test_any_slope_between_the_two_sides_of_a_kink_is_right(loss, claim, verdict):
    assert verify.audit(loss, derivative=claim).verdicts["derivative"] == verdict


@pytest.mark.parametrize("error", ["1e-40", "where(z > 1e9, 1, 0)", "where(z == 1/3, 1, 0)"])
def test_an_error_that_no_sample_shows_is_still_refuted(error):
    assert (
        verify.audit("cross_entropy", derivative=f"p - y + {error}").verdicts["derivative"]
        == "refuted"
    )


@pytest.mark.parametrize("text", [FAIR[0].replace("c", "2"), "max(z, 0) + log(1 + exp(-abs(z)))"])
def test_the_right_formula_is_right_on_a_smooth_seam_too(text):
    loss = derive.loss(text, "real")
    (finding,) = verify.audit(loss, second_derivative=0).findings
    assert verify.audit(loss, second_derivative=finding.formula)


def test_a_value_may_drop_its_constant_if_the_caller_says_so():
    assert verify.audit("squared", value="z^2/2 - y*z").codes == {"constant-term"}
    assert verify.audit("squared", value="z^2/2 - y*z", up_to_constant=True)


def test_a_right_formula_that_overflows_as_written_gets_a_note():
    audit = verify.audit("softmax", derivative="-y*exp(-y*z)/(1 + exp(-y*z))").require()
    assert audit.notes[0].code == "overflows-as-written"
    assert "709.78" in audit.explain()


@pytest.mark.parametrize(
    ("loss", "constant", "verdict", "right"),
    [
        ("softmax", 0.25, "proved", None),
        ("softmax", "1/5", "refuted", 0.25),
        ("hinge", 1000, "refuted", math.inf),
        ("multinomial", "1/2", "proved", None),
        ("multinomial", "1/4", "refuted", 1 / 3),
    ],
)
def test_a_lipschitz_constant(loss, constant, verdict, right):
    audit = verify.audit(loss, lipschitz=constant)
    assert audit.verdicts == {"lipschitz": verdict}
    assert [finding.right for finding in audit.findings] == (
        [pytest.approx(right)] if right else []
    )


def test_a_lipschitz_constant_in_a_free_parameter():
    loss = derive.loss("weighted_cross_entropy", ranges={"a": "positive"})
    assert verify.audit(loss, lipschitz="max(1, a)/4")
    assert verify.audit(loss, lipschitz="a/4").verdicts == {"lipschitz": "refuted"}
