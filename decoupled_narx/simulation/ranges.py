"""Measuring what a map saw along its segments."""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model.coverage import Coverage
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
    )


def find_extremes(seen: Segments, V: Array) -> Array:
    """The least and the greatest value (r, 2) of each combination Vᵀ z on `seen`."""
    lower, upper = np.full(V.shape[1], np.inf), np.full(V.shape[1], -np.inf)
    for rows in np.array_split(seen.rows, 1 + len(seen.rows) // _BLOCK_ROWS):
        x = V.T @ seen.regressors(rows).T
        lower, upper = np.minimum(lower, x.min(axis=1)), np.maximum(upper, x.max(axis=1))
    return np.column_stack([lower, upper])
