"""The CSV files that commands write, and how to tell them from recordings.

A table must stay a header and rows of numbers, so it has no room for a comment that says what made
it. The mark is in the spelling of its last number instead, whose exponent is padded with zeros:
``0.25E+0000``. Every reader gets the same value, and a table that was extended, or saved again by
another program, no longer has the mark.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import decoupled_narx as dn

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Digits of the padded exponent. No double needs more than three.
_EXPONENT_DIGITS = {"simulate": 4, "demo": 5}

_HEADER = re.compile(rb'(\xef\xbb\xbf)?"([^"]|""|",")*+"\r?\n')
_NUMBER = re.compile(rb"(?P<mantissa>[0-9.]+)([eE](?P<exponent>[+-]?[0-9]+))?")
_CHARACTERS_OF_ROWS = b"0123456789.+-eENa,\r\n"
_LONGEST_HEADER = 2**20


def format_table(columns: Mapping[str, ArrayLike], command: str) -> bytes:
    """What `write_csv` writes for `columns`, with the mark of `command`."""
    with tempfile.TemporaryDirectory() as folder:
        dn.write_csv(draft := Path(folder, "table.csv"), columns)
        content = draft.read_bytes()
    number = _find_last_number(content)
    if number is None:
        return content
    exponent = int(number["exponent"] or 0)
    marked = number["mantissa"] + b"E%+0*d" % (_EXPONENT_DIGITS[command] + 1, exponent)
    return content[: number.start()] + marked + content[number.end() :]


def is_table_of(command: str, path: Path) -> bool:
    """Whether `path` has quoted names, then only numbers, the last with the mark of `command`."""
    with path.open("rb") as file:
        head = file.read(_LONGEST_HEADER)
        header = _HEADER.match(head)
        if header is None:
            return False
        rows = head[header.end() :] + file.read()
    number = _find_last_number(rows)
    if number is None or rows.translate(None, _CHARACTERS_OF_ROWS):
        return False
    digits = (number["exponent"] or b"").lstrip(b"+-")
    padded_earlier = re.search(rb"E[+-][0-9]{4}", rows[: number.start()])
    return len(digits) == _EXPONENT_DIGITS[command] and not padded_earlier


def _find_last_number(content: bytes) -> re.Match[bytes] | None:
    """The last cell of `content` that is not NaN, without its sign, if that cell is a number."""
    end = len(content.rstrip(b"Na,\r\n"))
    start = max(content.rfind(separator, 0, end) for separator in (b",", b"\n")) + 1
    if content.startswith(b"-", start):
        start += 1
    return _NUMBER.fullmatch(content, start, end)
