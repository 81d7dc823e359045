"""Bridging missing samples by straight lines, so that a free run can go on across them."""

from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.data.record import Record

LONGEST_BRIDGE = 10  # samples of an input that may be missing in a row
_SMOOTH = 0.05  # the error of a bridge, relative to the input's spread, that does no harm


def find_runs(marked: Mask) -> tuple[Indices, Indices]:
    """Where each run of `marked` samples starts, and where it stops."""
    changes = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return changes[::2], changes[1::2]


def interpolate(signals: Array) -> Array:
    """`signals` (n, channels) with every gap filled; zeros for a channel that has no sample."""
    filled, time = signals.copy(), np.arange(len(signals))
    for column in filled.T:
        known = ~np.isnan(column)
        column[:] = np.interp(time, time[known], column[known]) if known.any() else 0.0
    return filled


def bridge_gaps(inputs: Array) -> Array:
    """`inputs` (n, channels) with each gap of at most `LONGEST_BRIDGE` samples filled."""
    missing = np.isnan(inputs)
    if not missing.any():
        return inputs
    bridged = interpolate(inputs)
    for column, gaps in zip(bridged.T, missing.T, strict=True):
        for start, stop in zip(*find_runs(gaps), strict=True):
            if stop - start > LONGEST_BRIDGE or gaps.all():
                column[start:stop] = np.nan
    return bridged


def bridge_record(record: Record, *, only_smooth: bool = False) -> Record:
    """`record` with the short gaps in its inputs bridged.

    With `only_smooth`, an input keeps its gaps unless it lies close to the line between each
    sample's neighbours. A guess at a rough input would pass for an error of the model.
    """
    inputs = record.inputs
    if not np.isnan(inputs).any():
        return record
    bridged = bridge_gaps(inputs)
    if only_smooth:
        bridged = np.where([is_smooth(column) for column in inputs.T], bridged, inputs)
    return replace(record, u=bridged)


def is_smooth(signal: Array) -> bool:
    """Whether the samples of `signal` lie close to the lines between their neighbours."""
    known = signal[~np.isnan(signal)]
    if len(known) < 3:
        return False
    off_the_line = np.diff(known, 2) / 2
    return bool(np.abs(off_the_line).mean() <= _SMOOTH * known.std())
