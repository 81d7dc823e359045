"""Dates and times of day as elapsed seconds."""

from contextlib import suppress
from datetime import datetime

import dateutil.parser
import polars as pl

_ISO = "%Y-%m-%d %H:%M:%S%.f"
_STAMP = (
    r"(?i)^(?<date>.*?)[\sT,]*"
    r"(?:(?<hours>\d+):(?<minutes>\d\d)(?::(?<seconds>\d\d))?(?:[.,](?<fraction>\d+))?"
    r"\s*(?<half>[AP]M)?\s*(?:Z|UTC|GMT)?(?:(?<east>[-+]\d\d):?(?<east_minutes>\d\d)?)?)?$"
)
_EPOCH = datetime(2000, 1, 1)


def elapsed_seconds(cells: pl.Series, day_first: bool | None) -> pl.Series:
    """Seconds since the first of some time stamps; null where a cell is no time stamp."""
    if cells.dtype == pl.String:
        iso = cells.str.replace("T", " ", literal=True).str.to_datetime(_ISO, strict=False)
        if iso.has_nulls():
            return _spelled_seconds(cells, day_first)
        cells = iso
    if cells.dtype == pl.Date:
        cells = cells.cast(pl.Datetime)
    return (cells - cells[:1]).dt.total_nanoseconds() / 1e9


def _spelled_seconds(cells: pl.Series, day_first: bool | None) -> pl.Series:
    parts = cells.str.strip_chars().replace("", None).str.extract_groups(_STAMP).struct.unnest()
    clock = parts.select(_clock()).to_series()
    dates = parts["date"].drop_nulls().unique(maintain_order=True)
    readings = []
    for order in _orders(dates) if day_first is None else [day_first]:
        days = {date: _day(date, order) for date in dates}
        day = parts["date"].replace_strict(days, default=None, return_dtype=pl.Float64)
        readings.append((day - day[:1]) * 86_400 + (clock - clock[:1]))
    if not readings[0].equals(readings[-1]):
        raise ValueError(
            f"the date {dates[-1]!r} may have its day or its month first; "
            "give day_first=True or day_first=False"
        )
    return readings[0]


def _clock() -> pl.Expr:
    """Seconds since midnight UTC, from the parts of a stamp."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_uppercase().replace_strict({"AM": 0, "PM": 12}, default=None)
    hours = (part("hours") % 12 + half).fill_null(part("hours")) - part("east")
    east_minutes = part("east_minutes") * pl.when(part("east") < 0).then(-1).otherwise(1)
    minutes = 60 * hours + part("minutes") - east_minutes
    fraction = ("0." + pl.col("fraction")).cast(pl.Float64)
    # Two fields and a fraction, as in 12:34.5, are minutes and seconds.
    short = pl.col("seconds").is_null() & fraction.is_not_null()
    whole = pl.when(short).then(minutes).otherwise(60 * minutes + part("seconds"))
    return whole + fraction.fill_null(0)


def _orders(dates: pl.Series) -> list[bool]:
    """The values of `day_first` that the dates allow."""
    if dates.str.contains(r"^(?:1[3-9]|[23]\d)[ ./-]|^\d\d?\.\d").any():
        return [True]
    return [False] if dates.str.contains(r"^\d\d?[/-](?:1[3-9]|[23]\d)\b").any() else [True, False]


def _day(date: str, day_first: bool) -> int | None:
    if not date:
        return 0
    with suppress(ValueError, OverflowError):
        day_first &= not date[:4].isdecimal()
        parsed = dateutil.parser.parse(date, default=_EPOCH, dayfirst=day_first, ignoretz=True)
        if parsed.time() == _EPOCH.time():
            return parsed.toordinal()
    return None
