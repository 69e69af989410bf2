"""Formulas are set as a textbook sets them."""

import pytest

from derive.catalogue import CATALOGUE
from derive.formula.notation import latex, plain, unicode
from derive.formula.parser import parse


@pytest.mark.parametrize(
    ("text", "shown", "typeset"),
    [
        ("log(exp(-y*z) + 1)", "log(1 + e^(−yz))", r"\log\left(1 + e^{-y z}\right)"),
        ("-log(1 - sigmoid(z))*(1 - y)", "−(1 − y) log(1 − σ(z))", r"-(1 - y) \log(1 - \sigma(z))"),
        ("a - (b - c)*d", "a − d (b − c)", "a - d (b - c)"),
        ("a/(b*c)", "a/(bc)", r"\frac{a}{b c}"),
        ("(a^b)^c", "(a^b)^c", r"\left(a^{b}\right)^{c}"),
        ("(a + b)^-2", "1/(a + b)²", r"\frac{1}{(a + b)^{2}}"),
        ("(1/2)^z", "(1/2)^z", r"\left(\frac{1}{2}\right)^{z}"),
        ("3*2^z", "3·2^z", r"3 \cdot 2^{z}"),
        ("a - z/2 - y/2", "a − y/2 − z/2", r"a - \frac{y}{2} - \frac{z}{2}"),
        ("1.345*delta*w0", "1.345 δw₀", r"1.345 \delta  w_{0}"),
        ("my_rate*erf(z)", "my_rate erf(z)", r"\mathrm{my\_rate} \, \mathrm{erf}(z)"),
        ("lambda_*z", "λz", r"\lambda z"),
    ],
)
def test_layout(text, shown, typeset):
    expression = parse(text).expression
    assert unicode(expression) == shown
    assert latex(expression).split() == typeset.split()


@pytest.mark.parametrize("name", CATALOGUE)
def test_plain_text_parses_back(name):
    expression = parse(CATALOGUE[name].formula).expression
    assert parse(plain(expression)).expression == expression
