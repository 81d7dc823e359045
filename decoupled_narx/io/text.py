"""Text as a grid of cells: CSV, TSV and columns set apart by spaces."""

import re
import statistics
from pathlib import Path

import numpy as np
import polars as pl
from bs4.dammit import UnicodeDammit

from decoupled_narx.base.arrays import Indices
from decoupled_narx.io.cells import MISSING, is_number
from decoupled_narx.io.grid import COMMENT, HEAD_ROWS, PADDING, Grid

_OPEN_QUOTE = r'"(?:[^"]|"")*'
# Between spaces, a cell is quoted text, a date with its time, or a word with its [unit].
_SPACED_CELL = r'"[^"]*"|\d+[./-]\d+[./-]\d+ \d+:\S+|[^\s\[(]\S* [\[(][^\])]*[\])]|\S+'


def read_text(path: Path, encoding: str | None, separator: str | None) -> Grid:
    """The cells of a text file. A quote counts only where it encloses a whole cell."""
    lines = pl.Series([_decode(path.read_bytes(), encoding)]).str.split("\n").explode()
    separator = separator or _separator(lines.gather_every(len(lines) // HEAD_ROWS | 1).to_list())
    numbers = np.arange(1, len(lines) + 1)
    has_quotes = lines.str.contains('"', literal=True).any()
    if separator == " ":
        cells = lines.str.extract_all(_SPACED_CELL)
        return Grid(cells.list.eval(_unquote(pl.element())) if has_quotes else cells, numbers, " ")
    if not has_quotes:
        return Grid(lines.str.split(separator), numbers, separator)

    mark = rf"\x{ord(separator):02x}"
    pad = " *" if separator == "\t" else r"[ \t]*"
    cell = rf'(?:{pad}{_OPEN_QUOTE}"{pad}{mark}|[^{mark}]*{mark})'
    rows, numbers = _join_broken_cells(lines, separator, cell, pad)
    # The pattern is slow, so it gets only the stretch of rows that have quotes.
    quoted = rows.str.contains('"', literal=True).arg_true()
    start, stop = quoted[0], quoted[-1] + 1
    cells = (rows[start:stop] + separator).str.extract_all(cell)
    cells = cells.list.eval(_unquote(pl.element().str.head(-1)))
    parts = [rows[:start].str.split(separator), cells, rows[stop:].str.split(separator)]
    return Grid(pl.concat(parts), numbers, separator)


def _decode(content: bytes, encoding: str | None) -> str:
    if not content:
        raise ValueError("the file is empty, with no rows of numbers")
    if encoding is None:
        text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    else:
        try:
            text = content.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            raise ValueError(
                f"the text is not in {encoding!r} ({error}); leave out encoding= or give another"
            ) from None
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text


def _separator(lines: list[str]) -> str:
    """The separator of the later lines of numbers; a tab if there is only one column."""
    lines = [line for line in lines if not re.match(COMMENT, line)]
    numbered = [line for line in lines if re.match(r"\W*\d", line)]
    if len(numbered) < 2:
        numbered = [line for line in lines if re.search(r"\d", line)]
    late = [_outline(line) for line in numbered[len(numbered) // 2 :]]
    if all(is_number(cell) or cell.lower() in MISSING for line in late for cell in line.split()):
        # Any comma may be a decimal one. In lines such as 1,5 that is for the header to say.
        words = [line for line in map(_outline, lines) if re.search(r"[^\W\deE]", line)]
        if any(len(line.split()) > 1 for line in late):
            return "\t" if any("\t" in line for line in late) else " "
        if words and not any("," in line for line in words):
            return "\t"
    return next((s for s in "\t;|, " if 2 * sum(s in line for line in late) > len(late)), "\t")


def _outline(line: str) -> str:
    """A line without its quoted text, and without the padding after commas and semicolons."""
    return re.sub(r"([,;])\s+", r"\1", re.sub(r'"[^"]*"', "0", line)).strip()


def _join_broken_cells(
    lines: pl.Series, separator: str, cell: str, pad: str
) -> tuple[pl.Series, Indices]:
    """The rows and their first lines' numbers, where a quoted cell may hold line breaks.

    A quote that is never closed, or that would swallow a row of numbers, is plain text.
    """
    unclosed = re.compile(rf"(?>{cell})*?{pad}{_OPEN_QUOTE}")
    closing = re.compile(rf'(?:[^"]|"")*"{pad}(?:{re.escape(separator)}|$)')
    starts = np.ones(len(lines), dtype=bool)
    late = [line.split(separator) for line in lines.tail(HEAD_ROWS)]
    length = statistics.mode([len(cells) for cells in late if _has_number(cells)] or [1])
    joined = {}
    for first in (lines.str.count_matches('"', literal=True) % 2 == 1).arg_true():
        row, last = lines[first], first
        if not starts[first] or not unclosed.fullmatch(row):
            continue
        for line in lines[first + 1 : first + HEAD_ROWS]:
            cells = line.split(separator)
            if len(cells) >= length and row.count(separator) + 1 >= length and _has_number(cells):
                break
            if '"' in line.replace('""', "") and not closing.match(line):
                break
            row, last = f"{row} {line}", last + 1
            if not unclosed.fullmatch(row):
                joined[first], starts[first + 1 : last + 1] = row, False
                break
    if joined:
        lines = lines.scatter(list(joined), list(joined.values())).filter(starts)
    return lines, np.flatnonzero(starts) + 1


def _has_number(cells: list[str]) -> bool:
    return any(is_number(cell.strip()) for cell in cells)


def _unquote(cell: pl.Expr) -> pl.Expr:
    cell = cell.str.strip_chars(PADDING)
    inside = (
        cell.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    )
    return pl.when(cell.str.starts_with('"') & cell.str.ends_with('"')).then(inside).otherwise(cell)
