"""Three classes on a line, and the best guess that ignores where a point is."""

import numpy as np

from derive.costs.findings import Finding
from verify.core import Array, Multinomial
from verify.report.document import Block, Figure, Section, math, paragraph
from verify.report.examples.study import Study
from verify.report.figures.canvas import Frame
from verify.report.figures.lines import plot_curves
from verify.report.figures.points import plot_bands
from verify.report.wording import listed, number


def guess_section(study: Study[Multinomial], finding: Finding, proof: list[Block]) -> Section:
    data, x = study.data, study.data.X[:, 0]
    counts, best = np.bincount(study.groups), finding.values["minimum"]
    truth = {name: (x, 1.0 * (data.y == k)) for k, name in enumerate(data.classes)}
    regions = plot_bands(
        Frame("classes", "The three regions", ("x", "label")), x, study.groups, truth
    )

    def shares(h: Array) -> Array:
        scores = np.log(np.column_stack([(1 - h) / 2, h, (1 - h) / 2]))
        losses = [study.f.value(scores, np.full(len(h), k)) for k in range(len(counts))]
        return counts[:, None] * np.array(losses) / counts.sum()

    h = np.linspace(0.01, 0.99, 197)
    curves = {name: (h, share) for name, share in zip(data.classes, shares(h), strict=True)}
    least = float(shares(np.array([float(best)])).sum())
    bowl = plot_curves(
        Frame("shares", "Each class's share of the cost", ("h", "cost")),
        curves | {"total": (h, shares(h).sum(axis=0))},
        {f"h = {best}": np.array([float(best), least])},
    )
    blocks: list[Block] = [
        paragraph(
            r"The data is $x = 0.01, 0.02, \dots, 8.99$, with class A below 3, B from 3 to below "
            r"6, and C from 6: {} points. Whatever $x$ is, give B the probability $h$ and the "
            r"other two $(1 - h)/2$ each. The cost is the mean over all {} points.",
            listed([str(count) for count in counts]),
            str(counts.sum()),
        ),
        Figure([regions, bowl], "The total looks like a bowl, but a plot is no proof."),
        *proof,
        paragraph("Here that is {}, at a cost of {}.", math(f"h = {best}"), number(least)),
    ]
    results = {"best_guess": {"h": str(best), "cost": least}}
    return Section("Example 1: the best constant guess", blocks, results)
