"""Sources that hold typed arrays: MATLAB and NumPy files, and data frames."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.io
from scipy.io.matlab import MatlabOpaque

from decoupled_narx.data.names import unit_in
from decoupled_narx.io.table import Column, Table


def read_matlab(path: Path) -> Table:
    """Read a ``.mat`` file before v7.3, by variable, since SciPy names all objects alike."""
    with path.open("rb") as file:
        variables = scipy.io.matlab.varmats_from_mat(file) if _is_level_5(file) else [("", file)]
        found = [scipy.io.loadmat(one, simplify_cells=True) for _, one in variables]
    return Table([column for values in found for column in _walk("", values)], headed=False)


def _is_level_5(file: Any) -> bool:
    return scipy.io.matlab.matfile_version(file)[0] == 1


def read_npy(path: Path) -> Table:
    """Read a ``.npy`` file. Pickled objects are refused."""
    with path.open("rb") as file:
        return array_table(np.lib.format.read_array(file, allow_pickle=False))


def read_npz(path: Path) -> Table:
    """Read a ``.npz`` file. Pickled objects are left out."""
    arrays = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive:
            with suppress(ValueError):
                arrays[name] = archive[name]
    return array_table(arrays)


def array_table(values: Any) -> Table:
    """The columns of an array, or of nested mappings and lists of arrays."""
    return Table(list(_walk("", values)), headed=False)


def frame_table(frame: Any) -> Table:
    """The columns of a Polars or pandas frame, and after them a pandas index that has a meaning."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        loaders = [(cells.name, cells.clone) for cells in frame.lazy().collect()]
    else:
        items = list(frame.items())
        for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
            index = level.to_timestamp() if hasattr(level, "to_timestamp") else level
            if index.name or index.dtype.kind in "mM":
                items.append((index.name or "index", index.to_series()))
        loaders = [
            (name if isinstance(name, str) else "", partial(_from_pandas, cells))
            for name, cells in items
        ]
    return Table([Column(name, load, unit_in(name)) for name, load in loaders])


def array_column(
    name: str,
    shape: tuple[int, ...],
    take: Callable[[Any], Any],
    unit: str = "",
    origin: Hashable = None,
) -> Column:
    """A vector as a column, or a matrix as several, with time along its longer axis."""
    axes = sorted((axis for axis, n in enumerate(shape) if n > 1), key=lambda axis: -shape[axis])
    unit = unit or unit_in(name)

    def load(channel: int) -> pl.Series:
        if len(axes) > 2:
            raise ValueError(f"{name!r} has shape {shape}, but must be a vector or a matrix")
        index = tuple(channel if [a] == axes[1:] else slice(None) for a in range(len(shape)))
        return _series(np.ravel(take(index)))

    if len(axes) != 2:
        return Column(name, partial(load, 0), unit, origin=origin)
    parts = (
        Column(name and f"{name}[{i}]", partial(load, i), unit, origin=origin and (origin, i))
        for i in range(shape[axes[1]])
    )
    return Column(name, parts=tuple(parts), origin=origin)


def _from_pandas(cells: Any) -> pl.Series:
    if cells.dtype.kind in "biuf":
        return _series(cells.to_numpy(float, na_value=np.nan))
    if cells.dtype.kind in "mM":
        return _series(cells.to_numpy(f"{cells.dtype.kind}8[ns]"))
    return _series(cells.to_numpy(object, na_value=""))


def _walk(name: str, node: Any) -> Iterator[Column]:
    if isinstance(node, MatlabOpaque):
        fields = [x.decode() if isinstance(x, bytes) else x for x in node.flat[0].item()]
        texts = [field for field in fields if isinstance(field, str)]
        yield Column(texts[0] if name == "None" else name, obstacle=f"a MATLAB {texts[-1]}")
        return
    if isinstance(node, list) and node and isinstance(node[0], list | tuple | np.ndarray | Mapping):
        node = dict(enumerate(node))
    elif isinstance(node, np.ndarray) and node.dtype.names:
        node = {field: node[field] for field in node.dtype.names}
    elif isinstance(node, np.ndarray) and node.size and type(node.flat[0]) is np.ndarray:
        node = dict(enumerate(node.flat))
    if isinstance(node, Mapping):
        for key, child in node.items():
            if not str(key).startswith("__"):
                yield from _walk(f"{name}/{key}" if name else str(key), child)
    elif not isinstance(node, str):
        array = np.asanyarray(node)
        if array.size:
            yield array_column(name, array.shape, array.__getitem__)


def _series(values: np.ndarray) -> pl.Series:
    """`values` in the type that Polars has for them, and null where they are masked."""
    plain = np.asarray(values)
    if plain.dtype.kind in "biuf":
        cells = pl.Series(plain.astype(np.float64))
    elif plain.dtype.kind in "mM":
        cells = pl.Series(plain.astype(f"{plain.dtype.kind}8[ns]"))
    else:
        cells = pl.Series(plain.astype(str).tolist(), dtype=pl.String)
    return cells.scatter(np.flatnonzero(np.ma.getmask(values)), None)
