"""Sizes and correlations of signals, with time along the first axis."""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.limits import LARGE_TABLE
from decoupled_narx.data.record import Record

_CORRELATION_ROWS = 8192


def spread_of(values: Array) -> Array:
    """Each column's standard deviation; zero where it is empty, or constant to within rounding."""
    if values.size > LARGE_TABLE and values.ndim == 2:  # the steps below take four copies
        return np.array([spread_of(column) for column in values.T])
    columns = np.ascontiguousarray(values.T)  # sums along rows are several times faster
    is_known = ~np.isnan(columns)
    count = np.maximum(is_known.sum(axis=-1), 1)
    columns = np.where(is_known, columns, 0.0)
    deviations = is_known * (columns - (columns.sum(axis=-1) / count)[..., None])
    spread = np.sqrt(np.vecdot(deviations, deviations) / count)
    return np.where(spread > 1e-14 * np.abs(columns).max(axis=-1, initial=0), spread, 0.0)


def output_scale(outputs: Array) -> Array:
    """The unit for each output's errors: its spread, or 1 if it is constant."""
    spread = spread_of(outputs)
    return np.where(spread > 0, spread, 1.0)


def rms(values: Array) -> Array:
    """The root mean square (n,) of `values` (rows, n); NaN for a column that has none."""
    with np.errstate(all="ignore"):
        return np.sqrt(np.nansum(values**2, axis=0) / np.count_nonzero(~np.isnan(values), axis=0))


def relative_steps(records: Sequence[Record]) -> Array:
    """The RMS change (n,) of each output from one sample to the next, relative to its spread."""
    steps = np.vstack([np.diff(record.outputs, axis=0) for record in records])
    return rms(steps) / output_scale(np.vstack([record.outputs for record in records]))


def autocovariance(values: Array, longest: int) -> Array:
    """``Σ_t values[t] · values[t − lag]`` for each lag from 0 to `longest`, column by column."""
    size = 1 << int(len(values) + longest).bit_length()
    power = np.abs(np.fft.rfft(values, size, axis=0)) ** 2
    return np.fft.irfft(power, size, axis=0)[: longest + 1]


def correlation_length(errors: Array) -> float:
    """``1 + 2 Σ ρ(lag)²``: how many samples of `errors` (rows, n) make one new error.

    It is 1 if they are white, since what chance adds to each ρ² is taken off.
    """
    head = np.nan_to_num(errors[~np.isnan(errors).all(axis=1)][:_CORRELATION_ROWS])
    covariance = autocovariance(head, len(head) // 16).sum(axis=1)
    correlation = covariance[1:] / (covariance[0] or 1.0)
    return float(1 + 2 * max(np.sum(correlation**2 - 1 / head.size), 0.0))
