"""A file or frame opened as a table, with its columns turned into numbers."""

import codecs
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import h5py
import numpy as np
import polars as pl
from python_calamine import CalamineError
from scipy.io.matlab import MatReadError

from decoupled_narx.base.arrays import Array, one_of, whole_number
from decoupled_narx.data.names import distance
from decoupled_narx.io import arrays
from decoupled_narx.io.cells import decimal_mark, parse_numbers
from decoupled_narx.io.hdf5 import read_hdf5
from decoupled_narx.io.layout import grid_table
from decoupled_narx.io.spreadsheet import read_spreadsheet
from decoupled_narx.io.table import AbsentColumnError, Column, Key, Table
from decoupled_narx.io.text import read_text

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HDF5 = (".h5", ".hdf5", ".hdf", ".he5")
_ARRAY_READERS = {".mat": arrays.read_matlab, ".npy": arrays.read_npy, ".npz": arrays.read_npz}
# What the libraries raise on a file that is cut short or of another format.
_DAMAGE = (
    *(OSError, EOFError, IndexError, TypeError, BadZipFile, zlib.error),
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
    time_format: str | None = None
    missing: str | float | Sequence[str | float] | None = None

    def __post_init__(self) -> None:
        one_of(self.decimal, "decimal", (None, ".", ","))
        whole_number(self.header or 0, "header")
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(f"separator must be one character, not {self.separator!r}")
        if self.time_format is not None and "%" not in str(self.time_format):
            raise ValueError(f"time_format must be like '%d.%m.%Y %H:%M', not {self.time_format!r}")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"there is no encoding {self.encoding!r}; try 'cp1252'") from None


@dataclass(frozen=True)
class Signal:
    """The samples of a column, under a name that is empty if there is none."""

    name: str
    column: Column
    values: Array


@dataclass(frozen=True)
class Source:
    """The chosen rows of a table."""

    table: Table
    rows: slice
    form: Form

    def signals(self, keys: Sequence[Key]) -> list[Signal]:
        """The signals that `keys` mean, with one for each column of a matrix."""
        signals = []
        for key in keys:
            name, found = self.table.find(key)
            parts = [(f"{name}[{i}]", part) for i, part in enumerate(found.parts)]
            for label, column in parts or [(name, found)]:
                signals.append(Signal(label, column, self._samples(column, label or key)))
        return signals

    def setting(self, key: str) -> float:
        """The one number that goes by `key`: in a scalar, in a column, or after a label."""
        labels = [label for label in self.table.settings if distance(key, label.name) is not None]
        columns = labels
        if not labels or any(distance(key, c.name) is not None for c in self.table.columns):
            columns = [self.table.find(key)[1]]
        texts = [text for column in columns for text in column.labels]
        numbers = parse_numbers(columns[0].cells(), self.table.decimal).drop_nans().drop_nulls()
        if numbers.is_empty():
            both = "," in "".join(texts) and self.table.decimal == "."
            decimal = self.form.decimal or (decimal_mark(texts, "") if both else self.table.decimal)
            numbers = parse_numbers(pl.Series(texts, dtype=pl.String), decimal)
        values = numbers.drop_nans().drop_nulls().unique()
        if len(values) != 1:
            raise ValueError(f"{key!r} must hold one number, but has {len(values)} values")
        return values.item()

    def cells(self, column: Column) -> pl.Series:
        """The chosen rows of `column`."""
        cells = column.cells()
        if (self.rows.stop or 0) > len(cells) or cells[self.rows].is_empty():
            span = f"{self.rows.start or ''}:{'' if self.rows.stop is None else self.rows.stop}"
            raise ValueError(f"rows {span} are no range within the {len(cells)} row(s) of samples")
        start, stop, _ = self.rows.indices(len(cells))
        if stop > (end := len(cells) - self.table.closing):
            label = self.table.columns[0].cells()[max(start, end)]
            raise ValueError(
                f"{self.row(max(end - start, 0))}, which starts with {label!r}, is no sample; "
                f"rows=({start}, {end}) leaves it out"
            )
        return cells[self.rows]

    def parse(self, cells: pl.Series) -> pl.Series:
        """Cells as floats: NaN where a sample is missing, and null where there is other text."""
        numbers = parse_numbers(cells, self.table.decimal)
        if self.form.missing is None:
            return numbers
        marks = pl.Series(np.ravel(self.form.missing).astype(str))
        codes = marks.cast(pl.Float64, strict=False).drop_nulls().to_list()
        marked = cells.cast(pl.String).is_in(marks.to_list()) | numbers.is_in(codes)
        return numbers.scatter(marked.arg_true(), np.nan)

    def row(self, sample: int) -> str:
        """Where a sample is: as an editor numbers rows, or in an array by its index."""
        if self.table.lines is not None:
            return f"row {self.table.lines[self.rows][sample]}"
        start = self.rows.start or 0
        return f"row {start + sample}" + (" from the end" if start < 0 else "")

    def _samples(self, column: Column, key: Key) -> Array:
        cells = self.cells(column)
        if cells.dtype.is_temporal():
            raise ValueError(f"column {key!r} holds times, which are no signal")
        values = self.parse(cells)
        for sample in values.is_infinite().fill_null(True).arg_true()[:1]:
            cell = repr(str(cells[sample])[:80])
            raise ValueError(
                f"{self.row(sample)}, column {key!r}: {cell} is not a finite number; give "
                f"missing={cell} if it marks a missing sample, or leave it out with rows="
            )
        if values.is_nan().all():
            raise AbsentColumnError(f"column {key!r} has no numbers")
        return values.to_numpy()


@contextmanager
def open_source(source: Any, keys: Sequence[Key], rows: slice, form: Form) -> Iterator[Source]:
    """Open a path or a frame that has the signals `keys`.

    Errors about a file, here or in the block, start with its name.
    """
    if not isinstance(source, str | os.PathLike):
        yield Source(_memory_table(source), rows, form)
        return
    path = Path(source).expanduser()
    path.open("rb").close()  # a missing file is an OSError, whatever its format
    try:
        yield Source(_file_table(path, keys, form), rows, form)
    except ValueError as error:
        kind = AbsentColumnError if isinstance(error, AbsentColumnError) else ValueError
        raise kind(f"{path}: {error}") from None


def _file_table(path: Path, keys: Sequence[Key], form: Form) -> Table:
    suffix = path.suffix.lower()
    try:
        if suffix in _HDF5 or (suffix == ".mat" and h5py.is_hdf5(path)):
            return read_hdf5(path)
        if suffix in _ARRAY_READERS:
            return _ARRAY_READERS[suffix](path)
        if suffix in _SPREADSHEETS:
            grid = read_spreadsheet(path, form.sheet)
        else:
            grid = read_text(path, form.encoding, form.separator)
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0][:200]
        raise ValueError(
            f"the file is damaged or not in {suffix or 'text'} format: {cause}"
        ) from None
    return grid_table(grid, keys, form.header, form.decimal)


def _memory_table(source: Any) -> Table:
    if isinstance(source, Mapping | np.ndarray):
        return arrays.array_table(source)
    if isinstance(source, pl.LazyFrame) or hasattr(source, "columns"):
        return arrays.frame_table(source)
    raise TypeError(f"expected a path, a data frame or arrays, not {type(source).__name__}")
