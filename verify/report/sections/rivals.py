"""A two-class cost beside the least-squares costs that a newcomer would try first."""

from dataclasses import replace

import numpy as np

import verify
from verify.core import Functions
from verify.report.document import Block, Figure, Section, paragraph, prose
from verify.report.examples.study import Study
from verify.report.figures.canvas import THIRD, Frame
from verify.report.figures.lines import plot_curves
from verify.report.figures.surfaces import plot_surface
from verify.report.sections.descent import cost_grid

_STEEPNESSES = (1, 3, 10)


def rivals_section(study: Study[Functions], title: str) -> Section:
    signed = replace(study.data, y=2.0 * study.groups - 1)
    rivals = {
        "Least squares on sign": Study(verify.functions("sign_least_squares"), signed, name="sign"),
        "Least squares on tanh": Study(verify.functions("tanh_least_squares"), signed, name="tanh"),
        title: replace(study, name="loss"),
    }
    weights = np.linspace(-10, 10, 41)
    surfaces = [
        plot_surface(
            Frame(f"{study.name}-cost-{rival.name}", label, ("w₀", "w₁", ""), THIRD),
            cost_grid(rival, weights, weights),
        )
        for label, rival in rivals.items()
    ]
    blocks: list[Block] = [
        paragraph(
            r"The classifier is a step: the sign of $z = w_0 + w_1 x$. The first idea is to fit "
            r"that step by least squares, and the second is to smooth it with $\tanh$."
        ),
        _steepness(study.name),
        Figure(
            surfaces,
            prose(
                "Three costs over $(w_0, w_1)$. The first is flat wherever it does not jump, and "
                "the second has plateaus on which a descent stalls. The third is this report's."
            ),
        ),
    ]
    return Section("Three cost surfaces", blocks)


def _steepness(name: str) -> Figure:
    x = np.linspace(-3, 3, 601)
    curves = {f"tanh({w}x)".replace("(1x", "(x"): (x, np.tanh(w * x)) for w in _STEEPNESSES}
    step = {"the step": (x, np.where(x >= 0, 1.0, -1.0))}
    frame = Frame(f"{name}-steepness", "A step, smoothed", ("x", "y"))
    caption = prose(r"As $w$ grows, $\tanh(wx)$ comes as close to the step as we like.")
    return Figure([plot_curves(frame, curves | step)], caption)
