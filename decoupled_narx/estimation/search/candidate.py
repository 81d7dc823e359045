"""A structure to try, how it is fitted on one fold, and how it ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.growth import COLUMNS, grown
from decoupled_narx.estimation.pruning import without_branch
from decoupled_narx.estimation.starts import (
    Init,
    linear_start,
    measured_tape,
    relagged,
    tensor_start,
)
from decoupled_narx.estimation.structure import Structure
from decoupled_narx.estimation.training import Trained, Training, step_work
from decoupled_narx.estimation.validation import Fold, relative_error
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.problem import ONE_STEP
from decoupled_narx.optimize.solver import Status

_BRIEF = 8  # steps for the stages on the way to a start
_SETTLING = 16  # samples beyond the longest lag from which a held-out run takes its state
_ROUNDING = 1e-9  # errors below this are all as good
_CHUNKS = 4  # per fold, for the standard error of a comparison

Parent = tuple[Structure, DecoupledFunction]


@dataclass(frozen=True, eq=False)
class Proposal:
    """A structure to train for `iterations` steps, from `parent` or else from the data alone.

    Branches that the parent lacks are found by `init`. `move` names the kind of change.
    """

    structure: Structure
    iterations: int
    parent: "Candidate | None" = None
    init: Init = "greedy"
    move: str = "start"


@dataclass(frozen=True, eq=False)
class Outcome:
    """A proposal on one fold. `errors` (chunks, n) are relative held-out RMS errors."""

    function: DecoupledFunction | None
    errors: Array
    status: Status
    work: float
    failure: str = ""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A proposal with its outcome on every fold. `samples` is how many were held out in all."""

    proposal: Proposal
    outcomes: Sequence[Outcome]
    samples: int

    @property
    def structure(self) -> Structure:
        """What was fitted."""
        return self.proposal.structure

    @cached_property
    def errors(self) -> Array:
        """The held-out errors (chunks, n) of all the folds."""
        return np.vstack([outcome.errors for outcome in self.outcomes])

    @cached_property
    def error(self) -> float:
        """The relative free-run RMSE on held-out data."""
        return relative_error(self.errors)

    @cached_property
    def merit(self) -> float:
        """The log of the error plus a charge for size; lower is better.

        The fewer the held-out samples, the more a larger or a non-polynomial model must win by.
        """
        structure, doubt = self.structure, 0.005 + 1 / math.sqrt(self.samples)
        opaque = structure.branches > 0 and structure.basis.family != "polynomial"
        size = math.log(structure.n_parameters) + 0.3 * opaque - 0.3 * bool(structure.integrators)
        return math.log(self.error + _ROUNDING) + doubt * size

    def clearly_beats(self, other: "Candidate") -> bool:
        """Whether this one is better by more than the standard error over the held-out chunks."""
        if not math.isfinite(other.error) or self.merit >= other.merit:
            return self.merit < other.merit
        gains = np.log((other.errors + _ROUNDING) / (self.errors + _ROUNDING)).mean(axis=1)
        gains = gains[~np.isnan(gains)]
        return bool(len(gains) and gains.mean() > gains.std() / math.sqrt(len(gains)))


@dataclass(frozen=True)
class Task:
    """One fit on one fold: all that a worker needs."""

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
                trained = self.trained(fold.training)
                f, lags = trained.function, self.structure.lags
                assert isinstance(f, DecoupledFunction)
                free = self.structure.objective.loss == "simulation"
                errors = fold.errors(f, lags, scale, free * (lags.longest + _SETTLING))
                chunks = np.array_split(errors, _CHUNKS)
                known = [np.count_nonzero(~np.isnan(chunk), axis=0) for chunk in chunks]
                rms = np.sqrt(np.divide([np.nansum(chunk**2, axis=0) for chunk in chunks], known))
            return Outcome(f, rms, trained.status, trained.work + 0.004)
        except Exception as error:
            failed = np.full((_CHUNKS, len(scale)), np.inf)
            return Outcome(None, failed, Status.DIVERGED, 0.01, f"{type(error).__name__}: {error}")

    def trained(self, records: Sequence[Record]) -> Trained:
        """Find a start on `records`, and train from it."""
        f, stages = self._start(records)
        warm = self.parent is not None and self.parent[0].objective == self.structure.objective
        shooting = False if warm and self.shooting is None else self.shooting
        trained = self.structure.train(f, records, self.how, shooting)
        if trained.status is Status.DIVERGED and shooting is not self.shooting:
            trained = self.structure.train(f, records, self.how, self.shooting)
        for stage in stages:
            trained = trained.after(stage)
        return trained

    def _start(self, records: Sequence[Record]) -> tuple[DecoupledFunction, list[Trained]]:
        """The map to train from, and the brief trainings that led to it, latest first."""
        target, stages = self.structure, list[Trained]()
        how = replace(self.how, max_iterations=min(_BRIEF, self.how.max_iterations))
        rng = np.random.default_rng(self.seed)

        def briefly(
            structure: Structure, f: DecoupledFunction, extra: float = 0
        ) -> DecoupledFunction:
            trained = structure.train(f, records, how)
            stages.insert(0, replace(trained, work=trained.work + extra))
            assert isinstance(trained.function, DecoupledFunction)
            return trained.function

        if self.parent is not None:
            before, f = self.parent
            if len(f.branches) > target.branches:
                there = before.train(f, records, replace(how, max_iterations=0), shooting=False)
                return without_branch(there, before)[0][0], [there]
            f = relagged(f, before.lags, target.lags, records)
        elif target.branches and self.init != "greedy":
            tape = measured_tape(records, target.lags)
            if self.init == "random":
                f = grown(linear_start(records, target), tape, target, rng, greedy=False)
            else:
                f = tensor_start(records, target, self.init, self.seed)
            extra = 0.02 + 2 * step_work(
                tape.lags, len(tape.rows), min(len(target.lags) ** 3 // 5, 1000)
            )
            return briefly(replace(target, objective=ONE_STEP), f, extra), stages
        else:
            f = linear_start(records, target)
            f = briefly(replace(target, branches=0), f) if target.branches else f
        while len(f.branches) < target.branches:
            # Half the branches at a time: the rest are better placed once those have formed.
            missing = target.branches - len(f.branches)
            step = replace(
                target, branches=len(f.branches) + min(missing, max(target.branches // 2, 1))
            )
            tape = target.objective.tape(records, target.lags)
            f = grown(f, tape, step, rng)
            f = (
                briefly(step, f, step_work(tape.lags, len(tape.rows), COLUMNS))
                if step != target
                else f
            )
        return f, stages
