"""One structure on one split: finding a start, training from it, and scoring the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.choices import Init
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.objective import TooFewSamplesError
from decoupled_narx.fitting.pruning import remove_branch
from decoupled_narx.fitting.stabilization import level_tails
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.optimize.solver import Status
from decoupled_narx.selection.splits import Split
from decoupled_narx.simulation.recursion import DivergenceError
from decoupled_narx.starts.continuation import Continuation
from decoupled_narx.starts.states import StateStarts
from decoupled_narx.starts.tensor import decouple_along

_STARTS = 6  # for hidden states, at an effort of 1
_SCORING_WORK = 0.003


@dataclass(frozen=True, eq=False)
class Origin:
    """A map of some `structure` to start from, with its `initial_states` on the same records."""

    structure: Structure
    function: StaticMap
    initial_states: Array | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    """Where a training ended, and its held-out `errors` (rows, n), which are None if it failed.

    `size` counts effective parameters, and `response` is what the map does on the search's probe.
    """

    result: Origin | None
    errors: Array | None
    size: float
    status: Status
    work: float
    failure: str = ""
    response: Array | None = None


@dataclass(frozen=True)
class Job:
    """All that a worker needs to train a `structure`: from an `origin`, or else by `init`."""

    structure: Structure
    origin: Origin | None
    init: Init
    how: Training
    shooting: int | bool | None
    effort: float
    seed: int

    def evaluate(self, split: Split, probe: Split | None) -> Outcome:
        """Fit and score. That fails if it diverges, meets a singular step or lacks samples."""
        try:
            with np.errstate(all="ignore"):
                trained = self.train(split.training)
                if trained.status is Status.DIVERGED:
                    return Outcome(None, None, 1, trained.status, trained.work, "diverged")
                f, lags = level_tails(trained.decoupled, trained.seen), self.structure.lags
                errors, response = split.errors(f, lags), probe.errors(f, lags) if probe else None
        except (DivergenceError, np.linalg.LinAlgError, TooFewSamplesError) as error:
            return Outcome(None, None, 1, Status.DIVERGED, _SCORING_WORK, str(error))
        result = Origin(self.structure, trained.decoupled, trained.initial_states)
        size = (
            self.structure.n_parameters
            if self.how.monitor and self.how.monitor()
            else trained.effective_parameters
        )
        work = trained.work + _SCORING_WORK
        return Outcome(result, errors, max(size, 1), trained.status, work, response=response)

    def train(self, records: Sequence[Record]) -> Trained:
        """Find a start on `records`, and train from it."""
        target, continuation = self.structure, Continuation(records, self.how, self.seed)
        if self.origin:
            continuation.initial_states = self.origin.initial_states
        if self.origin and self.origin.structure == target:
            f = self.origin.function
        elif self.origin:
            f = self._adapt(continuation, self.origin)
        elif target.lags.states:
            count, rng = max(round(_STARTS * self.effort), 2), np.random.default_rng(self.seed)
            starts = StateStarts(records, replace(self.how, max_iterations=100), count, rng)
            f = continuation.grow(starts.race(target, self.init), target)
            continuation.work += starts.work
        else:
            f = continuation.start(target, self.init)
        # Shooting is dear, so a search tries it unasked only where nothing else runs at all.
        trained = target.train(
            f, records, self.how, self.shooting or False, continuation.initial_states
        )
        if trained.status is Status.DIVERGED and self.shooting is None:
            trained = target.train(f, records, self.how)
        return continuation.add_history(trained)

    def _adapt(self, continuation: Continuation, origin: Origin) -> DecoupledFunction:
        """The map of `origin`, carried over to this job's structure."""
        target, before, f = self.structure, origin.structure, origin.function
        if f.kind == "coupled":
            f = decouple_along(f, before.lags, continuation.records, target, self.init, self.seed)
            continuation.initial_states = None
        while len(f.branches) > target.branches:
            continuation.train(f, before, steps=0)
            f, before = remove_branch(continuation.stages[-1], before)[0]
        f = continuation.change_lags(f, before, target.lags)
        if before.objective == target.objective:
            return continuation.grow(f, target)
        return continuation.fade(f, target, skip=1)
