"""Curves: a loss and its derivatives, cost histories, a chord, errors."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes

from verify.core import Array
from verify.report.document import Panel
from verify.report.figures.canvas import (
    INK,
    QUIET,
    RULE,
    Frame,
    colour,
    drawable,
    label_powers_of_ten,
)

Curves: TypeAlias = Mapping[str, tuple[Array, Array]]

_DASHES = ("-", "--", "-.", ":")
_EXACT, _LOST = 0.1, 1e16  # in ulp: the ends of the scale of errors


def draw_curves(axes: Axes, curves: Curves, first_colour: int = 0) -> None:
    axes.grid(color=RULE, linewidth=0.5)
    axes.set_axisbelow(True)
    for index, (label, (x, y)) in enumerate(curves.items()):
        dashes, shade = _DASHES[index % len(_DASHES)], colour(first_colour + index)
        axes.plot(x, drawable(y), dashes, color=shade, linewidth=1.7, label=label or None)


def plot_curves(frame: Frame, curves: Curves, marks: Mapping[str, Array] | None = None) -> Panel:
    """Each of the `marks` is an x and a y, or a row of each."""
    axes = frame.axes()
    draw_curves(axes, curves)
    for label, point in (marks or {}).items():
        axes.plot(*point, "o", color=INK, markersize=5, label=label)
    return frame.panel(axes)


def plot_histories(frame: Frame, histories: Mapping[str, Array], *, log: bool = False) -> Panel:
    axes = frame.axes()
    steps = {label: (np.arange(len(h), dtype=float), h) for label, h in histories.items()}
    draw_curves(axes, steps)
    axes.locator_params("x", integer=True)
    if log:
        axes.set_yscale("log")
        label_powers_of_ten(axes.yaxis)
    return frame.panel(axes)


def plot_chord(frame: Frame, curve: tuple[Array, Array], z: Array, heights: Array) -> Panel:
    """The curve, and the chord between the outer two of three points on it."""
    axes = frame.axes()
    draw_curves(axes, {"the loss": curve})
    axes.plot(z[::2], heights[::2], "o-", color=colour(1), markersize=4, label="the chord")
    axes.plot(z[1], heights[1], "o", color=INK, markersize=4, label="the midpoint")
    return frame.panel(axes)


def plot_errors(frame: Frame, z: Array, errors: Mapping[str, Array], allowed: float) -> Panel:
    """Errors in ulp against the score. NaN, and overflow, are drawn at the top."""
    axes = frame.axes()
    axes.axhline(allowed, color=QUIET, linewidth=0.7, linestyle="--")
    for index, (label, ulp) in zip((1, 0), errors.items(), strict=True):
        height = np.clip(np.nan_to_num(ulp, nan=_LOST), _EXACT, _LOST)
        axes.plot(z, height, ".", color=colour(index), markersize=3 + 2 * index, label=label)
    axes.set_yscale("log")
    axes.set_ylim(_EXACT / 3, _LOST * 5)
    axes.set_yticks([1, 1e4, 1e8, 1e12, _LOST])
    axes.set_xscale("symlog", linthresh=1)
    axes.set_xticks([tick for tick in (-1000, -10, 0, 10, 1000) if z.min() <= tick <= z.max()])
    for axis in (axes.xaxis, axes.yaxis):
        label_powers_of_ten(axis)
    return frame.panel(axes)
