"""A model under constant inputs: its step response and its static curve."""

import numpy as np
from matplotlib.axes import Axes

from decoupled_narx.analysis.steady import StaticCurve, Steps, respond_to_steps, trace_static_curve
from decoupled_narx.analysis.trials import Rig, choose_pair
from decoupled_narx.data.record import Records
from decoupled_narx.data.units import with_unit
from decoupled_narx.narx import Model
from decoupled_narx.plots import runs, style
from decoupled_narx.plots.comparison import Comparison

_RUNAWAY = 100  # times the measured output's range


def step_response(
    model: Model,
    records: Records,
    *,
    input: str | int = 0,
    output: str | int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the change of an output after two steps up and two steps down from an input's mean.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
        They give the steps' sizes, and the means at which the other inputs stay.
    input, output : str or int
        The signals' names or positions.
    ax : Axes, optional
        Where to draw; by default in a new figure.
    """
    (i, o), run = choose_pair(model, input, output), Comparison.of(model, records)
    steps = respond_to_steps(Rig(model, run.records, i))
    return draw_steps(run, steps, i, o, style.own_axes(ax, 5.5))


def static_curve(
    model: Model,
    records: Records,
    *,
    input: str | int = 0,
    output: str | int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the output at which the model rests, for each constant input in the range of the data.

    `model`, `records`, `input`, `output` and `ax` are as in `step_response`.
    """
    (i, o), run = choose_pair(model, input, output), Comparison.of(model, records)
    curve = trace_static_curve(Rig(model, run.records, i))
    return draw_static_curve(run, curve, i, o, style.own_axes(ax, 5.5))


def draw_steps(run: Comparison, steps: Steps, i: int, o: int, ax: Axes) -> Axes:
    """Draw the answer of output `o` to the `steps` of input `i`."""
    u, y = run.model.input_names[i], run.model.output_names[o]
    time, changes = steps.samples * (run.dt or 1), steps.changes[:, :, o]
    for size, change, line in zip(steps.sizes, changes, ("-", "--", "--", "-"), strict=True):
        color = style.MODELLED if size > 0 else style.ERROR
        name = ("+" if size > 0 else "") + with_unit(size, run.unit(u), 3)
        ax.plot(*style.thinned(time, change), line, color=color, linewidth=1.2, label=name)
    title = f"Steps of {u}"
    if np.isnan(changes).any():
        title += ": a run diverges"
        width = np.fmax.reduce(run.measured[:, o]) - np.fmin.reduce(run.measured[:, o])
        runs.keep_in_view(ax, np.array([-width, width]))
    ax.margins(x=0)
    style.legend(ax, "best", ncols=2)
    time_label = style.time_label(run.dt, run.time_unit)
    return style.label(ax, time_label, f"change of {run.label(y)}", title)


def draw_static_curve(run: Comparison, curve: StaticCurve, i: int, o: int, ax: Axes) -> Axes:
    """Draw output `o` of the `curve` against input `i`, over the range of the measured output."""
    u, y, stable, measured = curve.u, curve.y[:, o], curve.stable, run.measured[:, o]
    low, high = np.fmin.reduce(measured), np.fmax.reduce(measured)
    if stable.any():
        is_single = len(np.unique(u[stable])) == stable.sum() and stable.all()
        line = "-" if is_single else "none"
        ax.plot(u[stable], y[stable], ".", linestyle=line, color=style.MODELLED, label="stable")
    if not stable.all():
        ax.plot(u[~stable], y[~stable], "x", color=style.ERROR, markersize=4, label="not stable")
    if low <= high:
        ax.axhspan(low, high, color=style.FAINT, alpha=0.5, linewidth=0, label="measured range")
        style.legend(ax, "best")
    is_far = np.abs(y - (low + high) / 2) > _RUNAWAY * (high - low)
    if (is_far & ~stable).any():
        runs.keep_in_view(ax, np.concatenate([y[stable], [low, high]]))
    ax.set_xlim(np.fmin.reduce(run.inputs[:, i]), np.fmax.reduce(run.inputs[:, i]))
    title = "Static curve" if stable.any() else "No static curve: the output never settles"
    names = run.model.input_names[i], run.model.output_names[o]
    return style.label(ax, run.label(names[0]), run.label(names[1]), title)
