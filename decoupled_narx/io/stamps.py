"""Dates and times of day as elapsed seconds. One format holds for a whole column."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import polars as pl

from decoupled_narx.base.arrays import Array
from decoupled_narx.io.cells import MONTHS, WEEKDAYS

_ISO = "%Y-%m-%d %H:%M:%S%.f"
_CLOCK = (
    r"(?i)(?:^(?<minus>-)|[\s,_]*T?)(?<first>\d+):(?<second>\d\d)(?::(?<third>\d\d))?"
    r"(?:[.,:](?<fraction>\d+))?\s*(?<half>[AP]M)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?<east>[-+]\d\d):?(?<east_minutes>\d\d)?)?"
)
_CLOCK_FORMAT = r"[\s,_]*T?%[HIM]:%[MS](:%S)?([.,:]%f|%\.f)?\s*(%p)?\s*(Z|UTC|GMT|%Z)?(%:?z)?"
_ORDERS = ("dmy", "mdy", "ymd", "dm", "md", "ym", "my")
_LONG_NAME = rf"(?i)({MONTHS}|{WEEKDAYS})[a-z]+"
# Stamps that are all digits, by their length. Only those that start with a full year are certain.
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_CLOCKS = ("%H%M", "%H%M%S", "%H%M%S.%f", "%y%m%d%H%M", "%y%m%d%H%M%S")
_DATES = ("%Y%m", "%Y%j", "%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y")
_DAY = 86_400


def elapsed_seconds(cells: pl.Series, time_format: str | None, day_first: bool | None) -> Array:
    """Seconds since the first of some time stamps; NaN where a cell is none."""
    if cells.dtype.is_numeric():
        cells = _digits(cells, time_format or "")
    if cells.dtype in (pl.Date, pl.Time):
        cells = cells.cast(pl.String)
    if cells.dtype == pl.String:
        iso = cells.str.replace("T", " ", literal=True).str.to_datetime(_ISO, strict=False)
        if time_format or iso.has_nulls() or not re.match(r"\d{4}-", cells[0]):
            return _read_text(cells, time_format, day_first)
        cells = iso
    return ((cells - cells[:1]).dt.total_nanoseconds() / 1e9).to_numpy()


def compact_format(numbers: pl.Series) -> str | None:
    """The format of numbers that are dates such as 20260128.

    Other forms, such as 235959, may be counts: it is an error if they step more evenly as stamps.
    """
    t = numbers.to_numpy()
    if len(t) < 2 or not np.isfinite(t).all():
        return None
    # Stamps differ from counts where a field rolls over, which makes the longest step.
    jump = int(abs(np.diff(t)).argmax())
    probe = numbers[max(jump - 100, 0) : jump + 100]

    def read(form: str) -> Array:
        return _read_text(_digits(probe, form), form, None)

    first = str(int(t[0]))
    form = _COMPACT.get(len(first))
    if form and first.startswith(("19", "20")) and not np.isnan(read(form)).any():
        return form
    as_numbers = _unevenness(probe.to_numpy())
    if as_numbers > 2:
        whole = (probe % 1 == 0).all()
        forms = [form for form in _CLOCKS + _DATES if ("." in form) != whole]
        if fits := [form for form in forms if _unevenness(read(form)) < min(as_numbers / 2, 10)]:
            raise ValueError(
                f"{t[0]:.15g} may be a number or a time stamp; give {_offer(fits)} for stamps, or "
                "time_unit= for numbers"
            )
    return None


def _unevenness(t: Array) -> float:
    """The longest step over the shortest; infinite unless time runs forwards."""
    steps = np.diff(t)
    return steps.max() / steps.min() if (steps > 0).all() else np.inf


def _offer(formats: Iterable[str]) -> str:
    return " or ".join(f"time_format={form!r}" for form in formats)


def _digits(numbers: pl.Series, form: str) -> pl.Series:
    """Numbers as text, with the leading zeros that `form` needs."""
    width = len(datetime(2000, 1, 1).strftime(form.partition(".")[0]))
    if "." in form:
        return pl.Series([f"{x:0{width + 7}.6f}" for x in numbers.fill_null(np.nan)])
    return numbers.cast(pl.String).str.strip_suffix(".0").str.zfill(width)


def _read_text(cells: pl.Series, time_format: str | None, day_first: bool | None) -> Array:
    """Read the stamps in each format that fits them all. It is an error if the results differ."""
    cells = cells.str.strip_chars().replace("", None)
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    dates = cells.str.replace(_CLOCK, " ").str.replace_all(_LONG_NAME, "$1")
    dates = dates.str.strip_chars()
    first = next(iter(dates.drop_nulls()), "")
    if time_format:
        date_format = re.sub(_CLOCK_FORMAT, " ", time_format).strip()
        date_formats = [date_format.replace("%B", "%b").replace("%A", "%a")]
        clock_formats = ["%M:%S" if re.search("(?<!:)%M:", time_format) else "%H:%M"]
    else:
        date_formats = _date_formats(first, day_first)
        clock_formats = _clock_formats(parts, dated=bool(first))

    readings = {}
    for clock_format in clock_formats:
        clock = _read_clock(parts, minutes_first=clock_format.startswith("%M"))
        for date_format in date_formats:
            day = _read_dates(dates, date_format)
            t = (day - day[0]) + (clock - clock[0])
            if not re.search("%[djmb]", date_format):
                t = _unwrap(t, 3600 if clock_format.startswith("%M") else _DAY)
            readings[f"{date_format} {clock_format}".strip()] = t
    fits = _best_readings(readings, dates)
    t, *others = fits.values()
    if not np.isnan(t).any() and not all(np.array_equal(t, other) for other in others):
        listed = _offer(fits)
        order = (
            "; or give day_first=True or day_first=False" if re.search("%d.%m.%Y", listed) else ""
        )
        raise ValueError(
            f"stamps such as {cells[-1]!r} can be read in several ways; give {listed}{order}"
        )
    return t


def _best_readings(readings: dict[str, Array], dates: pl.Series) -> dict[str, Array]:
    """Those that read the most stamps, run forwards, and pass each midnight without a gap."""
    new_day = (dates[1:] != dates[:-1]).fill_null(True).to_numpy()

    def faults(t: Array) -> tuple[int, bool, bool]:
        steps = np.diff(t)
        longest_in_a_day = steps[~new_day].max(initial=0)
        gap = (steps[new_day] > 1.5 * longest_in_a_day).any()
        return int(np.isnan(t).sum()), bool((steps < 0).any()), bool(gap)

    found = {form: faults(t) for form, t in readings.items()}
    return {form: t for form, t in readings.items() if found[form] == min(found.values())}


def _date_formats(date: str, day_first: bool | None) -> list[str]:
    """`date` as a format, for each order of day, month and year that it allows."""
    if date.isdecimal() and len(date) in _COMPACT:
        return [_COMPACT[len(date)]]
    if re.fullmatch(r"\d{8}[T_ ]\d{6}Z?", date):
        return [f"%Y%m%d{date[8]}%H%M%S{date[15:]}"]
    date = re.sub(WEEKDAYS, "%_", date.replace("%", ""), flags=re.IGNORECASE)
    fields = re.findall(r"\d+|[A-Za-z]+", date)
    template = re.sub(r"\d+|[A-Za-z]+", "%s", date).replace("%_", "%%a")
    formats = []
    for order in (order for order in _ORDERS if len(order) == len(fields)):
        codes = [
            "%b" if field.isalpha() else "%Y" if len(field) == 4 else f"%{role}"
            for role, field in zip(order, fields, strict=True)
        ]
        roles = "".join({"%b": "m", "%Y": "y"}.get(code, code[1]) for code in codes)
        by_numbers = codes[0] != "%Y" and "%b" not in codes
        ruled_out = day_first is not None and by_numbers and order[0] != ("d" if day_first else "m")
        ruled_out |= day_first is True and codes[0] == "%y"
        if roles == order and not ruled_out and (len(order) == 3 or "%y" not in codes):
            formats.append(template % tuple(codes))
    return formats or [""]


def _clock_formats(parts: pl.DataFrame, *, dated: bool) -> list[str]:
    """Two fields are minutes and seconds if a fraction follows, and hours and minutes on a date."""
    has = {part.name: part.is_not_null().any() for part in parts}
    if not has["first"]:
        return [""]
    if has["third"]:
        return ["%H:%M:%S"]
    if has["fraction"]:
        return ["%M:%S.%f"]
    return ["%H:%M"] if dated or has["half"] else ["%H:%M", "%M:%S"]


def _read_dates(dates: pl.Series, form: str) -> Array:
    """Seconds at each date. Without years, only a 29 February makes a leap year."""

    def read(prefix: str, dated_form: str) -> Array:
        seconds = {}
        for date in dates.drop_nulls().unique():
            with suppress(ValueError, re.error):
                moment = datetime.strptime(f"{prefix} {date}".strip(), dated_form.strip())
                seconds[date] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return dates.replace_strict(seconds, default=None, return_dtype=pl.Float64).to_numpy()

    if re.search("%[Yy]", form):
        return read("", form)
    t = read("2001", f"%Y {form}")
    if np.isnan(t).any():
        return _unwrap(read("2004", f"%Y {form}"), 366 * _DAY)
    return _unwrap(t, 365 * _DAY)


def _read_clock(parts: pl.DataFrame, *, minutes_first: bool) -> Array:
    """Seconds since midnight UTC, from the parts of each stamp."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_uppercase().replace_strict({"AM": 0, "PM": 12}, default=None)
    hours = (part("first") % 12 + half).fill_null(part("first")) - part("east")
    east_minutes = pl.when(part("east") < 0).then(-1).otherwise(1) * part("east_minutes")
    whole = 60 * hours + part("second") - east_minutes
    if not minutes_first:
        whole = 60 * whole + part("third")
    seconds = whole + ("0." + pl.col("fraction")).cast(pl.Float64).fill_null(0)
    signed = pl.when(pl.col("minus").is_null()).then(seconds).otherwise(-seconds)
    return parts.select(signed).to_series().to_numpy()


def _unwrap(t: Array, period: float) -> Array:
    """Times start again after `period`, such as a day, if that makes a step like the others."""
    steps = np.diff(t, prepend=t[0])
    wraps = (steps < -period / 2) & (steps + period <= 10 * steps.max()) & (steps > -period)
    return t + period * np.cumsum(wraps)
