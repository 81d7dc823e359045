"""Wild samples: a sensor's spikes, and a logger's code for a missing value, such as −9999.

A sample is wild if it is far off, and no other signal accounts for that. An output's spike after a
spike or a rare jump of an input is a response, and so is an input's that the outputs follow.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.data.gaps import interpolate
from decoupled_narx.data.record import Record

_WINDOW = 9  # of the running median, which ignores up to four wild samples in a row
_USUAL = 0.98  # the quantile of the distances from that median which wild samples do not reach
_SPIKE, _BUMP = 6, 2  # multiples of that quantile: for a wild output, and for an input to excuse it
_CODE = 20  # a code lies so many ranges of the other samples away from them
_RESPONSE = 201  # samples within which an output answers an input
_STEP_RESPONSE = 33  # and within which it may spike after a jump
_FEWEST = 50  # samples that can tell what is usual


def remove_wild_samples(record: Record) -> tuple[Record, Indices]:
    """`record` with its wild samples marked as missing, and the rows that they were in."""
    if len(record) < _FEWEST:
        return record, np.empty(0, dtype=np.int64)
    u, y = record.inputs.copy(), record.outputs.copy()
    is_code = np.column_stack([_is_code(column) for column in y.T])
    y[is_code] = np.nan
    is_far = is_code | np.column_stack([_is_spike(own, _SPIKE) for own in interpolate(y).T])
    y[is_far] = np.nan

    is_excused, is_wild = np.zeros((2, len(record)), dtype=bool)
    for column in u.T:
        codes = _is_code(column)
        if codes.any() and not _is_answered(codes, y):
            column[codes], is_wild = np.nan, is_wild | codes
        filled = interpolate(column[:, None])[:, 0]
        is_excused |= _soon_after(_is_spike(filled, _BUMP))
        is_excused |= _soon_after(_is_rare_jump(filled), _STEP_RESPONSE) & ~is_code.any(axis=1)
    y[is_excused] = record.outputs[is_excused]
    is_wild |= is_far.any(axis=1) & ~is_excused
    if not is_wild.any():
        return record, np.flatnonzero(is_wild)
    inputs = None if record.u is None else u.reshape(record.u.shape)
    return replace(record, u=inputs, y=y.reshape(record.y.shape)), np.flatnonzero(is_wild)


def _is_spike(signal: Array, factor: float) -> Mask:
    """Whether a sample is unusually far from its neighbours, and by much of the signal's range."""
    distances = np.abs(signal - median_filter(signal, _WINDOW, mode="mirror"))
    lower, upper = np.quantile(signal, [1 - _USUAL, _USUAL])
    return distances > max(factor * np.quantile(distances, _USUAL), (upper - lower) / 2)


def _is_rare_jump(signal: Array) -> Mask:
    steps = np.abs(np.diff(signal, prepend=signal[0]))
    return steps > _BUMP * np.quantile(steps, _USUAL)


def _is_code(signal: Array) -> Mask:
    """Whether a sample has the least or the greatest value, and that is far from all others."""
    known, found = signal[~np.isnan(signal)], np.zeros(len(signal), dtype=bool)
    for extreme in (known.min(), known.max()) if len(known) else ():
        others = known[known != extreme]
        is_rare = 2 * len(others) > len(known)
        if is_rare and 0 < _CODE * np.ptp(others) < np.abs(others - extreme).min():
            found |= signal == extreme
    return found


def _is_answered(events: Mask, outputs: Array) -> bool:
    """Whether some output spans over twice as much soon after the `events` as it does otherwise."""
    after, filled = _soon_after(events), interpolate(outputs)
    if after.all():
        return False
    return bool((np.ptp(filled[after], axis=0) > 2 * np.ptp(filled[~after], axis=0)).any())


def _soon_after(events: Mask, samples: int = _RESPONSE) -> Mask:
    return np.asarray(maximum_filter1d(events, samples, mode="constant", origin=samples // 2))
