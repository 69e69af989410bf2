"""Functions of two variables: in three dimensions, and as contours."""

from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from verify.core import Array
from verify.report.document import Panel
from verify.report.figures.canvas import INK, QUIET, Frame, colour

_SHADES = ("#2a6fb0", "#8fc1e3", "#f2f6f9")


@dataclass(frozen=True)
class Grid:
    """`heights[i, j]` belongs to `(x[j], y[i])`. NaN leaves a hole."""

    x: Array
    y: Array
    heights: Array


def plot_surface(frame: Frame, grid: Grid, points: dict[int, Array] | None = None) -> Panel:
    """`points` holds rows of three coordinates, by the index of their colour."""
    axes = frame.solid_axes()
    axes.view_init(elev=24, azim=_from_the_low_side(grid) + (45 if points else 0))
    look = {"color": "#dde4ec", "alpha": 0.7, "shade": False} if points else {"cmap": _shades()}
    axes.plot_surface(
        *np.meshgrid(grid.x, grid.y), grid.heights, edgecolor=QUIET, linewidth=0.15, **look
    )
    for index, rows in (points or {}).items():
        axes.scatter(*rows.T, s=11, color=colour(index), depthshade=False, linewidths=0)
    return frame.panel(axes)


def _from_the_low_side(grid: Grid) -> float:
    """The direction to look from, so that the high ground hides nothing."""
    corners = {-115: (0, 0), -25: (0, -1), 65: (-1, -1), 155: (-1, 0)}
    heights = np.nan_to_num(grid.heights, nan=np.inf)
    return min(corners, key=lambda angle: heights[corners[angle]])


def plot_path(frame: Frame, grid: Grid, path: Array) -> Panel:
    axes = frame.axes()
    heights = np.ma.masked_invalid(grid.heights)
    known = heights.compressed()
    # Levels at quantiles show the floor of a valley as well as its walls.
    levels = np.unique(np.quantile(known, np.linspace(0, 1, 13) ** 2)) if known.size else known
    if len(levels) > 1:
        shades = _shades()(np.linspace(0.25, 1, len(levels) - 1))
        axes.contourf(grid.x, grid.y, heights, levels, colors=shades)
        axes.contour(
            grid.x, grid.y, heights, levels, colors="white", linewidths=0.5, linestyles="-"
        )
    axes.plot(*path.T, ".-", color=colour(1), linewidth=1, markersize=3, label="steps")
    axes.plot(*path[0], "o", color=INK, markerfacecolor="white", label="start")
    axes.plot(*path[-1], "*", color=INK, markersize=9, label="end")
    return frame.panel(axes)


def _shades() -> LinearSegmentedColormap:
    return LinearSegmentedColormap.from_list("height", _SHADES)
