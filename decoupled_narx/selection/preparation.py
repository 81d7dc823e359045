"""The plan of a beam search: its folds and its budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale, relative_steps
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.selection.folds import Fold, make_folds
from decoupled_narx.selection.readiness import (
    NOT_VALIDATED,
    can_train,
    is_unstable,
    ready_records,
    validation_lead,
)
from decoupled_narx.selection.space import Space

_BUDGETS = 12, 70  # the least and the most work, for records of any length
_LONG = 30_000  # samples, past which a search sees only part of the data
_SMALL = 20_000  # samples, below which a fit spends much of its time in Python
_FINE = 0.03  # samples whose outputs are closer than this part of the spread repeat each other
_SLOW = 0.1  # an output whose steps are less than this part of its spread may integrate


@dataclass(frozen=True, eq=False)
class Prepared:
    """What a search works on.

    `holds_out` is false if the folds score on their own training data. `slow` lists the outputs
    that may integrate, and `budget` is the work allowed, in estimated seconds on one core, of
    which `effort` is a factor. `scale` is the outputs' spread, and `novelty` what one sample
    counts for, which is less than 1 in a finely sampled record.
    """

    records: list[Record]
    folds: list[Fold]
    holds_out: bool
    scale: Array
    slow: tuple[int, ...]
    novelty: float
    budget: float
    effort: float
    has_many_small_fits: bool
    notes: tuple[str, ...]


def prepare(
    given: Sequence[Record], validation: Sequence[Record], space: Space, effort: float
) -> Prepared:
    """Prepare the `given` records, and any for `validation`, to search `space` with `effort`."""
    smallest = space.smallest
    records, notes = ready_records(given, smallest)
    distinct, longest = sum(map(len, records)), max(map(len, records))
    lags = space.lags(space.widest, space.widest)
    lead = max(min(lags.longest + 16, longest // 4), smallest.lags.longest)

    made, holds_out = _folds(records, validation, space, smallest, lead)
    if space.is_open and not holds_out:
        notes.append(NOT_VALIDATED)
    if not space.n_inputs or is_unstable(records, space):
        made = [replace(fold, ahead=True) for fold in made]

    scale = output_scale(np.vstack([record.outputs for record in records]))
    steps = np.nan_to_num(relative_steps(records), nan=1.0)
    slow = tuple(np.flatnonzero(steps < _SLOW).tolist())
    novelty = float(np.clip(steps.mean() / _FINE, 0.01, 1))
    budget = effort * float(np.clip(distinct / 250, *_BUDGETS))
    small = space.is_open and space.branches != 0 and budget > 5 and distinct < _SMALL
    everything = [*records, *validation]
    return Prepared(
        everything, made, holds_out, scale, slow, novelty, budget, effort, small, tuple(notes)
    )


def _folds(
    records: list[Record],
    validation: Sequence[Record],
    space: Space,
    smallest: Structure,
    lead: int,
) -> tuple[list[Fold], bool]:
    """The folds, and whether they score on other samples than they train on."""
    samples = sum(map(len, records))
    if not validation and (space.is_open or len(space.objectives) > 1):
        made = make_folds(records, _fold_count(samples, space), lead)
        if usable := [fold for fold in made if can_train(fold.training, fold.held_out, smallest)]:
            return usable, True
    used = make_folds(records, 1, lead)[0].training if samples > _LONG else records
    if validation:
        lead = validation_lead(validation, smallest, lead)
    scored = [record for record in validation or used if len(record) > lead]
    return [Fold(used, scored, lead)], bool(validation)


def _fold_count(samples: int, space: Space) -> int:
    if samples * space.n_outputs < 3000:
        return 4
    return 2 if samples < 8000 and space.is_open else 1
