"""Sources that hold typed arrays: MATLAB, HDF5 and NumPy files, and data frames."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import polars as pl
import scipy.io

from decoupled_narx.data.files.table import Column, Table


def read_matlab(path: Path) -> Table:
    """Read a ``.mat`` file, which from v7.3 is HDF5."""
    if h5py.is_hdf5(path):
        return read_hdf5(path)
    with path.open("rb") as file:
        return array_table(scipy.io.loadmat(file, simplify_cells=True))


def read_hdf5(path: Path) -> Table:
    """List the datasets of an HDF5 file; only those that are asked for are read."""
    columns: list[Column] = []

    def load(name: str, field: tuple[str, ...], index: tuple[Any, ...]) -> Any:
        with h5py.File(path, "r") as file:
            return file[name][index + field]

    def visit(name: str, node: Any) -> None:
        internal = name.startswith("#") or node.attrs.get("MATLAB_class") in (b"char", "char")
        if isinstance(node, h5py.Dataset) and node.size and not internal:
            for field in [(field,) for field in node.dtype.names or ()] or [()]:
                label = "/".join((name, *field))
                columns.extend(_columns(label, node.shape, partial(load, name, field)))

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return Table(columns, headed=False)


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
        return Table([Column(cells.name, cells.clone) for cells in frame.lazy().collect()])
    items = list(frame.items())
    if frame.index.name or frame.index.dtype.kind in "mM":
        items.append((frame.index.name or "index", frame.index.to_series()))
    return Table(
        [
            Column(name if isinstance(name, str) else "", partial(_from_pandas, cells))
            for name, cells in items
        ]
    )


def _from_pandas(cells: Any) -> pl.Series:
    if cells.dtype.kind in "biuf":
        return _series(cells.to_numpy(float, na_value=np.nan))
    if cells.dtype.kind in "mM":
        return _series(cells.to_numpy(f"{cells.dtype.kind}8[ns]"))
    return _series(cells.to_numpy(object, na_value=""))


def _walk(name: str, node: Any) -> Iterator[Column]:
    if isinstance(node, list) and node and not np.isscalar(node[0]):
        node = dict(enumerate(node))
    elif isinstance(node, np.ndarray) and node.dtype.names:
        node = {field: node[field] for field in node.dtype.names}
    elif isinstance(node, np.ndarray) and node.size and isinstance(node.flat[0], np.ndarray):
        node = dict(enumerate(node.flat))
    if isinstance(node, Mapping):
        for key, child in node.items():
            if not str(key).startswith("__"):
                yield from _walk(f"{name}/{key}" if name else str(key), child)
    elif not isinstance(node, str) and (array := np.asarray(node)).size:
        yield from _columns(name, array.shape, array.__getitem__)


def _columns(name: str, shape: tuple[int, ...], take: Callable[[Any], Any]) -> Iterator[Column]:
    """A vector as one column, and a matrix as several, with time along its longer axis."""
    axes = sorted((axis for axis, n in enumerate(shape) if n > 1), key=lambda axis: -shape[axis])

    def load(channel: int) -> pl.Series:
        if len(axes) > 2:
            raise ValueError(f"{name!r} has shape {shape}, but must be a vector or a matrix")
        index = tuple(channel if [a] == axes[1:] else slice(None) for a in range(len(shape)))
        return _series(np.ravel(take(index)))

    count = shape[axes[1]] if len(axes) == 2 else 1
    for channel in range(count):
        label = f"{name}[{channel}]" if name and count > 1 else name
        aliases = (label.replace("/", "."), label.rpartition("/")[2])
        yield Column(label, partial(load, channel), aliases, name if count > 1 else "")


def _series(values: np.ndarray) -> pl.Series:
    if values.dtype.kind in "biuf":
        return pl.Series(values.astype(np.float64))
    if values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[ns]"))
    return pl.Series(values.astype(str).tolist(), dtype=pl.String)
