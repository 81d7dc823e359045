"""From rows to evenly spaced samples: what the time column and the options of time decide."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import sample_time
from decoupled_narx.data.units import seconds_in
from decoupled_narx.io.resampling import resample_signals
from decoupled_narx.io.source import Signal, Source
from decoupled_narx.io.table import Key
from decoupled_narx.io.time_column import Times, find_time_column, read_times
from decoupled_narx.io.timing import Where, even_grid, tidy

# The ratios between common units of time.
_CONVERSIONS = (1e-9, 1e-6, 1e-3, 1e3, 60, 1 / 60, 3600, 1 / 3600, 86_400)


@dataclass(frozen=True)
class Sampling:
    """The options of `read_record` that concern time."""

    time: Key | Literal[False] | None
    dt: float | str | None
    rate: float | str | None
    resample: bool
    time_unit: str | None

    def read_times(self, file: Source, signals: list[Signal]) -> Times | None:
        """The times of `signals`, from the column that was asked for or else that is found."""
        if self.time is False:
            return None
        column = None if self.time is None else file.table.find(self.time)[1]
        try:
            column = column or find_time_column(file, [signal.column for signal in signals])
            return read_times(file, column, self.time_unit) if column else None
        except ValueError as error:
            raise ValueError(f"{error}; time=False ignores the time column") from None

    def apply(
        self, file: Source, values: Array, times: Times | None
    ) -> tuple[Array, float | None, str | None]:
        """`values` (rows, signals) on an even grid, its sample time, and the unit of that."""
        dt = self._given_step(file)
        if times is None:
            if self.resample:
                raise ValueError("resample=True needs the times; name their column with time=")
            return values, dt, self.time_unit
        rows = np.flatnonzero(~np.isnan(times.t))
        t = times.t
        if len(rows) < len(t):
            for row in np.flatnonzero(np.isnan(t) & ~np.isnan(values).all(axis=1))[:1].tolist():
                raise ValueError(
                    f"{file.row(row)}, column {times.name!r}: an empty cell is not a time; "
                    "time=False ignores the column"
                )
            t, values = t[rows], values[rows]
        scale, unit = self._scale(times, t, dt)
        if len(t) < 2:
            return values, dt, unit

        def where(sample: int) -> str:
            return file.row(int(rows[sample]))

        seconds = seconds_in(times.unit if times.stamped else self.time_unit or times.unit) or 1
        values, step = self._place(t, values, dt and dt / scale, seconds, where)
        return values, dt or tidy(step * scale, 0), unit

    def _given_step(self, file: Source) -> float | None:
        if self.dt is not None and self.rate is not None:
            raise ValueError("give dt or rate, not both")
        dt, rate = (file.setting(x) if isinstance(x, str) else x for x in (self.dt, self.rate))
        if rate is not None and not 0 < rate < np.inf:
            raise ValueError(f"the sample rate must be a positive number, not {rate!r}")
        return sample_time(1 / rate if rate else dt)

    def _scale(self, times: Times, t: Array, dt: float | None) -> tuple[float, str | None]:
        """What one unit of the time column is in the record's unit, and the name of the latter.

        A given `dt` may be in seconds while the column is not. If the column was not asked for,
        `dt` may be in any other unit, and the column may count samples.
        """
        if times.stamped and self.time_unit:
            if not (length := seconds_in(self.time_unit)):
                raise ValueError(f"time stamps cannot be counted in {self.time_unit!r}")
            return 1 / length, self.time_unit
        steps = np.diff(t)
        if dt and not self.resample and len(steps) and t[-1] > t[0]:
            usual = np.median(steps) or steps.mean()
            # Rounding spoils the median step, and dropped samples the mean one.
            estimates = np.array([usual, steps.mean(), np.quantile(steps, 0.25)])
            scales: dict[float, str | None] = {}
            if self.time is None:
                scales = dict.fromkeys(_CONVERSIONS)
                if not times.unit and usual == 1 and not (t % 1).any() and not 1 <= dt < 2:
                    scales[dt] = None
            if length := seconds_in(times.unit):
                scales[length] = "s"
            for scale, unit in reversed(scales.items()):
                if (abs(estimates * scale / dt - 1) < 0.2).any():
                    return scale, self.time_unit or unit
        return 1, self.time_unit or times.unit

    def _place(
        self, t: Array, values: Array, dt: float | None, seconds: float, row: Where
    ) -> tuple[Array, float]:
        """Each row at its sample number, or interpolated if that was asked for and is needed."""
        for back in np.flatnonzero(np.diff(t) < 0)[:1].tolist():
            raise ValueError(
                f"time runs backwards in {row(back + 1)}; sort the rows, read the parts as "
                "separate records with rows=, or give time=False to take the rows as they are"
            )
        if t[0] == t[-1]:
            raise ValueError(f"time stands still from {row(0)} on; time=False ignores the column")
        try:
            samples, step = even_grid(t, dt, seconds, row)
        except ValueError:
            if not self.resample:
                raise
            return resample_signals(t, values, dt)
        if samples[-1] + 1 == len(t):
            return values, step
        if self.resample:
            return resample_signals(t, values, dt)
        grid = np.full((samples[-1] + 1, values.shape[1]), np.nan)
        grid[samples] = values
        return grid, step
