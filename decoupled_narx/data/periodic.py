"""Recognising a record whose input repeats, and averaging its periods."""

from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import autocovariance

_SHORTEST = 256  # one period must hold enough distinct samples to fit a model on
_LONGEST = 1 << 19
_INPUT_MISMATCH = 0.05  # RMS difference between periods, relative to that of unrelated signals
_OUTPUT_MISMATCH = 0.5
_DRIFT = 0.003  # a drift this small, relative to the output's spread, does no harm
_TRANSIENT = 1.2  # periods that differ this much more than the late ones have not settled


def find_period(record: Record) -> int | None:
    """The length of the period with which the inputs and the outputs repeat, if they do."""
    u = record.inputs[: 2 * _LONGEST]
    gaps = np.isnan(record.inputs).any() or np.isnan(record.outputs).any()
    if len(u) < 2 * _SHORTEST or gaps or not np.ptp(u, axis=0).any():
        return None
    mismatch = np.max([_mismatch(column) for column in u.T if np.ptp(column)], axis=0)
    # A slow signal also resembles itself after a short shift, but has not been unlike itself yet.
    repeats = (mismatch < _INPUT_MISMATCH) & (np.maximum.accumulate(mismatch) > 0.7)
    if not repeats.any():
        return None
    # Of the shifts that match about as well as the best, take the bottom of the first dip.
    period = int(np.argmax(repeats & (mismatch < 2 * mismatch[repeats].min() + 1e-4)))
    while period + 1 < len(mismatch) and mismatch[period + 1] < mismatch[period]:
        period += 1
    return period if period >= _SHORTEST and _is_steady(record.outputs, period) else None


def average_periods(record: Record, period: int) -> Record:
    """The mean period of `record`, leaving out the samples of its opening transient."""
    start = min(_transient(record.outputs, period), len(record) - period)
    padding = -(len(record) - start) % period

    def mean(signal: Array) -> Array:
        padded = np.concatenate([np.full((padding, *signal.shape[1:]), np.nan), signal[start:]])
        return np.nanmean(padded.reshape(-1, period, *signal.shape[1:]), axis=0)

    last = record[len(record) - period :]  # it is in phase, so its history suits the mean
    return replace(last, u=mean(record.inputs), y=mean(record.y))


def _transient(y: Array, period: int) -> int:
    """How many samples pass before the periods of `y` agree as well as they do in the end."""
    change = (y[period:] - y[:-period]) / (y.std(axis=0) + 1e-300)
    chunks = np.array_split(change, max(len(change) // max(period // 32, 32), 2))
    sizes = np.array([np.sqrt(np.mean(chunk**2, axis=0)).max() for chunk in chunks])
    calm = np.argmax(sizes <= _TRANSIENT * np.median(sizes[len(sizes) // 2 :]))
    # A transient lasts a while after it has sunk into the noise.
    return 2 * int(calm) * len(chunks[0])


def _is_steady(y: Array, period: int) -> bool:
    """Whether the settled periods of `y` differ by noise alone.

    Noise has no mean, and sets distant periods no further apart than neighbouring ones.
    """
    y = y[min(_transient(y, period), len(y) - 3 * period // 2) :]
    shifts = period << np.arange(max(len(y) // period - 1, 1).bit_length())
    distances = np.array([np.mean((y[shift:] - y[:-shift]) ** 2, axis=0) for shift in shifts])
    drift = np.ptp(distances, axis=0) + 4 * np.mean(y[period:] - y[:-period], axis=0) ** 2
    noise, variance = distances[0] / 2, y.var(axis=0)
    repeats = noise <= _OUTPUT_MISMATCH**2 * variance
    return bool((repeats & (drift <= noise + _DRIFT**2 * variance)).all())


def _mismatch(signal: Array) -> Array:
    """For each shift up to half the length: 0 if the signal repeats, and about 1 if unrelated."""
    x, n = signal - signal.mean(), len(signal)
    shifts = np.arange(n // 2 + 1)
    products = autocovariance(x, n // 2)
    energy = np.concatenate([[0], np.cumsum(x**2)])
    both = energy[n - shifts] + energy[n] - energy[shifts]
    return np.sqrt(np.maximum(1 - 2 * products / both, 0))
