"""The plan of a search by successive halving: its splits, its probe and its budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.selection.probe import make_probe
from decoupled_narx.selection.readiness import (
    NOT_VALIDATED,
    can_train,
    is_unstable,
    ready_records,
    validation_lead,
)
from decoupled_narx.selection.space import Space
from decoupled_narx.selection.splits import Split, make_splits, split_off

_BUDGETS = 8, 40  # the least and the most work, for records of any length
_SAMPLES_PER_WORK = 500
_LONG = 20_000  # a search trains on at most about so many samples
_SPLIT_SAMPLES = 8000  # splits are added until about so many samples are trained on in all
_STATE_SAMPLES = 32  # beyond the longest lag, from which a held-out run takes its state


@dataclass(frozen=True, eq=False)
class Plan:
    """What a search works on.

    `holds_out` is false if the splits score on their own training data. `scale` is the outputs'
    spread, and `budget` the work allowed, in estimated seconds on one core, of which `effort` is a
    factor. The models of several splits are compared on the `probe`.
    """

    records: list[Record]
    splits: list[Split]
    probe: Split | None
    holds_out: bool
    scale: Array
    budget: float
    effort: float
    has_many_small_fits: bool
    notes: tuple[str, ...]


def make_plan(
    given: Sequence[Record], validation: Sequence[Record], space: Space, effort: float
) -> Plan:
    """Prepare the `given` records, and any for `validation`, to search `space` with `effort`."""
    smallest = space.smallest
    records, notes = ready_records(given, smallest)
    longest_lag = space.lags(space.widest, space.widest).longest
    lead = min(longest_lag + _STATE_SAMPLES, max(map(len, records)) // 8)
    lead = max(lead, smallest.lags.longest + smallest.lags.states)

    splits, holds_out = _split(records, validation, space, lead)
    if space.is_open and not holds_out:
        notes.append(NOT_VALIDATED)
    ahead = not space.n_inputs or is_unstable(records, space)
    splits = [
        replace(split, training=take_excerpts(split.training, _LONG), ahead=ahead)
        for split in splits
    ]
    scale = output_scale(np.vstack([record.outputs for record in records]))
    budget = effort * float(np.clip(sum(map(len, records)) / _SAMPLES_PER_WORK, *_BUDGETS))
    small = space.is_open and space.branches != 0 and len(splits) > 1 and effort >= 0.5
    probe = None
    if len(splits) > 1 and not ahead:
        probe = make_probe(records, lead, np.random.default_rng(0))
    return Plan(
        [*records, *validation],
        splits,
        probe,
        holds_out,
        scale,
        budget,
        effort,
        small,
        tuple(notes),
    )


def _split(
    records: list[Record], validation: Sequence[Record], space: Space, lead: int
) -> tuple[list[Split], bool]:
    """The splits, and whether they score on other samples than they train on."""
    smallest = space.smallest
    if validation:
        return [split_off(records, validation, validation_lead(validation, smallest, lead))], True
    if space.is_open or len(space.objectives) > 1:
        count = round(_SPLIT_SAMPLES / sum(map(len, records)) / space.n_outputs)
        splits = make_splits(records, max(count, 1), lead)
        if usable := [split for split in splits if can_train(split.training, split.runs, smallest)]:
            return usable, True
    return [split_off(records, records, lead)], False
