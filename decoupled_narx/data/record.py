"""A recording of input signals u and output signals y."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, columns, real_array, set_fields

Names = tuple[str, ...]

# Sample times computed from rounded time stamps differ by about this much.
_SAMPLE_TIME_TOLERANCE = 1e-3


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

    def __init__(
        self,
        u: ArrayLike | None,
        y: ArrayLike,
        dt: float | None = None,
        *,
        input_names: str | Sequence[str] | None = None,
        output_names: str | Sequence[str] | None = None,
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

    def __getitem__(self, rows: slice) -> "Record":
        """A stretch of the record; a step keeps every so many samples and scales `dt`."""
        if not isinstance(rows, slice):
            raise TypeError("a record takes a slice of samples, as in record[100:200]")
        return Record(
            None if self.u is None else self.u[rows],
            self.y[rows],
            self.dt and self.dt * (rows.step or 1),
            input_names=self.input_names,
            output_names=self.output_names,
        )

    def __repr__(self) -> str:
        signals = f"{', '.join(self.input_names) or 'no input'} → {', '.join(self.output_names)}"
        return f"Record({len(self)} samples, {signals}{f', dt={self.dt:g}' if self.dt else ''})"

    def matched(self, input_names: Names, output_names: Names, dt: float | None) -> "Record":
        """This record with its channels in the order of `input_names` and `output_names`.

        It is an error if it has other channels, or a sample time other than `dt`.
        """
        check_sample_time(self.dt, dt)
        inputs = channel_order(self.input_names, input_names, "input")
        outputs = channel_order(self.output_names, output_names, "output")
        if (self.input_names, self.output_names) == (input_names, output_names):
            return self
        return Record(
            self.inputs[:, inputs],
            self.y if self.y.ndim == 1 else self.y[:, outputs],
            self.dt,
            input_names=input_names,
            output_names=output_names,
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
    first = checked[0]
    dt = next((record.dt for record in checked if record.dt), None)
    return [record.matched(first.input_names, first.output_names, dt) for record in checked]


def as_signal(values: ArrayLike, name: str) -> Array:
    """Check and copy a signal of shape (n,) or (n, channels)."""
    signal = real_array(values, name, missing=True)
    if signal.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n,) or (n, channels), not {signal.shape}")
    return signal


def sample_time(dt: Any) -> float | None:
    """Check a sample time, which may be unknown."""
    if dt is not None and not (isinstance(dt, Real) and 0 < float(dt) < math.inf):
        raise ValueError(f"the sample time dt must be a positive number, not {dt!r}")
    return None if dt is None else float(dt)


def check_sample_time(found: float | None, expected: float | None) -> None:
    """Refuse two known sample times that differ."""
    if found and expected and not math.isclose(found, expected, rel_tol=_SAMPLE_TIME_TOLERANCE):
        raise ValueError(f"the record's sample time is dt={found:g}, but {expected:g} is expected")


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
    if sorted(found) == sorted(expected):
        return [found.index(name) for name in expected]
    unnamed = default_names("u" if role == "input" else "y", len(expected))
    if len(found) == len(expected) and unnamed in (found, expected):
        return list(range(len(expected)))
    raise ValueError(
        f"expected {len(expected)} {role} channel(s) {list(expected)}, "
        f"but found {len(found)}: {list(found)}"
    )
