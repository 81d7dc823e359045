"""What every format is read into: columns that are found by name or position."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral

import polars as pl

Key = str | int

_LISTED = 40


class AbsentColumnError(ValueError):
    """A column that was asked for is not there, or is empty."""


@dataclass(frozen=True)
class Column:
    """One signal of a source, loaded only if it is asked for.

    `name` is empty if there is no header. `aliases` are other names that find the column, and
    `matrix` is the name that finds it together with its neighbours.
    """

    name: str
    load: Callable[[], pl.Series]
    aliases: tuple[str, ...] = ()
    matrix: str = ""


@dataclass(frozen=True)
class Table:
    """The columns of a source.

    `lines` has each sample's row number as an editor shows it. A column picked by position keeps
    its name only if the table is `headed`: variables are often named after their run.
    """

    columns: Sequence[Column]
    lines: pl.Series | None = None
    decimal: str = "."
    headed: bool = True

    def find(self, key: Key) -> list[tuple[str, Column]]:
        """The column, or the columns of the matrix, that `key` means, each with its name to be."""
        if isinstance(key, bool) or not isinstance(key, str | Integral):
            raise ValueError(f"a column is given by its name or its position, not by {key!r}")
        if isinstance(key, str):
            if matrix := [c for c in self.columns if c.matrix and _fold(c.matrix) == _fold(key)]:
                return [(f"{key}[{i}]", column) for i, column in enumerate(matrix)]
            if column := self.named(key):
                return [(key, column)]
        count = len(self.columns)
        if str(key).removeprefix("-").isdecimal() and -count <= int(key) < count:
            column = self.columns[int(key)]
            return [(column.name if self.headed else "", column)]
        raise AbsentColumnError(f"there is no column {key!r}; {self.choices()}")

    def named(self, name: str) -> Column | None:
        """The column that `name` matches most closely, if there is one."""
        tests: list[Callable[[Column], bool]] = [
            lambda column: column.name == name,
            lambda column: _fold(column.name) == _fold(name),
            lambda column: _fold(_without_unit(column.name)) == _fold(name),
            lambda column: _fold(name) in map(_fold, column.aliases),
        ]
        for test in tests:
            found = {i: c for i, c in enumerate(self.columns) if name.strip() and test(c)}
            if len(found) > 1:
                listed = ", ".join(f"{c.name!r} at {i}" for i, c in list(found.items())[:_LISTED])
                raise ValueError(
                    f"{name!r} fits several columns: {listed}; give the exact name or the position"
                )
            if found:
                return found.popitem()[1]
        return None

    def choices(self) -> str:
        """The columns there are, for a message."""
        count = len(self.columns)
        if not count:
            return "there are no arrays of numbers"
        if not any(column.name for column in self.columns):
            return f"no header names the {count} column(s), so give a position, 0 to {count - 1}"
        listed = ", ".join(repr(column.name) for column in self.columns[:_LISTED])
        return f"the {count} column(s) are {listed}{', …' if count > _LISTED else ''}"


def _fold(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip(" /#%").casefold()


def _without_unit(name: str) -> str:
    return re.sub(r"[\[(][^\[(]*[\])]\s*$", "", name)
