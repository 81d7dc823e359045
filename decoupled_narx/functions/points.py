"""Points at which a static map is evaluated, and well-conditioned coordinates for them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.statistics import spread_of

_NULL = 1e-7  # directions with less spread than this, relative to the widest, are dropped


def as_points(z: ArrayLike, variables: int) -> Array:
    """Check that the last axis of `z` holds the map's variables."""
    points = np.asarray(z, dtype=np.float64)
    if points.shape[-1:] != (variables,):
        raise ValueError(f"points must have shape (..., {variables}), not {points.shape}")
    return points


def as_reach(reach: ArrayLike, variables: int) -> Array:
    """Check that `reach` holds the largest size of each variable, which may be infinite."""
    sizes = np.asarray(reach, dtype=np.float64)
    if sizes.shape != (variables,) or not (sizes >= 0).all():
        raise ValueError(f"reach must hold {variables} sizes of at least 0, not {sizes}")
    return sizes


def times_size(weights: Array, sizes: Array) -> Array:
    """``weights · sizes`` entry by entry, where zero times infinity is zero."""
    weights, sizes = np.broadcast_arrays(weights, sizes)
    both_nonzero = (weights != 0) & (sizes != 0)
    return np.multiply(weights, sizes, out=np.zeros(weights.shape), where=both_nonzero)


@dataclass(frozen=True, eq=False)
class Whitening:
    """Coordinates ``(z − mean) @ matrix`` in which points are uncorrelated, with unit spread.

    Attributes
    ----------
    mean : ndarray of shape (m,)
    matrix : ndarray of shape (m, q)
        Columns run from the widest direction to the narrowest. Constant and duplicated
        variables leave q < m. The coordinates do not depend on the variables' units.
    widths : ndarray of shape (q,)
        The spread along each direction when every variable has unit spread.
    """

    mean: Array
    matrix: Array
    widths: Array

    @classmethod
    def of(cls, points: Array) -> Whitening:
        """The whitening of `points` (N, m)."""
        mean, spread = points.mean(axis=0), spread_of(points)
        inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        triangle = np.linalg.qr((points - mean) * inverse, mode="r") / np.sqrt(len(points))
        _, widths, directions = np.linalg.svd(triangle, full_matrices=False)
        keep = widths > _NULL * widths.max(initial=0)
        directions = directions[keep].T
        # The SVD leaves signs open. Fix them by a vector that no simple direction is normal to.
        reference = np.sqrt(np.arange(2, len(mean) + 2))
        signs = np.where(reference @ directions < 0, -1, 1)
        return cls(mean, inverse[:, None] * directions * (signs / widths[keep]), widths[keep])

    def __call__(self, z: Array) -> Array:
        """The coordinates (N, q) of the points `z` (N, m)."""
        return (z - self.mean) @ self.matrix
