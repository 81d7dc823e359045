"""A linear state-space start by subspace identification (N4SID; Van Overschee and De Moor 1994).

The next `horizon` outputs are regressed on as many past samples and future inputs. The state is the
part of the past that predicts most of them: the leading singular vectors of that prediction. With
the states known, the map is one more linear regression.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.gaps import bridge_gaps, find_runs, interpolate
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.objective import TooFewSamplesError
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.equations import solve_gram
from decoupled_narx.starts.linear import regress

_RIDGE = 1e-10  # relative to the signals' variance
_RADIUS = 0.9995  # poles further out are reflected to within this


def subspace_start(records: Sequence[Record], lags: Lags, horizon: int) -> DecoupledFunction:
    """A stable affine map on `lags`, whose hidden states predict `horizon` samples ahead."""
    signals = estimate_states(records, lags, horizon)
    rows = [np.arange(lags.longest, len(own)) for own in signals]
    z = np.vstack([lags.gather(own, at) for own, at in zip(signals, rows, strict=True)])
    targets = np.vstack([own[lags.longest :, : lags.n_computed] for own in signals])
    return _reflect_poles(regress(z, targets, lags), lags.states)


def estimate_states(records: Sequence[Record], lags: Lags, horizon: int) -> list[Array]:
    """The channels of each record from sample ``horizon − 1`` on, with hidden states filled in.

    Short gaps are interpolated. Each input is taken after its dead time, which is its shortest lag.
    """
    dead_times = [min(own, default=0) for own in lags.inputs + lags.memory]
    needed = 2 * horizon + lags.longest + 1
    usable = [own for record in records for own in _cut_at_gaps(record) if len(own) >= needed]
    if not usable:
        raise TooFewSamplesError(
            f"too few samples: {lags.states} hidden states need a record of {needed} samples"
        )
    signals = [
        lags.side_by_side(interpolate(r.inputs), interpolate(r.outputs), r.history) for r in usable
    ]
    measured = [own[:, lags.states : lags.memory_columns.stop].copy() for own in signals]
    for own in measured:
        for column, delay in enumerate(dead_times, start=lags.n_outputs):
            own[:, column] = own[np.maximum(np.arange(len(own)) - delay, 0), column]
    everything = np.vstack(measured)
    scaled = [(own - everything.mean(axis=0)) / output_scale(everything) for own in measured]
    to_state = _project_past(scaled, lags, horizon)
    for own, values in zip(signals, scaled, strict=True):
        # Row t holds x(t+1), which follows from the samples up to t.
        own[horizon - 1 :, : lags.states] = _windows(values, horizon) @ to_state
    return [own[horizon - 1 :] for own in signals]


def _cut_at_gaps(record: Record) -> list[Record]:
    """The stretches of `record` between the long gaps that all of its outputs share."""
    is_missing = np.isnan(bridge_gaps(record.outputs)).sum(axis=1) == record.outputs.shape[1]
    return [record[start:stop] for start, stop in zip(*find_runs(~is_missing), strict=True)]


def _project_past(signals: list[Array], lags: Lags, horizon: int) -> Array:
    """The matrix from the last `horizon` samples of `signals` [y, u] to states of unit spread."""
    width, n = signals[0].shape[1], lags.n_outputs
    gram, count = np.zeros((2 * horizon * width,) * 2), 0
    for own in signals:
        windows = _windows(own, 2 * horizon)
        gram, count = gram + windows.T @ windows, count + len(windows)
    gram /= count
    index = np.arange(len(gram)).reshape(2 * horizon, width)
    past, future = index[:horizon].ravel(), index[horizon:, :n].ravel()
    known = np.concatenate([past, index[horizon:, n:].ravel()])
    weights = solve_gram(gram[np.ix_(known, known)], gram[np.ix_(known, future)], _RIDGE)
    weights, covariance = weights[: len(past)], gram[np.ix_(past, past)]
    _, axes = np.linalg.eigh(weights.T @ covariance @ weights)
    to_state = weights @ axes[:, ::-1][:, : lags.states]
    variances = np.einsum("ps,pq,qs->s", to_state, covariance, to_state)
    return to_state / np.sqrt(np.where(variances > 0, variances, 1))


def _windows(signals: Array, length: int) -> Array:
    """Each run of `length` samples of `signals` as one row, the oldest sample first."""
    return (
        sliding_window_view(signals, length, axis=0)
        .transpose(0, 2, 1)
        .reshape(len(signals) - length + 1, -1)
    )


def _reflect_poles(f: DecoupledFunction, states: int) -> DecoupledFunction:
    """`f` with each unstable pole λ of its hidden states moved to 1 / λ̄."""
    poles, modes = np.linalg.eig(f.A[:states, :states])
    sizes = np.abs(poles)
    if sizes.max() <= _RADIUS:
        return f
    outside = sizes > _RADIUS
    poles[outside] *= np.minimum(1 / sizes[outside], _RADIUS) / sizes[outside]
    A = f.A.copy()
    A[:states, :states] = (modes * poles @ np.linalg.pinv(modes)).real
    return replace(f, A=A)
