"""What a model saw in training, kept so that extrapolation can be detected without the data."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.model.account import Account
from decoupled_narx.model.pace import Pace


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
        The standard deviation of each of the map's outputs, hidden states first.
    shares : ndarray of shape (n, r)
        The standard deviation of each branch's term W_oi g_i, as a fraction of output o's.
    pace : tuple of Pace or None
        How fast each input moved, or None for one that did not. It is empty if that is unknown,
        or if speed does not matter to the model.
    account : Account or None
        What each branch did on those data, if that was measured.
    """

    mean: Array
    covariance: Array
    regressors: Array
    branches: Array
    output_spread: Array
    shares: Array
    pace: tuple[Pace | None, ...] = ()
    account: Account | None = None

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
