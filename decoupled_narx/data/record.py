"""A recording of input signals u and output signals y."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, columns, real_array, set_fields
from decoupled_narx.base.console import for_console
from decoupled_narx.data.history import History
from decoupled_narx.data.names import places_by_name
from decoupled_narx.data.units import (
    Units,
    check_sample_time,
    check_units,
    checked_time_unit,
    checked_units,
    with_unit,
)

Names = tuple[str, ...]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Record:
    """Evenly sampled inputs and outputs, with time along the first axis.

    Parameters
    ----------
    u : array_like of shape (n,) or (n, inputs), or None
        The inputs; None for a time series. NaN is a missing sample.
    y : array_like of shape (n,) or (n, outputs)
        The outputs. NaN is a missing sample.
    dt : float, optional
        The sample time. A record without one runs on a model of any sample time.
    input_names, output_names : str or sequence of str, optional
        Taken from a pandas or Polars object if it has names, and otherwise ``u`` and ``y``, or
        ``u1``, ``u2``, … for several.
    units : dict, optional
        The unit of each signal, by its name, as in ``{"force": "N"}``.
    time_unit : str, optional
        The unit of `dt`, such as "s" or "min". Without one, no figure claims seconds or hertz.
    history : array_like of shape (k,) or (k, inputs), optional
        The inputs before the first sample, or only their turning points. Memory elements start
        where these left them. A slice of a record has the samples before it as its history.

    Examples
    --------
    >>> record = Record([0, 1, 0, 1], [0.0, 0.5, 0.2, 0.6], dt=0.1, output_names="level")
    >>> record[1:]
    Record(3 samples, u → level, dt=0.1)
    """

    u: Array | None
    y: Array
    dt: float | None
    input_names: Names
    output_names: Names
    units: Units
    time_unit: str | None
    history: History

    def __init__(
        self,
        u: ArrayLike | None,
        y: ArrayLike,
        dt: float | None = None,
        *,
        input_names: str | Sequence[str] | None = None,
        output_names: str | Sequence[str] | None = None,
        units: Units | None = None,
        time_unit: str | None = None,
        history: ArrayLike | History | None = None,
    ) -> None:
        outputs = as_signal(y, "y")
        inputs = np.empty((len(outputs), 0)) if u is None else as_signal(u, "u")
        if len(inputs) != len(outputs):
            raise ValueError(
                f"u and y differ in length: u has {len(inputs)} samples and y has "
                f"{len(outputs)} (time runs along the first axis)"
            )
        if outputs.size == 0:
            raise ValueError("y has no samples")
        input_names, output_names = signal_names(
            own_names(u) if input_names is None else input_names,
            own_names(y) if output_names is None else output_names,
            columns(inputs).shape[1],
            columns(outputs).shape[1],
        )
        set_fields(
            self,
            u=inputs if inputs.size else None,
            y=outputs,
            dt=sample_time(dt),
            input_names=input_names,
            output_names=output_names,
            units=checked_units(units, input_names + output_names),
            time_unit=checked_time_unit(time_unit),
            history=_as_history(history, len(input_names)),
        )

    @property
    def inputs(self) -> Array:
        """The inputs as (n, inputs), with no columns for a time series."""
        return np.empty((len(self), 0)) if self.u is None else columns(self.u)

    @property
    def outputs(self) -> Array:
        """The outputs as (n, outputs)."""
        return columns(self.y)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> Record:
        """A stretch of the record; a step keeps every so many samples and scales `dt`."""
        if not isinstance(rows, slice):
            raise TypeError("a record takes a slice of samples, as in record[100:200]")
        u = None if self.u is None else self.u[rows]
        start, _, step = rows.indices(len(self))
        history = self.history.extend(self.inputs[:start])
        return replace(self, u=u, y=self.y[rows], dt=self.dt and self.dt * step, history=history)

    def __repr__(self) -> str:
        signals = f"{', '.join(self.input_names) or 'no input'} → {', '.join(self.output_names)}"
        step = f", dt={with_unit(self.dt, self.time_unit)}" if self.dt else ""
        return for_console(f"Record({len(self)} samples, {signals}{step})")

    def matched(
        self,
        input_names: Names,
        output_names: Names,
        dt: float | None,
        *,
        units: Units | None = None,
        time_unit: str | None = None,
    ) -> Record:
        """This record with its channels in the order of `input_names` and `output_names`.

        It is an error if it has other channels, a sample time other than `dt` in `time_unit`, or
        signals in other `units`.
        """
        check_sample_time(self.dt, dt, self.time_unit, time_unit)
        inputs = channel_order(self.input_names, input_names, "input")
        outputs = channel_order(self.output_names, output_names, "output")
        own = [self.input_names[i] for i in inputs] + [self.output_names[o] for o in outputs]
        renamed = dict(zip(own, input_names + output_names, strict=True))
        own_units = {renamed[name]: unit for name, unit in self.units.items()}
        check_units(own_units, units or {})
        if (self.input_names, self.output_names) == (input_names, output_names):
            return self
        return replace(
            self,
            u=self.inputs[:, inputs],
            y=self.y if self.y.ndim == 1 else self.y[:, outputs],
            input_names=input_names,
            output_names=output_names,
            units=own_units,
            history=self.history.reorder(inputs),
        )


Records = Record | Iterable[Record]


def as_records(records: Records) -> list[Record]:
    """One record or several as a list in which all have the channels of the first."""
    several = isinstance(records, Iterable) and not isinstance(records, Record)
    found = list(records) if several else [records]  # type: ignore[arg-type]
    checked = [record for record in found if isinstance(record, Record)]
    if len(checked) < len(found):
        raise TypeError("expected a Record or a list of them; make one with Record(u, y)")
    if not checked:
        raise ValueError("the list of records is empty")
    names = checked[0].input_names, checked[0].output_names
    ordered = [record.matched(*names, None) for record in checked]
    (dt, time_unit), units = common_sample_time(ordered), common_units(ordered)
    return [record.matched(*names, dt, units=units, time_unit=time_unit) for record in ordered]


def common_sample_time(records: Sequence[Record]) -> tuple[float | None, str | None]:
    """The sample time of `records` and its unit, from the first record that knows the most."""
    timed = [record for record in records if record.dt] or records
    best = next((record for record in timed if record.time_unit), timed[0])
    return best.dt, best.time_unit


def common_units(records: Sequence[Record]) -> Units:
    """The unit of each signal, from the first of `records` that knows it."""
    return {name: unit for record in reversed(records) for name, unit in record.units.items()}


def as_signal(values: ArrayLike, name: str) -> Array:
    """Check and copy a signal of shape (n,) or (n, channels)."""
    signal = real_array(values, name, missing=True)
    if signal.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n,) or (n, channels), not {signal.shape}")
    return signal


def _as_history(history: ArrayLike | History | None, n_inputs: int) -> History:
    if history is None:
        return History()
    if isinstance(history, History):
        return history
    earlier = columns(as_signal(history, "history"))
    if earlier.shape[1] != n_inputs:
        raise ValueError(f"history has {earlier.shape[1]} channel(s), but u has {n_inputs}")
    return History().extend(earlier)


def sample_time(dt: Any) -> float | None:
    """Check a sample time, which may be unknown."""
    if dt is not None and not (isinstance(dt, Real) and 0 < float(dt) < math.inf):
        raise ValueError(f"the sample time dt must be a positive number, not {dt!r}")
    return None if dt is None else float(dt)


def default_names(letter: str, count: int) -> Names:
    """``u`` for one channel, and ``u1``, ``u2``, … for several."""
    return (letter,) if count == 1 else tuple(f"{letter}{i + 1}" for i in range(count))


def own_names(values: Any) -> Names | None:
    """The names that a data frame or a series carries, if they are text."""
    names = tuple(getattr(values, "columns", [getattr(values, "name", None)]))
    return names if all(isinstance(name, str) and name for name in names) else None


def signal_names(
    inputs: str | Sequence[str] | None,
    outputs: str | Sequence[str] | None,
    n_inputs: int,
    n_outputs: int,
) -> tuple[Names, Names]:
    """Check the names of the inputs and outputs, and fill in the defaults."""

    def checked(given: str | Sequence[str] | None, letter: str, count: int) -> Names:
        if given is None:
            return default_names(letter, count)
        names = (given,) if isinstance(given, str) else tuple(given)
        if len(names) != count or not all(isinstance(name, str) and name for name in names):
            raise ValueError(f"{letter} has {count} channel(s) and needs as many names: {names}")
        return tuple(map(str, names))

    input_names, output_names = checked(inputs, "u", n_inputs), checked(outputs, "y", n_outputs)
    if len({*input_names, *output_names}) < n_inputs + n_outputs:
        raise ValueError(f"signal names must differ from each other: {input_names + output_names}")
    return input_names, output_names


def channel_order(found: Names, expected: Names, role: str) -> list[int]:
    """Where each expected channel is: by name, or by position if either side has no names."""
    order = places_by_name(found, expected)
    if len(found) == len(expected):
        if len(order) == len(expected):
            return list(order.values())
        unnamed = default_names("u" if role == "input" else "y", len(expected))
        in_place = all(wanted == place for wanted, place in order.items())
        if unnamed in (found, expected) and in_place:
            return list(range(len(expected)))
    raise ValueError(
        f"expected {len(expected)} {role} channel(s) {list(expected)}, "
        f"but found {len(found)}: {list(found)}"
    )
