"""A prior that keeps each segment's initial state as near the measured outputs as noise allows.

In a finely sampled record, a tiny change of the first outputs is a large change of their slope. A
fit would use that freedom to hide a drift or an unstable pole, and then fail from a measured start.
"""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.equations import BorderedEquations
from decoupled_narx.simulation.initial_state import HIDDEN_PRECISION
from decoupled_narx.simulation.squared_error import SquaredError

_ROWS = 8192


@dataclass(frozen=True, eq=False)
class StatePrior:
    """The penalty ``Σ (σ_e² / σ_n² − 1) δ²`` on each state's offset δ from its measured value.

    σ_e² is the mean squared error of the fit, and σ_n² a bound on the variance of the sensor's
    noise. The 1 is there because the errors already `count` each measured state once. A hidden
    state has ``σ_e² δ² / 4``, with δ in its own spreads. `weights` holds what multiplies the sum of
    the squared errors.
    """

    weights: Array
    count: Array

    @classmethod
    def of(cls, error: SquaredError) -> StatePrior:
        """The prior on the states of `error`; one that was not measured is free."""
        if not error.n_states:
            return cls(np.empty(0), np.empty(0))
        segments = error.segments
        y = np.where(segments.active[:_ROWS, None], segments.targets[:_ROWS], np.nan)
        # White noise of variance 1 has third differences of variance 20; a smooth signal has none.
        noise = np.diff(y / error.output_scale, 3, axis=0) ** 2 / 20
        known = np.count_nonzero(~np.isnan(noise), axis=0)
        precision = known / np.maximum(np.nansum(noise, axis=0), 1e-20)
        of_outputs = np.where(np.isnan(segments.targets), 0.0, precision)
        weights = np.full(error.n_states, HIDDEN_PRECISION)
        weights[error.is_measured] = error.at_measured_states(of_outputs)
        return cls(weights / segments.count, error.is_measured.astype(float))

    def cost(self, states: Array, size: float) -> float:
        """The penalty on `states`, where the squared errors sum to `size`."""
        return float(self._stiffness(size) @ states**2)

    def add_to(self, equations: BorderedEquations, states: Array, size: float) -> BorderedEquations:
        """`equations` with that penalty."""
        return equations.with_local_prior(self._stiffness(size), states)

    def _stiffness(self, size: float) -> Array:
        return np.maximum(size * self.weights - self.count, 0)
