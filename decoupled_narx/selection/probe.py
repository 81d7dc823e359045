"""An input that no model has seen, on which models that fit equally well can be compared.

Each goes wrong in its own way, so their median is close to the truth, and their distance from it
estimates an error that the measured data cannot show.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.gaps import interpolate, is_smooth
from decoupled_narx.data.record import Record
from decoupled_narx.selection.splits import Split

_ROWS = 2000
_FASTEST = 3  # times the recorded speed, and its inverse is the slowest
_FAR = 1e6  # spreads; a run that diverges counts as so far off


def make_probe(records: Sequence[Record], lead: int, rng: np.random.Generator) -> Split:
    """A run that starts as the longest record does, and then plays its inputs back and forth.

    The run's targets mean nothing, so only differences between models' errors on it do.
    """
    record = max(records, key=len)
    start, inputs = record[:lead], interpolate(record.inputs)[lead:]
    u = np.column_stack([_replay(own, rng) for own in inputs.T])
    y = np.tile(interpolate(record.outputs)[0], (_ROWS, 1))
    probe = replace(start, u=np.vstack([start.inputs, u]), y=np.vstack([start.outputs, y]))
    return Split((), [probe], [lead], lead)


def distances_from_median(responses: Sequence[Array]) -> Array:
    """The RMS distance of each of the scaled `responses` (rows, n) from their median."""
    bounded = np.clip(np.nan_to_num(responses), -_FAR, _FAR)
    return np.sqrt(np.mean((bounded - np.median(bounded, axis=0)) ** 2, axis=1)).mean(axis=1)


def _replay(signal: Array, rng: np.random.Generator) -> Array:
    """`signal` at wandering positions. One that jumps keeps to the levels that it had."""
    positions = _wander(len(signal), rng)
    if not is_smooth(signal):
        positions = positions.round()
    return np.interp(positions, np.arange(len(signal)), signal)


def _wander(length: int, rng: np.random.Generator) -> Array:
    """Positions in a signal, by runs of random length, way and speed, reflected at its ends."""
    count = _ROWS // 5
    runs = rng.integers(5, min(length, _ROWS) // 6 + 6, count)
    speeds = rng.choice([-1, 1], count) * _FASTEST ** rng.uniform(-1, 1, count)
    positions = np.cumsum(np.repeat(speeds, runs)[:_ROWS])
    return np.abs((positions + length - 1) % max(2 * length - 2, 1) - (length - 1))
