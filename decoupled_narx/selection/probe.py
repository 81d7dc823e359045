"""An input that no model has seen, on which models that fit equally well can be compared.

Each goes wrong in its own way, so their median is close to the truth, and their distance from it
estimates an error that the measured data cannot show.
"""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.data.gaps import interpolate
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import rms
from decoupled_narx.selection.splits import Split

_ROWS = 3000
_FAR = 1e6  # spreads; a run that diverges counts as so far off


def make_probe(records: Sequence[Record], lead: int, rng: np.random.Generator) -> Split:
    """A run that starts as the longest record does, and then plays its inputs back and forth.

    The run's targets mean nothing, so only differences between models' errors on it do.
    """
    record = max(records, key=len)
    start, inputs = record[:lead], interpolate(record.inputs)[lead:]
    u = np.column_stack([own[_wander(len(own), rng)] for own in inputs.T])
    y = np.tile(interpolate(record.outputs)[0], (_ROWS, 1))
    probe = Record(np.vstack([start.inputs, u]), np.vstack([start.outputs, y]))
    return Split((), [probe], [lead], lead)


def distances_from_median(responses: Sequence[Array]) -> Array:
    """The RMS distance of each of the scaled `responses` (rows, n) from their median."""
    bounded = np.clip(np.nan_to_num(responses), -_FAR, _FAR)
    return np.array([rms(gap).mean() for gap in bounded - np.median(bounded, axis=0)])


def _wander(length: int, rng: np.random.Generator) -> Indices:
    """Positions in a signal, by runs forwards and shorter ones back, reflected at its ends."""
    runs = rng.integers(1, min(length, _ROWS) // 4 + 2, _ROWS) * np.resize([2, 1], _ROWS)
    turns = np.searchsorted(np.cumsum(runs), np.arange(_ROWS), side="right")
    positions = np.cumsum(1 - 2 * (turns % 2))
    return np.abs((positions + length - 1) % max(2 * length - 2, 1) - (length - 1))
