"""A model's output against the measured one: in time, in frequency and against the input."""

import numpy as np
from matplotlib.axes import Axes
from numpy.lib.stride_tricks import sliding_window_view

from decoupled_narx.analysis.scores import fit_percent, rmse
from decoupled_narx.analysis.trials import channel
from decoupled_narx.base.arrays import Array, whole_number
from decoupled_narx.data.record import Records
from decoupled_narx.display.notation import labelled
from decoupled_narx.narx import Model
from decoupled_narx.plots import style
from decoupled_narx.plots.comparison import Comparison

_LONGEST_SEGMENT = 2048
_LOOP_CYCLES = 4
_LOOP_SAMPLES = 5000
_SMOOTH_CYCLE = 30  # samples
_MOST_POINTS = 10_000  # of all loops together


def simulation(
    model: Model,
    records: Records,
    *,
    output: str | int = 0,
    horizon: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the measured and the simulated output against time, with the error.

    A run that diverges is drawn as far as it goes.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
        Several are drawn end to end.
    output : str or int
        The output's name or position.
    horizon : int, optional
        Show predictions this many samples ahead instead of the free run.
    ax : Axes, optional
        Where to draw; by default in a new figure.
    """
    o = channel(output, model.output_names, "output")
    return draw_run(Comparison.of(model, records, horizon), o, style.own_axes(ax))


def error_spectrum(
    model: Model,
    records: Records,
    *,
    output: str | int = 0,
    horizon: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the power spectral densities of the measured output and of the error.

    `model`, `records`, `output`, `horizon` and `ax` are as in `simulation`.
    """
    o = channel(output, model.output_names, "output")
    return draw_spectrum(Comparison.of(model, records, horizon), o, style.own_axes(ax))


def hysteresis(
    model: Model,
    records: Records,
    *,
    input: str | int = 0,
    output: str | int = 0,
    samples: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the measured and the simulated output against the input.

    A slow periodic input shows the hysteresis loop; a faster one adds the loop of the phase lag.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
    input, output : str or int
        The signals' names or positions.
    samples : int, optional
        How many of the last samples to draw; by default the input's last four cycles, or all of
        them for a model with memory elements.
    ax : Axes, optional
        Where to draw; by default in a new figure.
    """
    i, o = channel(input, model.input_names, "input"), channel(output, model.output_names, "output")
    count = None if samples is None else whole_number(samples, "samples", 2)
    return draw_loop(Comparison.of(model, records), i, o, style.own_axes(ax, 5.5), count)


def draw_run(run: Comparison, o: int, ax: Axes) -> Axes:
    """Draw output `o` of `run` against time."""
    y, modelled, time = run.measured[:, o], run.modelled[:, o], run.time
    for values, name, color, width in (
        (y, "measured", style.MEASURED, 1.8),
        (modelled, "model", style.MODELLED, 0.7),
        (y - modelled, "error", style.ERROR, 0.7),
    ):
        ax.plot(*style.thinned(time, values), color=color, linewidth=width, label=name)
    if len(run.records) > 1:
        ends, upright = np.cumsum(list(map(len, run.records[:-1]))), ax.get_xaxis_transform()
        ax.vlines(time[ends], 0, 1, "black", ":", linewidth=0.5, transform=upright)
    for sample in run.diverged:
        ax.axvline(time[sample], color=style.ERROR, linestyle="--")
    if run.diverged:
        title = f"output diverged at sample {run.diverged[0]:,}"
        keep_in_view(ax, y)
    elif np.isnan(y - modelled).all():
        title = "error unknown"
    else:
        title = f"RMSE {rmse(y, modelled):.3g}, fit {fit_percent(y, modelled):.2f}%"
    ax.margins(x=0, y=0.12)
    style.legend(ax, ncols=3)
    name = run.label(run.model.output_names[o])
    return style.label(
        ax, style.time_label(run.dt, run.time_unit), name, f"{run.kind.capitalize()} {title}"
    )


def draw_error(run: Comparison, o: int, ax: Axes) -> Axes:
    """Draw the error in output `o` of `run` against time, on a scale of its own."""
    error = run.measured[:, o] - run.modelled[:, o]
    ax.plot(*style.thinned(run.time, error), color=style.ERROR, linewidth=0.7)
    unit = run.unit(run.model.output_names[o])
    ax.set_xlim(0, run.time[-1] or 1)
    return style.label(ax, style.time_label(run.dt, run.time_unit), labelled("error", unit))


def draw_spectrum(run: Comparison, o: int, ax: Axes) -> Axes:
    """Draw the spectra of output `o` of `run` and of its error."""
    y, step = run.measured[:, o], run.dt or 1
    for values, name, color in (
        (y, "measured", style.MEASURED),
        (y - run.modelled[:, o], "error", style.ERROR),
    ):
        frequencies, density = _welch(values, step)
        ax.plot(frequencies, style.decibels(density) / 2, color=color, linewidth=1, label=name)
    ax.margins(x=0)
    style.legend(ax)
    y_label = f"{run.model.output_names[o]}: power density (dB)"
    return style.label(ax, style.frequency_label(run.dt, run.time_unit), y_label, "Spectrum")


def draw_loop(run: Comparison, i: int, o: int, ax: Axes, samples: int | None = None) -> Axes:
    """Draw the last `samples` of output `o` of `run` against input `i`."""
    if samples is None and run.model.lags.elements:
        u, y, modelled = _all_loops(run, i, o).T
    else:
        rows = slice(-(samples or _last_cycles(run.records[-1].inputs[:, i])), None)
        u, y, modelled = run.inputs[rows, i], run.measured[rows, o], run.modelled[rows, o]
    ax.plot(u, y, color=style.MEASURED, linewidth=2.5, label="measured")
    ax.plot(u, modelled, color=style.MODELLED, linewidth=1, label="model")
    if run.diverged:
        keep_in_view(ax, y)
    style.legend(ax, "upper left")
    names = run.model.input_names[i], run.model.output_names[o]
    return style.label(ax, run.label(names[0]), run.label(names[1]), "Loop")


def keep_in_view(ax: Axes, y: Array) -> None:
    """Scale `ax` to the measured `y`, which a diverging run would dwarf."""
    low, high = np.fmin.reduce(y), np.fmax.reduce(y)
    if low < high:
        ax.set_ylim(low - (high - low) / 2, high + (high - low) / 2)


def _all_loops(run: Comparison, i: int, o: int) -> Array:
    """The input, measured and modelled output (n, 3), with a row of NaN between records.

    Long records are thinned while their loops stay smooth, and then lose their first samples.
    """
    points = np.column_stack([run.inputs[:, i], run.measured[:, o], run.modelled[:, o]])
    ends = np.cumsum([len(record) for record in run.records[:-1]], dtype=int)
    needed, pieces = -(-len(points) // _MOST_POINTS), []
    for own in np.split(points, ends):
        allowed = max(_last_cycles(own[:, 0]) // (_LOOP_CYCLES * _SMOOTH_CYCLE), 1)
        pieces += [own[:: min(needed, allowed)], np.full((1, 3), np.nan)]
    return np.vstack(pieces[:-1])[-_MOST_POINTS - 2 * len(pieces) :]


def _last_cycles(u: Array) -> int:
    """How many samples at the end of `u` hold its last few swings."""
    u = u[-_LOOP_SAMPLES:]
    known = np.flatnonzero(~np.isnan(u))
    swing = u[known] - u[known].sum() / max(len(known), 1)
    large = np.abs(swing) > 0.25 * np.abs(swing).max(initial=0)
    rises = known[large][1:][np.diff(np.sign(swing[large])) > 0]
    return len(u) - int(rises[-_LOOP_CYCLES - 1]) if len(rises) > _LOOP_CYCLES else len(u)


def _welch(values: Array, dt: float) -> tuple[Array, Array]:
    """The one-sided power density by Welch's method, with gaps bridged by straight lines."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) < 8:
        return np.empty(0), np.empty(0)
    filled = np.interp(np.arange(known[0], known[-1] + 1), known, values[known])
    length = min(max(len(filled) // 4, 8), _LONGEST_SEGMENT)
    segments, window = sliding_window_view(filled, length)[:: length // 2], np.blackman(length)
    spectra = np.fft.rfft((segments - segments.mean(axis=1, keepdims=True)) * window)
    density = 2 * dt * np.mean(np.abs(spectra) ** 2, axis=0) / (window @ window)
    return np.arange(1.0, len(density)) / (length * dt), density[1:]
