"""Taking out of records what no model should learn: wild samples and drift."""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.data.drift import estimate_drift, remove_drift
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.data.wild_samples import remove_wild_samples
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.selection.space import Space

_ROWS_NAMED = 10


def take_out_wild_samples(records: Sequence[Record], noun: str) -> tuple[list[Record], list[str]]:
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


def take_out_drift(
    records: Sequence[Record], space: Space, dead_times: Sequence[int]
) -> tuple[list[Record], list[str]]:
    """`records` without any clear drift, and notes. A one-step predictor follows drift itself."""
    if not space.n_inputs or space.objectives[0] != FREE_RUN or space.start:
        return list(records), []
    slopes = estimate_drift(records, dead_times)
    rises = slopes * max(map(len, records))
    spreads = output_scale(np.vstack([record.outputs for record in records]))
    notes = [
        f"The output {name} drifts by {rise:.3g} ({abs(rise) / spread:.0%} of its spread) over a "
        "record. That ramp was taken off, so the model holds at the level of the record's middle."
        for name, rise, spread in zip(records[0].output_names, rises, spreads, strict=True)
        if rise
    ]
    return [remove_drift(record, slopes) if notes else record for record in records], notes
