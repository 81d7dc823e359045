"""Running independent fits side by side, until the time is up or the user interrupts."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.optimize.solver import Status

_NOTICEABLE = 0.2  # seconds


@dataclass
class Clock:
    """Tells training when to stop. Workers in other processes get a copy with the deadline."""

    deadline: float = math.inf
    interrupted: bool = False

    def __call__(self) -> Status | None:
        if self.interrupted:
            return Status.INTERRUPTED
        return Status.TIME_LIMIT if time.time() > self.deadline else None

    def is_short_of(self, seconds: float) -> bool:
        """Whether a job of so many `seconds` would end noticeably past the deadline."""
        return seconds > _NOTICEABLE and time.time() + seconds > self.deadline


def checked_jobs(n_jobs: int) -> int:
    """Check the number of workers."""
    if n_jobs == 0 or isinstance(n_jobs, bool) or not isinstance(n_jobs, int | np.integer):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}")
    return int(n_jobs)


def pool(n_jobs: int, *, processes: bool) -> Parallel:
    """Workers, unless ``joblib.parallel_config`` names others.

    Threads start at once and share the data, but small fits spend most of their time holding
    Python's lock. Many of those are worth the second or two that `processes` take to start.
    """
    prefer = "processes" if processes else "threads"
    return Parallel(n_jobs, prefer=prefer, batch_size=1, pre_dispatch="all", max_nbytes=None)


def run_jobs[Result](
    workers: Parallel | None, function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]]
) -> list[Result]:
    """The results, in order, of calling `function` on the arguments of each job."""
    if workers is None:
        return [function(*job) for job in jobs]
    return list(workers(delayed(_single_threaded)(function, *job) for job in jobs))


def _single_threaded[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    with single_threaded_blas():
        return function(*arguments)
