"""The coordinates in which a fit works: whitened regressors, and outputs of unit spread."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.points import Whitening


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates in which a fit works, made from typical regressors `points` (N, m).

    An output that integrates is its own last value plus a function that ignores its level:
    `base` holds the first part, and the whitening drops the level.
    """

    points: Array
    whitening: Whitening
    base: Array
    scale: Array

    @classmethod
    def of(cls, points: Array, lags: Lags, scale: Array, integrators: tuple[int, ...]) -> Frame:
        """The frame for outputs of this `scale`, of which those in `integrators` integrate."""
        base, differences = np.zeros((lags.n_computed, len(lags))), np.eye(len(lags))
        for output in integrators:
            own = np.flatnonzero(lags.channel == lags.states + output)
            base[lags.states + output, own[0]] = 1
            differences[own[0], own] -= 1
        inner = Whitening.of(points @ differences)
        whitening = Whitening(points.mean(axis=0), differences @ inner.matrix, inner.widths)
        return cls(points, whitening, base, scale)

    def __len__(self) -> int:
        return self.whitening.matrix.shape[1] + 1

    def __call__(self, z: Array) -> Array:
        """w for the regressors z (rows, m)."""
        w = np.ones((len(z), len(self)))
        np.matmul(z - self.whitening.mean, self.whitening.matrix, out=w[:, :-1])
        return w

    def weights(self, values: Array) -> Array:
        """The weights (k, len(self)) of w that come closest to `values` (N, k) at `points`."""
        w = self(self.points)
        return np.asarray(np.linalg.solve(w.T @ w, w.T @ values).T, dtype=np.float64)
