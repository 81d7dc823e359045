"""HDF5 files, with the attributes that the CF conventions and MATLAB v7.3 give a dataset."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from decoupled_narx.io.arrays import array_column
from decoupled_narx.io.table import Column, Table

_PLAIN_CLASSES = ("", "struct", "double", "single", "logical")


def read_hdf5(path: Path) -> Table:
    """List the datasets, and after them the links; only what is asked for is read."""
    with h5py.File(path, "r") as file:
        nodes = sorted(_walk(file, "", [file], linked=False), key=lambda node: node[0])
        columns = [column for _, name, node in nodes for column in _columns(path, name, node)]
    return Table(columns, headed=False)


def _walk(
    group: Any, prefix: str, above: list[Any], *, linked: bool
) -> Iterator[tuple[bool, str, Any]]:
    """Each variable, with its path and whether a soft link leads there. Other files stay shut."""
    for key in sorted(group):
        link = group.get(key, getlink=True)
        node = None if isinstance(link, h5py.ExternalLink) else group.get(key)
        if key.startswith("#") or not isinstance(node, h5py.Group | h5py.Dataset) or node in above:
            continue
        soft = linked or isinstance(link, h5py.SoftLink)
        if isinstance(node, h5py.Group) and not _obstacle(node):
            yield from _walk(node, f"{prefix}{key}/", [*above, node], linked=soft)
        elif _text(node, "MATLAB_class") != "char":
            yield soft, prefix + key, node


def _columns(path: Path, name: str, node: Any) -> Iterator[Column]:
    if obstacle := _obstacle(node):
        yield Column(name, obstacle=obstacle)
    elif node.size:
        unit = _text(node, "units") or _text(node, "unit")
        for field in [(field,) for field in node.dtype.names or ()] or [()]:
            take = partial(_load, path, name, field)
            yield array_column(
                "/".join((name, *field)), node.shape, take, unit, (hash(node), field)
            )


def _obstacle(node: Any) -> str:
    """What a MATLAB variable is, if the numbers stored for it are not its values."""
    kind = _text(node, "MATLAB_class")
    if "MATLAB_empty" in node.attrs:
        return "an empty MATLAB array"
    if "MATLAB_sparse" in node.attrs:
        return "a sparse MATLAB array"
    if kind not in _PLAIN_CLASSES and not kind.removeprefix("u").startswith("int"):
        return f"a MATLAB {kind}"
    if isinstance(node, h5py.Dataset) and h5py.check_ref_dtype(node.dtype):
        return "an array of references"
    return ""


def _load(path: Path, name: str, field: tuple[str, ...], index: tuple[Any, ...]) -> Any:
    """Stored numbers as the values they stand for: masked where they are fill, and then scaled."""
    with h5py.File(path, "r") as file:
        stored = np.asarray(file[name][index + field])
        if stored.dtype.kind not in "iuf":
            return stored
        attributes = file[name].attrs
        fill = [
            x for key in ("_FillValue", "missing_value") for x in np.ravel(attributes.get(key, []))
        ]
        scale = np.ravel(attributes.get("scale_factor", 1.0)).item()
        offset = np.ravel(attributes.get("add_offset", 0.0)).item()
    if stored.dtype.kind == "f":
        fill = [stored.dtype.type(value) for value in fill]
    return np.ma.array(stored.astype(np.float64) * scale + offset, mask=np.isin(stored, fill))


def _text(node: Any, attribute: str) -> str:
    value = next(iter(np.ravel(node.attrs.get(attribute, ""))), "")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value) if isinstance(value, str) else ""
