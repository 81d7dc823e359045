"""The table in a grid of cells: which rows are samples, and what the others say about them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial

import numpy as np
import polars as pl

from decoupled_narx.base.arrays import Indices
from decoupled_narx.data.names import distance, fold
from decoupled_narx.io.cells import VALUE, decimal_mark, is_number, is_value, is_word
from decoupled_narx.io.grid import COMMENT, HEAD_ROWS, Grid, Row
from decoupled_narx.io.header import (
    Shape,
    as_names,
    find_header,
    find_shape,
    find_units,
    is_comment,
)
from decoupled_narx.io.table import Column, Key, Table, is_position


class Kind(Enum):
    """What a row below the head is."""

    SAMPLE = auto()
    FAILED = auto()  # a word in place of every value
    EMPTY = auto()  # empty cells in place of the values
    REMARK = auto()  # a comment or a blank line
    TEXT = auto()  # any other text
    REPEAT = auto()  # a row of the head again


def grid_table(grid: Grid, keys: Sequence[Key], header: int | None, decimal: str | None) -> Table:
    """The table that has the signals `keys`. `header` is a row's number, or 0, if it is known."""
    if header is None:
        at = find_header(grid, [str(key) for key in keys if not is_position(key)])
        top = 0 if at is None else at + 1
    else:
        top = int(np.searchsorted(grid.lines, header, side="right"))
    shape, above = find_shape(grid[top:]), grid[:top].rows()
    # An apostrophe keeps a name text in a spreadsheet, and is no part of it.
    names = [name.removeprefix("'") for name in as_names(above[-1], shape)] if above else []
    if above and header is None and not shape.spans(names):
        raise ValueError(
            f"row {grid.lines[top - 1]} has {'other' if shape.spaced else 'fewer'} names than the "
            "samples have cells; if the decimal mark is also the separator, save the file with "
            "another; otherwise give header=0 and the columns' positions"
        )
    chosen = _positions(keys, names, shape.length)
    start = top + _count_label_rows(grid[top : top + HEAD_ROWS], shape, bool(names) and 0 in chosen)
    below = grid[top:start].rows()
    kept, told, closing = _find_samples(grid[start:], shape, above, below)
    body = grid[start:][kept]
    skipped = grid[np.delete(np.arange(len(grid)), start + kept)]
    _tell_skipped(skipped, chosen, shape, top, grid.lines[start + told])

    width = max([shape.values[-1], *(j for j, name in enumerate(names) if name)]) + 1
    if not names or header:
        width = max(width, shape.length if any(body.column(shape.length - 1) != "") else 0)
    _check_lengths(body[: len(body) - closing], shape, width)
    names = [*names, *[""] * width][:width]
    units = find_units(names, above[:-1], below, shape)
    others = [as_names(row, shape) for row in above[:-1] if shape.spans(row)] + below
    columns = [
        Column(name, partial(body.column, j), unit, tuple(r[j] for r in others if j < len(r)))
        for j, (name, unit) in enumerate(zip(names, units, strict=True))
    ]
    shape = replace(shape, values=sorted({*shape.values, *chosen}))
    cells = (cell for row in body.spread() for cell in shape.cells(row))
    decimal = decimal or decimal_mark(cells, grid.separator)
    settings = [one for row in skipped[:HEAD_ROWS].rows() for one in _settings(row)]
    return Table(columns, pl.Series(body.lines), decimal, closing=closing, settings=settings)


def _positions(keys: Sequence[Key], names: Row, length: int) -> set[int]:
    named = {j for key in keys for j, x in enumerate(names) if distance(str(key), x) is not None}
    return named | {int(key) % length for key in keys if is_position(key)}


def _count_label_rows(grid: Grid, shape: Shape, signal_first: bool) -> int:
    """How many rows come before the first sample.

    They have no values but the unit 1, or start with a word in a column that is not a signal.
    """
    for count, row in enumerate(grid.rows()):
        cells = shape.cells(row)
        only_units = all(cell == "1" or not is_value(cell) for cell in cells)
        wordy = any(is_word(cell) or cell == "-" for cell in cells)
        labelled = 0 in shape.values and is_word(row[0]) and not signal_first
        if any(cells) and not (is_comment(row) or labelled or (only_units and wordy)):
            return count
    return len(grid)


def _find_samples(
    grid: Grid, shape: Shape, above: list[Row], below: list[Row]
) -> tuple[Indices, Indices, int]:
    """The rows that are samples, those of text among them, and how many closing rows follow.

    An empty row is a missing sample, unless it adjoins text, or every sample has one after it.
    """
    labels = {row[0] for row in above[:-1] if shape.is_labelled(row)} - {
        row[0] for row in above[-1:]
    }
    wordy = [row for row in above[-1:] + below if any(map(is_word, shape.cells(row)))]
    head = [list(map(fold, shape.cells(row))) for row in wordy]
    plain = grid.column(shape.values[0]).str.contains(VALUE)
    if shape.values[0] > 0:
        first = grid.column(0)
        plain &= ~first.str.contains(COMMENT) & ~first.is_in(labels)
    keep = plain.to_numpy().copy()
    odd = np.flatnonzero(~keep)
    rows = dict(zip(odd.tolist(), grid[odd].rows(), strict=True))
    kinds = {i: _classify(row, shape, labels, head) for i, row in rows.items()}
    labelled = {i for i, row in rows.items() if 0 in shape.values and is_word(row[0])}
    keep[[i for i, kind in kinds.items() if kind is Kind.SAMPLE and i not in labelled]] = True
    samples = np.flatnonzero(keep)
    if not len(samples):
        raise ValueError("there are no rows of numbers")

    # The rows between two samples share the number of the later one.
    gap = dict(zip(rows, np.searchsorted(samples, odd).tolist(), strict=True))
    inner = {i: kind for i, kind in kinds.items() if i < samples[-1]}
    breaks = {gap[i] for i, kind in inner.items() if kind in (Kind.TEXT, Kind.REPEAT)}
    empty = [i for i, kind in inner.items() if kind is Kind.EMPTY and gap[i] not in breaks]
    if len({gap[i] for i in empty}) < max(len(samples) - 1, 2):
        keep[empty] = True
    keep[[i for i, kind in inner.items() if kind in (Kind.SAMPLE, Kind.FAILED)]] = True
    closing = [
        i
        for i in labelled - set(inner)
        if kinds[i] in (Kind.SAMPLE, Kind.TEXT) and any(map(is_number, shape.cells(rows[i])))
    ]
    keep[closing] = True
    text = [i for i, kind in inner.items() if kind is Kind.TEXT]
    return np.flatnonzero(keep), np.array(text, dtype=np.int64), len(closing)


def _classify(row: Row, shape: Shape, labels: set[str], head: list[Row]) -> Kind:
    """The kind of `row`, given the first cells of the titles and the cells of the head."""
    if row == [""] and shape.length > 1:
        return Kind.REMARK
    cells = shape.cells(row)
    if row[0] in labels or list(map(fold, cells)) in head:
        return Kind.REPEAT
    if is_comment(row):
        return Kind.REMARK
    if is_word(row[0]) and not shape.spans(row) and (0 in shape.values or len(row) < shape.length):
        return Kind.TEXT
    if any(map(is_value, cells)):
        return Kind.SAMPLE
    if not any(map(is_word, cells)):
        return Kind.SAMPLE if any(cells) else Kind.EMPTY
    sentence = len(cells) == 1 and " " in cells[0]
    return Kind.FAILED if all(cells) and not sentence else Kind.TEXT


def _tell_skipped(skipped: Grid, chosen: set[int], shape: Shape, top: int, text: Indices) -> None:
    """Log the rows of `text`, and those with a number in a chosen column that are no titles."""
    lines = set(text.tolist())
    for i, row in enumerate(skipped.rows()):
        numbered = any(is_number(row[j]) for j in chosen if j < len(row))
        if numbered and (i >= top or shape.count_values(row)):
            lines.add(int(skipped.lines[i]))
    if lines:
        listed = ", ".join(map(str, sorted(lines)[:10])) + (", …" if len(lines) > 10 else "")
        logging.getLogger("decoupled_narx").warning(
            "decoupled_narx: skipped %d row(s) as labels or comments: row %s.", len(lines), listed
        )


def _check_lengths(body: Grid, shape: Shape, width: int) -> None:
    """Refuse rows whose cells are out of line with the columns."""
    lengths = body.cells.list.len().to_numpy()
    if shape.spaced:
        for i in np.flatnonzero((lengths != shape.length) & (lengths > 0))[:1]:
            raise ValueError(
                f"row {body.lines[i]} has {lengths[i]} cell(s) where others have {shape.length}; "
                "between spaces, a missing sample must be written as NaN"
            )
        return
    long = body[np.flatnonzero(lengths > width)]
    for position in range(width, lengths.max()):
        for i in long.column(position).cast(pl.Float64, strict=False).is_not_null().arg_true()[:1]:
            raise ValueError(f"row {long.lines[i]} has more than {width} cell(s)")


def _settings(row: Row) -> list[Column]:
    """Each word of `row` with the numbers that follow it, as in "Delta_X, 0.02" or "fs = 50"."""
    found: list[tuple[str, Row]] = []
    for cell in row:
        for part in re.split(r"\s*[:=]\s*", cell) if is_word(cell) else [cell]:
            if is_word(part):
                found.append((part, []))
            elif found and is_number(part):
                found[-1][1].append(part)
    return [Column(name, labels=tuple(numbers)) for name, numbers in found if numbers]
