"""Which columns of a grid hold values, and which rows name them and give their units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from decoupled_narx.data.names import distance, is_unit, unit_in
from decoupled_narx.io.cells import is_number, is_value, is_word
from decoupled_narx.io.grid import COMMENT, HEAD_ROWS, Grid, Row


@dataclass(frozen=True)
class Shape:
    """What a row of samples looks like.

    `values` are the positions that mostly hold values, and `length` is the usual number of cells.
    If `tagged`, samples start with a word; otherwise a word there labels another kind of row.
    In `spaced` text no cell is empty, so a row of another length is out of line.
    """

    values: list[int]
    length: int
    tagged: bool
    spaced: bool

    def cells(self, row: Row) -> Row:
        """The cells of `row` in the columns of values."""
        return [row[j] if j < len(row) else "" for j in self.values]

    def spans(self, row: Row) -> bool:
        """Whether `row` reaches as far as the samples do."""
        return len(row) == self.length if self.spaced else any(row[self.values[-1] :])

    def is_labelled(self, row: Row) -> bool:
        """Whether `row` starts with a word where the samples do not."""
        return not self.tagged and is_word(row[0])

    def count_values(self, row: Row) -> int:
        """How many values `row` has; none if any word stands among them."""
        if is_comment(row) or self.is_labelled(row) or any(map(is_word, self.cells(row))):
            return 0
        return sum(map(is_value, self.cells(row)))


def find_shape(grid: Grid) -> Shape:
    """The shape of the later rows with values, which are clear of any titles."""
    rows = [row for row in grid.spread() if any(map(is_value, row)) and not is_comment(row)]
    if not rows:
        raise ValueError("there are no rows of numbers")
    untagged = [row for row in rows if not is_word(row[0])]
    tagged = is_word(rows[-1][0]) and len(untagged) < min(2, len(rows) / 2)
    rows = rows if tagged else untagged or rows
    late = rows[len(rows) // 2 :]
    counts = Counter(j for row in late for j, cell in enumerate(row) if is_value(cell))
    values = sorted(j for j, count in counts.items() if 2 * count >= max(counts.values()))
    ((length, _),) = Counter(map(len, reversed(late))).most_common(1)
    return Shape(values, length, tagged, grid.separator == " ")


def find_header(grid: Grid, names: Sequence[str]) -> int | None:
    """The row that holds the most of `names`, or else a row of words that spans the samples.

    Of several with no samples between them, comments and units come last, and then the row
    nearest the samples wins.
    """
    head, shape = grid[:HEAD_ROWS].rows(), find_shape(grid)
    counts = [shape.count_values(row) for row in head]
    titles = {i: as_names(row, shape) for i, row in enumerate(head) if not counts[i]}
    above = {i: row for i, row in titles.items() if i < counts.index(max(counts))}
    held = {
        i: _count_names(row, names)
        for i, row in titles.items()
        if i in above or not any(map(is_value, shape.cells(row)))
    }
    most = max(held.values(), default=0)
    if most:
        candidates = [i for i, count in held.items() if count == most]
    else:
        wordy = [i for i, row in above.items() if any(map(is_word, row))]
        candidates = [i for i in wordy if not any(map(is_value, shape.cells(titles[i])))]
        candidates = candidates or [i for i in wordy if _numbers_its_channels(titles[i])]
        short = [i for i in candidates if any(titles[i][1:]) and not is_comment(head[i])]
        candidates = [i for i in candidates if shape.spans(titles[i])]
        if not candidates and not shape.spaced:
            candidates = short[-1:]
    if not candidates:
        return None

    def demerits(i: int) -> tuple[bool, bool, bool, int]:
        cells = shape.cells(titles[i])
        mostly_units = 2 * sum(map(is_unit, cells)) > len(cells)
        return not shape.spans(titles[i]), is_comment(head[i]), mostly_units, -i

    end = next((i for i in range(candidates[0], len(head)) if counts[i]), len(head))
    return min((i for i in candidates if i < end), key=demerits)


def find_units(names: Row, below: list[Row], shape: Shape) -> Row:
    """Each column's unit, from its name or else from the row `below` with the most common units."""
    rows = [as_names(row, shape) for row in below]
    rows = [row for row in rows if shape.spans(row) or not shape.spaced]
    rows = [row for row in rows if any(map(is_unit, shape.cells(row)))]
    units = max(rows, key=lambda row: sum(map(is_unit, shape.cells(row))), default=[])
    units = [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell).strip() for cell in units]
    units = [cell if is_word(cell) and "unit" not in cell.lower() else "" for cell in units]
    units += [""] * len(names)
    return [unit_in(name) or unit for name, unit in zip(names, units, strict=False)]


def is_subheading(row: Row, shape: Shape, chosen: set[int]) -> bool:
    """Whether a row under the header still describes the columns.

    If it has numbers it must be a row of units: one that starts with a unit, or whose only number
    is the unit 1.
    """
    cells = shape.cells(row)
    numbers = set(filter(is_value, cells))
    if is_comment(row) or not any(cells):
        return True
    if not numbers:
        return "-" in cells or any(map(is_word, cells))
    if numbers != {"1"}:
        return is_word(cells[0]) and is_unit(cells[0])
    labelled = shape.values[0] not in chosen and (is_word(cells[0]) or cells[0] == "-")
    return labelled or any(is_word(cell) and is_unit(cell) for cell in cells)


def is_comment(row: Row) -> bool:
    """Whether `row` starts with the mark of a comment."""
    return bool(re.match(COMMENT, row[0]))


def as_names(row: Row, shape: Shape) -> Row:
    """`row` without the mark of a comment."""
    if is_comment(row) and (row[0] != "%" or len(row) != shape.length):
        first = row[0].lstrip("#%/ ")
        row = row[1:] if shape.spaced and not first else [first, *row[1:]]
    return row


def _count_names(row: Row, names: Sequence[str]) -> int:
    words = [cell.removeprefix("'") for cell in row if cell and not is_number(cell)]
    return sum(any(distance(name, cell) is not None for cell in words) for name in names)


def _numbers_its_channels(row: Row) -> bool:
    """Whether a row is a header such as "time, 1, 2"."""
    return all(cell.isdecimal() for cell in row if is_value(cell))
