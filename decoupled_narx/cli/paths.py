"""The files that a command reads and writes."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import click

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)

model_argument = click.argument("model_file", metavar="MODEL", type=EXISTING)


def check_output(path: Path, sources: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work, a `path` that cannot be written or is one of the `sources`."""
    try:
        if path.exists() and not path.is_file():
            raise ValueError(f"cannot write {path}: it is not a regular file")
        for source in sources:
            if source and path.exists() and path.samefile(source):
                raise ValueError(f"{path} would replace the input file {source}; use another name")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except (OSError, RuntimeError) as error:  # RuntimeError: links that form a loop
        raise ValueError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None
