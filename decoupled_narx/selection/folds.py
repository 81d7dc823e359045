"""Free-run errors from fresh starts, on contiguous blocks that training has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.data.gaps import bridge_record, find_runs
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import rms
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.initial_state import estimate_initial_states, start_segments
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import free_run, one_step

ROUNDING = 1e-9  # relative errors below this are all as good
_SLOTS = 8
_SLOT_ROWS = 3500  # a search on a long record sees this much of each slot
_HELD_OUT = {4: [(0, 1), (2, 3), (4, 5), (6, 7)], 2: [(1, 5), (3, 7)], 1: [(2, 5)]}


@dataclass(frozen=True, eq=False)
class Fold:
    """Records to train on, and others to score on.

    The first `lead` samples of each held-out record only give the run its state. If `ahead`, the
    errors are those of one-step prediction, since no free run could stay on course.
    """

    training: Sequence[Record]
    held_out: Sequence[Record]
    lead: int
    ahead: bool = False

    def errors(self, f: StaticMap, lags: Lags, scale: Array, state_samples: int = 0) -> Array:
        """The held-out errors (rows, n) in units of `scale`; infinite if the run diverges.

        Each run's initial state is estimated from up to `state_samples` of the lead.
        """
        state_samples = min(state_samples, self.lead)
        unused = max(self.lead - max(state_samples, lags.longest), 0)
        records = [record[unused:] for record in self.held_out]
        if not self.ahead:
            records = [bridge_record(record, only_smooth=True) for record in records]
        segments = one_step(records, lags) if self.ahead else free_run(records, lags)
        if lags.states:
            segments = start_segments(f, segments, state_samples)
        elif not self.ahead:
            segments = estimate_initial_states(f, segments, scale, state_samples)
        done = run(pack(f), segments)
        counts = np.concatenate([np.arange(unused, len(r)) >= self.lead for r in self.held_out])
        errors = np.full((len(counts), lags.n_outputs), np.nan if done.diverged is None else np.inf)
        if done.diverged is None:
            errors[segments.source[segments.active]] = ((segments.targets - done.outputs) / scale)[
                segments.active
            ]
        return errors[counts]


def make_folds(records: Sequence[Record], count: int, lead: int) -> list[Fold]:
    """`count` (1, 2 or 4) ways to hold out a quarter of the samples.

    Long records each give up the same stretch, since repeated experiments often share their input.
    Short ones are held out whole.
    """
    lengths = [len(record) for record in records]
    groups = [[n] for n in lengths] if min(lengths) >= _SLOTS * lead else [lengths]
    slot, place = np.hstack([_slots(np.cumsum(group), lead) for group in groups])
    used = place < max(_SLOT_ROWS // len(groups), 2 * lead)
    made = []
    for slots in _HELD_OUT[count]:
        held = np.isin(slot, slots)
        training = cut_stretches(records, used & ~held, 0)
        made.append(Fold(training, cut_stretches(records, used & held, lead), lead))
    return made


def _slots(ends: Indices, lead: int) -> Indices:
    """The slot of each sample, and its place in that slot. Cuts prefer the `ends` of records."""
    cuts = np.linspace(0, ends[-1], _SLOTS + 1).astype(int)
    nearest = ends[np.abs(ends[:, None] - cuts).argmin(axis=0)]
    cuts = np.where(np.abs(nearest - cuts) <= min(2 * lead, cuts[1] // 2), nearest, cuts)
    cuts[0] = 0
    slot = np.repeat(np.arange(_SLOTS), np.diff(cuts))
    return np.array([slot, np.arange(ends[-1]) - cuts[slot]])


def cut_stretches(records: Sequence[Record], marked: Mask, lead: int) -> list[Record]:
    """The runs of `marked` samples, counted through all the records, each after `lead` more."""
    ends = np.cumsum([len(record) for record in records])
    found = []
    for record, own in zip(records, np.split(marked, ends[:-1]), strict=True):
        runs = zip(*find_runs(own), strict=True)
        pieces = (record[max(start - lead, 0) : stop] for start, stop in runs)
        found += [piece for piece in pieces if len(piece) > lead]
    return found


def typical_error(folds: Sequence[Array]) -> float:
    """The RMS of scaled errors: its mean over the outputs, in geometric mean over the `folds`.

    A fold that asks for extrapolation is hard for every model, and would drown a plain mean.
    """
    sizes = [size[~np.isnan(size)] for size in map(rms, folds)]
    logs = [np.log(size.mean() + ROUNDING) for size in sizes if len(size)]
    return float(np.exp(np.mean(logs))) if logs else np.inf
