"""Taking out of records what no model should learn: wild samples and drift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.drift import estimate_drift, remove_drift
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.data.wild_samples import remove_wild_samples
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.selection.delays import find_dead_times
from decoupled_narx.selection.readiness import order_records
from decoupled_narx.selection.space import Space

_ROWS_NAMED = 10


@dataclass(frozen=True, eq=False)
class Cleaned:
    """Some `records`, the `rises` (n,) of the ramps that their outputs lost, and `notes`."""

    records: list[Record]
    rises: Array | float = 0.0
    notes: tuple[str, ...] = ()


def clean_records(records: Sequence[Record], space: Space, noun: str) -> Cleaned:
    """`records` without wild samples and drift. The notes call each a `noun`."""
    if not records:
        return Cleaned([])
    tamed, notes = _take_out_wild_samples(records, noun)
    level = _take_out_drift(order_records(tamed), space, noun)
    return replace(level, notes=(*notes, *level.notes))


def _take_out_wild_samples(records: Sequence[Record], noun: str) -> tuple[list[Record], list[str]]:
    """`records` with wild samples marked as missing, and a note on each `noun` that had some."""
    cleaned, notes = [], []
    for place, record in enumerate(records):
        own, rows = remove_wild_samples(record)
        cleaned.append(own)
        if len(rows):
            named = ", ".join(map(str, rows[:_ROWS_NAMED])) + ", …" * (len(rows) > _ROWS_NAMED)
            where = f"{noun} {place}" if len(records) > 1 else f"the {noun}"
            notes.append(
                f"Wild samples were left out in {len(rows)} row(s) of {where}, counting from 0: "
                f"{named}."
            )
    return cleaned, notes


def _take_out_drift(records: list[Record], space: Space, noun: str) -> Cleaned:
    """`records` without any clear drift. A one-step predictor follows drift itself."""
    if not space.n_inputs or space.objectives[0] != FREE_RUN or space.start:
        return Cleaned(records)
    slopes = estimate_drift(records, find_dead_times(records, space))
    rises = slopes * max(map(len, records))
    spreads = output_scale(np.vstack([record.outputs for record in records]))
    notes = [
        f"The output {name} drifts by {rise:.3g} ({abs(rise) / spread:.0%} of its spread) over a "
        f"{noun}. That ramp was taken off, so the model holds at the level of the record's middle."
        for name, rise, spread in zip(records[0].output_names, rises, spreads, strict=True)
        if rise
    ]
    if notes:
        records = [remove_drift(record, slopes) for record in records]
    return Cleaned(records, rises, tuple(notes))
