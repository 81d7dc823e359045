"""Estimating each input's dead time."""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import spread_of
from decoupled_narx.optimize.equations import solve_gram
from decoupled_narx.selection.space import Space
from decoupled_narx.simulation.segments import one_step

_LONGEST, _ORDER, _ROWS = 200, 4, 6000


def find_dead_times(records: Sequence[Record], space: Space) -> tuple[int, ...]:
    """For each input, the first of the lags that the user gave, or else its estimated delay."""
    if space.inputs is None:
        return estimate_dead_times(records)
    return tuple(min(own, default=0) for own in space.inputs)


def estimate_dead_times(records: Sequence[Record]) -> tuple[int, ...]:
    """For each input, the delay after which a few of its lags predict the outputs best."""
    n, inputs = len(records[0].output_names), len(records[0].input_names)
    longest = min(max(map(len, records)) // 8, _LONGEST, 900 // max(inputs, 1) - _ORDER)
    if inputs == 0 or longest < 1:
        return (0,) * inputs
    span = longest + _ORDER
    lags = Lags((tuple(range(2 * _ORDER + 1)),) * n, (tuple(range(span)),) * inputs, ((),) * n)
    segments = one_step(records, lags)
    if len(segments.rows) < 4 * _ORDER * (inputs + 2 * n):
        return (0,) * inputs
    z = segments.regressors(segments.sample(_ROWS))
    z = (z - z.mean(axis=0)) / np.where(spread_of(z) > 0, spread_of(z), np.inf)
    gram = z.T @ z + 1e-9 * np.eye(len(lags))
    now = np.flatnonzero(lags.is_output & (lags.delay == 0))
    past = np.flatnonzero(lags.is_output & (lags.delay > 0))

    def unexplained(delays: Sequence[int]) -> float:
        first = len(now) + len(past) + span * np.arange(inputs) + delays
        used = np.append(past, first[:, None] + np.arange(_ORDER))
        cross = gram[np.ix_(used, now)]
        explained = (cross * solve_gram(gram[np.ix_(used, used)], cross)).sum(axis=0)
        return float(np.log(np.maximum(gram[now, now] - explained, 1e-9)).sum())

    delays = [0] * inputs
    for channel in [*range(inputs)] * min(inputs, 2):
        costs = [
            unexplained([*delays[:channel], d, *delays[channel + 1 :]]) for d in range(longest)
        ]
        # The best of many delays always gains a little, so it has to gain clearly: a long one most.
        best = int(np.argmin(costs))
        clear = len(z) * (costs[0] - costs[best]) > 10 * (_ORDER + n) + best
        delays[channel] = best if clear else 0
    return tuple(max(delay - 1, 0) for delay in delays)
