"""The signals on which the branches of a model are read: a stretch of a run, or a seeded probe."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.gaps import find_runs
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.coverage import Coverage
from decoupled_narx.simulation.linear_paths import LinearPaths
from decoupled_narx.simulation.segments import Segments

_ROWS, _FEWEST_ROWS = 2000, 100
_PEAK = 3  # spreads; a probe's argument reaches the end of its range at so many
_COLOUR_ORDER = 4


@dataclass(frozen=True, eq=False)
class Stimulus:
    """Consecutive rows of the channels [x, y, u, m, e] as `signals`, and of the `arguments` x.

    Of the channels, only the inputs and the memory elements are used.
    """

    signals: Array
    arguments: Array


def longest_delay(lags: Lags) -> int:
    """By how many samples a path through a model on `lags` can delay a signal."""
    return lags.longest + lags.states + 1


def liveliest_rows(values: Array, count: int) -> slice:
    """The `count` consecutive rows in which the columns of `values` stray most from their means."""
    energy = np.sum(((values - values.mean(axis=0)) / output_scale(values)) ** 2, axis=1)
    total, count = np.append(0, np.cumsum(energy)), min(count, len(values))
    start = int(np.argmax(total[count:] - total[:-count]))
    return slice(start, start + count)


def take_stretch(f: DecoupledFunction, seen: Segments) -> Stimulus | None:
    """The liveliest part of the longest run on `seen`; None if that is too short."""
    starts, stops = find_runs(seen.active)
    if len(starts) == 0:
        return None
    longest, lead = np.argmax(stops - starts), longest_delay(seen.lags)
    rows = np.arange(starts[longest], stops[longest])
    if len(rows) < _FEWEST_ROWS + lead:
        return None
    outputs = np.nan_to_num(seen.signals[rows, seen.lags.output_columns])
    rows = rows[liveliest_rows(outputs, _ROWS + lead)]
    return Stimulus(np.nan_to_num(seen.signals[rows]), seen.regressors(rows) @ f.V)


def probe_branches(
    f: DecoupledFunction, lags: Lags, coverage: Coverage | None
) -> tuple[LinearPaths, Stimulus]:
    """The paths of `f`, and noise that takes each branch over its range.

    The noise is like the training inputs, if their `coverage` is known. Otherwise it is white,
    and as large as the branches' ranges suggest.
    """
    rng, rows = np.random.default_rng(0), _ROWS + longest_delay(lags)
    ranges = coverage.branches if coverage else np.array([natural_range(g) for g in f.branches])
    centers, spreads = ranges.mean(axis=1), np.ptp(ranges, axis=1) / (2 * _PEAK)
    white = rng.normal(size=(rows, len(f.branches)))
    paths = LinearPaths(f, lags, centers + spreads * np.clip(white, -_PEAK, _PEAK))

    def respond(inputs: Array) -> tuple[Array, Array]:
        signals = lags.side_by_side(inputs)
        return signals, paths.from_signals(signals - signals.mean(axis=0)).x

    inputs = rng.normal(size=(rows, lags.n_inputs))
    if coverage:
        for i, column in enumerate(inputs.T):
            column[:] = _colour(column, lags.input_columns.start + i, lags, coverage)
    elif (gain := np.max(respond(inputs)[1].std(axis=0) / spreads)) > 0:
        inputs /= gain
    signals, x = respond(inputs)
    x = np.where(x.std(axis=0) > 1e-9 * spreads, x, white)  # no linear path leads to the others
    standard = np.clip((x - x.mean(axis=0)) / output_scale(x), -_PEAK, _PEAK)
    return paths, Stimulus(signals, centers + spreads * standard)


def natural_range(g: Branch) -> tuple[float, float]:
    """The values of x over which the branch `g` shows its shape, where no data say."""
    if g.degree <= 1 and len(g.pieces) == 1 and np.isfinite(g.edge + g.stretch):
        reach = g.edge + g.stretch + _PEAK  # it bends only in its tails
    elif 0 < g.edge < np.inf:
        reach = g.edge
    else:
        reach = 1 if len(g.pieces) > 1 else 2
    return g.center - reach * g.scale, g.center + reach * g.scale


def _colour(white: Array, channel: int, lags: Lags, coverage: Coverage) -> Array:
    """`white` noise with the mean, the spread and the first correlations of an input `channel`.

    The correlations are those of a stable autoregression on the input's first lags.
    """
    own = np.flatnonzero(lags.channel == channel)[: _COLOUR_ORDER + 1]
    if len(own) == 0:
        return white
    own = own[lags.delay[own] - lags.delay[own[0]] == np.arange(len(own))]
    covariance, coloured = coverage.covariance[np.ix_(own, own)], white
    for size in range(len(own), 1, -1):
        weights = np.linalg.lstsq(covariance[1:size, 1:size], covariance[0, 1:size])[0]
        denominator = np.append(1, -weights)
        if np.abs(np.roots(denominator)).max() < 1 - 1e-6:
            spectrum = np.fft.rfft(white) / np.fft.rfft(denominator, len(white))
            coloured = np.fft.irfft(spectrum, len(white))
            break
    standard = (coloured - coloured.mean()) / coloured.std()
    return coverage.mean[own[0]] + np.sqrt(abs(covariance[0, 0])) * standard
