"""Drift: a ramp in an output that no input causes. A fit would take it for a slow pole.

The disturbance model is ``y = response to u + slope · (t − the record's middle)``. The response is
a linear regression on quickly fading functions of u, which cannot make a ramp of their own. The
slope counts if it stands clear of the errors, and of what an integrator could make of the
inputs. Errors that linger, or follow the inputs' distant past, mark a plant whose ramp may be real.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_banded

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.gaps import interpolate
from decoupled_narx.data.memory import Stop
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import correlation_length, output_scale

_SAMPLES = 4000
_ROWS_PER_TERM = 5
_LAGS = 24  # shared among the inputs
_FILTERS = 5  # first-order lags, from none to the slowest
_MEMORIES = 40  # time constants of the slowest, and correlation lengths of the errors, in a record
_STANDARD_ERRORS = 4
_SLOW = 5  # times what chance would let the lasting signals explain
_SLOW_MEMORIES = 5  # time constants of the lag among those, in a record
_STOP_WIDTHS = 0.15, 0.6  # in spreads of the input
_LEAST = 0.25  # the ramp's RMS, relative to that of the errors, below which it does no harm


def estimate_drift(records: Sequence[Record], dead_times: Sequence[int]) -> Array:
    """Each output's drift per sample, if it is clear. The inputs act after their `dead_times`."""
    excerpts = take_excerpts(records, _SAMPLES)
    clocks = take_excerpts([Record(None, _centred_time(record)) for record in records], _SAMPLES)
    slowest = max(map(len, excerpts)) / _MEMORIES
    settled = np.concatenate([np.arange(len(own)) > 2 * slowest for own in excerpts])
    time, y = np.vstack([c.outputs for c in clocks]), np.vstack([r.outputs for r in excerpts])

    def fade(signals: Array) -> Array:
        """Each of `signals` through each first-order lag, excerpt by excerpt."""
        parts = np.split(signals, np.cumsum([len(own) for own in excerpts])[:-1])
        poles = [0.0, *np.exp(-1 / np.geomspace(1.5, max(slowest, 1.5), _FILTERS - 1))]
        return np.vstack([np.hstack([_lag(part, pole) for pole in poles]) for part in parts])

    lags = range(max(_LAGS // len(dead_times), 1))
    delayed = [np.vstack([_delay(r, np.add(dead_times, lag)) for r in excerpts]) for lag in lags]
    linear = _standardize(np.hstack(delayed))
    u = linear[:, : len(dead_times)]
    known_terms = np.hstack([np.ones_like(time), linear, fade(np.hstack([u, _bend(u)]))])

    sums, lasting = _integrate(delayed[0]), _remember(u)

    slopes = np.zeros(y.shape[1])
    is_used = settled & ~np.isnan(y.T)
    for rows in {own.tobytes(): own for own in is_used}.values():
        if np.count_nonzero(rows) < _ROWS_PER_TERM * (known_terms.shape[1] + 3 * _FILTERS):
            continue
        outputs = np.flatnonzero((is_used == rows).all(axis=1))  # they share one regression
        measured = y[np.ix_(rows, outputs)]
        weights = np.linalg.lstsq(np.hstack([time, known_terms])[rows], measured, 1e-7)[0]
        for output, own, own_weights in zip(outputs, measured.T, weights.T, strict=True):
            response = _standardize(known_terms @ own_weights[1:, None])
            terms = np.hstack([known_terms, fade(_bend(response))])
            slopes[output] = _find_clear_slope(
                terms[rows], sums[rows], lasting[rows], time[rows, 0], own
            )
    return slopes


def remove_drift(record: Record, slopes: Array) -> Record:
    """`record` without the ramps of these `slopes`, at the level that it has in its middle."""
    level = record.outputs - _centred_time(record) * slopes
    return replace(record, y=level.reshape(record.y.shape))


def _integrate(inputs: Array) -> Array:
    """The running sum of each input: from zero if it reaches that, and else from its mean."""
    reaches_zero = (inputs.min(axis=0) <= 0) & (inputs.max(axis=0) >= 0)
    rest = np.where(reaches_zero, 0, inputs.mean(axis=0))
    return np.cumsum((inputs - rest) / output_scale(inputs), axis=0)


def _remember(u: Array) -> Array:
    """What lasts of the standardised inputs `u`: running sums, slow lags and stops."""
    sums = np.cumsum(_standardize(np.hstack([u, _bend(u)])), axis=0)
    pole = np.exp(-_SLOW_MEMORIES / len(u))
    lagged = _lag(np.column_stack([u, np.ones(len(u))]), pole)
    stops = [Stop(width).follow(own) for own in u.T for width in _STOP_WIDTHS]
    return np.column_stack([sums, lagged, *stops])


def _find_clear_slope(terms: Array, sums: Array, lasting: Array, time: Array, y: Array) -> float:
    """The weight of `time` in the regression of `y` on it and on `terms`, if that is clear."""
    new_time, new_y, *new_lasting = _leave(np.column_stack([time, y, lasting]), terms).T
    leverage = new_time @ new_time + 1e-300
    slope = float(new_time @ new_y / leverage)
    errors = new_y - slope * new_time
    if not abs(slope) * time.std() > max(_LEAST * errors.std(), 1e-3 * y.std()):
        return 0.0
    rest = _leave(new_y[:, None], np.column_stack([new_time, *new_lasting]))
    memory = correlation_length(rest)
    noise = memory * np.sum(rest**2) / (len(y) - terms.shape[1])
    remembers = errors @ errors - np.sum(rest**2) > _SLOW * len(new_lasting) * noise
    if remembers or _MEMORIES * memory > len(y):
        return 0.0
    own_time = _leave(time[:, None], np.hstack([terms, sums]))[:, 0]
    own_leverage = own_time @ own_time + 1e-300
    own_slope = own_time @ new_y / own_leverage
    is_clear = own_slope**2 * own_leverage > _STANDARD_ERRORS**2 * noise
    stays = abs(own_slope - slope) < abs(slope) / 2
    return slope if is_clear and stays else 0.0


def _lag(x: Array, pole: float) -> Array:
    """``y(t) = pole · y(t-1) + (1 − pole) x(t)``, without SciPy's slowly loaded signal package."""
    diagonals = np.tile([[1.0], [-pole]], len(x))
    return np.asarray(solve_banded((1, 0), diagonals, (1 - pole) * x))


def _leave(signals: Array, terms: Array) -> Array:
    """What a regression on `terms` leaves of `signals`."""
    return signals - terms @ np.linalg.lstsq(terms, signals, 1e-7)[0]


def _centred_time(record: Record) -> Array:
    return np.arange(len(record), dtype=np.float64)[:, None] - (len(record) - 1) / 2


def _delay(record: Record, delays: Array) -> Array:
    """Each input after its delay; before the record it is at its first value."""
    rows = np.maximum(np.arange(len(record))[:, None] - delays, 0)
    return np.take_along_axis(interpolate(record.inputs), rows, axis=0)


def _standardize(signals: Array) -> Array:
    return (signals - signals.mean(axis=0)) / output_scale(signals)


def _bend(x: Array) -> Array:
    """Three nonlinear functions of signals that have a spread of 1."""
    return np.hstack([np.abs(x), np.tanh(2 * x), x**2])
