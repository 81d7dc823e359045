"""Timed runs of `identify` on one core, which the accuracy section keeps for the yardstick.

The library is imported late, so that the yardstick can put the first release in its place.
"""

import hashlib
import logging
import pickle
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.measurement import CACHE

if TYPE_CHECKING:
    import decoupled_narx as dn

_LIBRARY = Path(__file__).parents[1] / "decoupled_narx"


@dataclass(frozen=True)
class Search:
    """What `identify` returned, and how long it took."""

    fit: dn.Fit
    wall_seconds: float
    cpu_seconds: float


def run(dataset: Dataset, **keywords: object) -> Search:
    """Fit the training records. With one job, all the CPU time is this process's."""
    import decoupled_narx as dn

    logging.getLogger("decoupled_narx").setLevel(logging.ERROR)
    records = [dn.Record(u, y, dataset.dt) for u, y in dataset.train]
    wall, cpu = time.perf_counter(), time.process_time()
    fit = dn.identify(records, **{"n_jobs": 1} | keywords)
    return Search(fit, time.perf_counter() - wall, time.process_time() - cpu)


@cache
def warm_up() -> None:
    """Have the library's loops compiled or loaded, once, before anything is timed."""
    u = np.random.default_rng(0).normal(size=300)
    y = np.tanh(np.convolve(u, [0, 1, 0.5])[:300])
    run(Dataset([(u, y)], {}, None, ""), effort=0.1)


def keep(name: str, search: Search) -> None:
    """Store the search with nothing set on the set `name`."""
    path = _path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(search))


def recall(name: str) -> Search | None:
    """What `keep` stored, unless the library's source has changed since."""
    path = _path(name)
    return pickle.loads(path.read_bytes()) if path.exists() else None


def _path(name: str) -> Path:
    source = b"".join(path.read_bytes() for path in sorted(_LIBRARY.rglob("*.py")))
    return CACHE / "searches" / hashlib.sha256(source).hexdigest()[:16] / f"{name}.pickle"
