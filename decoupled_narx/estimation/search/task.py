"""One fit on one fold: finding a start, training from it, and scoring the result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.approach import Approach
from decoupled_narx.estimation.pruning import without_branch
from decoupled_narx.estimation.shrinkage import memory
from decoupled_narx.estimation.starts import Init, relagged
from decoupled_narx.estimation.structure import Structure
from decoupled_narx.estimation.training import Trained, Training
from decoupled_narx.estimation.validation import Fold, rms
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.solver import Status

_SETTLING = 16  # samples beyond the longest lag from which a held-out run takes its state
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

    def outcome(self, fold: Fold, scale: Array) -> Outcome:
        """Fit and score. Whatever goes wrong is reported, and never raised."""
        try:
            with np.errstate(all="ignore"):
                trained, lags = self.trained(fold.training), self.structure.lags
                free, f = self.structure.objective.loss == "simulation", trained.decoupled
                errors = fold.errors(f, lags, scale, free * (lags.longest + _SETTLING))
                chunks = np.array([rms(chunk) for chunk in np.array_split(errors, _CHUNKS)])
                white = not free and memory(trained.errors) < _WHITE
            return Outcome(f, chunks, trained.status, trained.work + 0.003, white)
        except Exception as error:
            failed, why = np.full((_CHUNKS, len(scale)), np.inf), f"{type(error).__name__}: {error}"
            return Outcome(None, failed, Status.DIVERGED, 0.01, failure=why)

    def trained(self, records: Sequence[Record]) -> Trained:
        """Find a start on `records`, and train from it."""
        way = Approach(records, self.how, self.seed)
        f = (
            self._inherited(way, *self.parent)
            if self.parent
            else way.start(self.structure, self.init)
        )
        # Shooting is dear, so a search tries it unasked only where nothing else runs at all.
        trained = self.structure.train(f, records, self.how, self.shooting or False)
        if trained.status is Status.DIVERGED and self.shooting is None:
            trained = self.structure.train(f, records, self.how)
        return way.counted_in(trained)

    def _inherited(
        self, way: Approach, before: Structure, f: DecoupledFunction
    ) -> DecoupledFunction:
        target = self.structure
        if len(f.branches) > target.branches:
            way.trained(f, before, steps=0)
            f = without_branch(way.stages[-1], before)[0][0]
        f = relagged(f, before.lags, target.lags, way.records)
        same_loss = before.objective == target.objective
        return way.grown(f, target) if same_loss else way.faded(f, target, skip=1)
