"""Samples at uneven times, interpolated onto an even grid."""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.io.timing import most_samples, spread, tidy

# A step this many times longer than the sample time and than both its neighbours is an outage.
_OUTAGE = 5


def resample_signals(t: Array, signals: Array, dt: float | None) -> tuple[Array, float]:
    """`signals` (n, channels) at steps of `dt` from the first time; by default the median step."""
    steps = np.diff(t)
    steps = steps[steps > 0]
    dt = dt or tidy(float(np.median(steps)), 3 * spread(steps) / np.sqrt(len(steps)))
    t = t - t[0]
    count = int(t[-1] / dt + 1e-6) + 1
    if count > most_samples(len(t)):
        raise ValueError(
            f"steps of {dt:g} would turn {len(t)} rows into {count} samples; give a longer dt=, "
            "read the parts as separate records with rows=, or give time=False"
        )
    # Times that are on the grid but for their last bits are put on it.
    places = t / dt
    places = np.where(abs(places - places.round()) < 1e-6, places.round(), places)
    return np.column_stack([_interpolate(places, signal, count) for signal in signals.T]), dt


def _interpolate(places: Array, signal: Array, count: int) -> Array:
    """Straight lines between the samples, but not across an outage or a missing sample.

    A signal that fills at most two thirds of the rows has its own times, and misses none.
    """
    known = ~np.isnan(signal)
    if known.mean() <= 2 / 3:
        places, signal = places[known], signal[known]
    grid = np.arange(count)
    values = np.interp(grid, places, signal, left=np.nan, right=np.nan)
    steps = np.diff(places)
    neighbours = np.maximum(np.append(steps[1:], 1), np.append(1, steps[:-1]))[: len(steps)]
    for i in np.flatnonzero(steps > _OUTAGE * np.maximum(neighbours, 1)):
        values[int(places[i]) + 1 : int(np.ceil(places[i + 1]))] = np.nan
    return values
