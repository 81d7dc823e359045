"""How numbers are spelled in the cells of a table."""

import re
from collections.abc import Iterable

import polars as pl

MISSING = ("", "-", "–", "—", "nan", "na", "n/a", "#n/a", "<na>", "null", "none")

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '’\u00a0\u202f"


def _number_pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[decimal]}{_SPACERS}]\d{{3}})+"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"^[-+−]?(?:{digits})(?:[eEdD][-+−]?\d+)?$"


_NUMBER = {decimal: re.compile(_number_pattern(decimal)) for decimal in ".,"}
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_MONTH = rf"(?i:(?:{MONTHS})[a-z]{{0,6}})\.?"
_WEEKDAY = rf"(?i:(?:{WEEKDAYS})[a-z]{{0,6}}),? "
_DATE = rf"\d+[./-]\d+[./-]\d+|\d+[/-]\d+|(?:\d+[ ./-]*)?{_MONTH}[ ./-]+\d+(?:,? \d+)?|\d{{8}}"
_CLOCK = r"-?\d+:\d\d[\d:.,]*(?: ?(?:[-+][\d:]+|[A-Z]{1,4}|[ap]m|\d{4}))*"
STAMP = rf"^(?:(?:{_WEEKDAY})?(?:{_DATE})(?:[\sT,_]+(?:{_CLOCK}|\d{{6}}Z?))?|{_CLOCK})$"
# A number with either decimal mark, or a time stamp.
VALUE = "|".join([_number_pattern("."), _number_pattern(","), STAMP, r"^(?i:true|false|[-+]?inf)$"])
_VALUE = re.compile(VALUE)


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return any(pattern.match(cell) for pattern in _NUMBER.values())


def is_value(cell: str) -> bool:
    """Whether a cell is a number or looks like a time stamp."""
    return bool(_VALUE.match(cell))


def is_word(cell: str) -> bool:
    """Whether a cell is neither a value nor missing."""
    return not is_value(cell) and cell.lower() not in MISSING


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The decimal mark that a sample of cells proves; an error if they leave it open."""
    proof, unclear = {}, {}
    for cell in cells:
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.match(cell)]
        if len(marks) == 1:
            proof[marks[0]] = cell
        elif marks:
            unclear.update({mark: cell for mark in marks if mark in cell})
    found = proof or unclear
    if len(found) > 1 or (not proof and "," in unclear and separator != ";"):
        raise ValueError(
            f"the decimal mark is unclear from {' and '.join(map(repr, found.values()))}; "
            "give decimal=',' or decimal='.'"
        )
    return next(iter(found), ".")


def parse_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Cells as floats: NaN where a sample is missing, and null where there is other text."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64).fill_null(float("nan"))
    text = cells.cast(pl.String).fill_null("nan")
    plain = text if decimal == "." else text.str.replace_many({",": ".", ".": "?"})
    numbers = plain.cast(pl.Float64, strict=False)
    odd = numbers.is_null().arg_true()
    return numbers.scatter(odd, _respelled(text[odd], decimal).cast(pl.Float64, strict=False))


def _respelled(text: pl.Series, decimal: str) -> pl.Series:
    """Grouped digits, Fortran exponents, truth values and missing samples as Polars reads them."""
    cell = pl.first().str.strip_chars().str.to_lowercase()
    spelling = dict.fromkeys(_OTHER_MARK[decimal] + _SPACERS, "") | {decimal: ".", "−": "-"}
    return (
        text.to_frame()
        .select(
            pl.when(cell.str.contains(_NUMBER[decimal].pattern))
            .then(cell.str.replace_many(spelling | {"d": "e"}))
            .otherwise(
                cell.replace_strict(
                    dict.fromkeys(MISSING, "nan") | {"true": "1", "false": "0"}, default=None
                )
            )
        )
        .to_series()
    )
