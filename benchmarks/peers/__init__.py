"""Other identification tools, each run as a subprocess in an environment of their own."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.datasets import NAMES
from benchmarks.measurement import CACHE, Measurement

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_PYTHON = "python3.12"  # the last that jax-sysid allows
_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


@dataclass(frozen=True)
class Peer:
    """A module here with ``fit(task, **options)``, the sets it runs on, and how many seeds."""

    module: str
    options: dict[str, str] = field(default_factory=dict)
    sets: tuple[str, ...] = NAMES
    seeds: int = 1


PEERS = {
    "sysidentpy": Peer("sysidentpy_narx"),
    "fastcan": Peer("fastcan_narx"),
    "jax-sysid": Peer("jax_state_space", seeds=2),
    **{
        kind: Peer("torch_networks", {"kind": kind}, ("soft_robot", "glassfurnace"))
        for kind in ("mlp", "rnn", "lstm", "gru")
    },
}


def run_peer(tool: str, name: str, *, seed: int = 0) -> Measurement:
    """Fit one of `PEERS` afresh on the data set `name`, with one thread."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.json"
        subprocess.run(
            [_python(), "-m", "benchmarks.peers", tool, name, str(seed), result],
            cwd=Path(__file__).parents[2],
            env=os.environ | _ONE_THREAD,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return Measurement.read(result)


def _python() -> Path:
    """The interpreter of the peers' environment, which is built when the requirements change.

    ``DECOUPLED_NARX_PEERS`` may name the interpreter of one that is ready.
    """
    if ready := os.environ.get("DECOUPLED_NARX_PEERS"):
        return Path(ready)
    folder = CACHE / "environment"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    installed = folder / _REQUIREMENTS.name
    if not installed.exists() or installed.read_text() != _REQUIREMENTS.read_text():
        base = shutil.which(_PYTHON)
        if base is None:
            raise SystemExit(f"the peers need {_PYTHON} on the PATH, or DECOUPLED_NARX_PEERS")
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", _REQUIREMENTS], check=True)
        installed.write_text(_REQUIREMENTS.read_text())
    return python
