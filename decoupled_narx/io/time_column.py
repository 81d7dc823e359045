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
_NAMES = ["time", "t", "elapsed time", "elapsed", "timestamp", "time stamp", "datetime"]
_NAMES += ["date time", "date.time", "times", "tout", "x value", "zeit", "temps", "tiempo", "date"]
# So many rows show whether a column runs like a clock.
_JUDGED = 10_000
# A spreadsheet's date serial numbers, from 1982 to 2064.
_SERIALS = (30_000, 60_000)


@dataclass(frozen=True)
class Times:
    """Each row's time, or NaN for an empty cell. Time stamps are `stamped`, and in seconds."""

    name: str
    t: Array
    unit: str | None
    stamped: bool


def find_time_column(file: Source, chosen: list[Column]) -> Column | None:
    """The column beside the `chosen` ones that has a time's name, or else looks like time.

    A bare t, a name that ends in "time", and a first column that is in a unit of time or is a T
    from 0 may each be another quantity, so they must also run like a clock.
    """
    table = file.table
    beside = [c for c in table.entries if c not in chosen and not c.parts]
    if not table.headed:
        beside = [c for c in beside if chosen[0].name.startswith(_group(c))]
        beside.sort(key=lambda column: -len(_group(column)))
    named = sorted((c for c in beside if _name(c) in _NAMES), key=lambda c: _NAMES.index(_name(c)))
    likely = [c for c in beside if _name(c).endswith(" time")]
    if table.headed and (first := table.entries[0]) in beside:
        bare_t = first.name == "T" and not first.unit
        if seconds_in(first.unit) or (bare_t and file.parse(first.cells()[:1]).eq(0).any()):
            likely.append(first)
    for column in dict.fromkeys(named + likely):
        cells = column.cells()
        if (not table.headed and len(cells) != len(chosen[0].cells())) or not _varies(cells):
            continue
        certain = column in named and (_name(column) != "t" or seconds_in(_unit(column)))
        if not certain and not _runs_like_a_clock(file, cells, column is table.entries[0]):
            logging.getLogger("decoupled_narx").warning(
                f"decoupled_narx: column {column.name!r} does not run like a clock and was left "
                f"alone; if it is the time, give time={column.name!r}."
            )
            continue
        twins = [c for c in beside if c.name == column.name and c is not column]
        if not all(cells.equals(twin.cells()) for twin in twins):
            raise ValueError(
                f"the columns named {column.name!r} differ; choose one by position with time="
            )
        return column
    if not table.headed:
        return None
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
            f"{expected}; give the column's time_format=, or leave the row out with rows="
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
    filled = cells.filter(cells != "") if cells.dtype == pl.String else cells.drop_nans()
    filled = filled.drop_nulls()
    return len(filled) > 1 and (filled != filled[:1]).any()


def _runs_like_a_clock(file: Source, cells: pl.Series, first: bool) -> bool:
    """Whether the steps are mostly alike, or never fall and start at 0 or in the `first` column."""
    if cells.dtype.is_temporal():
        return True
    t = file.parse(cells.head(_JUDGED)).drop_nulls().drop_nans().to_numpy()
    if len(t) < 2:
        return bool(cells.head(_JUDGED).cast(pl.String).str.contains(r"\d").any())  # stamps
    steps = np.diff(t)
    usual = np.median(steps)
    alike, contrary = abs(steps - usual) < abs(usual) / 4, steps * usual < 0
    if alike.mean() > 0.5 and contrary.mean() <= 0.25:
        return True
    return bool((steps >= 0).all() and (first or t[0] == 0))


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
