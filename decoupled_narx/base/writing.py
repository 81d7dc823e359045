"""Atomic file writing: a reader sees the old file or the new one, never a part."""

import os
import shutil
import uuid
from pathlib import Path

PathLike = str | os.PathLike[str]


def probe_folder(folder: Path) -> None:
    """Create a file in `folder` and remove it, or raise OSError at the first refusal.

    On Windows, `tempfile` takes a refusal for a clash of names, and retries for ever.
    """
    probe = folder / f".{uuid.uuid4().hex}.tmp"
    probe.touch(exist_ok=False)
    probe.unlink()


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Write `content` (text as UTF-8) beside `path`, flush it to disk, then rename it."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
