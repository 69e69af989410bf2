"""A tutorial's recipe for three classes: one weight each, no bias, and a cost for each weight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sympy import Expr, Symbol, exp, factor, lambdify, log, symbols

from verify.core import Array

START, RATE, SPACING, STEPS = 0.5, 0.01, 0.01, 10


@dataclass(frozen=True)
class RecipeRun:
    """Arrays have a column for each class, and a row for the start and for each step."""

    partials: tuple[Expr, ...]  # of one point's cost, each in its own weight
    weights: Array
    costs: Array
    differences: Array
    derivatives: Array


def run_recipe(inputs: Array) -> RecipeRun:
    """All three weights move at once, each down the central difference of its own cost."""
    x, w = Symbol("x"), symbols("w_A w_B w_C")
    h_a, h_b, h_c = (exp(own * x) / sum(exp(other * x) for other in w) for own in w)
    losses = (-log((1 - h_a) / 2), -log(h_b), -log((1 - h_c) / 2))
    partials = tuple(factor(loss.diff(own)) for loss, own in zip(losses, w, strict=True))

    def means(expressions: tuple[Expr, ...]) -> Callable[[Array], Array]:
        evaluate = lambdify([x, w], expressions, "numpy")
        return lambda weights: np.mean(evaluate(inputs, weights), axis=1)

    costs, derivatives = means(losses), means(partials)

    def differences(weights: Array) -> Array:
        rises = [costs(weights + nudge) - costs(weights - nudge) for nudge in SPACING * np.eye(3)]
        return np.diagonal(rises) / (2 * SPACING)

    path = [np.full(3, START)]
    for _ in range(STEPS):
        path.append(path[-1] - RATE * differences(path[-1]))
    along = (np.array([at(row) for row in path]) for at in (costs, differences, derivatives))
    return RecipeRun(partials, np.array(path), *along)
