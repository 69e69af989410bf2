"""A data set, and the weights that training finds for it."""

from typing import Any

import numpy as np

from verify.core import Array
from verify.model import F
from verify.report.document import (
    Block,
    Fold,
    Paragraph,
    Section,
    Table,
    Text,
    math,
    paragraph,
    prose,
)
from verify.report.examples.study import Study
from verify.report.wording import counted, listed, number, number_latex, sentence
from verify.tables import Dataset

_MOST_LISTED = 12
_LONGEST_OPEN_TABLE = 30
_CLASSES_ON_A_PAGE = 3


def describe_data(study: Study[F]) -> list[Block]:
    data = study.data
    size = f"{counted(data.rows_used, 'point')}, with {counted(len(data.names), 'input')}"
    target: Text = prose(
        "The labels run from {} to {}.", number(data.y.min(), 4), number(data.y.max(), 4)
    )
    if data.classes:
        counts = np.bincount(study.groups)
        named = [f"{n:,} of class {name}" for n, name in zip(counts, data.classes, strict=True)]
        target = ("There are ", listed(named), ".")
    notes = [Paragraph(" ".join(map(sentence, data.notes)))] if data.notes else []
    return [paragraph("The data has {}. {}", size, target), *notes]


def fit_section(study: Study[F], pictures: list[Block]) -> Section:
    run, lipschitz = study.fit, study.problem.lipschitz()
    results: dict[str, Any] = {
        "rows_used": study.data.rows_used,
        "status": run.status,
        "cost": run.cost,
        "lipschitz": lipschitz,
        "l2": study.l2,
        "weights": dict(zip(study.weight_names, run.weights, strict=True)),
    }
    where = "At these weights" if run else "At these weights, where the run stopped,"
    facts = [prose("{} the cost is {}.", where, number(run.cost, 10))]
    if np.isfinite(lipschitz):
        facts.append(prose(" On this data {}.", math(f"L = {number_latex(lipschitz, 11)}")))
    if study.data.classes:
        results["misclassified"] = wrong = study.data.rows[study.mistakes(run.weights)].tolist()
        facts.append((" ", _count_mistakes(wrong, study.data.rows_used)))
    weights = (_weights if run.weights.ndim == 1 else _class_weights)(run.weights, study.data)
    if run.weights.size > _LONGEST_OPEN_TABLE:
        weights = [Fold("The weights", weights)]
    outcome = paragraph("Newton's method, with {}. {}", _ridge(study.l2), run.explain())
    blocks = [outcome, *weights, Paragraph(tuple(facts)), *pictures]
    return Section("The fit", blocks, {f"{study.name}.fit": results})


def _ridge(l2: float) -> Text:
    if not l2:
        return "no ridge term"
    return prose(
        "a ridge term: in this example the cost includes {} times half the squared norm of every "
        "weight but the bias",
        number(l2),
    )


def _weights(w: Array, data: Dataset) -> list[Block]:
    rows: list[list[Text]] = [["bias", number(w[0], 9), ""]]
    for name, weight, spread in zip(data.names, w[1:], data.X.std(axis=0), strict=True):
        rows.append([name, number(weight, 9), number(weight * spread, 3)])
    return [Table(["Input", "Weight", "Weight × standard deviation"], rows, "lrr")]


def _class_weights(w: Array, data: Dataset) -> list[Block]:
    remark = "Only differences between classes matter, so these weights are against {}."
    blocks: list[Block] = [paragraph(remark, data.classes[0])]
    for first in range(1, len(data.classes), _CLASSES_ON_A_PAGE):
        part = slice(first, first + _CLASSES_ON_A_PAGE)
        rows: list[list[Text]] = [
            [name, *(number(weight, 9) for weight in row[part] - row[0])]
            for name, row in zip(("bias", *data.names), w, strict=True)
        ]
        names = data.classes[part]
        blocks.append(Table(["Input", *names], rows, "l" + "r" * len(names)))
    return blocks


def _count_mistakes(rows: list[int], total: int) -> Text:
    if not rows:
        return "Every point is classified correctly."
    count = f"The fit misclassifies {len(rows):,} of the {total:,} points"
    if len(rows) > _MOST_LISTED:
        return f"{count} ({len(rows) / total:.1%})."
    return (f"{count}: ", listed([*map(str, rows)]), " (the data's first row being 0).")
