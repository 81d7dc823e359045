"""One fit of one tool on one data set: how it is measured, and where the result is kept."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Self

from benchmarks.datasets import Dataset, Simulate, score

CACHE = Path(__file__).parent / ".cache"

_TIMING = 1.0  # seconds for which a free run is repeated, to outlast other work on the machine


@dataclass(frozen=True)
class Fitted:
    """A fitted model of any tool, with a few words on its structure."""

    simulate: Simulate
    n_parameters: int
    setting: str


@dataclass(frozen=True)
class Measurement:
    """Test errors in the units of the data, and the cost of the fit with all its tuning."""

    errors: dict[str, float]
    n_parameters: int
    setting: str
    wall_seconds: float
    cpu_seconds: float
    samples_per_second: float

    @property
    def diverged(self) -> bool:
        """Whether the free run of any test blew up."""
        return not all(map(math.isfinite, self.errors.values()))

    def write(self, path: Path) -> None:
        """Store as JSON."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load what `write` stored."""
        return cls(**json.loads(path.read_text()))


def measure(fit: Callable[[], Fitted], dataset: Dataset) -> Measurement:
    """Time `fit`, score its model, and time its best free run on the longest test."""
    wall, cpu = time.perf_counter(), time.process_time()
    fitted = fit()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    errors = score(dataset, fitted.simulate)
    longest = max(dataset.tests.values(), key=lambda test: len(test.y))

    run, best_rate = partial(longest.error, fitted.simulate), math.nan
    if math.isfinite(run()):
        once = best_seconds(run)
        best_rate = len(longest.y) / best_seconds(run, max(int(_TIMING / max(once, 1e-3)), 2))
    return Measurement(errors, fitted.n_parameters, fitted.setting, wall, cpu, best_rate)


def best_seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The least CPU time of so many calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def result_path(tool: str, name: str, seed: int) -> Path:
    """Where the measurement of a tool on a set is kept."""
    return CACHE / "results" / tool / f"{name}-{seed}.json"
