"""Other identification tools, each run as a subprocess in an environment apart from ours."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.datasets import SETS
from benchmarks.measurement import CACHE, Measurement

_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


@dataclass(frozen=True)
class Environment:
    """A file of `requirements` for a `python`. `variable` may name an interpreter that has them."""

    requirements: str
    python: str
    variable: str


# jax-sysid allows at most Python 3.12 and JAX 0.4.31, and freq-statespace needs a later JAX.
_COMMON = Environment("requirements.txt", "python3.12", "DECOUPLED_NARX_PEERS")
_NEW_JAX = Environment("requirements-new-jax.txt", sys.executable, "DECOUPLED_NARX_PEERS_NEW_JAX")


@dataclass(frozen=True)
class Peer:
    """A module here with ``fit(task, **options)``, the sets it runs on, and where it runs."""

    module: str
    options: dict[str, str] = field(default_factory=dict)
    sets: tuple[str, ...] = SETS
    environment: Environment = _COMMON


PEERS = {
    "sysidentpy": Peer("sysidentpy_narx"),
    "fastcan": Peer("fastcan_narx"),
    "jax-sysid": Peer("jax_state_space"),
    "freq-statespace": Peer(
        "frequency_lfr", sets=("bouc_wen", "silverbox", "emps"), environment=_NEW_JAX
    ),
    "deepsi": Peer("deepsi_subnet"),
    **{
        kind: Peer("torch_networks", {"kind": kind}, ("soft_robot", "glassfurnace"))
        for kind in ("mlp", "rnn", "lstm", "gru")
    },
}


def run_peer(tool: str, name: str, *, seed: int = 0) -> Measurement:
    """Fit one of `PEERS` afresh on the data set `name`, with one thread."""
    python = _python(PEERS[tool].environment)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.json"
        subprocess.run(
            [python, "-m", "benchmarks.peers", tool, name, str(seed), result],
            cwd=Path(__file__).parents[2],
            env=os.environ | _ONE_THREAD,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return Measurement.read(result)


def _python(environment: Environment) -> Path:
    """The interpreter of an environment, which is built when its requirements change."""
    if ready := os.environ.get(environment.variable):
        return Path(ready)
    requirements = Path(__file__).with_name(environment.requirements)
    folder = CACHE / "environments" / requirements.stem
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    installed = folder / requirements.name
    if not installed.exists() or installed.read_text() != requirements.read_text():
        base = shutil.which(environment.python)
        if base is None:
            needed = f"{environment.python} on the PATH, or {environment.variable}"
            raise SystemExit(f"the peers need {needed}")
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        installed.write_text(requirements.read_text())
    return python
