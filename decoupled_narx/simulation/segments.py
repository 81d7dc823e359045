"""Records cut into segments, and laid end to end for the recursion.

Each segment opens with as many given rows as the longest lag, and the recursion computes the rest,
so no regressor reaches into another segment. One-step prediction, k-step prediction, free runs and
multiple shooting differ only in how the records are cut.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.data.gaps import find_runs, interpolate
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record


@dataclass(frozen=True, eq=False)
class Segments:
    """Segments of signals, end to end.

    Attributes
    ----------
    lags : Lags
    signals : ndarray of shape (rows, channels)
        [x, y, u, m, e] side by side.
    targets : ndarray of shape (rows, n)
        The measured outputs, or NaN where an error does not count.
    active : ndarray of shape (rows,)
        The rows that the recursion computes.
    bounds : ndarray of shape (segments + 1,)
        The first row of each segment, and the end of the last.
    origins : ndarray of shape (segments,)
        The sample that each segment's first row is, counting through all the records.
    continues : ndarray of shape (segments,)
        The segments that take up the run of the one before.
    free : bool
        Whether computed outputs are fed back. If not, measured ones are, with their errors e.
        Hidden states always are.
    observer_gain : float
        A free run corrects each past output by ``1 − (1 − gain)^lag`` of its error against the
        measured one. 0 is the plain free run, and 1 would give one-step prediction.
    """

    lags: Lags
    signals: Array
    targets: Array
    active: Mask
    bounds: Indices
    origins: Indices
    continues: Mask
    free: bool
    observer_gain: float = 0.0

    @property
    def source(self) -> Indices:
        """The sample that each row is, counting through all the records."""
        return _ranges(self.origins, self.origins + np.diff(self.bounds))

    @property
    def fed_back(self) -> Mask:
        """The regressors that depend on what the recursion computed before."""
        lags = self.lags
        return lags.is_state | (lags.is_output if self.free else lags.is_noise)

    @cached_property
    def offsets(self) -> Indices:
        """Where each regressor lies in the flattened signals, relative to the start of its row."""
        return self.lags.offsets(self.signals.shape[1])

    @cached_property
    def observer_gains(self) -> Array:
        """How far each computed regressor is moved towards its measurement; empty if none is."""
        if self.observer_gain == 0:
            return np.empty(0)
        lags = self.lags
        gains = np.where(lags.is_output, 1 - (1 - self.observer_gain) ** lags.delay, 0.0)
        return gains[lags.is_computed]

    @cached_property
    def rows(self) -> Indices:
        """The computed rows that have a target."""
        return np.flatnonzero(self.active & ~np.isnan(self.targets).all(axis=1))

    @cached_property
    def count(self) -> int:
        """The number of errors that count."""
        return int(np.count_nonzero(~np.isnan(self.targets[self.active])))

    def starting_at(self, states: Array, *, in_place: bool = False) -> Segments:
        """These segments, starting at the hidden `states`: one row for all, or one for each.

        The signals are copied, unless they may be changed `in_place`.
        """
        if self.lags.states == 0:
            return self
        signals = self.signals if in_place else self.signals.copy()
        signals[self.bounds[:-1] + self.lags.longest - 1, : self.lags.states] = states
        return replace(self, signals=signals)

    @property
    def initial_states(self) -> Array:
        """The hidden states (segments, states) from which each segment starts."""
        return self.signals[self.bounds[:-1] + self.lags.longest - 1, : self.lags.states]

    def sample(self, limit: int) -> Indices:
        """At most `limit` of `rows`, spread over all with no fixed stride."""
        if len(self.rows) <= limit:
            return self.rows
        golden, chosen = np.arange(limit) * (np.sqrt(5) - 1) / 2 % 1, np.zeros(len(self.rows), bool)
        chosen[(golden * len(self.rows)).astype(np.int64)] = True
        return self.rows[chosen]

    def regressors(self, rows: Indices) -> Array:
        """The regressors z at `rows`."""
        return self.lags.gather(self.signals, rows)


def one_step(records: Sequence[Record], lags: Lags) -> Segments:
    """Predict each sample whose regressors were all measured."""
    signals, bounds = join_records(records, lags)
    active = complete_rows(signals, bounds, lags, np.ones(len(lags), dtype=bool))
    if lags.states:  # they run on from row to row, and start anew after a gap
        segments = _cut(signals, lags, *find_runs(active), reuse=True)
        segments.targets[~segments.active] = np.nan
        return replace(segments, free=False)
    targets = np.where(active[:, None], signals[:, lags.output_columns], np.nan)
    continues = np.zeros(len(records), dtype=bool)
    return Segments(lags, signals, targets, active, bounds, bounds[:-1], continues, free=False)


def free_run(records: Sequence[Record], lags: Lags, length: int | None = None) -> Segments:
    """Run freely over each stretch of known inputs, restarting every `length` samples.

    The run goes on across missing outputs. Where it starts, they are interpolated.
    """
    signals, bounds = join_records(records, lags)
    known = complete_rows(signals, bounds, lags, ~lags.is_output)
    first, last = find_runs(known)
    length = length or len(signals)
    counts = -(-(last - first) // length)
    position = _ranges(np.zeros_like(counts), counts)
    starts = np.repeat(first, counts) + length * position
    stops = np.minimum(starts + length, np.repeat(last, counts))
    segments = _cut(signals, lags, starts, stops, reuse=True)
    continues = position > 0
    segments.targets[np.repeat(continues, np.diff(segments.bounds)) & ~segments.active] = np.nan
    if np.isnan(signals[:, lags.output_columns]).any():
        filled = np.vstack([interpolate(record.outputs) for record in records])
        segments.signals[:, lags.output_columns] = filled[segments.source]
    return replace(segments, continues=continues)


def k_step(signals: Array, lags: Lags, ends: Indices, horizon: int) -> Segments:
    """Run freely for `horizon` samples up to each of the rows `ends`; only those rows count."""
    segments = _cut(signals, lags, ends + 1 - horizon, ends + 1)
    segments.targets[:] = np.nan
    segments.targets[segments.bounds[1:] - 1] = signals[ends, lags.output_columns]
    return segments


def find_reachable(segments: Segments, horizon: int) -> Indices:
    """The rows of one-step `segments` that can be predicted from `horizon` samples back."""
    lags = segments.lags
    known = complete_rows(segments.signals, segments.bounds, lags, ~lags.is_output)
    unknown_so_far = np.concatenate([[0], np.cumsum(~known)])
    starts = np.arange(max(len(known) - horizon + 1, 0))
    usable = unknown_so_far[starts + horizon] == unknown_so_far[starts]
    # Only the outputs from before the start have to be measured.
    for delay, channel in zip(
        lags.delay[lags.is_output], lags.channel[lags.is_output], strict=True
    ):
        missing_so_far = np.concatenate([[0], np.cumsum(np.isnan(segments.signals[:, channel]))])
        oldest = np.maximum(starts - delay, 0)
        newest = np.minimum(oldest + min(delay, horizon), len(known))
        usable &= missing_so_far[newest] == missing_so_far[oldest]
    return starts[usable] + horizon - 1


def _cut(
    signals: Array, lags: Lags, starts: Indices, stops: Indices, *, reuse: bool = False
) -> Segments:
    """Free runs over the rows starts[i]:stops[i] of `signals`.

    With `reuse`, runs that cover all of `signals` take them over without a copy.
    """
    origins = starts - lags.longest
    is_whole = np.array_equal(np.append(0, stops), np.append(origins, len(signals)))
    copied = signals if reuse and is_whole else signals.take(_ranges(origins, stops), axis=0)
    bounds = np.concatenate([[0], np.cumsum(stops - origins)])
    active = np.ones(len(copied), dtype=bool)
    active[_ranges(bounds[:-1], bounds[:-1] + lags.longest)] = False
    targets = copied[:, lags.output_columns].copy()
    continues = np.zeros(len(starts), dtype=bool)
    return Segments(lags, copied, targets, active, bounds, origins, continues, free=True)


def single_run(signals: Array, lags: Lags) -> Segments:
    """One free run over all of `signals`, which are not copied."""
    bounds = np.array([0, len(signals)])
    active = np.arange(len(signals)) >= lags.longest
    targets = signals[:, lags.output_columns]
    return Segments(
        lags, signals, targets, active, bounds, bounds[:1], np.zeros(1, bool), free=True
    )


def join_records(records: Sequence[Record], lags: Lags) -> tuple[Array, Indices]:
    """The signals of all records end to end, and the rows where the records begin and end."""
    bounds = np.cumsum([0, *map(len, records)])
    tables = (lags.side_by_side(r.inputs, r.outputs, r.history) for r in records)
    if len(records) == 1:
        return next(tables), bounds
    signals = np.empty((bounds[-1], lags.n_channels))
    for first, table in zip(bounds[:-1], tables, strict=True):
        signals[first : first + len(table)] = table
    return signals, bounds


def complete_rows(signals: Array, bounds: Indices, lags: Lags, needed: Mask) -> Mask:
    """The rows with a full history in their own record, and none of `needed` missing."""
    complete = np.ones(len(signals), dtype=bool)
    complete[_ranges(bounds[:-1], np.minimum(bounds[:-1] + lags.longest, bounds[1:]))] = False
    row, column = np.nonzero(np.isnan(signals))
    if len(row):
        for delay, channel in zip(lags.delay[needed], lags.channel[needed], strict=True):
            touched = row[column == channel] + delay
            complete[touched[touched < len(signals)]] = False
    return complete


def _ranges(starts: Indices, stops: Indices) -> Indices:
    lengths = stops - starts
    numbers = np.repeat(stops - np.cumsum(lengths), lengths)
    numbers += np.arange(len(numbers))
    return numbers
