"""One structure on one split: finding a start, training from it, and scoring the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.choices import Init
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import rms
from decoupled_narx.fitting.objective import TooFewSamplesError
from decoupled_narx.fitting.pruning import remove_branch
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.tails import level_tails
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.optimize.solver import Status
from decoupled_narx.selection.splits import Split
from decoupled_narx.simulation.recursion import DivergenceError
from decoupled_narx.starts.continuation import Continuation
from decoupled_narx.starts.states import StateStarts
from decoupled_narx.starts.tensor import decouple_along

_SCORING_WORK = 0.005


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
    `on_the_way` is the RMS error (n,) of the held-out runs on the training samples that they pass.
    """

    result: Origin | None
    errors: Array | None
    size: float
    status: Status
    work: float
    failure: str = ""
    response: Array | None = None
    on_the_way: Array | None = None
    levelled: DecoupledFunction | None = None


@dataclass(frozen=True)
class Job:
    """All that a worker needs to train a `structure`: from an `origin`, or else by `init`.

    Hidden states without an origin race so many `starts`.
    """

    structure: Structure
    origin: Origin | None
    init: Init
    how: Training
    shooting: int | bool | None
    starts: int
    seed: int

    def evaluate(self, split: Split, probe: Split | None) -> Outcome:
        """Fit and score. That fails if it diverges, meets a singular step or lacks samples."""
        try:
            with np.errstate(all="ignore"):
                trained = self.train(split.training)
                if trained.status is Status.DIVERGED:
                    return Outcome(None, None, 1, trained.status, trained.work, "diverged")
                f, lags = level_tails(trained.decoupled, trained.seen), self.structure.lags
                errors, response, on_the_way = _score(f, lags, split, probe)
        except (DivergenceError, np.linalg.LinAlgError, TooFewSamplesError) as error:
            return Outcome(None, None, 1, Status.DIVERGED, _SCORING_WORK, str(error))
        result = Origin(self.structure, trained.decoupled, trained.initial_states)
        size = (
            self.structure.n_parameters
            if self.how.monitor and self.how.monitor()
            else trained.effective_parameters
        )
        work = trained.work + _SCORING_WORK
        return Outcome(
            result,
            errors,
            max(size, 1),
            trained.status,
            work,
            response=response,
            on_the_way=rms(on_the_way),
            levelled=f,
        )

    def train(self, records: Sequence[Record]) -> Trained:
        """Find a start on `records`, and train from it."""
        target, records = self.structure, self.structure.complete(records)
        continuation = Continuation(records, self.how, self.seed)
        origin = self.origin
        if origin and origin.structure.lags.states == target.lags.states:
            continuation.initial_states = origin.initial_states
            f = origin.function if origin.structure == target else self._adapt(continuation, origin)
        elif target.lags.states:
            how, rng = replace(self.how, max_iterations=100), np.random.default_rng(self.seed)
            starts = StateStarts(records, how, self.starts, rng)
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


def _score(
    f: StaticMap, lags: Lags, split: Split, probe: Split | None
) -> tuple[Array, Array | None, Array]:
    """The held-out errors, the response to the `probe`, and the errors on the way, in one run."""
    if probe is None:
        errors, on_the_way = split.run(f, lags)
        return errors, None, on_the_way
    (run,), (first,) = probe.runs, probe.scored_from
    both = replace(split, runs=[*split.runs, run], scored_from=[*split.scored_from, first])
    scored, on_the_way = both.run(f, lags)
    errors, response = np.split(scored, [first - len(run)])
    return errors, response, on_the_way
