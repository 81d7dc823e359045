"""The table in a grid of cells: which rows are samples, and what the others say about them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum, auto
from functools import partial
from itertools import takewhile

import numpy as np
import polars as pl
from numpy.typing import NDArray

from decoupled_narx.base.arrays import Mask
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
    is_subheading,
)
from decoupled_narx.io.table import Column, Key, Table, is_position

Kinds = NDArray[np.int8]


class Kind(IntEnum):
    """What a row below the head is."""

    SAMPLE = auto()
    LABELLED = auto()  # numbers, with a word in place of the first
    FAILED = auto()  # a word in place of every value
    EMPTY = auto()  # empty cells in place of the values
    REMARK = auto()  # a comment or a blank line
    TEXT = auto()  # a row of the head again, or any other text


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
    following = grid[top : top + HEAD_ROWS].rows()
    below = list(takewhile(lambda row: is_subheading(row, shape, chosen), following))
    kinds = np.full(len(grid), Kind.REMARK, dtype=np.int8)
    kinds[top + len(below) :] = _classify_rows(grid[top + len(below) :], shape, above, below)
    keep, closing = _find_samples(kinds)
    body = grid[np.flatnonzero(keep)]
    _tell_doubts(grid, kinds, keep, chosen, shape, top)

    width = max([shape.values[-1], *(j for j, name in enumerate(names) if name)]) + 1
    if (not names or header) and any(body.column(shape.length - 1) != ""):
        width = max(width, shape.length)
    _check_lengths(body[: len(body) - closing], shape, width)
    names = [*names, *[""] * width][:width]
    units = find_units(names, below, shape)
    others = [as_names(row, shape) for row in above[:-1] if shape.spans(row)] + below
    columns = [
        Column(name, partial(body.column, j), unit, tuple(r[j] for r in others if j < len(r)))
        for j, (name, unit) in enumerate(zip(names, units, strict=True))
    ]
    shape = replace(shape, values=sorted({*shape.values, *chosen}))
    cells = (cell for row in body.spread() for cell in shape.cells(row))
    decimal = decimal or decimal_mark(cells, grid.separator)
    settings = [
        one for row in grid[np.flatnonzero(~keep)[:HEAD_ROWS]].rows() for one in _settings(row)
    ]
    return Table(columns, pl.Series(body.lines), decimal, closing=closing, settings=settings)


def _positions(keys: Sequence[Key], names: Row, length: int) -> set[int]:
    named = {j for key in keys for j, x in enumerate(names) if distance(str(key), x) is not None}
    return named | {int(key) % length for key in keys if is_position(key)}


def _classify_rows(grid: Grid, shape: Shape, above: list[Row], below: list[Row]) -> Kinds:
    """The kind of each row. Only those that do not start as samples do are looked at singly."""
    titles = {row[0] for row in above[:-1] if shape.is_labelled(row)}
    wordy = [row for row in above[-1:] + below if any(map(is_word, shape.cells(row)))]
    headings = [list(map(fold, shape.cells(row))) for row in wordy]

    def classify(row: Row) -> Kind:
        cells = shape.cells(row)
        if row[0] in titles or list(map(fold, cells)) in headings:
            return Kind.TEXT
        if is_comment(row) or (row == [""] and shape.length > 1):
            return Kind.REMARK
        labelled = is_word(row[0]) and 0 in shape.values
        if is_word(row[0]) and not shape.spans(row) and (labelled or len(row) < shape.length):
            return Kind.TEXT
        if any(map(is_value, cells)):
            return Kind.LABELLED if labelled else Kind.SAMPLE
        if not any(map(is_word, cells)):
            return Kind.SAMPLE if any(cells) else Kind.EMPTY
        sentence = len(cells) == 1 and " " in cells[0]
        return Kind.FAILED if all(cells) and not sentence else Kind.TEXT

    plain = grid.column(shape.values[0]).str.contains(VALUE)
    if shape.values[0] > 0:
        first = grid.column(0)
        plain &= ~first.str.contains(COMMENT) & ~first.is_in(titles)
    odd = np.flatnonzero(~plain.to_numpy())
    kinds = np.full(len(grid), Kind.SAMPLE, dtype=np.int8)
    kinds[odd] = [classify(row) for row in grid[odd].rows()]
    return kinds


def _find_samples(kinds: Kinds) -> tuple[Mask, int]:
    """Which rows are kept, and how many of them are closing rows such as "Total".

    An empty row is a missing sample, unless it adjoins text, or every sample has one after it.
    """
    samples = np.flatnonzero(kinds == Kind.SAMPLE)
    if not len(samples):
        raise ValueError("there are no rows of numbers")
    inner = kinds[: samples[-1]]
    keep = (kinds == Kind.SAMPLE) | (kinds == Kind.LABELLED)
    keep[np.flatnonzero(inner == Kind.FAILED)] = True
    # The rows between two samples share a gap, which has the number of the later one.
    empty = np.flatnonzero(inner == Kind.EMPTY)
    gaps = np.searchsorted(samples, empty)
    missing = ~np.isin(gaps, np.searchsorted(samples, np.flatnonzero(inner == Kind.TEXT)))
    if len(np.unique(gaps[missing])) < max(len(samples) - 1, 2):
        keep[empty[missing]] = True
    return keep, int(keep[samples[-1] + 1 :].sum())


def _tell_doubts(
    grid: Grid, kinds: Kinds, keep: Mask, chosen: set[int], shape: Shape, top: int
) -> None:
    """Log the rows that may be taken wrongly, as samples or as none. Titles are beyond doubt."""
    last = np.flatnonzero(kinds == Kind.SAMPLE)[-1]
    skipped, lost = np.flatnonzero(~keep), []
    for i, row in zip(skipped, grid[skipped].rows(), strict=True):
        numbered = any(is_number(row[j]) for j in chosen if j < len(row))
        title = i < top and not shape.count_values(row)
        if (numbered and not title) or (kinds[i] == Kind.TEXT and i < last):
            lost.append(i)
    labelled = np.flatnonzero(kinds[:last] == Kind.LABELLED).tolist()
    for rows, fate in (lost, "skipped as text"), (labelled, "read as samples despite a first word"):
        if rows:
            listed = ", ".join(map(str, grid.lines[rows[:10]])) + (", …" if len(rows) > 10 else "")
            logging.getLogger("decoupled_narx").warning(
                "decoupled_narx: %d row(s) were %s: row %s.", len(rows), fate, listed
            )


def _check_lengths(body: Grid, shape: Shape, width: int) -> None:
    """Refuse rows whose cells are out of line with the columns.

    Extra words do no harm, unless they may come from a column of text before the values.
    """
    if shape.spaced:
        lengths = body.cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
        for i in ((lengths != shape.length) & (lengths > 0)).arg_true()[:1]:
            raise ValueError(
                f"row {body.lines[i]} has {lengths[i]} cell(s) where others have {shape.length}; "
                "between spaces, a missing sample must be written as NaN"
            )
        return
    text_inside = len(shape.values) <= shape.values[-1] and shape.length <= width
    for position in range(width, body.cells.width):
        long = body[body.cells.to_series(position).is_not_null().arg_true().to_numpy()]
        extra = long.column(position)
        stray = extra != "" if text_inside else extra.cast(pl.Float64, strict=False).is_not_null()
        for i in stray.arg_true()[:1]:
            raise ValueError(
                f"row {long.lines[i]} has more than {width} cell(s); a cell with a separator in "
                "it needs quotes"
            )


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
