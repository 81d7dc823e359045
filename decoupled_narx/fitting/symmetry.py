"""Odd symmetry of a hysteresis loop, taught by training on each record's mirror image too."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.history import History
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.memory import BoucWenElement, Stop
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.passive import fit_passive


def add_mirror_images(records: Sequence[Record], lags: Lags) -> list[Record]:
    """`records`, and then each with its outputs and the elements' inputs turned over.

    Inputs turn about their origins. Outputs turn about their level in the virgin state, which is
    that of the best sum of the loops among the elements, so a sensor's offset does no harm.
    """
    center, sign = (
        np.nanmean(np.vstack([r.inputs for r in records]), axis=0),
        np.ones(lags.n_inputs),
    )
    for element in lags.elements:
        center[element.input], sign[element.input] = element.origin, -1
    loops = [element for element in lags.elements if isinstance(element, Stop | BoucWenElement)]
    level = np.nanmean(np.vstack([record.outputs for record in records]), axis=0)
    if loops:
        static = Lags.for_record(records[0], 0, 0).with_elements(loops)
        level = fit_passive(records, static)(np.concatenate([center, np.zeros(len(loops))]))

    def turn(inputs: Array) -> Array:
        return center + sign * (inputs - center)

    def mirror(record: Record) -> Record:
        history = History(tuple(map(turn, record.history.pieces)))
        return replace(record, u=turn(record.inputs), y=2 * level - record.outputs, history=history)

    return [*records, *map(mirror, records)]
