"""Getting records ready for any search: checks, averaged periods and a fixed order."""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.data.periodic import average_periods, find_period
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.objective import ONE_STEP, TooFewSamplesError, check_samples
from decoupled_narx.fitting.parameterization import check_size
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.model.stability import radius
from decoupled_narx.selection.space import Space
from decoupled_narx.starts.linear import linear_start

NOT_VALIDATED = "There were too few samples to hold any out, so the model is not validated."
_UNSTABLE = 1.01  # a pole that noise does not put there


def check_records(records: Sequence[Record], smallest: Structure) -> None:
    """Refuse `records` that do not suffice for the `smallest` structure."""
    check_size(smallest.n_parameters)
    check_samples(smallest.objective.segments(records, smallest.lags), smallest.n_parameters)


def order_records(records: Sequence[Record]) -> list[Record]:
    """`records` in an order of their own, so that the one in which they came does not matter."""
    return sorted(records, key=_rank_record)


def average_records(given: Sequence[Record], smallest: Structure) -> tuple[list[Record], list[str]]:
    """`given` with each periodic record as its mean period, and notes for the user."""
    averaged = [_average_record(record, smallest) for record in given]
    records = [record for record, _ in averaged]
    return records, list(dict.fromkeys(note for _, note in averaged if note))


def validation_lead(validation: Sequence[Record], smallest: Structure, lead: int) -> int:
    """How many of the `lead` samples that start a run the `validation` records can spare."""
    longest, least = max(map(len, validation)), 2 * smallest.lags.longest + 2
    if longest < least:
        raise ValueError(f"validation needs a record of {least} samples or more, not {longest}")
    return min(lead, longest // 2)


def can_train(training: Sequence[Record], scored: Sequence[Record], smallest: Structure) -> bool:
    """Whether there are samples enough to fit the `smallest` structure, and some to score it."""
    if not training or not scored:
        return False
    try:
        check_samples(smallest.objective.segments(training, smallest.lags), smallest.n_parameters)
        smallest.objective.segments(scored, smallest.lags)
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


def _average_record(record: Record, smallest: Structure) -> tuple[Record, str]:
    """One mean period in place of a periodic record. A noise model needs the noise, though."""
    period = None if smallest.lags.is_noise.any() else find_period(record)
    if period is None or period < 4 * (smallest.n_parameters + smallest.lags.longest):
        return record, ""
    note = f"The input repeats every {period} samples, so the settled periods were averaged."
    return average_periods(record, period), note


def _rank_record(record: Record) -> tuple[int, list[float]]:
    return len(record), np.nan_to_num([*record.outputs[:8].flat, *record.inputs[:8].flat]).tolist()
