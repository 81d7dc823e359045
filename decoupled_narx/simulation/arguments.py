"""The signals that a caller hands to a run, checked and put in the model's order."""

import logging

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, columns, whole_number
from decoupled_narx.data.gaps import LONGEST_BRIDGE, bridge_gaps
from decoupled_narx.data.history import History
from decoupled_narx.data.record import (
    Names,
    Record,
    as_signal,
    channel_order,
    default_names,
    own_names,
)
from decoupled_narx.data.units import check_sample_time, check_units
from decoupled_narx.model.definition import Definition

_log = logging.getLogger("decoupled_narx")


def as_inputs(model: Definition, u: ArrayLike | Record | None, n_samples: int | None) -> Array:
    """The inputs (samples, inputs) of a free run, with short gaps bridged."""
    if isinstance(u, Record):
        inputs = _inputs_of(u, model)
    elif u is not None:
        inputs = _in_order(u, "u", model.input_names, "input")
    elif model.input_names:
        raise ValueError(f"this model needs the input(s) {list(model.input_names)}")
    elif n_samples is None:
        raise ValueError("this model has no input, so give the run's length as n_samples")
    else:
        inputs = np.empty((whole_number(n_samples, "n_samples"), 0))
    if n_samples not in (None, len(inputs)):
        raise ValueError(f"n_samples is {n_samples}, but u has {len(inputs)} samples")
    if not np.isnan(inputs).any():
        return inputs
    bridged = bridge_gaps(inputs)
    if np.isnan(bridged).any():
        raise ValueError(
            f"u is missing at sample {np.argwhere(np.isnan(bridged))[0, 0]}, and a free run "
            f"bridges at most {LONGEST_BRIDGE} in a row; fill the gap or simulate each side of it"
        )
    _log.warning("The run bridges %d missing input sample(s).", np.isnan(inputs).any(axis=1).sum())
    return bridged


def history_of(model: Definition, u: ArrayLike | Record | None) -> History:
    """What the inputs did before `u`, which only a record can tell."""
    if not isinstance(u, Record) or not u.history:
        return History()
    return u.history.reorder(channel_order(u.input_names, model.input_names, "input"))


def as_outputs(model: Definition, y: ArrayLike, name: str) -> Array:
    """The outputs (samples, outputs) that the caller gave as the argument `name`."""
    return _in_order(y, name, model.output_names, "output")


def _inputs_of(record: Record, model: Definition) -> Array:
    check_sample_time(record.dt, model.dt, record.time_unit, model.time_unit)
    order = channel_order(record.input_names, model.input_names, "input")
    for name, column in zip(model.input_names, order, strict=True):
        if unit := record.units.get(record.input_names[column]):
            check_units({name: unit}, model.units)
    return record.inputs[:, order]


def _in_order(values: ArrayLike, name: str, expected: Names, role: str) -> Array:
    """A signal as (n, channels), with the columns of a data frame matched by name."""
    signal = columns(as_signal(values, name))
    names = own_names(values) if np.ndim(values) == 2 else None
    found = names or default_names("u" if role == "input" else "y", signal.shape[1])
    return signal[:, channel_order(found, expected, role)]
