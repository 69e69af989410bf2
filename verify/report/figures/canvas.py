"""The look that every plot shares.

Plots use neither pyplot, rcParams nor mathtext, all of which are global: so several threads can
draw at once, and a "$" in a column's name is only a dollar sign.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from mpl_toolkits.mplot3d import Axes3D

from verify.core import Array
from verify.report.document import Panel

INK, QUIET, RULE = "#1d2430", "#596273", "#d9dde4"
# First Okabe and Ito's colours, which readers who are colour-blind can tell apart.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#6a3d9a", "#8c564b", "#7f7f7f", "#9aa800", "#b2182b", "#1d2430"),
)
MARKERS = "os^Dv"
HALF, THIRD = (4.3, 3.3), (3.0, 2.8)  # inches, for a panel that takes this share of the page
LARGEST_DRAWN = 1e150

_DOTS_PER_INCH = 160
_LONGEST_LABEL = 40
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Frame:
    """A plot's file name, its title, and the labels of its two or three axes."""

    name: str
    title: str
    labels: Sequence[str]
    size: tuple[float, float] = HALF

    def axes(self) -> Axes:
        axes = Figure(self.size, _DOTS_PER_INCH, layout="constrained").add_subplot()
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(QUIET)
        axes.set_title(legible(self.title), size=10, color=INK, parse_math=False, pad=6)
        axes.tick_params(labelsize=8, colors=QUIET, pad=3)
        for axis, label in zip((axes.xaxis, axes.yaxis), self.labels, strict=True):
            _mark(axis, legible(label), pad=3, ticks=6)
        return axes

    def solid_axes(self) -> Axes3D:
        """In three dimensions, where there is less room for words."""
        figure = Figure(self.size, _DOTS_PER_INCH)
        axes = Axes3D(figure, (0.0, 0.07, 0.92, 0.88), computed_zorder=False)
        figure.add_axes(axes)
        axes.set_title(legible(self.title), size=10, color=INK, parse_math=False, pad=0)
        axes.tick_params(labelsize=7, colors=QUIET, pad=-2)
        for axis, label in zip((axes.xaxis, axes.yaxis, axes.zaxis), self.labels, strict=True):
            _mark(axis, legible(label, 18), pad=-3, ticks=4)
            axis.set_pane_color("white")
        return axes

    def panel(self, axes: Axes) -> Panel:
        figure = cast(Figure, axes.figure)
        _add_legend(figure, axes)
        png = BytesIO()
        FigureCanvasAgg(figure).print_png(png, metadata={"Software": None})
        return Panel(self.name, self.title, png.getvalue())


def _mark(axis: Axis, label: str, pad: float, ticks: int) -> None:
    axis.set_label_text(label, size=9, color=INK, parse_math=False)
    axis.labelpad = pad
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.get_offset_text().set_fontsize(8)


def _add_legend(figure: Figure, axes: Axes) -> None:
    """Below the plot, where it can hide nothing."""
    handles, labels = axes.get_legend_handles_labels()
    if not labels:
        return
    # Widths in characters: of a line, and of an entry with its mark and its gap.
    line, entry = 14 * figure.get_figwidth(), np.mean([len(label) for label in labels]) + 6
    legend = figure.legend(
        handles,
        map(legible, labels),
        loc="outside lower center",
        ncols=max(1, int(line // entry)),
        fontsize=8,
        frameon=False,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def legible(label: str, longest: int = _LONGEST_LABEL) -> str:
    """The label on one short line, with "?" for each character that the font lacks."""
    font = get_font(findfont("DejaVu Sans"))
    line = "".join(c if font.get_char_index(ord(c)) else "?" for c in " ".join(label.split()))
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def label_powers_of_ten(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: _power_of_ten(value)))
    axis.set_minor_locator(NullLocator())


def _power_of_ten(value: float) -> str:
    exponent = round(np.log10(abs(value))) if value else 0
    size = f"{abs(value):g}" if abs(exponent) < 3 else "10" + str(exponent).translate(_SUPERSCRIPTS)
    return f"−{size}" if value < 0 else size


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def drawable(values: Array) -> Array:
    """NaN, which plots leave blank, for numbers so large that Matplotlib would overflow."""
    return np.where(np.abs(values) < LARGEST_DRAWN, values, np.nan)


def padded(values: Array, points: int, margin: float = 0.08) -> Array:
    """An even grid that covers the values, with room to spare."""
    low, high = values.min(), values.max()
    room = margin * (high - low) or 1.0
    return np.linspace(low - room, high + room, points)
