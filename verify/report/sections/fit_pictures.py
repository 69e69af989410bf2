"""Pictures of a fit with one score a point: a curve, a surface, or labels against scores."""

import numpy as np

from verify.core import Array, Functions
from verify.report.document import Block, Figure, Panel, Text, prose
from verify.report.examples.study import Study, scores_at, where_defined
from verify.report.figures.canvas import HALF, Frame, padded
from verify.report.figures.points import drawn, plot_fit, plot_regions
from verify.report.figures.surfaces import Grid, plot_surface


def fit_pictures(study: Study[Functions]) -> list[Block]:
    inputs, w = len(study.data.names), study.fit.weights
    if inputs == 1 and study.fit.status == "no minimum":
        return []  # The curve is all but a step. Gradient descent shows one on its way there.
    if inputs == 1:
        panel = fitted_curve(study, w, "fit", "The fit")
        return [Figure([panel], ("The data, and ", curve_meaning(study.f), "."))]
    return [_in_the_plane(study, w) if inputs == 2 else _against_scores(study, w)]


def fitted_curve(
    study: Study[Functions], w: Array, name: str, title: str, size: tuple[float, float] = HALF
) -> Panel:
    data = study.data
    x = padded(data.X[:, 0], 400)
    frame = Frame(f"{study.name}-{name}", title, (data.names[0], data.target), size)
    curve = {"fitted": (x, _expected_label(study.typical, scores_at(w, x)))}
    return plot_fit(frame, study.cloud(w, data.X[:, 0], data.y), curve)


def curve_meaning(f: Functions) -> Text:
    if f.has_response:
        expected = "the mean label that the model expects"
        return expected if f.declared.labels.points else "the label that each score suits best"
    return "the class that each score gives" if f.declared.labels.points else "the score"


def _expected_label(f: Functions, z: Array) -> Array:
    points = f.declared.labels.points

    def label(z: Array) -> Array:
        if not f.has_response:
            return f.predict([1.0], z[:, None], bias=False)
        return points[0] + (points[-1] - points[0]) * f.response(z) if points else f.response(z)

    return where_defined(f, label, z)


def _in_the_plane(study: Study[Functions], w: Array) -> Figure:
    data, f = study.data, study.typical
    x, y = (padded(column, 40) for column in data.X.T)
    z = scores_at(w, *np.meshgrid(x, y))
    shown = drawn(data.rows_used)
    points, colours = np.column_stack([data.X, data.y])[shown], study.groups[shown]
    surface = plot_surface(
        Frame(f"{study.name}-surface", "The fitted surface", (*data.names, data.target)),
        Grid(x, y, _expected_label(f, z)),
        {int(index): points[colours == index] for index in np.unique(colours)},
    )
    caption = prose("The surface is {}.", curve_meaning(f))
    if not data.classes:
        return Figure([surface, _score_panel(study, w)], (caption, " Beside it, the same edge on."))
    regions = plot_regions(
        Frame(f"{study.name}-regions", "The boundary, from above", data.names),
        study.cloud(w, *data.X.T),
        x,
        y,
        np.stack([np.full_like(z, f.threshold), z], axis=-1),
    )
    return Figure([surface, regions], (caption, " From above, a line divides the two classes."))


def _against_scores(study: Study[Functions], w: Array) -> Figure:
    caption = prose(
        "The inputs are too many to draw, but the model sees only their weighted sum, the score "
        "$z$. The curve is {}.",
        curve_meaning(study.f),
    )
    return Figure([_score_panel(study, w)], caption)


def _score_panel(study: Study[Functions], w: Array) -> Panel:
    data = study.data
    scores = scores_at(w, *data.X.T)
    z = padded(scores, 400)
    frame = Frame(f"{study.name}-scores", "Labels against scores", ("score z", data.target))
    curve = {"fitted": (z, _expected_label(study.typical, z))}
    return plot_fit(frame, study.cloud(w, scores, data.y), curve)
