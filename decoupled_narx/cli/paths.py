"""The files that a command reads and writes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import click

from decoupled_narx.base.writing import probe_folder

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)

model_argument = click.argument("model_file", metavar="MODEL", type=EXISTING)
force_option = click.option(
    "--force", is_flag=True, help="Replace a file even if it is not an earlier output of this kind."
)


class Kind(NamedTuple):
    """A kind of output: what messages call it, and whether a file's content is of that kind."""

    description: str
    matches: Callable[[Path], bool]


def check_output(
    path: Path, kind: Kind, sources: Iterable[Path | None] = (), *, force: bool = False
) -> None:
    """Refuse, before any work, a `path` that cannot be written or whose content would be lost.

    A file is replaced only if it is empty or of the same `kind`, or with `force`. One of the
    `sources`, which the command reads, is never replaced.
    """
    try:
        if _exists(path):
            _check_replaceable(path, kind, sources, force)
        probe_folder(path.resolve().parent)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, this raises for a name that is too long, or links that form a loop."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _check_replaceable(path: Path, kind: Kind, sources: Iterable[Path | None], force: bool) -> None:
    if not path.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    for source in sources:
        if source and path.samefile(source):
            raise ValueError(f"{path} would replace the input file {source}; use another name")
    if force or path.stat().st_size == 0:
        return
    if not kind.matches(path):
        raise ValueError(
            f"{path} exists and is not {kind.description}; use another name, or --force to "
            "replace it"
        )
