"""Records, or inputs alone, from files and data frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.data.files.source import Form, Source, opened
from decoupled_narx.data.files.table import Key
from decoupled_narx.data.files.timing import even_grid
from decoupled_narx.data.record import Names, Record, default_names, sample_time

Keys = Key | Sequence[Key] | None
Rows = slice | range | tuple[int | None, int | None] | None
Signals = list[tuple[str, Array]]


@dataclass(frozen=True, eq=False)
class Inputs:
    """Input signals `u` of shape (n,) or (n, inputs), with their names and sample time."""

    u: Array
    names: Names
    dt: float | None


def read_record(
    source: Any,
    inputs: Keys = None,
    outputs: Keys = None,
    *,
    time: Key | None = None,
    dt: float | str | None = None,
    rate: float | str | None = None,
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
    time : str or int, optional
        A column of numbers or time stamps. It sets the sample time, and dropped samples
        become NaN.
    dt, rate : float or str, optional
        The sample time or the sample rate, or the name of the column or variable that holds it.
    rows : slice or (start, stop), optional
        The samples to read, counted from 0 as in a Python slice.
    inputs_from : like `source`, optional
        Where the inputs are, if not with the outputs.
    **form
        Needed only if a message asks for them: `sheet`, the name of a workbook's sheet; `header`,
        the row of names counted from 1, or 0 for none; `separator`, with ``" "`` for any run of
        spaces; `decimal`, ``"."`` or ``","``; `encoding`; `day_first`, for dates like 01/02/2026.

    Examples
    --------
    >>> run = {"t": [0.0, 0.5, 1.5], "force": [1, 2, 3], "position": [4, 5, 6]}
    >>> read_record(run, inputs=["force"], outputs=["position"], time="t")
    Record(4 samples, force → position, dt=0.5)
    """
    if isinstance(source, list | tuple):
        others = (
            inputs_from if isinstance(inputs_from, list | tuple) else [inputs_from] * len(source)
        )
        if len(others) != len(source):
            raise ValueError(f"there are {len(source)} sources, but {len(others)} in inputs_from")
        options = {"time": time, "dt": dt, "rate": rate, "rows": rows, **form}
        return [
            read_record(one, inputs, outputs, inputs_from=other, **options)
            for one, other in zip(source, others, strict=True)
        ]

    u, u_times = None, None
    if inputs_from is not None:
        with opened(inputs_from, _as_slice(rows), Form(**form)) as file:
            u = _required(file, inputs, "inputs")
            if isinstance(time, str) and file.table.named(time):
                u_times = file.times(time)
    with opened(source, _as_slice(rows), Form(**form)) as file:
        u = u or file.signals(_as_list(inputs))
        y = _required(file, outputs, "outputs")
        samples, dt = _clock(file, u + y, time, dt, rate, u_times)
        if inputs_from is not None and {name for name, _ in u} & {name for name, _ in y}:
            u, y = ([("", values) for _, values in signals] for signals in (u, y))
        return Record(
            _on_grid(u, samples) if u else None,
            _on_grid(y, samples),
            dt,
            input_names=_names(u, "u"),
            output_names=_names(y, "y"),
        )


def read_inputs(
    source: Any,
    inputs: Keys,
    *,
    time: Key | None = None,
    dt: float | str | None = None,
    rate: float | str | None = None,
    rows: Rows = None,
    **form: Any,
) -> Inputs:
    """Read input signals alone, to simulate from a file that has no outputs.

    Parameters
    ----------
    source, inputs, time, dt, rate, rows, **form
        As in `read_record`, for one source.
    """
    with opened(source, _as_slice(rows), Form(**form)) as file:
        u = _required(file, inputs, "inputs")
        samples, dt = _clock(file, u, time, dt, rate)
        return Inputs(_on_grid(u, samples), _names(u, "u"), dt)


def _required(file: Source, keys: Keys, role: str) -> Signals:
    if not _as_list(keys):
        raise ValueError(f"say which columns are the {role}; {file.table.choices()}")
    return file.signals(_as_list(keys))


def _clock(
    file: Source,
    signals: Signals,
    time: Key | None,
    dt: float | str | None,
    rate: float | str | None,
    other_times: Array | None = None,
) -> tuple[Indices, float | None]:
    """The sample number of each row, and the sample time."""
    if dt is not None and rate is not None:
        raise ValueError("give dt or rate, not both")
    dt, rate = (file.setting(x) if isinstance(x, str) else x for x in (dt, rate))
    if rate is not None and not 0 < rate < np.inf:
        raise ValueError(f"the sample rate must be a positive number, not {rate!r}")
    dt = sample_time(1 / rate if rate else dt)

    t = None if time is None else file.times(time)
    lengths = [(name, len(v)) for name, v in [*signals, (time, t)] if v is not None]
    if len({length for _, length in lengths}) > 1:
        listed = ", ".join(f"{name or 'one'} has {length}" for name, length in lengths)
        raise ValueError(f"the columns differ in length: {listed} samples")
    if t is None:
        return np.arange(lengths[0][1]), dt
    samples, dt = even_grid(t, dt, file.row)
    if other_times is not None and dt and (apart := abs(other_times - t) > dt / 2).any():
        raise ValueError(f"the inputs have another time in {file.row(int(apart.argmax()))}")
    return samples, dt


def _on_grid(signals: Signals, samples: Indices) -> Array:
    grid = np.full((samples[-1] + 1, len(signals)), np.nan)
    for channel, (_, values) in enumerate(signals):
        grid[samples, channel] = values
    return grid[:, 0] if len(signals) == 1 else grid


def _names(signals: Signals, letter: str) -> Names:
    defaults = default_names(letter, len(signals))
    return tuple(name or default for (name, _), default in zip(signals, defaults, strict=True))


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
