"""Keeping the first states of a free run as close to the measured outputs as the noise allows.

In a finely sampled record, a tiny change of the first outputs is a large change of their slope. A
fit would use that freedom to hide a drift or an unstable pole, and then fail from a measured start.
"""

from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.model.sensitivity import SquaredError
from decoupled_narx.optimize.equations import BorderedEquations

_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Anchors:
    """A penalty on the states. Their `weights` are relative to the sum of squared errors."""

    weights: Array

    @classmethod
    def of(cls, error: SquaredError) -> "Anchors":
        """Weigh each measured state by the inverse of a bound on its noise variance."""
        if not error.n_states:
            return cls(np.empty(0))
        tape = error.tape
        y = np.where(tape.active[:_ROWS, None], tape.targets[:_ROWS], np.nan)
        # White noise of variance 1 has third differences of variance 20; a smooth signal has none.
        rough = np.diff(y / error.parameters.scale, 3, axis=0) ** 2 / 20
        known = np.count_nonzero(~np.isnan(rough), axis=0)
        precision = known / np.maximum(np.nansum(rough, axis=0), 1e-20)
        weights = np.where(np.isnan(tape.targets), 0.0, precision / tape.count)
        return cls(error.at_states(weights))

    def cost(self, states: Array, size: float) -> float:
        """The penalty on `states`, where the squared errors sum to `size`."""
        return float(self._stiffness(size) @ states**2)

    def added(self, equations: BorderedEquations, states: Array, size: float) -> BorderedEquations:
        """`equations` with that penalty."""
        band, stiffness = equations.band.copy(), self._stiffness(size)
        band[:1] += stiffness
        return replace(equations, band=band, gradient=equations.gradient - stiffness * states)

    def _stiffness(self, size: float) -> Array:
        """The errors already count each measured state once."""
        return np.maximum(size * self.weights - 1, 0)
