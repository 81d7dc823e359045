"""Trying proposals on every fold, within a budget of work and, if asked, of time."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from joblib import Parallel
from tqdm import tqdm

from decoupled_narx.base.limits import MAX_PARAMETERS
from decoupled_narx.data.lags import Lags
from decoupled_narx.fitting.training import Training, step_work
from decoupled_narx.optimize.solver import Status
from decoupled_narx.selection.candidate import Candidate, Proposal
from decoupled_narx.selection.preparation import Prepared
from decoupled_narx.selection.task import Task
from decoupled_narx.selection.workers import Clock, Result, run_jobs

STEPS = 16  # of one candidate on one fold


class Stopped(Exception):
    """The search has to end with the candidates that it has."""


@dataclass
class Evaluator:
    """Fits proposals, and keeps all the candidates. `stopped` says why a search ended early."""

    data: Prepared
    how: Training
    shooting: int | bool | None
    clock: Clock
    workers: Parallel
    bar: tqdm
    rng: np.random.Generator
    candidates: list[Candidate] = field(default_factory=list)
    work: float = 0.0
    stopped: Status | None = None
    began: float = field(default_factory=time.time)

    @property
    def spent(self) -> float:
        """The fraction of the work, or of the time if that is more, that is used."""
        allowed = max(self.clock.deadline - self.began, 1e-9)
        return max(self.work / self.data.budget, (time.time() - self.began) / allowed)

    def rows(self, lags: Lags) -> int:
        """How many samples a candidate with these `lags` would be trained on."""
        return sum(max(len(record) - lags.longest, 0) for record in self.data.folds[0].training)

    def affords(self, proposal: Proposal) -> bool:
        """Whether the data and the budget are enough for `proposal`."""
        lags, size = proposal.structure.lags, proposal.structure.n_parameters
        rows, steps = self.rows(lags), len(self.data.folds) * STEPS * (1 if proposal.parent else 2)
        enough_data = size <= min(rows * lags.n_outputs / 3, MAX_PARAMETERS / 2)
        return enough_data and steps * step_work(lags, rows, size) < self.data.budget / 10

    def run(self, proposals: Sequence[Proposal]) -> list[Candidate]:
        """Fit and score `proposals`; raise `Stopped` if the time is up."""
        if self.clock() and any(math.isfinite(c.error) for c in self.candidates):
            raise Stopped
        folds = self.data.folds
        jobs = [
            (self._task(proposal, index), fold, self.data.scale)
            for proposal in proposals
            for index, fold in enumerate(folds)
        ]
        outcomes = iter(self.each(Task.evaluate, jobs))
        samples = sum(len(record) - fold.lead for fold in folds for record in fold.held_out)
        effective = max(samples * self.data.novelty, 1)
        new = [Candidate(p, [next(outcomes) for _ in folds], effective) for p in proposals]
        self.candidates += new
        self.work += sum(outcome.work for candidate in new for outcome in candidate.outcomes)
        best = min((candidate.error for candidate in self.candidates), default=1)
        self.bar.set_postfix_str(f"best held-out error {100 * best:.3g}%", False)
        self.bar.update(max(80 * min(self.spent, 1) - self.bar.n, 0))
        return new

    def each(
        self, function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]]
    ) -> list[Result]:
        """Run `jobs` on the workers.

        The first ones run here, so that loops are compiled only once, and so do any after Ctrl-C.
        """
        here = not self.candidates or self.clock.interrupted
        return run_jobs(None if here else self.workers, function, jobs)

    def _task(self, proposal: Proposal, fold: int) -> Task:
        f = proposal.parent.outcomes[fold].function if proposal.parent else None
        parent = (proposal.parent.structure, f) if proposal.parent and f else None
        how, seed = replace(self.how, max_iterations=STEPS), int(self.rng.integers(1 << 31))
        return Task(proposal.structure, parent, proposal.init, how, self.shooting, seed)


def progress_bar(wanted: bool | None) -> tqdm:
    """A bar on standard error; by default only in terminals and notebooks."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    layout = "identify {percentage:3.0f}% |{bar}| {elapsed}{postfix}"
    shown = watched if wanted is None else wanted
    return tqdm(total=100, disable=not shown, leave=False, bar_format=layout, miniters=0)
