"""Running a search's fits within a budget of work and, if asked, of time."""

import math
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib import Parallel
from tqdm import tqdm

from decoupled_narx.fitting.training import Training
from decoupled_narx.optimize.solver import Status
from decoupled_narx.selection.workers import Clock, run_jobs


class OutOfTime(Exception):
    """The search has to end with the candidates that it has."""


@dataclass
class Runner:
    """What a search runs its fits with, and how much of its `budget` of work they have used.

    `errors` are the held-out errors of the candidates so far, and `stopped` says why the search
    ended early.
    """

    budget: float
    how: Training
    shooting: int | bool | None
    clock: Clock
    workers: Parallel
    bar: tqdm
    rng: np.random.Generator
    errors: list[float] = field(default_factory=list)
    work: float = 0.0
    stopped: Status | None = None
    began: float = field(default_factory=time.time)

    @property
    def spent(self) -> float:
        """The fraction of the work, or of the time if that is more, that is used."""
        allowed = max(self.clock.deadline - self.began, 1e-9)
        return max(self.work / self.budget, (time.time() - self.began) / allowed)

    @property
    def has_model(self) -> bool:
        """Whether some candidate could be fitted and scored."""
        return any(map(math.isfinite, self.errors))

    def search_and_refit[Result](
        self, search: Callable[[], None], refit: Callable[[], Result], deadline: float
    ) -> Result:
        """Search, then refit until the `deadline`. After Ctrl-C, take the best as it stands."""
        try:
            with suppress(OutOfTime):
                search()
            self.stopped, self.clock.deadline = self.clock(), deadline
            return refit()
        except KeyboardInterrupt:
            if not self.has_model:
                raise
            self.clock.interrupted, self.stopped = True, Status.INTERRUPTED
            return refit()

    def check_time(self) -> None:
        """Raise `OutOfTime` if the time is up and there is a model to end with."""
        if self.clock() and self.has_model:
            raise OutOfTime

    def count(self, errors: Iterable[float], work: float) -> None:
        """Add the `errors` and the `work` of new candidates, and show the progress."""
        self.errors += errors
        self.work += work
        least = min(self.errors, default=1)
        self.bar.set_postfix_str(f"best held-out error {100 * least:.3g}%", False)
        self.bar.update(max(80 * min(self.spent, 1) - self.bar.n, 0))

    def each[Result](
        self, function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]]
    ) -> list[Result]:
        """Run `jobs` on the workers.

        The first ones run here, so that loops are compiled only once, and so do any after Ctrl-C.
        """
        here = not self.errors or self.clock.interrupted
        return run_jobs(None if here else self.workers, function, jobs)


def progress_bar(wanted: bool | None) -> tqdm:
    """A bar on standard error; by default only in terminals and notebooks."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    layout = "identify {percentage:3.0f}% |{bar}| {elapsed}{postfix}"
    shown = watched if wanted is None else wanted
    return tqdm(total=100, disable=not shown, leave=False, bar_format=layout, miniters=0)
