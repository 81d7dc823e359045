"""Telling sound models from fragile ones, where measured data cannot.

Models that fit equally well run on inputs that none of them has seen. They go wrong in different
ways, so their median is close to the truth, and one that strays from it is fragile.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.signals import random_steps
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.selection.folds import Fold, typical_error
from decoupled_narx.selection.preparation import Prepared

_ROWS = 4000
_KICK, _HOLD = 0.2, 50  # the size, relative to an input's spread, and the length of added steps


@dataclass(frozen=True, eq=False)
class StressTest:
    """The new inputs as a `fold` whose targets mean nothing, and the units of the errors."""

    fold: Fold
    scale: Array

    @classmethod
    def of(cls, data: Prepared, rng: np.random.Generator) -> "StressTest":
        """Play each input of a record back and forth, after the samples that set the state.

        A finely sampled record has shown the least of what inputs can do, so steps are added.
        """
        record, lead, kick = data.records[-1], data.folds[0].lead, _KICK * (1 - data.novelty)
        u, y = np.empty((_ROWS, record.inputs.shape[1])), np.tile(record.outputs[0], (_ROWS, 1))
        for new, old in zip(u.T, record.inputs.T, strict=True):
            known = old[lead:][~np.isnan(old[lead:])]
            new[:] = known[_walk(len(known), rng)] if len(known) > 1 else 0
            new += random_steps(_ROWS, hold=_HOLD, rms=kick * new.std(), seed=rng)
        start = record[:lead]
        probe = Record(np.vstack([start.inputs, u]), np.vstack([start.outputs, np.nan_to_num(y)]))
        return cls(Fold((), [probe], lead, data.folds[0].ahead), data.scale)

    def response(self, f: StaticMap, lags: Lags) -> Array:
        """The scaled outputs of a model, up to a sign and a shift that all models share."""
        return self.fold.errors(f, lags, self.scale)


def distances_from_median(responses: Sequence[Array]) -> list[float]:
    """The RMS distance of each of the `responses` from their median."""
    bounded = np.clip(responses, -1e6, 1e6)
    return [typical_error([gap]) for gap in bounded - np.median(bounded, axis=0)]


def _walk(length: int, rng: np.random.Generator) -> Indices:
    """Positions in a signal, by runs forwards and shorter ones back, reflected at its ends."""
    runs = rng.integers(1, min(length, _ROWS) // 4 + 2, _ROWS) * np.resize([2, 1], _ROWS)
    turns = np.searchsorted(np.cumsum(runs), np.arange(_ROWS), side="right")
    positions = np.cumsum(1 - 2 * (turns % 2))
    return np.abs((positions + length - 1) % (2 * length - 2) - (length - 1))
