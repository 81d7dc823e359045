"""Excel and OpenDocument workbooks."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook, CellError

from decoupled_narx.base.arrays import one_of
from decoupled_narx.io.cells import is_number
from decoupled_narx.io.grid import HEAD_ROWS, Grid, Row


def read_spreadsheet(path: Path, sheet: str | None) -> Grid:
    """The cells of the named sheet, or of the only one with numbers."""
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        if sheet is None:
            sheets = [name for name in book.sheet_names if _has_numbers(book, name)]
            if len(sheets) > 1:
                raise ValueError(f"the sheets {sheets} all hold numbers; choose one with sheet=")
            sheet = (sheets or book.sheet_names)[0]
        one_of(sheet, "sheet", book.sheet_names)
        rows = _rows(book, sheet)
    return Grid(pl.DataFrame(rows, orient="row"), np.arange(1, len(rows) + 1), "")


def _has_numbers(book: CalamineWorkbook, sheet: str) -> bool:
    """Whether a sheet has more numbers than the odd one on a cover page."""
    return sum(any(map(is_number, row)) for row in _rows(book, sheet, HEAD_ROWS)) > 2


def _rows(book: CalamineWorkbook, sheet: str, count: int | None = None) -> list[Row]:
    """Cells as text. Empty rows at the top stay, for the row numbers; empty left columns go."""
    cells = book.get_sheet_by_name(sheet, load_merged_cells=False)
    rows = cells.to_python(nrows=count, preserve_errors=True)
    margin = [[""] * cells.width] * (cells.start or (0, 0))[0]
    return margin + [list(map(_text, row)) for row in rows]


def _text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
