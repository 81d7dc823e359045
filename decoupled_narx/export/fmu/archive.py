"""An FMU's files, and the ZIP archive that holds them."""

import io
import logging
import uuid
import zipfile
from importlib import resources
from string import Template

from decoupled_narx.export.c import to_c_header, write_source
from decoupled_narx.export.fmu.binary import CompilerError, build_library
from decoupled_narx.export.fmu.description import write_description
from decoupled_narx.export.fmu.variables import Variable, list_variables
from decoupled_narx.export.source import break_at_commas
from decoupled_narx.export.syntax import C
from decoupled_narx.narx import Model
from decoupled_narx.simulation.state_space import StateSpace

_log = logging.getLogger("decoupled_narx")
_UNIX = 3  # ZIP's number for the system whose file modes an entry has
_REGULAR_FILE = 0o100644


def build_fmu(model: Model, name: str, comment: str) -> bytes:
    """The FMU `name` for `model`, with a binary if one can be made. It ends in the `comment`."""
    header = to_c_header(model, name=name)
    space, form = StateSpace(model), model.function.form()
    code, variables = write_source(space, form, name, header), list_variables(space, form)
    guid = f"{{{uuid.uuid5(uuid.NAMESPACE_OID, code + repr(variables))}}}"
    # A header called plain name.h could hide one of the C library, such as math.h.
    sources = {
        f"{name}_fmi2.c": _write_interface(variables, name, guid),
        f"{name}_model.c": code,
        f"{name}_model.h": header,
    }
    compiled = [file for file in sources if file.endswith(".c")]
    description = write_description(model, variables, name, guid, compiled)
    files = {"modelDescription.xml": description.encode()}
    files |= {f"sources/{file}": text.encode() for file, text in sources.items()}
    try:
        path, library = build_library(sources, name)
    except CompilerError as error:
        _log.warning(
            "The FMU has sources but no binary, so the importing tool must compile it. To get "
            "one, export again with a working C compiler: %s",
            error,
        )
    else:
        files[path] = library
    return _pack(files, comment)


def _write_interface(variables: list[Variable], name: str, guid: str) -> str:
    template = resources.files(__package__).joinpath("interface.c").read_text(encoding="utf-8")
    starts = [variable.start or 0.0 for variable in variables]
    flags = [int(bool(own.inputs)) for own in variables if own.causality == "output"]
    return Template(template).substitute(
        name=name,
        NAME=name.upper(),
        guid=guid,
        start_values=break_at_commas(", ".join(map(repr, starts)), "    ", C),
        feedthrough=break_at_commas(", ".join(map(repr, flags)), "    ", C),
    )


def _pack(files: dict[str, bytes], comment: str) -> bytes:
    """A ZIP archive whose bytes do not depend on when it is made."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = comment.encode()
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            entry.create_system, entry.external_attr = _UNIX, _REGULAR_FILE << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
