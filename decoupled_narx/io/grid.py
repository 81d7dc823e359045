"""Rows of text cells, as a text file or a sheet has them."""

from dataclasses import dataclass

import polars as pl

from decoupled_narx.base.arrays import Indices

Row = list[str]

# The header lies within this many rows of the top, and so many rows stand for a whole file.
HEAD_ROWS = 1000
# Spreadsheet errors such as #N/A, #DIV/0! and ######## are cells, not comments.
COMMENT = r"^\s*(?:#{1,3}$|#+(?:[^A-Z#]|[A-Z][a-z]|[A-Z]+(?:$|[^A-Z/!?]))|%|//)"
PADDING = " \t\u00a0\ufeff\x1a"  # the last one ends a DOS file


@dataclass(frozen=True)
class Grid:
    """The `cells` of each row, the row's number in an editor, and what set the cells apart."""

    cells: pl.Series
    lines: Indices
    separator: str

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: slice | Indices) -> "Grid":
        return Grid(self.cells[rows], self.lines[rows], self.separator)

    def rows(self) -> list[Row]:
        """Every row, with at least one cell each."""
        return [[cell.strip(PADDING) for cell in row] or [""] for row in self.cells.to_list()]

    def spread(self) -> list[Row]:
        """Some rows from all over the grid. An odd stride keeps in step with no blank lines."""
        return self[:: len(self) // HEAD_ROWS | 1].rows()

    def column(self, position: int) -> pl.Series:
        """The cells at `position`, which are empty in rows that end before it."""
        return (
            self.cells.list.get(position, null_on_oob=True).str.strip_chars(PADDING).fill_null("")
        )
