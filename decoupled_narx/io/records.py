"""Records, or inputs alone, from files and data frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Names, Record, default_names
from decoupled_narx.data.units import Units, checked_time_unit, checked_units
from decoupled_narx.io.sampling import Sampling
from decoupled_narx.io.source import Form, Signal, Source, open_source
from decoupled_narx.io.table import Key
from decoupled_narx.io.time_column import Times

Keys = Key | Sequence[Key] | None
Rows = slice | range | tuple[int | None, int | None] | None


@dataclass(frozen=True, eq=False)
class Inputs:
    """Input signals `u` of shape (n,) or (n, inputs), with their names, sample time and units."""

    u: Array
    names: Names
    dt: float | None
    units: Units = field(default_factory=dict)
    time_unit: str | None = None


def read_record(
    source: Any,
    inputs: Keys = None,
    outputs: Keys = None,
    *,
    time: Key | Literal[False] | None = None,
    dt: float | str | None = None,
    rate: float | str | None = None,
    resample: bool = False,
    units: Units | None = None,
    time_unit: str | None = None,
    rows: Rows = None,
    inputs_from: Any = None,
    **form: Any,
) -> Any:
    """Read a `Record` from a file or a data frame, or a list of records from a list of them.

    Parameters
    ----------
    source : path, data frame, array, dict of arrays, or a list of these
        A text table, a workbook, or a MATLAB, HDF5 or NumPy file; a pandas or Polars frame.
    inputs, outputs : str, int or list of them
        Columns by name, or by position from 0. Leave out `inputs` for a time series.
    time : str, int or False, optional
        A column of numbers or time stamps. It sets the sample time, and dropped samples
        become NaN. By default a time column or time index is found; False ignores it.
    dt, rate : float or str, optional
        The sample time or the sample rate, or the name of the column, variable or label that
        holds it.
    resample : bool
        Interpolate uneven samples onto an even grid, with steps of `dt` or the median step.
    units : dict, optional
        Units by signal name, in place of those in the file.
    time_unit : str, optional
        The unit of the sample time, in place of the time column's.
    rows : slice or (start, stop), optional
        The samples to read, counted from 0 as in a Python slice.
    inputs_from : like `source`, optional
        Where the inputs are, if not with the outputs.
    **form
        Needed only if a message asks for them: `sheet`, the name of a workbook's sheet; `header`,
        the row of names counted from 1, or 0 for none; `separator`, with ``" "`` for any run of
        spaces; `decimal`, ``"."`` or ``","``; `encoding`; `day_first`, for dates like 01/02/2026;
        `time_format`, in the codes of `datetime.strptime`; `missing`, the texts or numbers that
        mark a missing sample.

    Examples
    --------
    >>> run = {"t": [0.0, 0.5, 1.5], "force": [1, 2, 3], "position": [4, 5, 6]}
    >>> read_record(run, inputs=["force"], outputs=["position"])
    Record(4 samples, force → position, dt=0.5)
    """
    sampling = Sampling(time, dt, rate, resample, checked_time_unit(time_unit))
    options = _as_list(inputs), _as_list(outputs), sampling, units, _as_slice(rows), Form(**form)
    if not isinstance(source, list | tuple):
        return _read_one(source, inputs_from, *options)
    others = inputs_from if isinstance(inputs_from, list | tuple) else [inputs_from] * len(source)
    if len(others) != len(source):
        raise ValueError(f"there are {len(source)} sources, but {len(others)} in inputs_from")
    return [_read_one(one, other, *options) for one, other in zip(source, others, strict=True)]


def read_inputs(
    source: Any,
    inputs: Keys,
    *,
    time: Key | Literal[False] | None = None,
    dt: float | str | None = None,
    rate: float | str | None = None,
    resample: bool = False,
    units: Units | None = None,
    time_unit: str | None = None,
    rows: Rows = None,
    **form: Any,
) -> Inputs:
    """Read input signals alone, to simulate from a file that has no outputs.

    Parameters
    ----------
    source, inputs, time, dt, rate, resample, units, time_unit, rows, **form
        As in `read_record`, for one source.
    """
    sampling = Sampling(time, dt, rate, resample, checked_time_unit(time_unit))
    keys = _as_list(inputs)
    with open_source(source, keys, _as_slice(rows), Form(**form)) as file:
        u = _required(file, keys, "inputs")
        times = sampling.read_times(file, u)
        values, dt, time_unit = sampling.apply(file, _stack(u, times), times)
        names = _names(u, "u")
        return Inputs(_squeeze(values), names, dt, _units(u, names, units), time_unit)


def _read_one(
    source: Any,
    inputs_from: Any,
    inputs: list[Key],
    outputs: list[Key],
    sampling: Sampling,
    units: Units | None,
    rows: slice,
    form: Form,
) -> Record:
    u, u_times = [], None
    if inputs_from is not None:
        with open_source(inputs_from, inputs, rows, form) as file:
            u = _required(file, inputs, "inputs")
            time = sampling.time
            if time is None or (isinstance(time, str) and file.table.named(time)):
                u_times = sampling.read_times(file, u)
        inputs = []
    with open_source(source, inputs + outputs, rows, form) as file:
        u = u or file.signals(inputs)
        y = _required(file, outputs, "outputs")
        times = sampling.read_times(file, y + u) or u_times
        values, dt, time_unit = sampling.apply(file, _stack(u + y, times), times)
        if times and u_times:
            _check_same_times(file, times.t, u_times.t)
        if inputs_from is not None and {one.name for one in u} & {one.name for one in y}:
            u, y = ([replace(one, name="") for one in side] for side in (u, y))
        input_names, output_names = _names(u, "u"), _names(y, "y")
        return Record(
            _squeeze(values[:, : len(u)]) if u else None,
            _squeeze(values[:, len(u) :]),
            dt,
            input_names=input_names,
            output_names=output_names,
            units=_units(u + y, input_names + output_names, units),
            time_unit=time_unit,
        )


def _required(file: Source, keys: list[Key], role: str) -> list[Signal]:
    if not keys:
        raise ValueError(f"say which columns are the {role}; {file.table.choices()}")
    return file.signals(keys)


def _stack(signals: list[Signal], times: Times | None) -> Array:
    lengths = [(signal.name or "one", len(signal.values)) for signal in signals]
    if times:
        lengths.append(("the time", len(times.t)))
    if len({length for _, length in lengths}) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths)
        raise ValueError(f"the columns differ in length: {listed} samples")
    return np.column_stack([signal.values for signal in signals])


def _check_same_times(file: Source, t: Array, other: Array) -> None:
    """Refuse inputs whose times are more than half a step from those of the outputs."""
    steps = np.diff(t[~np.isnan(t)])
    if len(steps):
        step = np.median(steps) or steps.mean()
        for row in np.flatnonzero(abs(other - t) > step / 2)[:1].tolist():
            raise ValueError(
                f"the inputs have another time in {file.row(row)}; time=False pairs the rows "
                "as they are"
            )


def _squeeze(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values


def _names(signals: list[Signal], letter: str) -> Names:
    defaults = default_names(letter, len(signals))
    return tuple(signal.name or default for signal, default in zip(signals, defaults, strict=True))


def _units(signals: list[Signal], names: Names, given: Units | None) -> Units:
    """The units in the file, and over them those `given`, of which a blank one removes a unit."""
    checked_units(given, names)
    found = {name: signal.column.unit for name, signal in zip(names, signals, strict=True)}
    return checked_units({**found, **(given or {})}, names)


def _as_list(keys: Keys) -> list[Key]:
    if keys is None:
        return []
    return list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]


def _as_slice(rows: Any) -> slice:
    if rows is None:
        return slice(None)
    if isinstance(rows, slice | range) and rows.step in (None, 1):
        rows = (rows.start, rows.stop)
    pair = isinstance(rows, tuple | list) and len(rows) == 2
    if not pair or not all(isinstance(end, int | np.integer | None) for end in rows):
        raise ValueError(f"rows must be (start, stop) or a slice without a step, not {rows!r}")
    return slice(*rows)
