"""Writing an export to a file, by the name of its format."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from decoupled_narx import export
from decoupled_narx.base.arrays import one_of
from decoupled_narx.base.writing import PathLike, write_atomically
from decoupled_narx.export.extras import require
from decoupled_narx.narx import Model


class Format(NamedTuple):
    """A kind of file: its usual suffix, and its content for a model and a name.

    The `signature` is a pattern that the whole of such a file matches, and no other file.
    `is_reserved` tells the names that the other tool keeps for itself. `is_named_by_file`
    says that the tool takes the name from the file, so that there is no choice.
    """

    suffix: str
    content: Callable[[Model, str], str | bytes]
    signature: str
    is_reserved: Callable[[str], bool] = lambda name: False
    is_named_by_file: bool = False


def _is_reserved_in_c(name: str) -> bool:
    """Whether the library of ISO C or POSIX has, or may have, a ``name_init`` of its own."""
    return re.fullmatch("atomic|cnd|mtx|sem|(posix|pthread)_.*", name) is not None


_MARK = "Made by decoupled-narx."
_C_COMMENT = rf"/\*\n( \*[^\n]*\n)*? \* {_MARK}"
# CasADi spells each byte as two letters, the low half first.
_CASADI_MARK = "".join(chr(97 + byte % 16) + chr(97 + byte // 16) for byte in _MARK.encode())

FORMATS = {
    "c": Format(
        ".c",
        lambda model, name: export.to_c(model, name=name),
        rf"{_C_COMMENT}.*\n#include <math.h>\n.*",
        _is_reserved_in_c,
    ),
    "c-header": Format(
        ".h",
        lambda model, name: export.to_c_header(model, name=name),
        rf"{_C_COMMENT}.*\n#endif\n",
        _is_reserved_in_c,
    ),
    "fmu": Format(
        ".fmu",
        lambda model, name: _build_fmu(model, name),
        rf"PK\x03\x04.*{_MARK}",
        _is_reserved_in_c,
    ),
    "matlab": Format(
        ".m",
        lambda model, name: _write_matlab(model, name),
        rf"function [^\n]*\n% [^\n]*{_MARK}\n.*\nend\n",
        is_named_by_file=True,
    ),
    "casadi": Format(
        ".casadi",
        lambda model, name: _serialize_casadi(model, name),
        rf"[a-p]*{_CASADI_MARK}",
        lambda name: not require("casadi").Function.check_name(name),
    ),
    "control": Format(
        ".py",
        lambda model, name: export.to_control_module(model, name=name),
        rf'"""[^\n]*{_MARK}"""\n.*',
    ),
    "latex": Format(
        ".tex",
        lambda model, name: f"% {_MARK}\n{model.to_latex()}",
        rf"% {_MARK}\n.*\\end\{{align\*\}}\n",
    ),
}


def write(
    model: Model, path: PathLike, format: str | None = None, *, name: str | None = None
) -> None:
    """Write a model to a file for another tool. An earlier file survives a failed write.

    Parameters
    ----------
    model : Model
    path : str or path
    format : {"c", "c-header", "fmu", "matlab", "casadi", "control", "latex"}, optional
        By default it follows from the suffix: .c, .h, .fmu, .m, .casadi, .py or .tex. An FMU has
        a binary if there is a C compiler; if not, that is logged.
    name : str, optional
        The name of the functions or the system. By default it is made from the file's name,
        after ``narx_`` if the other tool would not take that. A MATLAB function always has the
        name of its file.
    """
    kind = FORMATS[choose_format(path, format)]
    write_atomically(path, kind.content(model, _choose_name(path, kind, name)))


def choose_format(path: PathLike, format: str | None) -> str:
    """`format` if it is given, or else the one that the suffix of `path` stands for."""
    if format is None:
        by_suffix = {kind.suffix: key for key, kind in FORMATS.items()}
        if (format := by_suffix.get(Path(path).suffix.lower())) is None:
            raise ValueError(
                f"the format of {Path(path).name!r} is unknown; end the name in one of "
                f"{', '.join(by_suffix)}, or give the format: {', '.join(FORMATS)}"
            )
    one_of(format, "format", FORMATS)
    return format


def _choose_name(path: PathLike, kind: Format, name: str | None) -> str:
    stem = Path(path).stem
    if name is None:
        return stem if kind.is_named_by_file else _derive_name(stem, kind)
    if kind.is_named_by_file and name != stem:
        raise ValueError(
            f"a {kind.suffix} function is named after its file, so it cannot be {name!r} in "
            f"{Path(path).name!r}; leave the name out, or rename the file"
        )
    return name


def _derive_name(stem: str, kind: Format) -> str:
    words = re.findall("[A-Za-z0-9]+", stem)
    name = "_".join(words)
    if name[:1].isalpha() and not kind.is_reserved(name):
        return name
    return "_".join(["narx", *words])


def _build_fmu(model: Model, name: str) -> bytes:
    from decoupled_narx.export.fmu.archive import build_fmu

    return build_fmu(model, name, comment=_MARK)


def _write_matlab(model: Model, name: str) -> str:
    from decoupled_narx.export.matlab import write_function

    return write_function(model, name)


def _serialize_casadi(model: Model, name: str) -> str:
    """What ``casadi.Function.load`` reads, then a mark that it does not read."""
    step = export.to_casadi(model, name=name)
    serializer = require("casadi").StringSerializer()
    serializer.pack(step)
    serializer.pack(_MARK)
    return serializer.encode()
