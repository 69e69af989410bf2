"""Newton's method beside gradient descent, and how the length of a step tells."""

from sys import float_info
from typing import Any

import numpy as np

from verify.model import F
from verify.report.document import Block, Figure, Section, Table, Text, paragraph
from verify.report.examples.study import Study
from verify.report.figures.canvas import Frame
from verify.report.figures.lines import plot_histories
from verify.report.sections.descent import STEPS
from verify.report.wording import number
from verify.training import Run

_SMALLEST_GAP = 1e-15


def methods_section(study: Study[F], *, misprint: bool = False) -> Section:
    """With `misprint`, one run takes the step that the false claim F3 would give."""
    lipschitz = study.global_lipschitz
    lengths: dict[str, float | str] = (
        {"step 1/L": 1 / lipschitz}
        if float_info.min < lipschitz < np.inf
        else {"line search": "search"}
    )
    blocks: list[Block] = []
    results: dict[str, Any] = {}
    if misprint:
        of_the_loss = lipschitz - study.l2
        squared = of_the_loss**2 * study.data.rows_used / study.f.facts.curvature + study.l2
        results["squared_lipschitz"], lengths["step from F3"] = squared, 1 / squared
        remark = "The constant as misprinted in F3, with a square, is {} here. The true one is {}."
        blocks.append(paragraph(remark, number(squared, 4), number(lipschitz, 4)))
    runs = {
        label: study.train(method="gradient", steps=STEPS, step_size=length)
        for label, length in lengths.items()
    } | {"Newton's method": study.fit}
    results["costs"] = {label: run.cost for label, run in runs.items()}
    rows: list[list[Text]] = [
        [label, f"{run.steps:,}", number(run.cost, 10)] for label, run in runs.items()
    ]
    blocks += [Table(["Method", "Steps", "Cost"], rows, "lrr"), _histories(study, runs)]
    return Section("The methods compared", blocks, {f"{study.name}.methods": results})


def _histories(study: Study[F], runs: dict[str, Run]) -> Figure:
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
