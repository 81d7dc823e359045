"""Which column holds the time, and what its cells say."""

import logging
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.names import spellings
from decoupled_narx.data.units import seconds_in
from decoupled_narx.io.cells import STAMP
from decoupled_narx.io.source import Source
from decoupled_narx.io.stamps import compact_format, elapsed_seconds
from decoupled_narx.io.table import Column

# The names of a time column, the likeliest first.
_NAMES: tuple[str, ...] = (
    "time",
    "t",
    "elapsed time",
    "elapsed",
    "timestamp",
    "time stamp",
    "datetime",
)
_NAMES += ("date time", "date.time", "times", "tout", "x value", "zeit", "temps", "tiempo", "date")
# A spreadsheet's date serial numbers, from 1982 to 2064.
_SERIALS = (30_000, 60_000)


@dataclass(frozen=True)
class Times:
    """Each row's time, or NaN for an empty cell. Time stamps are `stamped`, and in seconds."""

    name: str
    t: Array
    unit: str | None
    stamped: bool


def find_time_column(file: Source, signals: list[Column]) -> Column | None:
    """The column beside `signals` that has a time's name, or else the first with time stamps.

    In a table with a header, a first column counts too if it has a unit of time, or is a
    rising T.
    """
    table, length = file.table, len(signals[0].cells())
    beside = [c for c in table.entries if c not in signals and not c.parts]
    if not table.headed:
        beside = [c for c in beside if signals[0].name.startswith(_group(c))]
        beside.sort(key=lambda column: -len(_group(column)))
    named = sorted((c for c in beside if _name(c) in _NAMES), key=lambda c: _NAMES.index(_name(c)))
    for column in named:
        cells = column.cells()
        if len(cells) == length and _varies(cells):
            twins = [c for c in named if c.name == column.name and c is not column]
            if not all(cells.equals(twin.cells()) for twin in twins):
                raise ValueError(
                    f"the columns named {column.name!r} differ; choose one by position with time="
                )
            return column
    if not table.headed:
        return None
    first = table.entries[0]
    if first in beside and (seconds_in(first.unit) or _name(first).endswith(" time")):
        return first if _varies(first.cells()) else None
    if first in beside and first.name == "T" and not first.unit:  # or else a temperature
        steps = file.parse(first.cells()).diff().drop_nulls()
        if len(steps) and (steps > 0).all():
            return first
    stamped = beside if table.lines is None else [c for c in beside if c in table.entries[:2]]
    return next((column for column in reversed(stamped) if _has_stamps(column.cells())), None)


def read_times(file: Source, column: Column, time_unit: str | None) -> Times:
    """Numbers as they are, and time stamps in seconds. A time of day takes a date beside it."""
    cells, form = file.cells(column), file.form
    numbers = None if cells.dtype.is_temporal() else file.parse(cells)
    unit = _unit(column)
    time_format = form.time_format
    stamped = numbers is None or numbers.drop_nans()[:1].has_nulls()
    if numbers is not None and not stamped and not (time_format or unit or time_unit):
        time_format = compact_format(numbers.drop_nulls().drop_nans())
    empty = cells.is_null() if numbers is None else numbers.is_nan().fill_null(False)

    t = np.full(len(cells), np.nan)
    if numbers is not None and not stamped and not time_format:
        t = numbers.to_numpy()
        _note_serials(t, column, unit or time_unit)
    elif not empty.all():
        stamps = _with_dates(file, column, cells) if stamped or numbers is None else numbers
        t[~empty.to_numpy()] = elapsed_seconds(stamps.filter(~empty), time_format, form.day_first)
        unit, stamped = "s", True
    for row in np.flatnonzero(~np.isfinite(t) & ~empty.to_numpy())[:1].tolist():
        expected = f" in the format {time_format!r}" if time_format else ""
        raise ValueError(
            f"{file.row(row)}, column {column.name!r}: {str(cells[row])[:80]!r} is not a time"
            f"{expected}; give the column's time_format="
        )
    return Times(column.name, t, unit, stamped)


def _with_dates(file: Source, column: Column, cells: pl.Series) -> pl.Series:
    """Times of day after their dates, if a column beside them has those."""
    if cells.dtype not in (pl.String, pl.Time) or "%d" not in (file.form.time_format or "%d"):
        return cells
    clock = cells.cast(pl.String)
    entries = file.table.entries
    if column not in entries or not re.fullmatch(r"\d+:\d\d.*", clock[0] or ""):
        return cells
    before = entries[: entries.index(column)][-1:] if file.table.headed else []
    for other in [*(c for c in entries if _name(c) == "date"), *before]:
        if other.obstacle or len(other.cells()) != len(column.cells()):
            continue
        dates = file.cells(other).cast(pl.String).replace("", None).forward_fill()
        if dates.str.contains(STAMP).all(ignore_nulls=False) and ":" not in dates[0]:
            return dates + " " + clock
    return cells


def _name(column: Column) -> str:
    """A column's name without its group and unit; empty if it is plainly no time, as T in K is."""
    name, _ = _split_suffix(column.name)
    plain = spellings(name)[2]
    if plain == "t" and not seconds_in(_unit(column)) and (column.unit or "T" in name[-2:]):
        return ""
    return plain


def _unit(column: Column) -> str | None:
    unit = column.unit.partition(" since ")[0] or _split_suffix(column.name)[1]
    return unit if unit and ":" not in unit else None


def _split_suffix(name: str) -> tuple[str, str]:
    """A name such as "time_ms" or "Time, s" as its stem and its unit of time."""
    match = re.fullmatch(r"(.+?)(?: in |[\s_,/]+)(\w+)", name)
    return (match[1], match[2]) if match and seconds_in(match[2]) else (name, "")


def _group(column: Column) -> str:
    return "".join(_split_suffix(column.name)[0].rpartition("/")[:2])


def _varies(cells: pl.Series) -> bool:
    """Whether the filled cells differ; a single time only tells when the recording began."""
    filled = cells.replace("", None) if cells.dtype == pl.String else cells.drop_nans()
    filled = filled.drop_nulls()
    return len(filled) > 1 and (filled != filled[:1]).any()


def _has_stamps(cells: pl.Series) -> bool:
    """Whether a column holds time stamps, other than those that could be serial numbers."""
    if cells.dtype != pl.String:
        return cells.dtype.is_temporal() and _varies(cells)
    top = cells.head(2)
    stamps = top.str.contains(STAMP).all() and not top.str.contains(r"^\d+([-/]\d+)?$").any()
    return stamps and _varies(cells)


def _note_serials(t: Array, column: Column, unit: str | None) -> None:
    if not unit and _SERIALS[0] < t.min() <= t.max() < min(_SERIALS[1], t.min() + len(t) / 2):
        logging.getLogger("decoupled_narx").warning(
            f"decoupled_narx: column {column.name!r} starts at {t[0]:g} and has no unit. If that "
            "is a spreadsheet's date number, the sample time is in days."
        )
