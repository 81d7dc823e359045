"""Trying proposals on every fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from decoupled_narx.base.limits import MAX_PARAMETERS
from decoupled_narx.data.lags import Lags
from decoupled_narx.fitting.training import step_work
from decoupled_narx.selection.candidate import Candidate, Proposal
from decoupled_narx.selection.preparation import Prepared
from decoupled_narx.selection.runner import Runner
from decoupled_narx.selection.task import Task

STEPS = 16  # of one candidate on one fold


@dataclass(kw_only=True)
class Evaluator(Runner):
    """Fits proposals, and keeps all the `candidates`."""

    data: Prepared
    candidates: list[Candidate] = field(default_factory=list)

    def rows(self, lags: Lags) -> int:
        """How many samples a candidate with these `lags` would be trained on."""
        return sum(max(len(record) - lags.longest, 0) for record in self.data.folds[0].training)

    def affords(self, proposal: Proposal) -> bool:
        """Whether the data and the budget are enough for `proposal`."""
        lags, size = proposal.structure.lags, proposal.structure.n_parameters
        rows, steps = self.rows(lags), len(self.data.folds) * STEPS * (1 if proposal.parent else 2)
        enough_data = size <= min(rows * lags.n_outputs / 3, MAX_PARAMETERS / 2)
        return enough_data and steps * step_work(lags, rows, size) < self.budget / 10

    def run(self, proposals: Sequence[Proposal]) -> list[Candidate]:
        """Fit and score `proposals`; raise `OutOfTime` if the time is up."""
        self.check_time()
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
        work = sum(outcome.work for candidate in new for outcome in candidate.outcomes)
        self.count([candidate.error for candidate in new], work)
        return new

    def _task(self, proposal: Proposal, fold: int) -> Task:
        f = proposal.parent.outcomes[fold].function if proposal.parent else None
        parent = (proposal.parent.structure, f) if proposal.parent and f else None
        how, seed = replace(self.how, max_iterations=STEPS), int(self.rng.integers(1 << 31))
        return Task(proposal.structure, parent, proposal.init, how, self.shooting, seed)
