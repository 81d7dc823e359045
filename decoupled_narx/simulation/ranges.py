"""Measuring what a map saw along its segments."""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model.coverage import Coverage
from decoupled_narx.model.pace import Pace
from decoupled_narx.simulation.segments import Segments

_BLOCK_ROWS = 8192


def measure_coverage(f: StaticMap, seen: Segments) -> Coverage:
    """The statistics of the regressors on `seen`, and of the branches of `f` there."""
    z = seen.regressors(seen.sample(_BLOCK_ROWS))
    spread = np.concatenate([output_scale(z[:, seen.lags.is_state]), output_scale(seen.targets)])
    ranges = find_extremes(seen, np.hstack([np.eye(f.n_inputs), f.V]))
    return Coverage(
        mean=z.mean(axis=0),
        covariance=np.atleast_2d(np.cov(z, rowvar=False, bias=True)),
        regressors=ranges[: f.n_inputs],
        branches=ranges[f.n_inputs :],
        output_spread=spread,
        shares=np.abs(f.W) * f.branch_values(z).std(axis=0) / spread[:, None],
        pace=() if seen.lags.is_rate_independent else _measure_pace(seen),
    )


def _measure_pace(seen: Segments) -> tuple[Pace | None, ...]:
    """The pace of each input, once the segments are put back in their records."""
    source = seen.source
    inputs = np.full((source.max() + 1, seen.lags.n_inputs), np.nan)
    inputs[source] = seen.signals[:, seen.lags.input_columns]
    # Within a record, a segment overlaps the one before it, or follows a gap.
    ends, origins = source[seen.bounds[1:-1] - 1] + 1, seen.origins[1:]
    del source  # timing the strokes takes several arrays of this size
    return tuple(Pace.of(np.split(u, origins[origins == ends])) for u in inputs.T)


def find_extremes(seen: Segments, V: Array) -> Array:
    """The least and the greatest value (r, 2) of each combination Vᵀ z on `seen`."""
    lower, upper = np.full(V.shape[1], np.inf), np.full(V.shape[1], -np.inf)
    for rows in np.array_split(seen.rows, 1 + len(seen.rows) // _BLOCK_ROWS):
        x = V.T @ seen.regressors(rows).T
        lower, upper = np.minimum(lower, x.min(axis=1)), np.maximum(upper, x.max(axis=1))
    return np.column_stack([lower, upper])
