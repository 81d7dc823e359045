"""Recognising a record whose input repeats, and averaging its periods."""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record

_SHORTEST = 256  # one period must hold enough distinct samples to fit a model on
_LONGEST = 1 << 19
_INPUT_MISMATCH = 0.05  # RMS difference between periods, relative to that of unrelated signals
_OUTPUT_MISMATCH = 0.5
_TRANSIENT = 1.2  # periods that differ this much more than the late ones have not settled


def find_period(record: Record) -> int | None:
    """The length of the period with which the inputs and the outputs repeat, if they do."""
    u = record.inputs[: 2 * _LONGEST]
    if len(u) < 2 * _SHORTEST or np.isnan(u).any() or not np.ptp(u, axis=0).any():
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
    y = record.outputs
    last, before = y[-period:], y[-2 * period : -period]
    steady = np.std(last - before, axis=0) <= _OUTPUT_MISMATCH * np.sqrt(2) * np.std(y, axis=0)
    return period if period >= _SHORTEST and steady.all() else None


def average_periods(record: Record, period: int) -> Record:
    """The mean period of `record`, leaving out the samples of its opening transient."""
    y = record.outputs
    change = (y[period:] - y[:-period]) / (y.std(axis=0) + 1e-300)
    chunks = np.array_split(change, max(len(change) // max(period // 32, 32), 2))
    sizes = np.array([np.sqrt(np.mean(chunk**2, axis=0)).max() for chunk in chunks])
    calm = np.argmax(sizes <= _TRANSIENT * np.median(sizes[len(sizes) // 2 :]))
    # A transient lasts a while after it has sunk into the noise.
    start = min(2 * int(calm) * len(chunks[0]), len(y) - period)
    padding = -(len(y) - start) % period

    def mean(signal: Array) -> Array:
        padded = np.concatenate([np.full((padding, *signal.shape[1:]), np.nan), signal[start:]])
        return np.nanmean(padded.reshape(-1, period, *signal.shape[1:]), axis=0)

    names = {"input_names": record.input_names, "output_names": record.output_names}
    return Record(mean(record.inputs), mean(record.y), record.dt, **names)


def _mismatch(signal: Array) -> Array:
    """For each shift up to half the length: 0 if the signal repeats, and about 1 if unrelated."""
    x, n = signal - signal.mean(), len(signal)
    shifts = np.arange(n // 2 + 1)
    products = np.fft.irfft(np.abs(np.fft.rfft(x, 2 << n.bit_length())) ** 2)[shifts]
    energy = np.concatenate([[0], np.cumsum(x**2)])
    both = energy[n - shifts] + energy[n] - energy[shifts]
    return np.sqrt(np.maximum(1 - 2 * products / both, 0))
