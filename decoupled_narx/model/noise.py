"""The noise levels from which a model's Kalman filter gets its gain."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, real_array

_LARGEST = 1e150  # a variance must be finite too


@dataclass(frozen=True, eq=False)
class NoiseLevels:
    """Standard deviations of white, independent noises, in the signals' own units.

    They belong to the plant ``[x(t+1); y(t)] = f(z(t)) + w(t)``, measured as ``y(t) + v(t)``.

    Attributes
    ----------
    process : ndarray of shape (states + outputs,)
        Of w, which disturbs the map's outputs and is fed back with them.
    sensor : ndarray of shape (outputs,)
        Of v, which only the measurement has.
    """

    process: Array
    sensor: Array


def as_levels(values: ArrayLike, name: str, count: int) -> Array:
    """Check that `values` are `count` standard deviations, or one for all."""
    levels = real_array(values, name)
    if levels.shape not in ((), (count,)):
        raise ValueError(
            f"{name} must be one standard deviation or a list of {count}, "
            f"but has shape {levels.shape}"
        )
    if (levels < 0).any() or (levels > _LARGEST).any():
        raise ValueError(f"{name} is a standard deviation, and must lie from 0 to {_LARGEST:g}")
    return np.broadcast_to(levels, (count,))
