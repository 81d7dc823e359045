"""Reaching a good start by continuation: brief trainings on problems that grow harder.

An observer's gain falls in stages from near one-step prediction to the free run, and branches are
added half at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.choices import Init
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.objective import ONE_STEP
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Trained, Training, step_work
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.initial_state import default_state_samples, start_segments
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.starts.greedy import TRIAL_WEIGHTS, add_best_branches, add_flat_branches
from decoupled_narx.starts.linear import change_lags, linear_start, measured_segments
from decoupled_narx.starts.tensor import tensor_start

_BRIEF = 8  # steps for each stage
_GAINS = 0.3, 0.1  # of the observer, in the stages that lead to the free run


@dataclass
class Continuation:
    """The `stages` trained so far on `records`, and the `work` done between them.

    `initial_states` are the hidden states from which the latest map runs, where they are known.
    """

    records: Sequence[Record]
    how: Training
    seed: int = 0
    initial_states: Array | None = None
    stages: list[Trained] = field(default_factory=list)
    work: float = 0.0

    def start(self, target: Structure, init: Init) -> DecoupledFunction:
        """A start for `target` from the data alone."""
        if target.branches and init == "random":
            return self.regrow(None, target)
        if target.branches and init != "greedy":
            decomposed = self._decompose(target, init)
            if self.is_biased(decomposed, target):
                return self.regrow(decomposed, target)
            return self.fade(decomposed, target)
        f = linear_start(self.records, target)
        if target.branches:
            first, *_ = *self._observers(target), target
            f = self.train(f, replace(first, branches=0))
        return self.fade(f, target)

    def train(
        self, f: DecoupledFunction, stage: Structure, steps: int = _BRIEF
    ) -> DecoupledFunction:
        """`f` after a few `steps` on the loss of `stage`."""
        trained = stage.train(f, self.records, self.how.limit(steps), False, self.initial_states)
        self.stages.append(trained)
        if stage.lags.states:
            self.initial_states = trained.initial_states
        return trained.decoupled

    def change_lags(self, f: DecoupledFunction, old: Structure, new: Lags) -> DecoupledFunction:
        """`f`, of the structure `old`, in the regressors of `new`."""
        if old.lags == new or not new.states:
            return change_lags(f, old.lags, new, self.records)
        segments = self._segments(f, old)
        hidden = np.full((sum(map(len, self.records)), new.states), np.nan)
        hidden[segments.source] = run(pack(f), segments).signals[:, : new.states]
        starts = old.objective.segments(self.records, new).origins + new.longest - 1
        self.initial_states = hidden[starts] if new.longest >= old.lags.longest else None
        return change_lags(f, old.lags, new, self.records, hidden)

    def fade(self, f: DecoupledFunction, target: Structure, skip: int = 0) -> DecoupledFunction:
        """`f` after the stages of falling observer gain, but for the first `skip` of them."""
        for stage in self._observers(target)[skip:]:
            f = self.train(self.grow(f, stage), stage)
        return self.grow(f, target)

    def grow(self, f: DecoupledFunction, target: Structure) -> DecoupledFunction:
        """`f` with the branches it lacks, half at a time, so that the rest are better placed."""
        while len(f.branches) < target.branches:
            count = min(len(f.branches) + math.ceil(target.branches / 2), target.branches)
            stage = replace(target, branches=count)
            segments = self._segments(f, target)
            if self.how.monitor and self.how.monitor():  # no time is left to choose directions
                return add_flat_branches(f, segments, target, self._rng)
            f = add_best_branches(f, segments, stage, self._rng)
            if count < target.branches:
                self.work += step_work(segments.lags, len(segments.rows), TRIAL_WEIGHTS)
                f = self.train(f, stage)
        return f

    def is_biased(self, f: DecoupledFunction, target: Structure) -> bool:
        """Whether `target` is a free run, and that of `f` has over twice its one-step error.

        Output noise has then bent its branches, and only their directions are of use.
        """
        if not self._observers(target):
            return False
        no_steps = self.how.limit(0)
        one_step = replace(target, objective=ONE_STEP).train(f, self.records, no_steps).error
        free_run = target.train(f, self.records, no_steps, shooting=False).error
        return free_run > 2 * one_step

    def regrow(self, guide: DecoupledFunction | None, target: Structure) -> DecoupledFunction:
        """A start whose branches form anew, in the directions of `guide` or in random ones."""
        linear = linear_start(self.records, target)
        segments = measured_segments(self.records, target.lags)
        return self.fade(add_flat_branches(linear, segments, target, self._rng, guide), target)

    @property
    def total_work(self) -> float:
        """The work of the stages, and that between them."""
        return self.work + sum(stage.work for stage in self.stages)

    def add_history(self, trained: Trained) -> Trained:
        """`trained`, with the steps and the work of the stages that led to it."""
        for stage in reversed(self.stages):
            trained = trained.after(stage)
        return replace(trained, work=trained.work + self.work)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def _segments(self, f: DecoupledFunction, structure: Structure) -> Segments:
        """The segments on which `f` runs in `structure`, from their initial states."""
        segments = structure.objective.segments(self.records, structure.lags)
        if not structure.lags.states:
            return segments
        if self.initial_states is None:
            samples = default_state_samples(structure.lags)
            self.initial_states = start_segments(f, segments, samples).initial_states
        return segments.starting_at(self.initial_states)

    def _decompose(self, target: Structure, method: Init) -> DecoupledFunction:
        rows, terms = sum(map(len, self.records)), min(len(target.lags) ** 3 // 5, 1000)
        self.work += 0.02 + 2 * step_work(target.lags, rows, terms)
        f = tensor_start(self.records, target, method, self.seed)
        return self.train(f, replace(target, objective=ONE_STEP))

    def _observers(self, target: Structure) -> list[Structure]:
        """The stages with an observer; none unless `target` is a free run with feedback."""
        objective = target.objective
        if objective.loss != "simulation" or target.lags.states or not target.lags.is_output.any():
            return []
        return [replace(target, objective=replace(objective, observer_gain=g)) for g in _GAINS]
