"""Writing an export to a file, by the name of its format."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from decoupled_narx import export
from decoupled_narx.base.arrays import one_of
from decoupled_narx.base.writing import PathLike, write_atomically
from decoupled_narx.export.extras import require
from decoupled_narx.model.narx import Model


class Format(NamedTuple):
    """A kind of file: its usual suffix, and its content for a model and a name."""

    suffix: str
    content: Callable[[Model, str], str]


FORMATS = {
    "c": Format(".c", lambda model, name: export.to_c(model, name=name)),
    "c-header": Format(".h", lambda model, name: export.to_c_header(model, name=name)),
    "casadi": Format(".casadi", lambda model, name: _casadi_file(model, name)),
    "control": Format(".py", lambda model, name: export.to_control_module(model, name=name)),
    "latex": Format(".tex", lambda model, name: model.to_latex()),
}


def write(
    model: Model, path: PathLike, format: str | None = None, *, name: str | None = None
) -> None:
    """Write a model to a file for another tool. An earlier file survives a failed write.

    Parameters
    ----------
    model : Model
    path : str or path
    format : {"c", "c-header", "casadi", "control", "latex"}, optional
        By default it follows from the suffix: .c, .h, .casadi, .py or .tex.
    name : str, optional
        The name of the functions or the system. By default it is made from the file's name.
    """
    if format is None:
        by_suffix = {kind.suffix: key for key, kind in FORMATS.items()}
        if (format := by_suffix.get(Path(path).suffix.lower())) is None:
            raise ValueError(
                f"the format of {Path(path).name!r} is unknown; end the name in one of "
                f"{', '.join(by_suffix)}, or give the format: {', '.join(FORMATS)}"
            )
    one_of(format, "format", FORMATS)
    write_atomically(
        path, FORMATS[format].content(model, _identifier(path) if name is None else name)
    )


def _identifier(path: PathLike) -> str:
    words = re.findall("[A-Za-z0-9]+", Path(path).stem)
    return "_".join(words if words and words[0][0].isalpha() else ["narx", *words])


def _casadi_file(model: Model, name: str) -> str:
    """What ``casadi.Function.load`` reads."""
    step = export.to_casadi(model, name=name)
    serializer = require("casadi").StringSerializer()
    serializer.pack(step)
    return serializer.encode()
