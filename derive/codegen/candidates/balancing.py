"""Order the factors of a product so that, at a point, no partial product leaves the floats."""

from collections.abc import Mapping

import numpy as np
from sympy import Expr, Mul, S, Symbol

from derive.codegen.forms.evaluation import evaluate
from derive.codegen.forms.nodes import choice, group


def balanced(form: Expr, point: Mapping[Symbol, float]) -> Expr:
    """Each product takes next the factor that brings it nearest to 1."""
    if form.is_Add or form.func in (group, choice):
        return form.func(*(balanced(argument, point) for argument in form.args))
    if not form.is_Mul:
        return form
    factors = [
        balanced(base, point) ** int(np.sign(int(power)))
        for base, power in (f.args if f.is_Pow else (f, 1) for f in Mul.make_args(form))
        for _ in range(abs(int(power)))
    ]
    with np.errstate(all="ignore"):
        values = evaluate(factors, {name: np.array(value) for name, value in point.items()})
        sizes = list(np.nan_to_num(np.log(np.abs(values)), posinf=1e3, neginf=-1e3))
    product, size = S.One, 0.0
    while factors:
        k = int(np.argmin(np.abs(size + np.array(sizes))))
        product = (group(product) if product.args else product) * factors.pop(k)
        size += sizes.pop(k)
    return product
