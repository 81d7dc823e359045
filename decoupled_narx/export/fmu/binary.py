"""An FMU's shared library, from this machine's C compiler."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_COMPILERS = ("cc", "gcc", "clang", "cl")
# FMI's word for each system, and the suffix of a shared library there.
_SYSTEMS = {
    "linux": ("linux", ".so"),
    "darwin": ("darwin", ".dylib"),
    "win32": ("win", ".dll"),
}
_QUOTED_CHARACTERS = 500  # of a compiler's complaint


class CompilerError(Exception):
    """This machine cannot make the library; the message says why."""


def build_library(sources: dict[str, str], name: str) -> tuple[str, bytes]:
    """The library's path within the FMU `name` and its content, from `sources` by file name."""
    if sys.platform not in _SYSTEMS:
        raise CompilerError(f"FMI 2.0 has no binaries for the system {sys.platform!r}")
    system, suffix = _SYSTEMS[sys.platform]
    command, library = _find_compiler(), name + suffix
    files = [file for file in sources if file.endswith(".c")]
    with tempfile.TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_bytes(text.encode())
        _run(_complete(command, files, library), folder)
        if not Path(folder, library).is_file():
            raise CompilerError(f"{command[0]} wrote no library")
        content = Path(folder, library).read_bytes()
    bits = 64 if sys.maxsize > 2**32 else 32
    return f"binaries/{system}{bits}/{library}", content


def _find_compiler() -> list[str]:
    """The command in the environment variable CC, or else the first usual one on the path."""
    given = os.environ.get("CC", "").strip()
    if not given:
        for compiler in _COMPILERS:
            if path := shutil.which(compiler):
                return [str(Path(path).absolute())]
        raise CompilerError(f"there is no C compiler ({', '.join(_COMPILERS)}) on the path")
    program, *options = [given] if shutil.which(given) else given.split()
    if path := shutil.which(program):
        return [str(Path(path).absolute()), *options]
    raise CompilerError(f"the compiler {program!r}, which CC names, was not found")


def _complete(command: list[str], files: list[str], library: str) -> list[str]:
    """`command` with arguments that give the same bytes each time. Its own options prevail."""
    program, *options = command
    if Path(program).stem.lower() in ("cl", "clang-cl"):
        flags = ["/nologo", "/O2", "/LD"]
        return [program, *flags, *options, *files, f"/Fe{library}", "/link", "/Brepro"]
    flags = ["-std=c99", "-shared", "-O1"]  # -O2 takes three times as long on many branches
    if sys.platform == "win32":
        flags += ["-static", "-Wl,--no-insert-timestamp"]
    else:
        flags += ["-fPIC", "-fvisibility=hidden"]
    return [program, *flags, *options, *files, "-o", library, "-lm"]


def _run(command: list[str], folder: str) -> None:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise CompilerError(f"{command[0]} could not be started: {error.strerror}") from None
    if done.returncode != 0:
        complaint = done.stdout.strip()[:_QUOTED_CHARACTERS] or f"exit status {done.returncode}"
        raise CompilerError(f"{command[0]} failed: {complaint}")
