"""Training and scoring candidates on every split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.choices import Init
from decoupled_narx.base.limits import MAX_PARAMETERS
from decoupled_narx.data.memory import Stop
from decoupled_narx.data.statistics import rms
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import step_work
from decoupled_narx.optimize.solver import Status
from decoupled_narx.selection.criterion import Score, average_errors, find_margins, summarize_errors
from decoupled_narx.selection.plan import Plan
from decoupled_narx.selection.probe import distances_from_median
from decoupled_narx.selection.runner import Runner
from decoupled_narx.selection.trials import Job, Origin, Outcome

STEPS = 12  # of a candidate's first training


@dataclass(frozen=True, eq=False)
class Entry:
    """A structure to try: from the maps of a `parent`, from a `given` map, or else by `init`.

    `move` names the change from the parent.
    """

    structure: Structure
    parent: Contender | None = None
    given: Origin | None = None
    init: Init = "greedy"
    move: str = ""


@dataclass(frozen=True, eq=False)
class Contender:
    """An entry with its `outcomes` on every split, after so many `steps` in its own structure.

    `scale` and `novelty` are those of the plan.
    """

    entry: Entry
    outcomes: Sequence[Outcome]
    steps: int
    scale: Array
    novelty: float

    @property
    def structure(self) -> Structure:
        """What was fitted."""
        return self.entry.structure

    @property
    def error(self) -> float:
        """The held-out RMSE, relative to the outputs' spread."""
        return self.score.error

    @cached_property
    def score(self) -> Score:
        """What the criterion compares.

        The size is the geometric mean of the effective and the nominal number of parameters: the
        first counts what the data have to pay for, and the second what a reader has to.
        """
        errors = [outcome.errors for outcome in self.outcomes if outcome.errors is not None]
        if len(errors) < len(self.outcomes):
            return Score([np.full((1, len(self.scale)), np.inf)], 1)
        splits = [summarize_errors(own / self.scale, len(errors)) for own in errors]
        effective = np.mean([outcome.size for outcome in self.outcomes])
        size = math.sqrt(effective * max(self.structure.n_parameters, 1))
        disagreement = rms(distances_from_median(self.responses)) if self.responses else 0.0
        passed = [
            own.on_the_way / self.scale for own in self.outcomes if own.on_the_way is not None
        ]
        merits = len(list_merits(self.structure))
        return Score(
            splits, size, self.novelty * float(disagreement), merits, average_errors(passed)
        )

    @property
    def responses(self) -> list[Array]:
        """The scaled response of each split's map to the probe, if there is one."""
        return [own.response / self.scale for own in self.outcomes if own.response is not None]

    @property
    def has_converged(self) -> bool:
        """Whether more steps would change nothing."""
        return all(outcome.status is not Status.ITERATION_LIMIT for outcome in self.outcomes)

    @property
    def failure(self) -> str:
        """Why it failed on some split; empty if it did not."""
        return next((outcome.failure for outcome in self.outcomes if outcome.failure), "")


def list_merits(structure: Structure) -> list[str]:
    """What physics prefers in `structure`, for want of evidence against it."""
    lags = structure.lags
    has_only_stops = all(isinstance(element, Stop) for element in lags.elements)
    merits = {
        "rate-independent": bool(lags.elements) and lags.is_rate_independent,
        "dissipative": structure.is_passive,
        "exact on minor loops": structure.is_passive and has_only_stops,
        "symmetric": structure.is_symmetric,
        "integrating": bool(structure.integrators),
    }
    return [name for name, holds in merits.items() if holds]


def rank(contenders: Sequence[Contender]) -> list[Contender]:
    """`contenders` in the criterion's order, the best first."""
    margins = find_margins([contender.score for contender in contenders]) if contenders else []
    return [contenders[place] for place in np.argsort(np.negative(margins), kind="stable")]


@dataclass(kw_only=True)
class Contest(Runner):
    """Fits entries, and keeps all the `contenders`."""

    plan: Plan
    contenders: list[Contender] = field(default_factory=list)

    def affords(self, structure: Structure) -> bool:
        """Whether the samples and the budget are enough for `structure`."""
        lags, size, splits = structure.lags, structure.n_parameters, self.plan.splits
        rows = min(split.count_rows(lags) for split in splits)
        copies = 2 if structure.is_symmetric else 1
        work = len(splits) * STEPS * step_work(lags, copies * rows, size)
        has_samples = size <= min(rows * lags.n_outputs / 2, MAX_PARAMETERS / 2)
        return has_samples and work < self.budget / 6

    def enter(self, entries: Sequence[Entry], steps: int = STEPS) -> list[Contender]:
        """Train `entries` for so many `steps` and score them; raise `OutOfTime` if it is up."""
        self.check_time()
        splits = self.plan.splits
        jobs = [
            (self.job(entry, self._origin(entry, place), steps), split, self.plan.probe)
            for entry in entries
            for place, split in enumerate(splits)
        ]
        outcomes = iter(self.each(Job.evaluate, jobs))
        new = []
        for entry in entries:
            goes_on = entry.parent and entry.parent.structure == entry.structure
            total = steps + entry.parent.steps if entry.parent and goes_on else steps
            new.append(
                Contender(
                    entry,
                    [next(outcomes) for _ in splits],
                    total,
                    self.plan.scale,
                    self.plan.novelty,
                )
            )
        self.contenders += new
        work = sum(outcome.work for contender in new for outcome in contender.outcomes)
        self.count([contender.error for contender in new], work)
        return new

    def job(self, entry: Entry, origin: Origin | None, steps: int) -> Job:
        """The job of training `entry` from `origin` for so many `steps`."""
        how, seed = replace(self.how, max_iterations=steps), int(self.rng.integers(1 << 31))
        return Job(entry.structure, origin, entry.init, how, self.shooting, self.plan.starts, seed)

    def _origin(self, entry: Entry, split: int) -> Origin | None:
        return entry.parent.outcomes[split].result if entry.parent else entry.given
