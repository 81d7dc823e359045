"""One fit on one fold: finding a start, training from it, and scoring the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.growth import COLUMNS, branched, grown
from decoupled_narx.estimation.pruning import without_branch
from decoupled_narx.estimation.shrinkage import memory
from decoupled_narx.estimation.starts import (
    Init,
    linear_start,
    measured_tape,
    relagged,
    tensor_start,
)
from decoupled_narx.estimation.structure import Structure
from decoupled_narx.estimation.training import Trained, Training, step_work
from decoupled_narx.estimation.validation import Fold, relative_steps, rms
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.problem import ONE_STEP
from decoupled_narx.optimize.solver import Status

_BRIEF = 8  # steps for each stage on the way to a start
_FADINGS = 0.7, 0.9  # of the stages by which a new model approaches the free run
_SLOW_FADINGS = 0.98, 0.996  # further ones, for outputs that take longer than these remember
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
        brief = replace(self.how, max_iterations=min(_BRIEF, self.how.max_iterations))
        path = _Path(records, brief, np.random.default_rng(self.seed))
        f = self._inherited(path, *self.parent) if self.parent else self._new(path)
        # Shooting is dear, so a search tries it unasked only where nothing else runs at all.
        trained = self.structure.train(f, records, self.how, self.shooting or False)
        if trained.status is Status.DIVERGED and self.shooting is None:
            trained = self.structure.train(f, records, self.how)
        for stage in reversed(path.stages):
            trained = trained.after(stage)
        return replace(trained, work=trained.work + path.work)

    def _new(self, path: "_Path") -> DecoupledFunction:
        target, records = self.structure, path.records
        stages = _fading(target, _fadings(records))
        f = linear_start(records, target)
        if target.branches and self.init == "greedy":
            first = (stages or [target])[0]
            f = path.grow(path.train(f, replace(first, branches=0)), first)
        elif target.branches:
            guide = None if self.init == "random" else path.decomposed(target, self.init, self.seed)
            # Where output noise has bent the coupled model, only its directions are of use.
            if guide and not (stages and path.runs_badly(guide, target)):
                f = guide
            else:
                f = branched(f, measured_tape(records, target.lags), target, path.rng, guide)
        for stage in stages:
            f = path.train(f, stage)
        return f

    def _inherited(
        self, path: "_Path", before: Structure, f: DecoupledFunction
    ) -> DecoupledFunction:
        target = self.structure
        if len(f.branches) > target.branches:
            idle = replace(self.how, max_iterations=0)
            path.stages.append(before.train(f, path.records, idle, shooting=False))
            f = without_branch(path.stages[-1], before)[0][0]
        same_loss = before.objective == target.objective
        stages = [] if same_loss else _fading(target, _fadings(path.records)[1:])
        f = path.grow(relagged(f, before.lags, target.lags, path.records), (stages or [target])[0])
        for stage in stages:
            f = path.train(f, stage)
        return f


@dataclass
class _Path:
    """The brief trainings that lead to a start, and the `work` that is done between them."""

    records: Sequence[Record]
    how: Training
    rng: np.random.Generator
    stages: list[Trained] = field(default_factory=list)
    work: float = 0.0

    def train(self, f: DecoupledFunction, stage: Structure) -> DecoupledFunction:
        self.stages.append(stage.train(f, self.records, self.how, shooting=False))
        return self.stages[-1].decoupled

    def decomposed(self, target: Structure, method: Init, seed: int) -> DecoupledFunction:
        """The tensor start, briefly trained on the one-step error."""
        rows, terms = sum(map(len, self.records)), min(len(target.lags) ** 3 // 5, 1000)
        self.work += 0.02 + 2 * step_work(target.lags, rows, terms)
        f = tensor_start(self.records, target, method, seed)
        return self.train(f, replace(target, objective=ONE_STEP))

    def runs_badly(self, f: DecoupledFunction, target: Structure) -> bool:
        """Whether the free run of `f`, the map last trained, is much worse than that training."""
        idle = target.train(f, self.records, replace(self.how, max_iterations=0), shooting=False)
        return idle.error > 2 * self.stages[-1].error

    def grow(self, f: DecoupledFunction, target: Structure) -> DecoupledFunction:
        """Half the branches at a time: the rest are better placed once those have formed."""
        while len(f.branches) < target.branches:
            count = min(len(f.branches) + -(-target.branches // 2), target.branches)
            step = replace(target, branches=count)
            tape = target.objective.tape(self.records, target.lags)
            f = grown(f, tape, step, self.rng)
            if count < target.branches:
                self.work += step_work(tape.lags, len(tape.rows), COLUMNS)
                f = self.train(f, step)
        return f


def _fadings(records: Sequence[Record]) -> list[float]:
    pace = relative_steps(records).min()
    return [*_FADINGS, *(fading for fading in _SLOW_FADINGS if pace < 1 - fading)]


def _fading(target: Structure, fadings: Sequence[float]) -> list[Structure]:
    """The stages of `target` with these fadings; none unless it is a free run with feedback."""
    objective = target.objective
    if objective.loss != "simulation" or not target.lags.is_output.any():
        return []
    below = (fading for fading in fadings if fading < objective.fading)
    return [replace(target, objective=replace(objective, fading=fading)) for fading in below]
