"""Gradient descent on a data set, and how the length of its steps tells."""

from typing import Any

import numpy as np

from verify.core import Array, Functions
from verify.report.document import Block, Figure, Section, Table, Text, math, paragraph, prose
from verify.report.examples.study import Study
from verify.report.figures.canvas import THIRD, Frame, padded
from verify.report.figures.lines import plot_histories
from verify.report.figures.surfaces import Grid, plot_path
from verify.report.sections.fit_pictures import curve_meaning, fitted_curve
from verify.report.wording import number, vector
from verify.training import Run

_STEPS = 100
_FAR_START, _STEPS_FROM_AFAR = (3.0, 3.0), 2000
_SMALLEST_GAP = 1e-15


def prepared(study: Study[Any]) -> tuple[Study[Any], list[Block]]:
    """The study on data that is fit to descend on and to draw, and a note of what was changed."""
    sampled = study.sampled()
    scaled = sampled.standardised()
    changes = []
    if sampled is not study:
        changes.append(f"This part uses {sampled.data.rows_used:,} of the points, drawn at random.")
    if scaled is not sampled:
        changes.append(
            "Gradient descent crawls on inputs that are far from 0 or unlike in size, so here "
            "each input is standardised to mean 0 and standard deviation 1. That changes the "
            "weights and L, and leaves the least cost as it was."
        )
    return scaled, [paragraph("{}", " ".join(changes))] if changes else []


def descent_section(study: Study[Functions]) -> Section:
    study, changes = prepared(study)
    data, lipschitz = study.data, study.problem.lipschitz()
    on_a_line = len(data.names) == 1
    scores = study.f.declared.scores
    from_afar = on_a_line and data.classes and scores.low == -scores.high == -np.inf
    step, why = _step_length(lipschitz)
    run = study.train(
        method="gradient",
        steps=_STEPS_FROM_AFAR if from_afar else _STEPS,
        step_size=step,
        start=_FAR_START if from_afar else None,
        path=True,
    )
    assert run.path is not None
    journey = prose(
        r" From $w =$ {}, {} steps reach {}, where the cost is {}.",
        vector(run.path[0]),
        f"{run.steps:,}",
        vector(run.weights, 11),
        number(run.cost, 10),
    )
    if len(data.names) > 2:
        journey = prose(" After {} steps the cost is {}.", f"{run.steps:,}", number(run.cost, 10))
    figure = _path_figure(study, run, run.path) if on_a_line else _history_figure(study, run)
    results = {"steps": run.steps, "step_size": step, "weights": run.weights, "cost": run.cost}
    blocks: list[Block] = [*changes, paragraph("{}{}", why, journey), figure]
    return Section("Gradient descent", blocks, {f"{study.name}.descent": results})


def _step_length(lipschitz: float) -> tuple[float | str, Text]:
    if not np.isfinite(lipschitz):
        return "search", prose(
            "With no Lipschitz constant, no fixed length of step is known to be safe. A line "
            "search picks each one."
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
    caption = "The steps on the contours of the cost; the cost after each; and, over the data, {}."
    return Figure(panels, prose(caption, curve_meaning(study.f)))


def cost_grid(study: Study[Any], biases: Array, slopes: Array) -> Grid:
    heights = np.array([[study.cost(np.array([b, s])) for b in biases] for s in slopes])
    return Grid(biases, slopes, np.where(np.isfinite(heights), heights, np.nan))


def race_section(study: Study[Any], *, misprint: bool = False) -> Section:
    """Newton's method against gradient steps: of length 1/L, and with `misprint` as F3 has it."""
    study, blocks = prepared(study)
    lipschitz, points = study.problem.lipschitz(), study.data.rows_used
    lengths: dict[str, float | str] = {"line search": "search"}
    if 0 < lipschitz < np.inf:
        lengths = {"step 1/L": 1 / lipschitz}
    results: dict[str, Any] = {}
    if misprint:
        results["squared_lipschitz"] = squared = lipschitz**2 * points / study.f.facts.curvature
        lengths["step from F3"] = 1 / squared
        sentence = "The squared constant of F3 is {} here, against the true {}."
        blocks.append(paragraph(sentence, number(squared, 4), number(lipschitz, 4)))
    runs = {
        label: study.train(method="gradient", steps=_STEPS, step_size=length)
        for label, length in lengths.items()
    } | {"Newton's method": study.fit}
    results["costs"] = {label: run.cost for label, run in runs.items()}
    rows: list[list[Text]] = [
        [k, f"{run.steps:,}", number(run.cost, 10)] for k, run in runs.items()
    ]
    blocks += [Table(["Method", "Steps", "Cost"], rows, "lrr"), _race_figure(study, runs)]
    return Section("The methods compared", blocks, {f"{study.name}.methods": results})


def _race_figure(study: Study[Any], runs: dict[str, Run]) -> Figure:
    histories = {label: run.costs for label, run in runs.items()}
    frame = Frame(f"{study.name}-methods", "Cost histories", ("step", "cost g"))
    panels = [plot_histories(frame, histories)]
    least = min(run.cost for run in runs.values())
    if study.fit.status != "converged" or max(h[0] for h in histories.values()) <= least:
        return Figure(panels, "The cost after each step.")
    floor = _SMALLEST_GAP * max(abs(least), 1)
    gaps = {label: np.maximum(costs - least, floor) for label, costs in histories.items()}
    frame = Frame(f"{study.name}-gaps", "Distance from the least cost", ("step", "g − least g"))
    caption = "The cost after each step, and on a logarithmic scale how far it has still to fall."
    return Figure([*panels, plot_histories(frame, gaps, log=True)], caption)
