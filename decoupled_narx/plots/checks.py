"""The results of checking a model: its residual tests and its linearisation."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from decoupled_narx.analysis.correlations import Correlation, ResidualTests
from decoupled_narx.analysis.linearization import Linearization
from decoupled_narx.plots import style

_COLORS = 10


def correlations(
    tests: ResidualTests | Sequence[Correlation], *, axes: style.AxesList | None = None
) -> list[Axes]:
    """Plot the correlations of residual `tests` against the lag, within their confidence bands.

    `axes` has one entry for each test that has lags; by default they are those of a new figure.
    """
    shown = with_lags(tests.correlations if isinstance(tests, ResidualTests) else tests)
    panels = style.own_grid(axes, len(shown))
    for ax, test in zip(panels, shown, strict=True):
        outside = np.abs(test.values) > test.band
        colors = np.where(outside, style.ERROR, style.MODELLED).tolist()
        ax.fill_between(test.lags, -test.band, test.band, color=style.FAINT)
        ax.vlines(test.lags, 0, test.values, colors=colors)
        ax.scatter(test.lags, test.values, s=8, c=colors, zorder=3)
        ax.locator_params(axis="x", nbins=5, integer=True)
        style.label(ax, "lag", "", test.name + ("" if test.required else " (not required)"))
    return panels


def with_lags(tests: Sequence[Correlation]) -> list[Correlation]:
    """The `tests` that make a curve."""
    return [test for test in tests if test.lags[-1] > 0]


def frequency_response(point: Linearization, *, ax: Axes | None = None) -> Axes:
    """Plot the gain from each input to each output at an operating `point`, on `ax`."""
    model = point.model
    if not model.input_names:
        raise ValueError("a model without inputs has no frequency response")
    frequencies = np.geomspace(1e-3, 0.5, 600) / (model.dt or 1)
    gains, ax = style.decibels(point.frequency_response(frequencies)), style.own_axes(ax)
    for o, y in enumerate(model.output_names):
        if gains[0].size <= _COLORS:
            for i, u in enumerate(model.input_names):
                ax.semilogx(frequencies, gains[:, o, i], label=f"from {u} to {y}")
        else:  # a legend of every pair would crowd out the plot
            ax.semilogx(frequencies, gains[:, o], color=f"C{o}")[0].set_label(f"to {y}")
    ax.margins(x=0)
    style.legend(ax, loc="lower left", ncols=1 + (len(model.output_names) - 1) // _COLORS)
    return style.label(
        ax, style.frequency_label(model.dt, model.time_unit), "gain (dB)", "Frequency response"
    )
