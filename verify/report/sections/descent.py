"""Gradient descent on a data set."""

from typing import Any

import numpy as np

from verify.core import Array, Functions
from verify.report.document import (
    Block,
    Figure,
    Paragraph,
    Section,
    Text,
    math,
    prose,
)
from verify.report.examples.study import Study
from verify.report.figures.canvas import THIRD, Frame, drawable, padded
from verify.report.figures.lines import plot_histories
from verify.report.figures.surfaces import Grid, plot_path
from verify.report.sections.fit_pictures import curve_meaning, fitted_curve
from verify.report.wording import number, vector
from verify.training import Run

STEPS = 100
_FAR_START, _STEPS_FROM_AFAR = (3.0, 3.0), 2000


def prepared(study: Study[Any]) -> tuple[Study[Any], list[Block]]:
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
    step, why = _step_length(global_lipschitz(study))
    run = study.train(
        method="gradient",
        steps=_STEPS_FROM_AFAR if from_afar else STEPS,
        step_size=step,
        start=_FAR_START if from_afar else None,
        path=True,
    )
    assert run.path is not None
    journey = prose(
        " From {}, {} steps reach {}, where the cost is {}.",
        math(f"w = {vector(run.path[0]).text}"),
        f"{run.steps:,}",
        vector(run.weights, 11),
        number(run.cost, 10),
    )
    if len(data.names) > 2:
        journey = prose(" After {} steps the cost is {}.", f"{run.steps:,}", number(run.cost, 10))
    figure = _path_figure(study, run, run.path) if on_a_line else _history_figure(study, run)
    results = {"steps": run.steps, "step_size": step, "weights": run.weights, "cost": run.cost}
    blocks: list[Block] = [Paragraph((why, journey)), figure]
    return Section("Gradient descent", blocks, {f"{study.name}.descent": results})


def global_lipschitz(study: Study[Any]) -> float:
    """Infinite if scores are limited, since a step of any fixed length could leave their range."""
    scores = study.f.declared.scores
    is_limited = np.isfinite([scores.low, scores.high]).any()
    return np.inf if is_limited else study.problem.lipschitz()


def _step_length(lipschitz: float) -> tuple[float | str, Text]:
    if not np.isfinite(lipschitz):
        return "search", prose(
            "No Lipschitz constant is known to hold for all weights, so no fixed length of step "
            "is known to be safe. A line search picks each one."
        )
    size = math(f"L = {number(lipschitz).text}")
    if lipschitz < 2:
        return 1.0, prose("Here {}, so steps of length 1 are below $2/L$ and must descend.", size)
    return 1 / lipschitz, prose("Here {}, and each step has length $1/L$.", size)


def _history_figure(study: Study[Any], run: Run) -> Figure:
    frame = Frame(f"{study.name}-history", "Cost history", ("step", "cost g"))
    return Figure([plot_histories(frame, {"": run.costs})], "The cost after each step.")


def _path_figure(study: Study[Functions], run: Run, path: Array) -> Figure:
    grid = cost_grid(study, *(padded(column, 50, margin=0.25) for column in path.T))
    panels = [
        plot_path(Frame(f"{study.name}-path", "The path", ("w₀", "w₁"), THIRD), grid, path),
        plot_histories(
            Frame(f"{study.name}-history", "Cost history", ("step", "cost g"), THIRD),
            {"": run.costs},
        ),
        fitted_curve(study, run.weights, "descent", "Where it ends", THIRD),
    ]
    caption = "The steps on the contours of the cost, the cost after each, and the data. {}"
    return Figure(panels, prose(caption, curve_meaning(study.f)))


def cost_grid(study: Study[Any], biases: Array, slopes: Array) -> Grid:
    heights = np.array([[study.cost(np.array([b, s])) for b in biases] for s in slopes])
    return Grid(biases, slopes, drawable(heights))
