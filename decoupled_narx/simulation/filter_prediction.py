"""Predicting with hidden states, which the Kalman filter estimates along the record."""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record
from decoupled_narx.simulation.filtering import FilterForm
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.simulation.segments import Segments


def predict_filtered(form: FilterForm, record: Record, horizon: int) -> Array:
    """Each output of `record`, from the state that the filter had `horizon` samples before.

    It is NaN in long gaps of the inputs, and while the filter warms up after each start.
    """
    filtered = form.run(record, form.tuning)
    is_reachable = np.zeros(len(record), dtype=bool)
    for rows in filtered.stretches:
        is_reachable[rows.start + form.warm_up + horizon - 1 : rows.stop] = True
    if horizon == 1:
        return np.where(is_reachable[:, None], filtered.predictions, np.nan)
    return Simulator(form.model).run_ahead(filtered.signals, np.flatnonzero(is_reachable), horizon)


def trace_filtered(form: FilterForm, records: list[Record]) -> Segments:
    """One segment for each run of the filter along `records`, with the filter's signals.

    The rows in which it warms up have no target.
    """
    lags, tuning = form.model.lags, form.tuning
    runs = [form.run(record, tuning) for record in records]
    firsts = np.cumsum([0, *map(len, records[:-1])])
    stretches = [
        (first + rows.start, rows.stop - rows.start)
        for first, run in zip(firsts, runs, strict=True)
        for rows in run.stretches
        if rows.stop - rows.start > lags.longest
    ]
    origins, lengths = np.array(stretches, dtype=np.int64).reshape(-1, 2).T
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    age = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    source = np.repeat(origins, lengths) + age
    signals = np.vstack([run.signals for run in runs])[source]
    targets = np.vstack([record.outputs for record in records])[source]
    targets[age < form.warm_up] = np.nan
    active, continues = age >= lags.longest, np.zeros(len(origins), dtype=bool)
    return Segments(lags, signals, targets, active, bounds, origins, continues, free=False)
