"""Excel and OpenDocument workbooks."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineWorkbook, CellError

from decoupled_narx.base.arrays import one_of
from decoupled_narx.data.files.cells import is_number
from decoupled_narx.data.files.layout import HEAD_ROWS, Row, find_layout, grid_table
from decoupled_narx.data.files.table import Table


def read_spreadsheet(
    path: Path, *, sheet: str | None, decimal: str | None, header: int | None
) -> Table:
    """Read the named sheet, or the only one with numbers; the options are `read_record`'s."""
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        if sheet is None:
            sheets = [name for name in book.sheet_names if _has_numbers(book, name)]
            if len(sheets) > 1:
                raise ValueError(f"the sheets {sheets} all hold numbers; choose one with sheet=")
            sheet = (sheets or book.sheet_names)[0]
        one_of(sheet, "sheet", book.sheet_names)
        rows = _rows(book, sheet)
    layout = find_layout(rows[:HEAD_ROWS], header)
    body = pl.DataFrame(rows[layout.start :], orient="row")
    return grid_table(body, layout, decimal, "")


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
        cell = cell.total_seconds()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
