"""A data set, and the weights that training finds for it."""

from typing import Any

import numpy as np

from verify.report.document import Block, Fold, Paragraph, Section, Table, Text, math, paragraph
from verify.report.examples.study import Study
from verify.report.wording import counted, listed, number, sentence

_MOST_LISTED = 12
_LONGEST_OPEN_TABLE = 30


def describe_data(study: Study[Any]) -> list[Block]:
    data = study.data
    size = f"{counted(data.rows_used, 'point')}, with {counted(len(data.names), 'input')}"
    target: Text = f"The labels run from {data.y.min():.6g} to {data.y.max():.6g}."
    if data.classes:
        counts = np.bincount(study.groups)
        named = [f"{n:,} of class {name}" for n, name in zip(counts, data.classes, strict=True)]
        target = ("There are ", listed(named), ".")
    notes = [Paragraph(" ".join(map(sentence, data.notes)))] if data.notes else []
    return [paragraph("The data has {}. {}", size, target), *notes]


def fit_section(study: Study[Any], pictures: list[Block]) -> Section:
    run, lipschitz = study.fit, study.problem.lipschitz()
    results: dict[str, Any] = {
        "rows_used": study.data.rows_used,
        "status": run.status,
        "cost": run.cost,
        "lipschitz": lipschitz,
        "weights": dict(zip(("bias", *study.data.names), run.weights.tolist(), strict=True)),
    }
    blocks: list[Block] = [
        paragraph("Newton's method, with no ridge term. {}", _outcome(study)),
        *_weights(study),
        paragraph(
            "The cost {} is {}. {}",
            "at these weights" if run else "at these weights, where the run stopped,",
            number(run.cost, 10),
            ("On this data ", math(f"L = {number(lipschitz, 11).text}"), ".")
            if np.isfinite(lipschitz)
            else "",
        ),
    ]
    if study.data.classes:
        wrong = study.data.rows[study.mistakes(run.weights)].tolist()
        results["misclassified"] = wrong
        blocks.append(Paragraph(_count_mistakes(wrong, study.data.rows_used)))
    return Section("The fit", blocks + pictures, {f"{study.name}.fit": results})


def _outcome(study: Study[Any]) -> str:
    return " ".join(map(sentence, (study.fit.message, *study.fit.notes)))


def _weights(study: Study[Any]) -> list[Block]:
    w, data = study.fit.weights, study.data
    lead: list[Block] = []
    if w.ndim == 2:
        header: list[Text] = [*data.classes[1:]]
        cells = [[number(value, 8) for value in row] for row in w[:, 1:] - w[:, :1]]
        sentence = "Only differences between classes matter, so these weights are against {}."
        lead = [paragraph(sentence, data.classes[0])]
    else:
        header = ["Weight", "Weight × standard deviation"]
        effects: list[Text] = ["", *(number(value, 3) for value in w[1:] * data.X.std(axis=0))]
        cells = [[number(value, 9), effect] for value, effect in zip(w, effects, strict=True)]
    rows: list[list[Text]] = [
        [name, *row] for name, row in zip(("bias", *data.names), cells, strict=True)
    ]
    # A page holds a few classes side by side, and no more.
    tables: list[Block] = [
        Table(
            ["Input", *header[at : at + 4]],
            [[row[0], *row[1 + at : 5 + at]] for row in rows],
            "l" + "r" * len(header[at : at + 4]),
        )
        for at in range(0, len(header), 4)
    ]
    long = len(rows) * len(tables) > _LONGEST_OPEN_TABLE
    return [*lead, Fold("The weights", tables)] if long else lead + tables


def _count_mistakes(rows: list[int], total: int) -> Text:
    if not rows:
        return "Every point is classified correctly."
    count = f"The fit misclassifies {len(rows):,} of the {total:,} points"
    if len(rows) > _MOST_LISTED:
        return f"{count} ({len(rows) / total:.1%})."
    return (f"{count}: ", listed([*map(str, rows)]), " (the data's first row being 0).")
