"""The least-squares ARX start, and carrying a map over to other lags."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.frame import Frame
from decoupled_narx.fitting.objective import FREE_RUN, ONE_STEP
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.simulation.segments import Segments, complete_rows, join_records, one_step

_ROWS = 8000


def measured_segments(records: Sequence[Record], lags: Lags) -> Segments:
    """One-step segments. If missing outputs leave few rows, they are interpolated."""
    segments = one_step(records, lags)
    if 4 * len(segments.rows) < len(segments.active) - len(records) * lags.longest:
        return replace(FREE_RUN.segments(records, lags), free=False)
    return ONE_STEP.segments(records, lags)


def linear_start(records: Sequence[Record], structure: Structure) -> DecoupledFunction:
    """The least-squares ARX model, with any noise terms at zero."""
    segments = measured_segments(records, structure.lags)
    rows = segments.sample(_ROWS)
    z, y = segments.regressors(rows), segments.targets[rows]
    return regress(z, y, structure.lags, structure.integrators)


def regress(z: Array, y: Array, lags: Lags, integrators: tuple[int, ...] = ()) -> DecoupledFunction:
    """The affine map that comes closest to `y`, which may have gaps, at the regressors `z`."""
    frame = Frame.of(z, lags, output_scale(y), integrators)
    w, change = frame(z), y - z @ frame.base.T
    a = np.array([_least_squares(w[~np.isnan(y)], y[~np.isnan(y)]) for y in change.T])
    A = a[:, :-1] @ frame.whitening.matrix.T
    return DecoupledFunction.affine(frame.base + A, a[:, -1] - A @ frame.whitening.mean)


def change_lags(
    f: DecoupledFunction,
    old: Lags,
    new: Lags,
    records: Sequence[Record],
    hidden: Array | None = None,
) -> DecoupledFunction:
    """`f` in the regressors of `new`. Any that it loses are estimated from those that stay.

    `hidden` holds the hidden states at each sample, if there are any.
    """
    if old == new:
        return f
    same = np.zeros((len(old), len(new)), dtype=bool)
    places = {key: place for place, key in enumerate(new.keys)}
    for row, key in zip(same, old.keys, strict=True):
        if key in places:
            row[places[key]] = True
    matrix, offset, lost = same.astype(float), np.zeros(len(old)), ~same.any(axis=1)
    lost &= ~old.is_noise  # errors are zero on average
    if lost.any():
        (before, was_usable), (signals, usable) = (_lay_out(records, k, hidden) for k in (old, new))
        rows = np.flatnonzero(was_usable & usable)
        rows = rows[:: 1 + len(rows) // _ROWS]
        z, gone = new.gather(signals, rows), old.gather(before, rows)[:, lost]
        frame = Frame.of(z, new, np.ones(new.n_computed), ())
        weights = frame.weights(gone)
        matrix[lost] = weights[:, :-1] @ frame.whitening.matrix.T
        offset[lost] = weights[:, -1] - matrix[lost] @ frame.whitening.mean
    return f.substitute(matrix, offset)


def _lay_out(records: Sequence[Record], lags: Lags, hidden: Array | None) -> tuple[Array, Mask]:
    """The channels of `records`, and the rows at which all the regressors are known."""
    signals, bounds = join_records(records, lags)
    if hidden is not None:
        signals[:, : lags.states] = hidden
    return signals, complete_rows(signals, bounds, lags, np.ones(len(lags), dtype=bool))


def _least_squares(w: Array, y: Array) -> Array:
    return np.linalg.lstsq(w.T @ w, w.T @ y)[0].astype(float)
