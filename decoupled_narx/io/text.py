"""Text as a grid of cells: CSV, TSV and columns set apart by spaces."""

import re
import statistics
from pathlib import Path

import numpy as np
import polars as pl
from bs4.dammit import UnicodeDammit

from decoupled_narx.io.cells import MISSING, is_number
from decoupled_narx.io.grid import COMMENT, HEAD_ROWS, Grid

# ASCII's unit and record separators stand for the end of a cell, and for a line break within one.
_END, _BREAK = "\x1f", "\x1e"
# Quotes count only as a pair that starts a word and ends a cell.
_QUOTED = re.compile(rf'"(?<![^{_END}\n \t]")((?:[^"]+|"")*+)"(?=[ \t]*(?:{_END}|\n|\Z))')
# Between spaces, a cell is quoted text, a date with its time, or a word with its [unit].
_SPACED_CELL = r'"[^"]*"|\d+[./-]\d+[./-]\d+ \d+:\S+|[^\s\[(]\S* [\[(][^\])]*[\])]|\S+'


def read_text(path: Path, encoding: str | None, separator: str | None) -> Grid:
    """The cells of a text file, with one column to spare that shows up rows which are too long."""
    text = _decode(path.read_bytes(), encoding)
    separator = separator or _find_separator(_head(text))
    mark = _END if separator == " " or '"' in text else separator
    if separator == " ":
        lines = pl.read_lines(text.encode()).to_series()
        text = "\n".join(lines.str.extract_all(_SPACED_CELL).list.join(_END))
    if mark == _END:
        text = _unquote(text if separator == " " else text.replace(separator, _END), separator)
    width = max(line.count(mark) for line in _head(text)) + 2
    # The space keeps a row that ends in an empty cell from reading as a shorter one.
    content = text.replace(_BREAK, " ").replace(f"{mark}\n", f"{mark} \n").encode()
    cells = pl.read_csv(
        content,
        has_header=False,
        separator=mark,
        quote_char=None,
        schema={f"column_{j}": pl.String for j in range(width)},
        missing_columns="insert",
        truncate_ragged_lines=True,
    )
    numbers = np.arange(1, cells.height + 1)
    if _BREAK in text:
        breaks = [line.count(_BREAK) for line in text.split("\n")]
        numbers += np.cumsum([0, *breaks])[: cells.height]
    return Grid(cells, numbers, separator)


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


def _head(text: str) -> list[str]:
    """Enough lines to reach well past any titles."""
    return text[: 1000 * HEAD_ROWS].split("\n")[: 3 * HEAD_ROWS]


def _find_separator(lines: list[str]) -> str:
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


def _unquote(text: str, separator: str) -> str:
    """`text` without the quotes around cells. A pair that would swallow a row of numbers stays."""
    counts = [line.count(_END) for line in _head(text) if line]
    in_a_row = statistics.mode(counts[len(counts) // 2 :] or [0])

    def release(match: re.Match[str]) -> str:
        cell = match[1]
        swallows = "\n" in cell and cell.count(_END) >= in_a_row
        if swallows and any(is_number(part.strip()) for part in re.split(f"[{_END}\n]", cell)):
            return match[0]
        return cell.replace('""', '"').replace(_END, separator).replace("\n", _BREAK)

    return _QUOTED.sub(release, text)
