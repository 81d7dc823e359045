"""One fit on one fold: finding a start, training from it, and scoring the result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.choices import Init
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import rms
from decoupled_narx.fitting.objective import TooFewSamplesError
from decoupled_narx.fitting.pruning import remove_branch
from decoupled_narx.fitting.shrinkage import correlation_length
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.solver import Status
from decoupled_narx.selection.folds import Fold
from decoupled_narx.simulation.recursion import DivergenceError
from decoupled_narx.starts.continuation import Continuation
from decoupled_narx.starts.linear import change_lags

_STATE_SAMPLES = 16  # samples beyond the longest lag from which a held-out run takes its state
_WHITE = 1.05  # samples that make one new error, up to which errors count as uncorrelated
_CHUNKS = 4  # per fold, for the standard error of a comparison

Parent = tuple[Structure, DecoupledFunction]


@dataclass(frozen=True, eq=False)
class Outcome:
    """A proposal on one fold. `errors` (chunks, n) are relative held-out RMS errors.

    `white` says whether the errors that training left are uncorrelated.
    """

    function: DecoupledFunction | None
    errors: Array
    status: Status
    work: float
    white: bool = False
    failure: str = ""


@dataclass(frozen=True)
class Task:
    """All that a worker needs. Branches that the `parent` lacks are found by `init`."""

    structure: Structure
    parent: Parent | None
    init: Init
    how: Training
    shooting: int | bool | None
    seed: int

    def evaluate(self, fold: Fold, scale: Array) -> Outcome:
        """Fit and score. A candidate fails if it diverges, or meets a singular step or a gap."""
        lags, is_free_run = self.structure.lags, self.structure.objective.loss == "simulation"
        try:
            with np.errstate(all="ignore"):
                trained = self.train(fold.training)
                state_samples = lags.longest + _STATE_SAMPLES if is_free_run else 0
                errors = fold.errors(trained.decoupled, lags, scale, state_samples)
                white = not is_free_run and correlation_length(trained.errors) < _WHITE
        except (DivergenceError, np.linalg.LinAlgError, TooFewSamplesError) as error:
            failed = np.full((_CHUNKS, len(scale)), np.inf)
            return Outcome(None, failed, Status.DIVERGED, 0.01, failure=str(error))
        chunks = np.array([rms(chunk) for chunk in np.array_split(errors, _CHUNKS)])
        return Outcome(trained.decoupled, chunks, trained.status, trained.work + 0.003, white)

    def train(self, records: Sequence[Record]) -> Trained:
        """Find a start on `records`, and train from it."""
        continuation = Continuation(records, self.how, self.seed)
        if self.parent:
            f = self._inherit(continuation, *self.parent)
        else:
            f = continuation.start(self.structure, self.init)
        # Shooting is dear, so a search tries it unasked only where nothing else runs at all.
        trained = self.structure.train(f, records, self.how, self.shooting or False)
        if trained.status is Status.DIVERGED and self.shooting is None:
            trained = self.structure.train(f, records, self.how)
        return continuation.add_history(trained)

    def _inherit(
        self, continuation: Continuation, before: Structure, f: DecoupledFunction
    ) -> DecoupledFunction:
        """The parent's map `f`, of the structure `before`, carried over to this structure."""
        target = self.structure
        if len(f.branches) > target.branches:
            continuation.train(f, before, steps=0)
            f, _ = remove_branch(continuation.stages[-1], before)[0]
        f = change_lags(f, before.lags, target.lags, continuation.records)
        if before.objective == target.objective:
            return continuation.grow(f, target)
        return continuation.fade(f, target, skip=1)
