"""Where the header and the samples are in a grid of text cells."""

import logging
import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from decoupled_narx.data.files.cells import decimal_mark, is_number, is_value, is_word
from decoupled_narx.data.files.table import Column, Table

Row = list[str]

# The layout is judged from this many rows at the top.
HEAD_ROWS = 500
# Spreadsheet errors such as #N/A, #DIV/0! and ######## are cells, not comments.
COMMENT = r"^\s*(?:#{1,3}$|#+(?:[^A-Z#]|[A-Z][a-z]|[A-Z]+(?:$|[^A-Z/!?]))|%|//)"

_UNIT = re.compile(
    r"[\[(].*[\])]|-*|%|(?:[nuµμmckMG]?(?:[smgVANKWlL]|Pa|Hz|Nm|bar|rad)|°\w?|deg\w?|sec\w*"
    r"|min|h|rpm|[Vv]olts?|[Uu]nits?)[²³]?(?:[/^*·].+)?"
)
_PADDING = ' \t\u00a0"\x1a'  # the last one ends a DOS file
_FOOTER_ROWS = 10


@dataclass(frozen=True)
class Layout:
    """The rows that label the columns, likeliest header first, and where the samples start."""

    labels: list[Row]
    start: int
    numeric: list[int]


def find_layout(head: list[Row], header: int | None, *, spaced: bool = False) -> Layout:
    """Tell titles, header and units from samples. In `spaced` text, a title splits into words."""
    rows = {i: row for i, row in enumerate(head) if any(row) and i >= (header or 0)}
    plain = {i: row for i, row in rows.items() if not re.match(COMMENT, row[0])}
    numeric = _numeric_columns(list(plain.values()))
    filled = {i: sum(is_value(row[j]) for j in numeric if j < len(row)) for i, row in plain.items()}
    first = max(filled, key=filled.__getitem__)

    above = {i: _uncommented(row) for i, row in rows.items() if i < first}
    wordy = {i: row for i, row in above.items() if any(map(is_word, row)) or "-" in row}
    titles = [i for i, row in wordy.items() if i not in plain or not any(map(is_value, row))]
    titles = titles or [i for i, row in wordy.items() if _numbers_its_channels(row)]
    start = max(titles, default=(header or 0) - 1) + 1
    if header is not None:
        return Layout([_uncommented(row) for row in head[:header][-1:]], start, numeric)

    width = len(rows[first]) if spaced else numeric[-1] + 1
    labels = [
        i for i in titles if (len(above[i]) == width if spaced else any(above[i][width - 1 :]))
    ]
    short = [i for i in titles if i in plain and any(above[i][1:])]
    if short and not labels and not spaced:
        raise ValueError(
            f"row {short[-1] + 1} has fewer names than row {first + 1} has cells; if the decimal "
            "mark is also the separator, save the file with another; if it is a title, give "
            "header=0"
        )
    # Comments and units are the last resort; of the others, the row nearest the samples wins.
    labels.sort(key=lambda i: (i not in plain, all(map(_UNIT.fullmatch, above[i])), -i))
    return Layout([above[i] for i in labels], start, numeric)


def grid_table(body: pl.DataFrame, layout: Layout, decimal: str | None, separator: str) -> Table:
    """The table in `body`, the text cells from the layout's start onwards."""
    body, lines = _sample_rows(body, layout.start)
    labels = [[cell.removeprefix("'") for cell in row] + [""] * body.width for row in layout.labels]
    names = labels[0] if labels else [""] * body.width
    width = max([layout.numeric[-1], *(j for j, name in enumerate(names) if name)]) + 1
    for extra in body.get_columns()[width:]:
        if (stray := extra.cast(pl.Float64, strict=False).is_not_null()).any():
            raise ValueError(f"row {lines.filter(stray)[0]} has more than {width} cell(s)")
    if 0 in layout.numeric:
        body = _with_footer_marked(body)

    sample = body[:, :width].gather_every(max(1, body.height // HEAD_ROWS))
    columns = [
        Column(names[j], cells.clone, tuple(row[j] for row in labels[1:]))
        for j, cells in enumerate(body.get_columns()[:width])
    ]
    cells = (cell for row in sample.iter_rows() for cell in row if cell)
    return Table(columns, lines, decimal or decimal_mark(cells, separator))


def _numeric_columns(rows: list[Row]) -> list[int]:
    """The columns that mostly hold values in the later rows, which are clear of any titles."""
    rows = [row for row in rows if any(map(is_value, row))]
    if not rows:
        raise ValueError("there are no rows of numbers")
    late = rows[len(rows) // 2 :]
    counts = Counter(j for row in late for j, cell in enumerate(row) if is_value(cell))
    return sorted(j for j, count in counts.items() if 2 * count >= max(counts.values()))


def _numbers_its_channels(row: Row) -> bool:
    """Whether a row is a header such as "time, 1, 2"."""
    return any(map(is_word, row)) and all(cell.isdecimal() for cell in row if is_number(cell))


def _uncommented(row: Row) -> Row:
    if not row or not re.match(COMMENT, row[0]):
        return row
    return [row[0].lstrip("#%/ "), *row[1:]]


def _sample_rows(body: pl.DataFrame, start: int) -> tuple[pl.DataFrame, pl.Series]:
    """The rows that are neither blank nor comments, stripped of spaces, and their numbers."""
    body = body.select(pl.all().str.strip_chars(_PADDING))
    comment = pl.first().str.contains(COMMENT).fill_null(False)
    blank = body.select(pl.all_horizontal((pl.all() == "").fill_null(True))).to_series()
    keep = ~blank & ~body.select(comment).to_series()
    lines = keep.arg_true() + start + 1
    body = body.filter(keep)
    if body.is_empty():
        raise ValueError("there are no rows of numbers")
    if skipped := blank[lines[0] - start : lines[-1] - start].sum():
        logging.getLogger("decoupled_narx").warning(
            "decoupled_narx: skipped %d blank row(s) between samples; if they are missing "
            "samples, write NaN in them or name a time column.",
            skipped,
        )
    return body, lines


def _with_footer_marked(body: pl.DataFrame) -> pl.DataFrame:
    """Spread a closing label such as "Total" over its row, so no column takes it for a sample."""
    end = body.height
    while end > max(0, body.height - _FOOTER_ROWS) and is_word(body[end - 1, 0] or ""):
        end -= 1
    return body[:end].vstack(body[end:].select(pl.first().alias(name) for name in body.columns))
