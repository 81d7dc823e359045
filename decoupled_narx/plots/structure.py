"""What a decoupled model is made of: its branches g_i, and the filters v_i that feed them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from decoupled_narx.analysis.confidence import Band
from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Records
from decoupled_narx.display.account import describe_rise
from decoupled_narx.display.notation import argument_letter
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.functions.points import as_points
from decoupled_narx.model.response import Gains, close_loop, filter_response, input_gains
from decoupled_narx.narx import Model
from decoupled_narx.plots import style
from decoupled_narx.simulation.recursion import DivergenceError

_DENSITY_POINTS = 50_000
_LINE_STYLES = "-", "--", ":", "-."


def branches(
    model: Model | DecoupledFunction,
    data: Records | ArrayLike | None = None,
    *,
    bands: Sequence[Band] | None = None,
    axes: style.AxesList | None = None,
) -> list[Axes]:
    """Plot each branch over the density of the data, dashed outside its training range.

    Parameters
    ----------
    model : Model or DecoupledFunction
    data : Record, list of Record, or array_like of shape (N, m), optional
        Records for a model, or points for a function.
    bands : list of Band, optional
        Confidence bands, from ``analysis.uncertainty(model, training_records).bands()``.
    axes : sequence of Axes, optional
        One for each branch; by default those of a new figure.
    """
    f = _decoupled(model.function if isinstance(model, Model) else model)
    if isinstance(model, Model):
        points = None if data is None else regressors(model, data)  # type: ignore[arg-type]
        return draw_branches(model, points, style.own_grid(axes, len(f.branches)), bands)
    x = None if data is None else as_points(data, f.n_inputs) @ f.V  # type: ignore[arg-type]
    return [
        _draw_branch(ax, i, "x", f.branches[i], None if x is None else x[:, i], None)
        for i, ax in enumerate(style.own_grid(axes, len(f.branches)))
    ]


def filters(model: Model, *, axes: style.AxesList | None = None) -> list[Axes]:
    """Plot the gain of each branch's filter v_iᵀ z against frequency.

    `axes` has one entry for each signal that the branches of `model` read; by default they are
    those of a new figure. A gain that rises 20 dB a decade is a derivative, such as a velocity.
    Hidden states are part of the filter, with their dynamics linearised at the training mean.
    So are memory elements, with their gains for small signals about the virgin state.
    """
    f, lags, read = _decoupled(model.function), model.lags, filtered_channels(model)
    if lags.elements and lags.is_rate_independent:
        raise ValueError("this model is rate-independent, so no gain depends on frequency")
    if not read:
        raise ValueError("the branches of this model read no measured signal")
    names, letter = model.channel_names, argument_letter(model)
    cycles = np.geomspace(min(2e-3, 0.1 / max(lags.longest, 1)), 0.5, 400)
    frequencies, gains = cycles / (model.dt or 1), style.decibels(_filter_gains(model, cycles))
    panels = style.own_grid(axes, len(read))
    for ax, k in zip(panels, read, strict=True):
        for i, gain in enumerate(gains[:, :, k].T):
            line = _LINE_STYLES[i // 10 % len(_LINE_STYLES)]
            name = f"{letter}{i + 1}"
            ax.semilogx(frequencies, gain, line, color=f"C{i}", linewidth=1.2, label=name)
        low, high = ax.get_ylim()
        ax.set_ylim(min(max(low, high - 100), high - 1), high)
        ax.margins(x=0)
        style.label(
            ax, style.frequency_label(model.dt, model.time_unit), "gain (dB)", f"From {names[k]}"
        )
    columns = min(1 + (len(f.branches) - 1) // 10, 4)
    style.legend(panels[-1], loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)
    return panels


def filtered_channels(model: Model) -> list[int]:
    """The channels that some branch reads, directly or through hidden states and elements.

    Rate-independent hysteresis filters none.
    """
    f, lags = _decoupled(model.function), model.lags
    if lags.elements and lags.is_rate_independent:
        return []
    is_read = np.count_nonzero(f.V, axis=1) > 0
    if is_read[lags.is_state].any():
        is_read |= f.A[: lags.states].any(axis=0)
    measured = np.arange(lags.n_channels)
    measured[lags.memory_columns] = [lags.input_columns.start + own.input for own in lags.elements]
    return np.unique(measured[lags.channel[is_read & ~lags.is_state]]).tolist()


def _filter_gains(model: Model, cycles: Array) -> Gains:
    """The gains (frequencies, branches, channels) to the arguments, with the states eliminated."""
    f, lags = model.function, model.lags
    gains = filter_response(lags, f.V.T, cycles)
    if lags.states:
        mean = model.coverage.mean if model.coverage else f.center
        to_states = close_loop(filter_response(lags, f.jacobian(mean)[: lags.states], cycles))
        gains = gains + gains[:, :, : lags.states] @ to_states
    gains[:, :, lags.input_columns] = input_gains(lags, gains, np.zeros(len(lags.elements)))
    return gains


def regressors(model: Model, records: Records) -> Array:
    """A sample of the regressors on `records`; the measured ones if a free run diverges."""
    matched = model.matched(records)
    try:
        segments = model.trace(matched)
    except DivergenceError:
        segments = model.trace(matched, "prediction")
    return segments.regressors(segments.sample(_DENSITY_POINTS))


def draw_branches(
    model: Model, points: Array | None, axes: list[Axes], bands: Sequence[Band] | None = None
) -> list[Axes]:
    """Draw as many of the branches as there are `axes`, over the density of `points`."""
    f = _decoupled(model.function)
    if bands is not None and len(bands) != len(f.branches):
        raise ValueError(f"there are {len(f.branches)} branches, but {len(bands)} bands")
    for i, (ax, branch) in enumerate(zip(axes, model.branches, strict=False)):
        note = f", {branch.shape}" if branch.shape else ""
        if branch.rise is not None:
            note += f"\n{describe_rise(branch.rise).removeprefix('the ')} without it"
        x = None if points is None else points @ f.V[:, i]
        _draw_branch(ax, i, argument_letter(model), branch.function, x, branch.seen, note)
        if bands is not None:
            at, _, lower, upper = bands[i]
            ax.fill_between(at, lower, upper, color=style.MODELLED, alpha=0.3, linewidth=0)
    return axes


def _draw_branch(
    ax: Axes,
    i: int,
    letter: str,
    g: Branch,
    x: Array | None,
    seen: tuple[float, float] | None,
    note: str = "",
) -> Axes:
    visited = () if x is None or not len(x) else (x.min(), x.max())
    low, high = seen or visited or (g.center - 2 * g.scale, g.center + 2 * g.scale)
    ends = (low, high, *visited)
    grid = np.linspace(min(ends), max(ends), 200)
    if x is not None and len(x) and grid[0] < grid[-1]:
        counts, edges = np.histogram(x, 40, (grid[0], grid[-1]))
        heights, floor = 0.4 * counts / counts.max(), ax.get_xaxis_transform()
        ax.fill_between(
            edges, np.append(heights, 0), step="post", color=style.FAINT, transform=floor, zorder=0
        )
    inside = np.linspace(low, high, 200)
    ax.plot(inside, g(inside), color=style.MODELLED)
    for outside in (grid[grid < low], grid[grid > high]):
        ax.plot(outside, g(outside), "--", color=style.ERROR)
    ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    style.label(ax, f"{letter}{i + 1}", "")
    ax.set_title(f"g{i + 1}{note}", loc="right", fontsize="small")
    return ax


def _decoupled(f: StaticMap) -> DecoupledFunction:
    if f.kind == "coupled" or not f.branches:
        raise ValueError("this model has no branches to plot: it is linear or coupled")
    return f
