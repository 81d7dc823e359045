"""What all figures share: colours, axes, labels that stay text, and the thinning of long lines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.units import seconds_in
from decoupled_narx.display.notation import labelled, printable

MEASURED, MODELLED, ERROR, FAINT = "#9a9a9a", "#0072b2", "#d55e00", "#dddddd"

AxesList = Axes | Sequence[Axes] | np.ndarray

_BINS = 1200  # about the width of a figure in pixels
_PANEL = 2.6, 2.2  # inches


def new_figure(width: float, height: float) -> Figure:
    """A figure that pyplot will show. Nothing else here needs pyplot or a screen."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def own_axes(ax: Axes | None, width: float = 8.0) -> Axes:
    """`ax`, or the axes of a new figure."""
    return new_figure(width, 3.8).add_subplot() if ax is None else ax


def grid_shape(count: int, widest: int = 4) -> tuple[int, int]:
    """The rows and columns of the most even grid for `count` panels."""
    rows = -(-count // widest)
    return rows, -(-count // rows)


def grid(figure: FigureBase, count: int, widest: int = 4) -> list[Axes]:
    """`count` new axes that fill `figure`."""
    return [figure.add_subplot(*grid_shape(count, widest), i + 1) for i in range(count)]


def own_grid(axes: AxesList | None, count: int) -> list[Axes]:
    """The first `count` of `axes`, or as many in a new figure."""
    if axes is None:
        rows, columns = grid_shape(count)
        figure = new_figure(max(_PANEL[0] * columns, 8), max(_PANEL[1] * rows, 3.2))
        return grid(figure, count)
    given = list(np.ravel(np.array(axes, dtype=object)))
    if len(given) < count:
        raise ValueError(f"this plot needs {count} axes, but got {len(given)}")
    return given[:count]


def label(ax: Axes, x: str, y: str, title: str = "") -> Axes:
    """Label `ax` with text that is never read as mathematics, and give it the common look."""
    literal: dict[str, Any] = {"parse_math": False, "usetex": False}
    ax.set_xlabel(printable(x), **literal)
    ax.set_ylabel(printable(y), **literal)
    ax.set_title(printable(title), loc="left", fontsize="medium", **literal)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    for axis, scale in (("x", ax.get_xscale()), ("y", ax.get_yscale())):
        if scale == "linear":
            ax.ticklabel_format(axis=axis, scilimits=(-3, 7))  # type: ignore[arg-type]
    return ax


def legend(ax: Axes, loc: Any = "upper right", **options: Any) -> None:
    """A legend whose entries stay text."""
    found = ax.legend(loc=loc, fontsize="small", handlelength=1.4, edgecolor="none", **options)
    for text in found.get_texts():
        text.set(text=printable(text.get_text()), parse_math=False, usetex=False)


def time_label(dt: float | None, unit: str | None) -> str:
    """The name of a time axis, with the `unit` of `dt` if that is known."""
    return labelled("time", unit) if dt else "sample"


def frequency_label(dt: float | None, unit: str | None) -> str:
    """The name and unit of a frequency axis, for a sample time `dt` in `unit`."""
    if not dt:
        return "frequency (cycles per sample)"
    if seconds_in(unit) == 1:
        return "frequency (Hz)"
    return f"frequency (cycles per {unit or 'unit of time'})"


def decibels(gains: np.ndarray) -> Array:
    """20 log₁₀ of the size of `gains`; NaN for a zero, so that it is not drawn."""
    return 20 * np.log10(np.where(gains == 0, np.nan, np.abs(gains)))


def thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """A long line cut down to the least and greatest y of each pixel, which looks the same."""
    if len(y) <= 8 * _BINS:
        return x, y
    starts = np.linspace(0, len(y), _BINS, endpoint=False).astype(int)
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()
