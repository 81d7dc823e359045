"""Text tables: CSV, TSV and columns set apart by spaces."""

import csv
import io
import re
from itertools import islice
from pathlib import Path

import polars as pl
from bs4.dammit import UnicodeDammit

from decoupled_narx.data.files.cells import MISSING, is_number
from decoupled_narx.data.files.layout import COMMENT, HEAD_ROWS, Row, find_layout, grid_table
from decoupled_narx.data.files.table import Table

_HEAD_CHARACTERS = 1_000_000
# Between spaces, a cell is quoted text, a date with its time, or a word with its [unit].
_SPACED_CELL = r'"[^"]*"|\d+[./-]\d+[./-]\d+ \d+:\S+|[^\s\[(]\S* [\[(][^\])]*[\])]|\S+'


def read_text(
    path: Path,
    *,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    header: int | None,
) -> Table:
    """Read a text file; the options are those of `read_record`."""
    if not (content := path.read_bytes()):
        raise ValueError("the file is empty, with no rows of numbers")
    decoded = UnicodeDammit(content, user_encodings=[encoding or "utf-8", "cp1252"])
    text = decoded.unicode_markup or ""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    lines = list(islice(io.StringIO(text[:_HEAD_CHARACTERS]), HEAD_ROWS))
    separator = separator or _separator(lines)
    if separator == " ":
        return _spaced_table(text, lines, decimal, header)

    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head, ends = [], [0]
    for row in reader:
        head.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    layout = find_layout(head, header)
    body = pl.read_csv(
        text[sum(map(len, lines[: ends[layout.start]])) :].encode(),
        has_header=False,
        separator=separator,
        # One column to spare shows up rows that are too long.
        schema={f"column_{j}": pl.String for j in range(max(map(len, head)) + 1)},
        missing_columns="insert",
        truncate_ragged_lines=True,
    )
    return grid_table(body, layout, decimal, separator)


def _separator(lines: list[str]) -> str:
    """The separator of the later lines that hold digits; a tab if there is only one column."""
    lines = [re.sub(r'"[^"]*"', "0", line) for line in lines if not re.match(COMMENT, line)]
    lines = [re.sub(r"([,;])\s+", r"\1", line).strip() for line in lines]
    late = [line for line in lines if re.search(r"\d", line)]
    late = late[len(late) // 2 :]
    if all(is_number(cell) or cell.lower() in MISSING for line in late for cell in line.split()):
        # Any comma may be a decimal one. In lines such as 1,5 that is for the header to say.
        words = [line for line in lines if re.search(r"[^\W\deE]", line)]
        if any(len(line.split()) > 1 for line in late):
            return "\t" if any("\t" in line for line in late) else " "
        if words and not any("," in line for line in words):
            return "\t"
    return next((s for s in "\t;|, " if 2 * sum(s in line for line in late) > len(late)), "\t")


def _spaced_table(text: str, lines: list[str], decimal: str | None, header: int | None) -> Table:
    layout = find_layout([_spaced_row(line) for line in lines], header, spaced=True)
    rows = pl.Series(text.split("\n")[layout.start :])
    cells = rows.str.extract_all(_SPACED_CELL)
    counts = cells.list.len() * ~rows.str.contains(COMMENT)
    width = counts.filter(counts > 0).mode().max()
    assert isinstance(width, int)
    for row in ((counts > 0) & (counts != width)).arg_true()[:1]:
        raise ValueError(
            f"row {layout.start + row + 1} has {counts[row]} cell(s) where others have {width}; "
            "between spaces, a missing sample must be written as NaN"
        )
    body = pl.DataFrame({str(j): cells.list.get(j, null_on_oob=True) for j in range(width)})
    return grid_table(body, layout, decimal, " ")


def _spaced_row(line: str) -> Row:
    joined = re.sub(r"^\s*(?:#+|%|//)\s+(?=\S)", "%", line)  # "# u y" has two cells
    return [cell.strip('"') for cell in re.findall(_SPACED_CELL, joined)]
