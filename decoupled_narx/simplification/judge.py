"""Training a proposal briefly, and comparing its errors with those of the given model."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import rms
from decoupled_narx.fitting.stabilization import stabilize
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.pattern import SPARSE, Pattern
from decoupled_narx.optimize.solver import Status
from decoupled_narx.selection.splits import Split
from decoupled_narx.simplification.draft import Draft, Proposal
from decoupled_narx.simplification.task import Task
from decoupled_narx.simulation.evaluator import pack

EXACT = 1e-7  # errors below this part of the outputs' spread count as equal

_STEPS, _ROUNDS = 6, 6  # a proposal trains in rounds of a few steps
_SETTLED = 0.01  # a round that lowers the error by less has done enough
_HOPE = 3  # rounds like the last one, within which the error has to reach its limit
_SCORING_WORK = 0.01


@dataclass(eq=False)
class Judge:
    """Trains drafts for `task` on `records`, and keeps them all, with the `work` that they took.

    `reference` holds the given model's held-out RMS errors (splits, n), and `training_error` is its
    relative error on `records`.
    """

    task: Task
    limit: float
    records: Sequence[Record]
    reference: Array
    training_error: float
    drafts: list[Draft] = field(default_factory=list)
    work: float = 0.0
    _known: dict[Hashable, Draft | None] = field(default_factory=dict)

    @classmethod
    def of(cls, task: Task, limit: float) -> Judge:
        """The judge that compares with the model of `task`."""
        records = task.complete(task.splits[0].training)
        _, errors = _measure(task.model.function, task.model.lags, task.splits)
        reference = np.maximum(errors, EXACT * task.scale)
        return cls(task, limit, records, reference, max(task.trace(records).error, EXACT))

    @property
    def spent(self) -> float:
        """The part of the budget of work that is used up."""
        return self.work / self.task.budget

    @property
    def smallest(self) -> float:
        """The size of the smallest draft so far that is within the limit."""
        return min((own.size for own in self.drafts if own.ratio <= self.limit), default=math.inf)

    def begin(self, proposal: Proposal, pattern: Pattern) -> Draft | None:
        """The first draft, whose held-out errors become the reference where they are higher.

        The given model has usually seen the held-out samples, which flatters it beside drafts that
        have not. Training it again without them makes the comparison fair.
        """
        draft = self._train(proposal, pattern, math.inf)
        if draft is None or draft.trained.error > self.training_error * (1 + _SETTLED):
            return draft
        errors = _measure(draft.function, draft.lags, self.task.splits)[1]
        self.reference = np.where(
            np.isfinite(errors), np.fmax(self.reference, errors), self.reference
        )
        self.drafts.clear()
        return self._assess(draft.function, draft.trained)

    def train(self, proposal: Proposal, pattern: Pattern) -> Draft | None:
        """The draft of `proposal`, or None if it diverges or loses a guarantee."""
        f = pack(proposal.function)
        key = pattern, proposal.lags, b"".join(own.tobytes() for own in (f.inner, f.W, f.pieces))
        if key not in self._known:
            self._known[key] = self._train(proposal, pattern, self.limit)
        return self._known[key]

    def _train(self, proposal: Proposal, pattern: Pattern, limit: float) -> Draft | None:
        """Training is given up once it is unlikely to reach `limit` times the given error."""
        f, lags, initial_states = proposal
        structure = self.task.structure(f, lags, pattern)
        how = Training(_STEPS, tolerance=3e-4)
        with np.errstate(all="ignore"):
            trained = structure.train(f, self.records, how, False, initial_states)
            for _ in range(_ROUNDS - 1):
                if not self._goes_on(trained, limit):
                    break
                trained = structure.resume(trained, self.records, how)
            if trained.status is Status.DIVERGED:
                self.work += trained.work + _SCORING_WORK
                return None
            moves_poles = self.task.needs_bound and trained.error < limit * self.training_error
            finished, trained = stabilize(
                trained, structure, self.records, how.limit(_STEPS // 2), moves_poles=moves_poles
            )
            self.work += trained.work + _SCORING_WORK
            assert finished.kind == "decoupled"
            if (is_wrong := self.task.find_wrong_signs(finished, lags)).any():
                clipped = replace(finished, A=np.where(is_wrong, 0.0, finished.A))
                return self._train(Proposal(clipped, lags), SPARSE, limit)
            return self._assess(finished, trained)

    def _assess(self, f: DecoupledFunction, trained: Trained) -> Draft | None:
        """The draft of `f`, as it was `trained`, or None if it loses a guarantee."""
        lags = trained.problem.segments.lags
        if not self.task.keeps_guarantees(f, lags):
            return None
        held_out, errors = _measure(f, lags, self.task.splits)
        ratios = np.nan_to_num(errors / self.reference, nan=0.0, posinf=np.inf)
        ratio = max(ratios.max(), max(trained.error, EXACT) / self.training_error)
        self.drafts.append(Draft(f, trained, held_out, float(ratio)))
        return self.drafts[-1]

    def _goes_on(self, trained: Trained, limit: float) -> bool:
        if trained.status is not Status.ITERATION_LIMIT:
            return False
        if trained.error <= EXACT:
            return False
        gain = math.log(trained.history[-1 - _STEPS // 2] / trained.error) * 2
        excess = math.log(trained.error / self.training_error) - math.log(limit)
        return gain > _SETTLED and excess < _HOPE * gain


def _measure(f: StaticMap, lags: Lags, splits: Sequence[Split]) -> tuple[Array, Array]:
    """The held-out errors on the first of `splits`, and the RMS errors (splits, n) on each."""
    errors = [split.errors(f, lags) for split in splits]
    return errors[0], np.array([rms(own) for own in errors])
