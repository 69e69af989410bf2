"""Pictures of a fit with a score for each class."""

import numpy as np

from verify.core import Array, Multinomial
from verify.report.document import Figure, Panel
from verify.report.examples.study import Study, scores_at
from verify.report.figures.canvas import Frame, padded
from verify.report.figures.points import plot_bands, plot_histograms, plot_regions

_FINENESS = 250


def regions_figure(study: Study[Multinomial]) -> Figure:
    data, w = study.data, study.fit.weights
    caption = "Each class has the region where its score is the highest."
    if len(data.names) == 1:
        frame = Frame(f"{study.name}-regions", "Class regions", (data.names[0], "probability"))
        return Figure([probability_bands(frame, study, w)], caption)
    if len(data.names) > 2 and len(data.classes) == 2:
        frame = Frame(f"{study.name}-regions", "Class regions", ("z₁ − z₀", "points"))
        lead = scores_at(w[:, 1] - w[:, 0], *data.X.T)
        return Figure([plot_histograms(frame, lead, study.groups, data.classes, 0)], caption)
    points, plane, labels = data.X, w, data.names
    if len(data.names) > 2:
        points, plane = _leading_plane(scores_at(w, *data.X.T))
        labels = ("first direction of the scores", "second direction of the scores")
        caption += " The inputs are too many to draw, so this is the plane in which the scores "
        caption += "vary most. " + (
            "With three classes it loses nothing."
            if len(data.classes) <= 3
            else "Points lie off it, so one may be classified correctly and yet be drawn astray."
        )
    x, y = (padded(column, _FINENESS) for column in points.T)
    cloud = study.cloud(w, *points.T)
    frame = Frame(f"{study.name}-regions", "Class regions", labels, (5.2, 4.2))
    return Figure([plot_regions(frame, cloud, x, y, scores_at(plane, *np.meshgrid(x, y)))], caption)


def probability_bands(frame: Frame, study: Study[Multinomial], w: Array) -> Panel:
    x = padded(study.data.X[:, 0], 4 * _FINENESS, margin=0.001)
    shares = study.f.probabilities(w, x[:, None])
    curves = {f" {name}": (x, p) for name, p in zip(study.data.classes, shares.T, strict=True)}
    return plot_bands(frame, x, shares.argmax(axis=1), curves)


def _leading_plane(scores: Array) -> tuple[Array, Array]:
    """Each point's two leading principal coordinates, and weights that score such a pair."""
    relative = scores - scores.mean(axis=1, keepdims=True)
    centre = relative.mean(axis=0)
    directions = np.linalg.svd(relative - centre, full_matrices=False).Vh[:2]
    return ((relative - centre) @ directions.T), np.vstack([centre, directions])
