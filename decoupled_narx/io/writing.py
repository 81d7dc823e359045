"""Named signals as a CSV file that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Mapping

import polars as pl
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import real_array
from decoupled_narx.base.writing import PathLike, write_atomically
from decoupled_narx.io.cells import is_word


def write_csv(path: PathLike, columns: Mapping[str, ArrayLike]) -> None:
    """Write signals atomically and in full precision, as `read_record` reads them back.

    Parameters
    ----------
    path : path
        The file to write.
    columns : mapping of str to array_like of shape (n,)
        The signals by name. A name that could pass for a formula, a number or a comment gets a
        leading apostrophe, which keeps it text and which the reader takes off.
    """
    signals = {name: real_array(values, name, missing=True) for name, values in columns.items()}
    shapes = {signal.shape for signal in signals.values()}
    if [len(shape) for shape in shapes] != [1]:
        raise ValueError(f"the columns must be vectors of one length, not of shapes {shapes}")
    header = io.StringIO()
    csv.writer(header, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(map(_as_text, signals))
    # The byte-order mark tells Excel that the names are UTF-8.
    content = io.BytesIO()
    content.write(header.getvalue().encode("utf-8-sig"))
    pl.DataFrame(signals).write_csv(content, include_header=False)
    write_atomically(path, content.getvalue())


def _as_text(name: str) -> str:
    plain = is_word(name.strip()) and (name[0].isalpha() or name[0] in "_<[(")
    return name if plain else f"'{name}"
