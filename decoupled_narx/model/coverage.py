"""What a model saw in training, kept so that extrapolation can be detected without the data."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.functions.points import spread_of
from decoupled_narx.model.tape import Tape

_BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Coverage:
    """Statistics of the training data.

    Attributes
    ----------
    mean, covariance : ndarray of shapes (m,) and (m, m)
        Of the regressors z.
    regressors, branches : ndarray of shapes (m, 2) and (r, 2)
        The least and the greatest value of each regressor, and of each x_i = v_iᵀ z.
    output_spread : ndarray of shape (n,)
        The standard deviation of each output.
    shares : ndarray of shape (n, r)
        The standard deviation of each branch's term W_oi g_i, as a fraction of output o's.
    """

    mean: Array
    covariance: Array
    regressors: Array
    branches: Array
    output_spread: Array
    shares: Array

    @classmethod
    def of(cls, f: StaticMap, tape: Tape) -> "Coverage":
        """The coverage of the regressors on `tape`."""
        rows = tape.sample(_BLOCK_ROWS)
        z, spread = tape.regressors(rows), output_scale(tape.targets)
        V, shares = np.empty((f.n_inputs, 0)), np.empty((f.n_outputs, 0))
        if isinstance(f, DecoupledFunction):
            V, shares = f.V, np.abs(f.W) * f.branch_values(z).std(axis=0) / spread[:, None]
        ranges = extremes(tape, np.hstack([np.eye(f.n_inputs), V]))
        covariance = np.atleast_2d(np.cov(z, rowvar=False, bias=True))
        regressors, branches = np.split(ranges, [f.n_inputs])
        return cls(z.mean(axis=0), covariance, regressors, branches, spread, shares)

    def excess(self, z: Array) -> Array:
        """How far each regressor in `z` lies outside its range, in widths of that range."""
        lower, upper = self.regressors.T
        distance = np.maximum(np.maximum(lower - z, z - upper), 0)
        return distance / np.maximum(upper - lower, 1e-9 * distance + 1e-300)

    def draw(self, count: int, seed: int) -> Array:
        """Gaussian points (count, m) with the regressors' mean and covariance."""
        spread = np.sqrt(self.covariance.diagonal())
        unit = np.where(spread > 0, spread, 1)
        variances, axes = np.linalg.eigh(self.covariance / np.outer(unit, unit))
        white = np.random.default_rng(seed).normal(size=(count, len(unit)))
        return self.mean + (white * np.sqrt(np.maximum(variances, 0))) @ axes.T * spread


def extremes(tape: Tape, V: Array) -> Array:
    """The least and the greatest value (r, 2) of each combination Vᵀ z on `tape`."""
    blocks: list[Indices] = np.array_split(tape.rows, 1 + len(tape.rows) // _BLOCK_ROWS)
    values = (V.T @ tape.regressors(rows).T for rows in blocks)
    lower, upper = zip(*((x.min(axis=1), x.max(axis=1)) for x in values), strict=True)
    return np.column_stack([np.min(lower, axis=0), np.max(upper, axis=0)])


def output_scale(outputs: Array) -> Array:
    """The unit for each output's errors: its spread, or 1 if it is constant."""
    spread = spread_of(outputs)
    return np.where(spread > 0, spread, 1.0)
