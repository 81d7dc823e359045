"""Starts for a model with hidden states: many brief trainings, of which the best goes on.

All begin with a subspace estimate, at horizons from short to long. The branches then form in one of
three ways, and no way wins on every plant:

- in the free run, after the linear model has been trained on it;
- with the estimated states taken for measured ones, by the continuation of a model with lags;
- in the innovations form, whose trained gain keeps the states near the data.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.choices import Init
from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.objective import FREE_RUN, ONE_STEP
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.halving import successive_halving
from decoupled_narx.starts.continuation import Continuation
from decoupled_narx.starts.linear import change_lags
from decoupled_narx.starts.subspace import estimate_states, subspace_start

_SAMPLES = 4000  # on which starts race
_BRIEF, _LINEAR = 6, 3  # steps for each start, with branches and without
_FIRST_BRANCHES = 4  # more are added to the winner


@dataclass
class StateStarts:
    """Races `count` starts on `records`. `work` is what that has taken so far."""

    records: Sequence[Record]
    how: Training
    count: int
    rng: np.random.Generator
    work: float = field(default=0.0, init=False)

    @cached_property
    def excerpts(self) -> list[Record]:
        """What the starts race on."""
        return take_excerpts(self.records, _SAMPLES)

    def race(self, target: Structure, init: Init) -> DecoupledFunction:
        """The best start for `target`, which may lack some of its branches."""
        small = replace(target, branches=min(target.branches, _FIRST_BRANCHES))
        ways: list[Callable[[Structure, int, Init], DecoupledFunction]]
        if target.branches == 0:
            ways = [self._from_subspace]
        elif init == "greedy":
            ways = [self._in_free_run, self._with_measured_states, self._with_gain]
        else:
            ways, small = [self._with_measured_states], target
        horizons = self._horizons(target.lags)
        # Horizon and way both change from each start to the next, until all pairs have been tried.
        recipes = itertools.cycle(
            (horizons[(place + shift) % len(horizons)], way)
            for shift in range(len(horizons))
            for place, way in enumerate(ways)
        )
        started = []
        for horizon, way in itertools.islice(
            recipes, self.count if target.branches else len(horizons)
        ):
            f = way(small, horizon, init)
            how = self.how.limit(_BRIEF if target.branches else _LINEAR)
            started.append(self._count(small.train(f, self.excerpts, how, shooting=False)))
            if self.how.monitor and self.how.monitor():
                break

        def advance(leaders: list[Trained], steps: int) -> list[Trained]:
            how = self.how.limit(steps)
            return [self._count(small.resume(leader, self.excerpts, how)) for leader in leaders]

        rounds = 2 if target.branches else 0
        leaders = successive_halving(started, advance, _error, _BRIEF, rounds=rounds)
        if sum(map(len, self.excerpts)) < sum(map(len, self.records)) and target.branches:
            # A start that fits the excerpts may still run away on the rest of the data.
            rivals = [own.decoupled for own in leaders + started]
            checked = (small.train(f, self.records, self.how.limit(0), False) for f in rivals)
            leaders = sorted(map(self._count, checked), key=_error)
        return leaders[0].decoupled

    def _horizons(self, lags: Lags) -> list[int]:
        """From the fewest samples that can tell the states apart, to what the records allow."""
        least = math.ceil(lags.states / lags.n_outputs)
        most = max(max(map(len, self.excerpts)) // 6, least)
        return sorted({min(horizon, most) for horizon in (least + 1, 2 * least + 2, 4 * least + 8)})

    def _from_subspace(self, target: Structure, horizon: int, init: Init) -> DecoupledFunction:
        return subspace_start(self.excerpts, target.lags, horizon)

    def _in_free_run(self, target: Structure, horizon: int, init: Init) -> DecoupledFunction:
        continuation = self._continuation(self.excerpts)
        f = subspace_start(self.excerpts, target.lags, horizon)
        f = continuation.grow(continuation.train(f, replace(target, branches=0), _BRIEF), target)
        self.work += continuation.total_work
        return f

    def _with_gain(self, target: Structure, horizon: int, init: Init) -> DecoupledFunction:
        lags = replace(target.lags, noise=((1,),) * target.lags.n_outputs)
        innovations = replace(target, lags=lags, objective=ONE_STEP)
        f = self._in_free_run(innovations, horizon, init)
        f = self._count(innovations.train(f, self.excerpts, self.how.limit(_BRIEF))).decoupled
        return change_lags(f, lags, target.lags, self.records)

    def _with_measured_states(
        self, target: Structure, horizon: int, init: Init
    ) -> DecoupledFunction:
        """The same map has the states as further outputs, and the memory as further inputs."""
        lags = target.lags.keeping(~target.lags.is_noise)
        driving = slice(lags.input_columns.start, lags.memory_columns.stop)
        records = [
            Record(own[:, driving], own[:, : lags.n_computed])
            for own in estimate_states(self.excerpts, lags, horizon)
        ]
        as_outputs = Lags(
            ((1,),) * lags.states + lags.outputs, lags.inputs + lags.memory, ((),) * lags.n_computed
        )
        measured = Structure(as_outputs, FREE_RUN, target.branches, target.basis)
        continuation = self._continuation(records)
        f = continuation.start(measured, init)
        self.work += continuation.total_work
        return change_lags(f, lags, target.lags, self.records)

    def _continuation(self, records: Sequence[Record]) -> Continuation:
        return Continuation(records, self.how.limit(_BRIEF), int(self.rng.integers(1 << 31)))

    def _count(self, trained: Trained) -> Trained:
        self.work += trained.work
        return replace(trained, work=0.0)


def _error(trained: Trained) -> float:
    return trained.error
