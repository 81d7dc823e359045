"""Odd symmetry of a hysteresis loop, taught by training on each record's mirror image too."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.history import History
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.memory import BoucWenElement, Stop
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale


def add_mirror_images(records: Sequence[Record], lags: Lags) -> list[Record]:
    """`records`, and then each with its outputs and the elements' inputs turned over.

    Inputs turn about their origins, and outputs about their level in the virgin state, so a
    sensor's offset does no harm.
    """
    center, sign = (
        np.nanmean(np.vstack([r.inputs for r in records]), axis=0),
        np.ones(lags.n_inputs),
    )
    for element in lags.elements:
        center[element.input], sign[element.input] = element.origin, -1
    level = _find_level(records, lags, center)

    def turn(inputs: Array) -> Array:
        return center + sign * (inputs - center)

    def mirror(record: Record) -> Record:
        history = History(tuple(map(turn, record.history.pieces)))
        return replace(record, u=turn(record.inputs), y=2 * level - record.outputs, history=history)

    return [*records, *map(mirror, records)]


def _find_level(records: Sequence[Record], lags: Lags, center: Array) -> Array:
    """The constant in a regression of each output on odd functions of the inputs and the loops."""
    loops = [element for element in lags.elements if isinstance(element, Stop | BoucWenElement)]
    z = np.vstack(
        [np.hstack([r.inputs - center, r.history.follow(loops, r.inputs)]) for r in records]
    )
    z /= output_scale(z)
    terms = np.column_stack([np.ones(len(z)), z, np.tanh(z), np.tanh(4 * z)])
    levels = []
    for y in np.vstack([record.outputs for record in records]).T:
        known = ~np.isnan(y + terms.sum(axis=1))
        levels.append(np.linalg.lstsq(terms[known], y[known])[0][0])
    return np.array(levels)
