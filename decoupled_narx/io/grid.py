"""Rows of text cells, as a text file or a sheet has them."""

from dataclasses import dataclass

import polars as pl

from decoupled_narx.base.arrays import Indices

Row = list[str]

# The header lies within this many rows of the top, and so many rows stand for a whole file.
HEAD_ROWS = 1000
# Spreadsheet errors such as #N/A, #DIV/0! and ######## are cells, not comments.
COMMENT = r"^\s*(?:#{1,3}$|#+(?:[^A-Z#]|[A-Z][a-z]|[A-Z]+(?:$|[^A-Z/!?]))|%|//)"
_PADDING = " \t\u00a0\ufeff\x1a"  # the last one ends a DOS file


@dataclass(frozen=True)
class Grid:
    """The `cells`, null after a row's end; each row's number in an editor; and the separator."""

    cells: pl.DataFrame
    lines: Indices
    separator: str

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Indices) -> Grid:
        """The rows in a slice, or at rising indices."""
        if not isinstance(rows, slice) and len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            rows = slice(rows[0], rows[-1] + 1)  # which copies nothing
        return Grid(self.cells[rows, :], self.lines[rows], self.separator)

    def rows(self) -> list[Row]:
        """Every row, with at least one cell each."""
        return [_trim(list(row)) for row in self.cells.iter_rows()]

    def spread(self) -> list[Row]:
        """Some rows from all over the grid. An odd stride keeps in step with no blank lines."""
        return self[:: len(self) // HEAD_ROWS | 1].rows()

    def column(self, position: int) -> pl.Series:
        """The cells at `position`, which are empty in rows that end before it."""
        return self.cells.to_series(position).str.strip_chars(_PADDING).fill_null("")


def _trim(cells: list[str | None]) -> Row:
    while len(cells) > 1 and cells[-1] is None:
        cells.pop()
    return [(cell or "").strip(_PADDING) for cell in cells]
