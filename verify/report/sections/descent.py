"""Gradient descent on a data set."""

import numpy as np

from verify.core import Array, Functions
from verify.model import F
from verify.report.document import Block, Figure, Panel, Paragraph, Section, Text, math, prose
from verify.report.examples.study import Study
from verify.report.figures.canvas import HALF, THIRD, Frame, drawable, padded
from verify.report.figures.lines import plot_histories
from verify.report.figures.surfaces import Grid, plot_path
from verify.report.sections.fit_pictures import curve_meaning, fitted_curve
from verify.report.wording import number, number_latex, vector
from verify.training import Run

STEPS = 100
_FAR_START, _STEPS_FROM_AFAR = (3.0, 3.0), 2000
_MOST_WEIGHTS_IN_A_LINE = 3


def prepared(study: Study[F]) -> tuple[Study[F], list[Block]]:
    """The study on data that is fit to descend on and to draw, and a note of what was changed."""
    sampled = study.sampled()
    scaled = sampled.standardised()
    changes = []
    if sampled is not study:
        changes.append(
            f"What follows uses {sampled.data.rows_used:,} of the points, drawn at random."
        )
    if scaled is not sampled:
        changed = "the weights and L, and leaves the least cost as it was"
        if study.l2:
            changed = "the weights and L, and with them the ridge term and the least cost"
        changes.append(
            "Gradient descent crawls on inputs that are far from 0 or unlike in size, so from "
            "here on each input is standardised to mean 0 and standard deviation 1. That changes "
            f"{changed}."
        )
    return scaled, [Paragraph(" ".join(changes))] if changes else []


def descent_section(study: Study[Functions]) -> Section:
    data = study.data
    on_a_line = len(data.names) == 1
    from_afar = on_a_line and data.classes and np.isfinite(study.cost(np.array(_FAR_START)))
    step, why = _step_length(study.global_lipschitz)
    run = study.train(
        method="gradient",
        steps=_STEPS_FROM_AFAR if from_afar else STEPS,
        step_size=step,
        start=_FAR_START if from_afar else None,
        path=True,
    )
    assert run.path is not None
    if on_a_line:
        figure = _path_figure(study, run, run.path)
    else:
        figure = Figure([_history(study, run)], "The cost after each step.")
    results = {"steps": run.steps, "step_size": step, "weights": run.weights, "cost": run.cost}
    blocks: list[Block] = [Paragraph((why, " ", _journey(run, run.path[0]))), figure]
    return Section("Gradient descent", blocks, {f"{study.name}.descent": results})


def _step_length(lipschitz: float) -> tuple[float | str, Text]:
    if not np.isfinite(lipschitz):
        return "search", prose(
            "No Lipschitz constant is known to hold for all weights, so no fixed length of step "
            "is known to be safe. A line search picks each one."
        )
    size = math(f"L = {number_latex(lipschitz)}")
    if lipschitz < 2:
        return 1.0, prose("Here {}, so steps of length 1 are below $2/L$ and must descend.", size)
    return 1 / lipschitz, prose("Here {}, and each step has length $1/L$.", size)


def _journey(run: Run, start: Array) -> Text:
    steps, cost = f"{run.steps:,}", number(run.cost, 10)
    if len(start) > _MOST_WEIGHTS_IN_A_LINE:
        return prose("After {} steps the cost is {}.", steps, cost)
    first, last = math(f"w = {vector(start).text}"), vector(run.weights, 11)
    return prose("From {}, {} steps reach {}, where the cost is {}.", first, steps, last, cost)


def _history(study: Study[Functions], run: Run, size: tuple[float, float] = HALF) -> Panel:
    frame = Frame(f"{study.name}-history", "Cost history", ("step", "cost g"), size)
    return plot_histories(frame, {"": run.costs})


def _path_figure(study: Study[Functions], run: Run, path: Array) -> Figure:
    grid = cost_grid(study, *(padded(column, 50, margin=0.25) for column in path.T))
    panels = [
        plot_path(Frame(f"{study.name}-path", "The path", ("w₀", "w₁"), THIRD), grid, path),
        _history(study, run, THIRD),
        fitted_curve(study, run.weights, "descent", "Where it ends", THIRD),
    ]
    caption = "The steps on the contours of the cost, the cost after each, and the data. {}"
    return Figure(panels, prose(caption, curve_meaning(study.f)))


def cost_grid(study: Study[Functions], biases: Array, slopes: Array) -> Grid:
    heights = np.array([[study.cost(np.array([b, s])) for b in biases] for s in slopes])
    return Grid(biases, slopes, drawable(heights))
