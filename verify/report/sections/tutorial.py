"""Three classes on a line: a tutorial's recipe, and beside it true training."""

from itertools import pairwise

import numpy as np
from sympy import Expr, latex

from verify.core import Array, Multinomial
from verify.report.document import (
    Block,
    Equation,
    Figure,
    Section,
    Table,
    Text,
    math,
    paragraph,
    prose,
)
from verify.report.examples.recipe import RATE, SPACING, START, STEPS, RecipeRun
from verify.report.examples.study import Study
from verify.report.figures.canvas import Frame
from verify.report.figures.lines import plot_curves, plot_histories
from verify.report.sections.class_regions import probability_bands
from verify.report.wording import listed, number


def recipe_section(study: Study[Multinomial], run: RecipeRun) -> Section:
    names = study.data.classes
    rows: list[list[Text]] = [
        [math(f"w_{name}"), *(f"{weight:.2f}" for weight in column)]
        for name, column in zip(names, run.weights[1:].T, strict=True)
    ]
    gap = float(abs(run.differences - run.derivatives).max())
    frame = Frame("recipe-costs", "The three costs", ("step", "cost"))
    histories = plot_histories(frame, dict(zip(names, run.costs.T, strict=True)))
    blocks: list[Block] = [
        paragraph(
            r"There are three weights and no bias, all {} at the start, and "
            r"$h_k = e^{w_k x} / \sum_j e^{w_j x}$. Each weight has a cost $g_k$ of its own over "
            r"all the points: the mean of $-\log h_B$ for B, and of $-\log((1 - h_k)/2)$ for A and "
            r"for C. All three move at once, each by {} times the central difference (step {}) of "
            r"its own cost in its own weight. Running that gives:",
            *map(str, (START, RATE, SPACING)),
        ),
        Table(["Step", *map(str, range(1, STEPS + 1))], rows, "l" + "r" * STEPS),
        Figure([histories], "Each weight's own cost falls. Those of A and C coincide."),
        paragraph("Differentiating each cost gives its partial derivative exactly:"),
        *map(_partial, names, run.partials),
        paragraph(
            "Along the run, these and the differences are never more than {} apart. That is enough "
            "to decide a rounding: the first $w_A$ is {} by differences, and {} by the derivative.",
            number(gap, 2),
            number(run.weights[1, 0]),
            number(START - RATE * run.derivatives[0, 0]),
        ),
    ]
    results = {"recipe": {"weights": run.weights[1:], "largest_disagreement": gap}}
    return Section("Example 2: a tutorial's recipe", blocks, results)


def _partial(name: str, of_a_point: Expr) -> Equation:
    left = rf"\frac{{\partial g_{name}}}{{\partial w_{name}}}"
    return Equation(rf"{left} = \mathrm{{mean}}\left[{latex(of_a_point)}\right]")


def training_section(study: Study[Multinomial], recipe: RecipeRun) -> Section:
    recipe_weights = np.vstack([np.zeros(3), recipe.weights[-1]])
    run = study.train(path=True)
    assert run.path is not None
    boundaries = np.array([_boundaries(w) for w in run.path[1:]])
    steps = np.arange(1.0, len(run.path))
    called = np.unique(study.f.predict(recipe_weights, study.data.X))
    axes = ("x", "probability")
    panels = [
        probability_bands(Frame("recipe-fit", "After the recipe", axes), study, recipe_weights),
        probability_bands(Frame("true-fit", "After true training", axes), study, run.weights),
    ]
    arrival = plot_curves(
        Frame("boundaries", "The boundaries", ("Newton step", "x")),
        {"A to B": (steps, boundaries[:, 0]), "B to C": (steps, boundaries[:, 1])},
    )
    blocks: list[Block] = [
        paragraph(
            "The recipe never looks at a point's class. It learns to call everything {}, which is "
            "wrong for {} of the {} points. The true cost needs a bias, and since these classes "
            "are separable it has no minimum without a ridge term, here {}.",
            listed([study.data.classes[k] for k in called]),
            str(study.mistakes(recipe_weights).sum()),
            str(study.data.rows_used),
            number(study.l2),
        ),
        Figure(panels, "Each class's probability. The bands show which class is predicted."),
        paragraph(
            "Newton's method takes {} steps, and puts the boundaries at {} and {}.",
            str(run.steps),
            *(number(place, 4) for place in boundaries[-1]),
        ),
        Figure([arrival], prose("The values of $x$ at which neighbouring classes tie.")),
    ]
    results = {
        "true_training": {"l2": study.l2, "status": run.status, "boundaries": boundaries[-1]}
    }
    return Section("Example 3: training the true cost", blocks, results)


def _boundaries(w: Array) -> list[float]:
    return [(left[0] - right[0]) / (right[1] - left[1]) for left, right in pairwise(w.T)]
