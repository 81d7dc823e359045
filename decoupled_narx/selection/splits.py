"""Splitting records into samples to train on and samples to score on.

A model is scored as it will be used: by one unbroken free run from the start of a record. Only the
samples that training did not see count. Where no record is too large to spare, whole ones are
held out, since stretches of one experiment resemble each other more than the next one will.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.gaps import bridge_record
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.initial_state import start_segments
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import free_run, one_step

_BLOCKS = 4  # a split holds out one of so many parts
_LARGEST_SHARE = 0.45  # a record with more of the samples is too much to hold out


@dataclass(frozen=True, eq=False)
class Split:
    """Records for `training`, and `runs` that are scored from their samples `scored_from` on.

    A run's first `lead` samples give it its state. If `ahead`, the errors are those of one-step
    prediction, since no free run could stay on course.
    """

    training: Sequence[Record]
    runs: Sequence[Record]
    scored_from: Sequence[int]
    lead: int
    ahead: bool = False

    def count_rows(self, lags: Lags) -> int:
        """About how many samples a model with these `lags` trains on."""
        return max(self._measured_rows - len(self.training) * lags.longest, 0)

    @cached_property
    def _measured_rows(self) -> int:
        return sum(int(np.sum(~np.isnan(own.outputs).all(axis=1))) for own in self.training)

    def errors(self, f: StaticMap, lags: Lags) -> Array:
        """The held-out errors (rows, n) of the map `f`; infinite if its run diverges."""
        return self.run(f, lags)[0]

    def run(self, f: StaticMap, lags: Lags) -> tuple[Array, Array]:
        """The held-out errors of `f`, and those of the same runs on their way to those samples."""
        if self.ahead:
            segments = one_step(self.runs, lags)
        else:
            runs = [bridge_record(record, only_smooth=True) for record in self.runs]
            segments = free_run(runs, lags)
        segments = start_segments(f, segments, self.lead)
        done = run(pack(f), segments, segments.signals)
        time = np.concatenate([np.arange(len(record)) for record in self.runs])
        is_scored = time >= np.repeat(self.scored_from, list(map(len, self.runs)))
        if done.diverged is None:
            errors, active = np.full((len(time), lags.n_outputs), np.nan), segments.active
            errors[segments.source[active]] = (segments.targets - done.outputs)[active]
        else:
            errors = np.full((len(time), lags.n_outputs), np.inf)
        return errors[is_scored], errors[~is_scored & (time >= self.lead)]


def make_splits(records: Sequence[Record], count: int, lead: int) -> list[Split]:
    """Up to `count` splits, each of which holds out other samples."""
    lengths = np.array([len(record) for record in records])
    if lengths.max() <= _LARGEST_SHARE * lengths.sum() and lengths.min() > 2 * lead:
        groups = min(len(records), _BLOCKS)
        return [_hold_out_records(records, group, groups, lead) for group in range(groups)][:count]
    blocks = [3, 1, 2, 0][:count]  # the end first, since it is most like the future
    return [_hold_out_block(records, block, lead) for block in blocks]


def split_off(training: Sequence[Record], validation: Sequence[Record], lead: int) -> Split:
    """The split that scores on all of `validation`, but for the samples that start each run."""
    runs = [record for record in validation if len(record) > lead]
    return Split(training, runs, [lead] * len(runs), lead)


def _hold_out_records(records: Sequence[Record], group: int, groups: int, lead: int) -> Split:
    held = [(place + 1) % groups == group for place in range(len(records))]
    training = [record for record, out in zip(records, held, strict=True) if not out]
    return split_off(training, [r for r, out in zip(records, held, strict=True) if out], lead)


def _hold_out_block(records: Sequence[Record], block: int, lead: int) -> Split:
    """The same part of each record is held out. Training runs on across it, with no outputs."""
    training, runs, scored_from = [], [], []
    for record in records:
        start, stop = (len(record) * cut // _BLOCKS for cut in (block, block + 1))
        if stop <= lead or stop == start:
            training.append(record)
            continue
        if start <= lead or stop == len(record):
            training.append(record[:start] if stop == len(record) else record[stop:])
        else:
            y = record.y.copy()
            y[start:stop] = np.nan
            training.append(replace(record, y=y))
        runs.append(record[:stop])
        scored_from.append(max(start, lead))
    return Split(training, runs, scored_from, lead)
