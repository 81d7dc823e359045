"""How a fit went: its convergence, the sizes that it tried, and how well the data fix it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import real_array
from decoupled_narx.estimation.fit import Fit
from decoupled_narx.plots import style
from decoupled_narx.tensor.result import Decoupling

_WIDTH = 5.5


def convergence(result: Fit | Decoupling, *, ax: Axes | None = None) -> Axes:
    """Plot the relative error at each step of a `result` of `identify` or `decouple`, on `ax`."""
    ax = _logarithmic(ax)
    ax.plot(result.history, ".-", color=style.MODELLED, markersize=4)
    return style.label(ax, "step", "relative RMS error", "Convergence")


def error_against_size(result: Fit | Decoupling, *, ax: Axes | None = None) -> Axes:
    """Plot the error of each size that a `result` of `identify` or `decouple` tried, on `ax`.

    The chosen one is ringed, and the line follows the least error up to each size.
    """
    if isinstance(result, Decoupling):
        x, y = "branches", "relative error"
        rank = len(result.function.branches)
        tried = [(size, error, size == rank) for size, error in result.curve.items()]
    else:
        x, y = "parameters", "relative held-out RMSE"
        tried = [(row.n_parameters, row.error, row.chosen) for row in result.candidates]
    if not tried:
        raise ValueError("no sizes were compared in this fit, since its structure was given")
    sizes, errors, chosen = map(np.array, zip(*sorted(tried), strict=True))
    errors = np.where(np.isfinite(errors), errors, np.nan)
    ax = _logarithmic(ax)
    ax.step(sizes, np.fmin.accumulate(errors), where="post", color=style.MEASURED, linewidth=1)
    ax.plot(sizes, errors, "o", color=style.MODELLED, markersize=4)
    ax.plot(sizes[chosen], errors[chosen], "o", color=style.ERROR, markersize=11, fillstyle="none")
    return style.label(ax, x, y, "Error against size")


def singular_values(result: Fit | ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot the Jacobian's singular values on `ax`; `result` is a fit, or the values themselves."""
    given = result.singular_values if isinstance(result, Fit) else result
    values = real_array(given, "the singular values")
    ax = _logarithmic(ax)
    ax.plot(np.arange(len(values)) + 1, values, ".", color=style.MODELLED, markersize=4)
    return style.label(ax, "number", "singular value", "Singular values")


def _logarithmic(ax: Axes | None) -> Axes:
    """Axes for sizes against a count."""
    ax = style.own_axes(ax, _WIDTH)
    ax.set_yscale("log", nonpositive="mask")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return ax
