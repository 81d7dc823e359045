"""Telling the package's own outputs from other files, by their content alone."""

import json
import re
from functools import partial
from pathlib import Path

from decoupled_narx.base.limits import MAX_MODEL_FILE_BYTES
from decoupled_narx.cli.paths import Kind
from decoupled_narx.cli.tables import is_table_of

_REPORT = r"<!DOCTYPE html>\n.*<footer>[^<]*decoupled-narx[^<]*</footer>\s*</body>\s*</html>\s*"


def is_model(path: Path) -> bool:
    """Whether `path` is a JSON object that declares the model format, of whatever version."""
    from decoupled_narx.model.file import FORMAT

    try:
        body = json.loads(_read_text(path))
    except ValueError, RecursionError:
        return False
    return isinstance(body, dict) and body.get("format") == FORMAT


def export_kind(path: Path, format: str | None) -> Kind:
    """The kind of file that `export.write` writes for `path` and `format`."""
    from decoupled_narx.export.files import FORMATS, choose_format

    format = choose_format(path, format)
    matches = partial(_has_signature, FORMATS[format].signature)
    return Kind(f"an earlier export in the format {format!r}", matches)


def _has_signature(signature: str, path: Path) -> bool:
    return re.fullmatch(signature, _read_text(path), re.DOTALL) is not None


def _read_text(path: Path) -> str:
    """The text of `path` with plain line ends; empty if it is too large to come from a model."""
    if path.stat().st_size > MAX_MODEL_FILE_BYTES:
        return ""
    return path.read_text("utf-8-sig", errors="replace")


MODEL = Kind("a model file", is_model)
REPORT = Kind("an earlier report", partial(_has_signature, _REPORT))
SIMULATION = Kind("an earlier output of simulate", partial(is_table_of, "simulate"))
