"""Getting records ready for a search: checks, averaged periods, splits and a budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.periodic import average_periods, find_period
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.objective import ONE_STEP, TooFewSamplesError, check_samples
from decoupled_narx.fitting.parameterization import check_size
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.model.stability import radius
from decoupled_narx.selection.probe import make_probe
from decoupled_narx.selection.space import Space
from decoupled_narx.selection.splits import Split, make_splits, split_off
from decoupled_narx.starts.linear import linear_start

_BUDGETS = 8, 40  # the least and the most work, for records of any length
_SAMPLES_PER_WORK = 500
_LONG = 20_000  # a search trains on at most about so many samples
_SPLIT_SAMPLES = 8000  # splits are added until about so many samples are trained on in all
_STATE_SAMPLES = 32  # beyond the longest lag, from which a held-out run takes its state
_UNSTABLE = 1.01  # a pole that noise does not put there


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
    check_size(smallest.n_parameters)
    check_samples(smallest.objective.segments(given, smallest.lags), smallest.n_parameters)

    averaged = [average_record(record, smallest) for record in given]
    # A fixed order makes the model independent of the order in which the records came.
    records = sorted((record for record, _ in averaged), key=rank_record)
    notes = list(dict.fromkeys(note for _, note in averaged if note))
    longest_lag = space.lags(space.widest, space.widest).longest
    lead = min(longest_lag + _STATE_SAMPLES, max(map(len, records)) // 8)
    lead = max(lead, smallest.lags.longest + smallest.lags.states)

    splits, holds_out = _split(records, validation, space, lead)
    if space.is_open and not holds_out:
        notes.append("There were too few samples to hold any out, so the model is not validated.")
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
        longest, least = max(map(len, validation)), 2 * smallest.lags.longest + 2
        if longest < least:
            raise ValueError(f"validation needs a record of {least} samples or more, not {longest}")
        return [split_off(records, validation, min(lead, longest // 2))], True
    if space.is_open or len(space.objectives) > 1:
        count = round(_SPLIT_SAMPLES / sum(map(len, records)) / space.n_outputs)
        splits = make_splits(records, max(count, 1), lead)
        if usable := [split for split in splits if _can_train(split, smallest)]:
            return usable, True
    return [split_off(records, records, lead)], False


def _can_train(split: Split, smallest: Structure) -> bool:
    if not split.training or not split.runs:
        return False
    try:
        check_samples(
            smallest.objective.segments(split.training, smallest.lags), smallest.n_parameters
        )
        smallest.objective.segments(split.runs, smallest.lags)
    except TooFewSamplesError:
        return False
    return True


def is_unstable(records: list[Record], space: Space) -> bool:
    """Whether only predictions are wanted, of a plant that needs its controller to stay put."""
    if any(objective.loss == "simulation" for objective in space.objectives):
        return False
    if space.states:
        return False
    simple = Structure(space.lags(2, 2), ONE_STEP)
    try:
        return radius(linear_start(records, simple).A, simple.lags) > _UNSTABLE
    except TooFewSamplesError:  # too few samples in a row to tell
        return False


def average_record(record: Record, smallest: Structure) -> tuple[Record, str]:
    """One mean period in place of a periodic record. A noise model needs the noise, though."""
    period = None if smallest.lags.is_noise.any() else find_period(record)
    if period is None or period < 4 * (smallest.n_parameters + smallest.lags.longest):
        return record, ""
    note = f"The input repeats every {period} samples, so the settled periods were averaged."
    return average_periods(record, period), note


def rank_record(record: Record) -> tuple[int, list[float]]:
    return len(record), np.nan_to_num([*record.outputs[:8].flat, *record.inputs[:8].flat]).tolist()
