"""What every format is read into: columns that are found by name or position."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from numbers import Integral

import polars as pl

from decoupled_narx.data.names import distance

Key = str | int

_LISTED = 40


class AbsentColumnError(ValueError):
    """A column that was asked for is not there, or is empty."""


@dataclass(frozen=True, eq=False)
class Column:
    """One signal of a source, loaded only if it is asked for.

    `name` is empty if there is no header. `labels` are the column's cells in the other rows of
    the head; they find it too. A matrix has its columns as `parts`. Links to one array share an
    `origin`. `obstacle` says what the column is, if it cannot be read.
    """

    name: str
    load: Callable[[], pl.Series] = pl.Series
    unit: str = ""
    labels: tuple[str, ...] = ()
    parts: tuple[Column, ...] = ()
    origin: Hashable = None
    obstacle: str = ""

    def cells(self) -> pl.Series:
        """The column's cells, as text or in their own type."""
        if self.obstacle:
            raise ValueError(
                f"{self.name!r} is {self.obstacle}, which cannot be read; save plain arrays"
            )
        if self.parts:
            raise ValueError(f"{self.name!r} is a matrix; choose a column, as '{self.name}[0]'")
        return self.load()


@dataclass(frozen=True)
class Table:
    """The columns and matrices of a source.

    `lines` has each sample's row number as an editor shows it, and the last `closing` of them
    are rows such as "Total". `settings` are the named values around the samples. A column picked
    by position keeps its name only if the table is `headed`: variables are often named after
    their run.
    """

    entries: Sequence[Column]
    lines: pl.Series | None = None
    decimal: str = "."
    headed: bool = True
    closing: int = 0
    settings: Sequence[Column] = ()

    @property
    def columns(self) -> list[Column]:
        """Every column by its position, with those of a matrix side by side."""
        return [column for entry in self.entries for column in entry.parts or [entry]]

    def find(self, key: Key) -> tuple[str, Column]:
        """The column or matrix that `key` means, with the name that its signal gets."""
        if isinstance(key, bool) or not isinstance(key, str | Integral):
            raise ValueError(f"a column is given by its name or its position, not by {key!r}")
        if isinstance(key, str) and (column := self.named(key)):
            return key, column
        count = len(self.columns)
        if is_position(key) and -count <= int(key) < count:
            column = self.columns[int(key)]
            return column.name if self.headed else "", column
        raise AbsentColumnError(f"there is no column {key!r}; {self.choices()}")

    def named(self, name: str) -> Column | None:
        """The column or matrix that `name` spells most closely, or else that has it as a label."""
        known = [*self.entries, *(part for entry in self.entries for part in entry.parts)]
        ranks = {c: rank for c in known if (rank := distance(name, c.name)) is not None}
        closest = min(ranks.values(), default=None)
        fits = [column for column, rank in ranks.items() if rank == closest]
        if not fits and not is_position(name):
            fits = [c for c in known if any(distance(name, x) is not None for x in c.labels)]
        if len({column.origin or column for column in fits}) > 1:
            listed = ", ".join(f"{c.name!r} at {self._position(c)}" for c in fits[:_LISTED])
            raise ValueError(
                f"{name!r} fits several columns: {listed}; give the exact name or the position"
            )
        return fits[0] if fits else None

    def choices(self) -> str:
        """The columns there are, for a message."""
        columns, count = self.columns, len(self.columns)
        if not count:
            return "there are no arrays of numbers"
        if not any(column.name for column in columns):
            return f"no header names the {count} column(s), so give a position, 0 to {count - 1}"
        listed = ", ".join(
            f"{c.name!r} ({c.obstacle}, which cannot be read)" if c.obstacle else repr(c.name)
            for c in columns[:_LISTED]
        )
        return f"the {count} column(s) are {listed}{', …' if count > _LISTED else ''}"

    def _position(self, column: Column) -> int:
        return self.columns.index(column.parts[0] if column.parts else column)


def is_position(key: Key) -> bool:
    """Whether `key` is a whole number, or is spelled as one."""
    return str(key).removeprefix("-").isdecimal()
