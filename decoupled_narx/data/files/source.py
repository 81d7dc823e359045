"""A file or frame opened as a table, with its columns turned into numbers."""

import codecs
import csv
import logging
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import polars as pl
from python_calamine import CalamineError
from scipy.io.matlab import MatReadError

from decoupled_narx.base.arrays import Array, one_of, whole_number
from decoupled_narx.data.files import arrays
from decoupled_narx.data.files.cells import parse_numbers
from decoupled_narx.data.files.spreadsheet import read_spreadsheet
from decoupled_narx.data.files.stamps import elapsed_seconds
from decoupled_narx.data.files.table import AbsentColumnError, Column, Key, Table
from decoupled_narx.data.files.text import read_text

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARRAY_READERS = {
    ".mat": arrays.read_matlab,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), arrays.read_hdf5),
}
# A spreadsheet's date serial numbers, from 1982 to 2064.
_SERIALS = (30_000, 60_000)
# What the libraries raise on a file that is cut short or of another format.
_DAMAGE = (
    *(OSError, EOFError, IndexError, TypeError, BadZipFile, zlib.error, csv.Error),
    *(CalamineError, MatReadError, pl.exceptions.PolarsError),
)


@dataclass(frozen=True, kw_only=True)
class Form:
    """What a file may leave open about its form; see `read_record`."""

    sheet: str | None = None
    header: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        one_of(self.decimal, "decimal", (None, ".", ","))
        whole_number(self.header or 0, "header")
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(f"separator must be one character, not {self.separator!r}")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"there is no encoding {self.encoding!r}; try 'cp1252'") from None


@dataclass(frozen=True)
class Source:
    """The chosen rows of a table."""

    table: Table
    rows: slice
    form: Form

    def signals(self, keys: Sequence[Key]) -> list[tuple[str, Array]]:
        """Each column's name, which is empty if it has none, and its samples."""
        return [
            (name, self._checked(*self._numbers(column), name or key, "a finite number"))
            for key in keys
            for name, column in self.table.find(key)
        ]

    def setting(self, key: str) -> float:
        """The one number of a scalar, or of a column that is filled once or with one value."""
        numbers = parse_numbers(self._single(key).load(), self.table.decimal)
        values = numbers.drop_nans().drop_nulls().unique()
        if len(values) != 1:
            raise ValueError(f"column {key!r} must hold one number, but has {len(values)} values")
        return values.item()

    def times(self, key: Key) -> Array:
        """A time column: numbers as they are, and time stamps in seconds."""
        cells, t = self._numbers(self._single(key))
        if cells.dtype.is_temporal() or t[0] is None:
            t = elapsed_seconds(cells, self.form.day_first)
        elif t.is_between(*_SERIALS).all():
            logging.getLogger("decoupled_narx").warning(
                f"decoupled_narx: column {key!r} starts at {t[0]:g}. If that is a spreadsheet's "
                "date number, the sample time is in days; for seconds, format the cells as dates."
            )
        return self._checked(cells, t.fill_nan(None), key, "a time")

    def row(self, sample: int) -> str:
        """Where a sample is: as an editor numbers rows, or in an array by its index."""
        if self.table.lines is not None:
            return f"row {self.table.lines[self.rows][sample]}"
        start = self.rows.start or 0
        return f"row {start + sample}" + (" from the end" if start < 0 else "")

    def _single(self, key: Key) -> Column:
        (_, column), *others = self.table.find(key)
        if others:
            raise ValueError(f"{key!r} is a matrix; choose a column, such as '{key}[0]'")
        return column

    def _numbers(self, column: Column) -> tuple[pl.Series, pl.Series]:
        cells = column.load()
        if (self.rows.stop or 0) > len(cells) or cells[self.rows].is_empty():
            span = f"{self.rows.start or ''}:{'' if self.rows.stop is None else self.rows.stop}"
            raise ValueError(f"rows {span} are no range within the {len(cells)} row(s) of samples")
        cells = cells[self.rows]
        if cells.dtype.is_temporal():
            return cells, cells.clear(len(cells)).to_physical().cast(pl.Float64)
        return cells, parse_numbers(cells, self.table.decimal)

    def _checked(self, cells: pl.Series, values: pl.Series, key: Key, kind: str) -> Array:
        for sample in values.is_infinite().fill_null(True).arg_true()[:1]:
            cell = "an empty cell" if cells[sample] in (None, "") else repr(str(cells[sample])[:80])
            raise ValueError(f"{self.row(sample)}, column {key!r}: {cell} is not {kind}")
        if values.is_nan().all():
            raise AbsentColumnError(f"column {key!r} has no numbers")
        return values.to_numpy()


@contextmanager
def opened(source: Any, rows: slice, form: Form) -> Iterator[Source]:
    """Open a path or a frame. Errors about a file, here or in the block, start with its name."""
    if not isinstance(source, str | os.PathLike):
        yield Source(_memory_table(source), rows, form)
        return
    path = Path(source).expanduser()
    path.open("rb").close()  # a missing file is an OSError, whatever its format
    try:
        yield Source(_file_table(path, form), rows, form)
    except ValueError as error:
        kind = AbsentColumnError if isinstance(error, AbsentColumnError) else ValueError
        raise kind(f"{path}: {error}") from None


def _file_table(path: Path, form: Form) -> Table:
    suffix = path.suffix.lower()
    try:
        if suffix in _ARRAY_READERS:
            return _ARRAY_READERS[suffix](path)
        if suffix in _SPREADSHEETS:
            return read_spreadsheet(
                path, sheet=form.sheet, decimal=form.decimal, header=form.header
            )
        return read_text(
            path,
            encoding=form.encoding,
            separator=form.separator,
            decimal=form.decimal,
            header=form.header,
        )
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0][:200]
        raise ValueError(
            f"the file is damaged or not in {suffix or 'text'} format: {cause}"
        ) from None


def _memory_table(source: Any) -> Table:
    if isinstance(source, Mapping | np.ndarray):
        return arrays.array_table(source)
    if isinstance(source, pl.LazyFrame) or hasattr(source, "columns"):
        return arrays.frame_table(source)
    raise TypeError(f"expected a path, a data frame or arrays, not {type(source).__name__}")
