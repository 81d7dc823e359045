"""The brief trainings by which a fit reaches a good start."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decoupled_narx.data.record import Record
from decoupled_narx.estimation.growth import COLUMNS, branched, grown
from decoupled_narx.estimation.starts import Init, linear_start, measured_tape, tensor_start
from decoupled_narx.estimation.structure import Structure
from decoupled_narx.estimation.training import Trained, Training, step_work
from decoupled_narx.estimation.validation import relative_steps
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.problem import ONE_STEP

_BRIEF = 8  # steps for each stage
_FADINGS = 0.7, 0.9  # of the stages by which a model approaches the free run
_SLOW_FADINGS = 0.98, 0.996  # further ones, for outputs that take longer than these remember


@dataclass
class Approach:
    """The `stages` trained so far on `records`, and the `work` done between them."""

    records: Sequence[Record]
    how: Training
    seed: int = 0
    stages: list[Trained] = field(default_factory=list)
    work: float = 0.0

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def _pace(self) -> float:
        return float(relative_steps(self.records).min())

    def start(self, target: Structure, init: Init) -> DecoupledFunction:
        """A start for `target` from the data alone."""
        if target.branches and init != "greedy":
            guide = None if init == "random" else self._decomposed(target, init)
            if guide and not self.is_biased(guide, target):
                return self.faded(guide, target)
            return self.regrown(guide, target)
        f = linear_start(self.records, target)
        if target.branches:
            first = (self._fadings(target) or [target])[0]
            f = self.trained(f, replace(first, branches=0))
        return self.faded(f, target)

    def trained(
        self, f: DecoupledFunction, stage: Structure, steps: int = _BRIEF
    ) -> DecoupledFunction:
        """`f` after a few `steps` on the loss of `stage`."""
        how = replace(self.how, max_iterations=min(steps, self.how.max_iterations))
        self.stages.append(stage.train(f, self.records, how, shooting=False))
        return self.stages[-1].decoupled

    def faded(self, f: DecoupledFunction, target: Structure, skip: int = 0) -> DecoupledFunction:
        """`f` after the stages that lead to the loss of `target`, but for the first `skip`."""
        for stage in self._fadings(target)[skip:]:
            f = self.trained(self.grown(f, stage), stage)
        return self.grown(f, target)

    def grown(self, f: DecoupledFunction, target: Structure) -> DecoupledFunction:
        """`f` with the branches it lacks, half at a time, so that the rest are better placed."""
        while len(f.branches) < target.branches:
            count = min(len(f.branches) + -(-target.branches // 2), target.branches)
            step = replace(target, branches=count)
            tape = target.objective.tape(self.records, target.lags)
            f = grown(f, tape, step, self._rng)
            if count < target.branches:
                self.work += step_work(tape.lags, len(tape.rows), COLUMNS)
                f = self.trained(f, step)
        return f

    def is_biased(self, f: DecoupledFunction, target: Structure) -> bool:
        """Whether `target` is a free run, and that of `f` is much worse than its one-step error.

        Output noise has then bent its branches, and only their directions are of use.
        """
        if not self._fadings(target):
            return False
        idle = replace(self.how, max_iterations=0)
        one_step = replace(target, objective=ONE_STEP).train(f, self.records, idle).error
        free_run = target.train(f, self.records, idle, shooting=False).error
        return free_run > 2 * one_step

    def regrown(self, guide: DecoupledFunction | None, target: Structure) -> DecoupledFunction:
        """A start whose branches form anew, in the directions of `guide` or in random ones."""
        linear, tape = linear_start(self.records, target), measured_tape(self.records, target.lags)
        return self.faded(branched(linear, tape, target, self._rng, guide), target)

    def counted_in(self, trained: Trained) -> Trained:
        """`trained`, with the steps and the work of the approach that led to it."""
        for stage in reversed(self.stages):
            trained = trained.after(stage)
        return replace(trained, work=trained.work + self.work)

    def _decomposed(self, target: Structure, method: Init) -> DecoupledFunction:
        rows, terms = sum(map(len, self.records)), min(len(target.lags) ** 3 // 5, 1000)
        self.work += 0.02 + 2 * step_work(target.lags, rows, terms)
        f = tensor_start(self.records, target, method, self.seed)
        return self.trained(f, replace(target, objective=ONE_STEP))

    def _fadings(self, target: Structure) -> list[Structure]:
        """The fading stages of `target`; none unless it is a free run with feedback."""
        objective = target.objective
        if objective.loss != "simulation" or not target.lags.is_output.any():
            return []
        fadings = *_FADINGS, *(fading for fading in _SLOW_FADINGS if self._pace < 1 - fading)
        return [replace(target, objective=replace(objective, fading=fading)) for fading in fadings]
