"""Running proposals in parallel, within a budget of work and, if asked, of time."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.limits import MAX_PARAMETERS
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.estimation.search.candidate import Candidate, Proposal, Task
from decoupled_narx.estimation.training import Training, step_work
from decoupled_narx.estimation.validation import Fold
from decoupled_narx.optimize.solver import Status

Result = TypeVar("Result")


@dataclass
class Clock:
    """Tells training when to stop. Workers in other processes get a copy with the deadline."""

    deadline: float = math.inf
    interrupted: bool = False

    def __call__(self) -> Status | None:
        if self.interrupted:
            return Status.INTERRUPTED
        return Status.TIME_LIMIT if time.time() > self.deadline else None


class Stopped(Exception):
    """The search has to end with the candidates that it has."""


@dataclass
class Bench:
    """Fits proposals on every fold, and keeps all the candidates."""

    folds: Sequence[Fold]
    scale: Array
    how: Training
    shooting: int | bool | None
    budget: float
    clock: Clock
    parallel: Parallel
    bar: tqdm
    rng: np.random.Generator
    candidates: list[Candidate] = field(default_factory=list)
    work: float = 0.0
    began: float = field(default_factory=time.time)

    @property
    def spent(self) -> float:
        """The fraction of the work, or of the time if that is more, that is used."""
        allowed = max(self.clock.deadline - self.began, 1e-9)
        return max(self.work / self.budget, (time.time() - self.began) / allowed)

    def affords(self, proposal: Proposal) -> bool:
        """Whether the data and the budget are enough for `proposal`."""
        structure, training = proposal.structure, self.folds[0].training
        lags, size = structure.lags, structure.n_parameters
        rows = sum(max(len(record) - lags.longest, 0) for record in training)
        work = len(self.folds) * proposal.iterations * step_work(lags, rows, size)
        return (
            size <= min(rows * lags.n_outputs / 3, MAX_PARAMETERS / 2) and work < self.budget / 12
        )

    def run(self, proposals: Sequence[Proposal]) -> list[Candidate]:
        """Fit and score `proposals`; raise `Stopped` if the time is up."""
        if self.clock() and any(math.isfinite(c.error) for c in self.candidates):
            raise Stopped
        jobs = [
            (self._task(proposal, index).outcome, fold, self.scale)
            for proposal in proposals
            for index, fold in enumerate(self.folds)
        ]
        outcomes = iter(in_parallel(self.parallel, jobs))
        samples = sum(len(record) - fold.lead for fold in self.folds for record in fold.held_out)
        for proposal in proposals:
            candidate = Candidate(proposal, [next(outcomes) for _ in self.folds], max(samples, 1))
            self.candidates.append(candidate)
            self.work += sum(outcome.work for outcome in candidate.outcomes)
            best = min(c.error for c in self.candidates)
            self.bar.set_postfix_str(f"best held-out free-run error {100 * best:.3g}%", False)
            self.bar.update(max(80 * min(self.spent, 1) - self.bar.n, 0))
        next(outcomes, None)  # lets joblib see that the batch is over
        return self.candidates[len(self.candidates) - len(proposals) :]

    def _task(self, proposal: Proposal, fold: int) -> Task:
        f = proposal.parent.outcomes[fold].function if proposal.parent else None
        parent = (proposal.parent.structure, f) if proposal.parent and f else None
        how = replace(self.how, max_iterations=min(proposal.iterations, self.how.max_iterations))
        seed = int(self.rng.integers(1 << 31))
        return Task(proposal.structure, parent, proposal.init, how, self.shooting, seed)


def in_parallel(parallel: Parallel, jobs: Iterable[tuple[Any, ...]]) -> Iterable[Any]:
    """The results, in order, of calling each job's first entry on the rest."""
    return parallel(delayed(_single_threaded)(*job) for job in jobs)


def progress_bar(wanted: bool | None) -> tqdm:
    """A bar on standard error; by default only in terminals and notebooks."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    layout = "identify {percentage:3.0f}% |{bar}| {elapsed}{postfix}"
    shown = watched if wanted is None else wanted
    return tqdm(total=100, disable=not shown, leave=False, bar_format=layout, miniters=0)


def _single_threaded(function: Callable[..., Result], *arguments: Any) -> Result:
    with single_threaded_blas():
        return function(*arguments)
