"""The units of signals and of time. They are labels: no sample is ever converted."""

import math
import unicodedata
from collections.abc import Mapping, Sequence

Units = Mapping[str, str]

# The length in seconds of each unit of time, by its spellings.
_TIME_UNITS = {
    1e-9: ("ns", "nanosecond", "nanoseconds"),
    1e-6: ("μs", "us", "usec", "microsecond", "microseconds"),
    1e-3: ("ms", "msec", "millisecond", "milliseconds"),
    1.0: ("s", "sec", "secs", "second", "seconds"),
    60.0: ("min", "mins", "minute", "minutes"),
    3600.0: ("h", "hr", "hrs", "hour", "hours"),
    86400.0: ("d", "day", "days"),
}
_SECONDS = {name: length for length, names in _TIME_UNITS.items() for name in names}

# Sample times computed from rounded time stamps differ by about this much.
_SAMPLE_TIME_TOLERANCE = 1e-3


def checked_units(units: Units | None, names: Sequence[str]) -> dict[str, str]:
    """The `units` of the signals with these `names`, in that order and without blank ones."""
    if units is None:
        return {}
    if not isinstance(units, Mapping) or not all(isinstance(unit, str) for unit in units.values()):
        raise ValueError(f"units must map names to text, as in {{'force': 'N'}}, not {units!r}")
    unknown = [name for name in units if name not in names]
    if unknown:
        raise ValueError(f"units names {unknown}, but the signals are {list(names)}")
    return {name: units[name].strip() for name in names if units.get(name, "").strip()}


def checked_time_unit(unit: str | None) -> str | None:
    """Check the unit of a sample time, which may be unknown."""
    if unit is None:
        return None
    if not isinstance(unit, str):
        raise ValueError(f"time_unit must be text, such as 's' or 'min', not {unit!r}")
    return unit.strip() or None


def seconds_in(time_unit: str | None) -> float | None:
    """How many seconds a unit of time lasts; None if it is unknown.

    >>> seconds_in("min"), seconds_in("µs"), seconds_in("cycle")
    (60.0, 1e-06, None)
    """
    return _SECONDS.get(_spelling(time_unit or ""))


def check_units(found: Units, expected: Units) -> None:
    """Refuse a signal whose unit is known on both sides, and differs."""
    for name, unit in found.items():
        if name in expected and _spelling(unit) != _spelling(expected[name]):
            raise ValueError(
                f"{name!r} is in {unit!r}, but {expected[name]!r} is expected; convert it, or if "
                "the two are the same, name that one with units="
            )


def check_sample_time(
    found: float | None,
    expected: float | None,
    found_unit: str | None = None,
    expected_unit: str | None = None,
) -> None:
    """Refuse two known sample times that differ, in seconds if both units are known."""
    if found is None or expected is None:
        return
    ratio = found / expected
    found_length, expected_length = seconds_in(found_unit), seconds_in(expected_unit)
    if found_length and expected_length:
        ratio *= found_length / expected_length
    if not math.isclose(ratio, 1, rel_tol=_SAMPLE_TIME_TOLERANCE):
        raise ValueError(
            f"the record's sample time is dt={with_unit(found, found_unit)}, "
            f"but {with_unit(expected, expected_unit)} is expected"
        )


def with_unit(value: float, unit: str | None, digits: int = 6) -> str:
    """A quantity as text, such as ``0.5 min``."""
    return f"{value:.{digits}g} {unit or ''}".rstrip()


def _spelling(unit: str) -> str:
    """`unit` without what differs between two ways to type it."""
    plain = unicodedata.normalize("NFKC", unit).casefold()
    return "".join(plain.replace("°", "deg").replace("^", "").split())
