"""Shrinkage towards the linear model, with its strength chosen from the training data.

The penalty is diagonal in θ. One group of weights acts on the curvature of the branches, one on
their directions, and optionally one on the linear part. Each group's strength maximises the
evidence, by MacKay's fixed-point rule. Errors that are correlated in time carry less information
than white ones, so the noise variance is inflated to match.
"""

import os
from dataclasses import dataclass

import numpy as np

from decoupled_narx.analysis.complexity import determined
from decoupled_narx.base.arrays import Array
from decoupled_narx.model.parameters import DecoupledParameters
from decoupled_narx.model.problem import MapParameters

_CORRELATION_ROWS = 8192
_FASTEST_RISE = 10  # a strength that rose faster could flatten a branch before it has formed
X = dict(tau=1.0, tuneu=1, lin=1, minu=0.0) | eval(os.environ.get("X", "{}"))


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The penalty ``Σ weights · θ²`` of one fit.

    `tuned` has one row of relative weights per group, and `fixed` is a weak prior that keeps
    the branches centred on the data and the columns of W near unit length.
    """

    tuned: Array
    fixed: Array
    factor: float

    @classmethod
    def of(cls, parameters: MapParameters, factor: float, *, linear: bool) -> "Shrinkage":
        """The groups of `parameters`, with the chosen strengths multiplied by `factor`."""
        rows = np.zeros((4, len(parameters)))
        if isinstance(parameters, DecoupledParameters) and factor:
            slopes, curvature, directions, fixed = map(parameters.split, rows)
            slopes.a[:, :-1] = linear * X["lin"] / parameters.frame.whitening.widths**2
            curvature.C[:] = parameters.basis.roughness
            spread = typical_spread(parameters)
            (directions if X["tuneu"] else fixed).U[:, :-1] = (
                len(parameters.frame) - 1
            ) / spread**2
            fixed.U[:, -1], fixed.W[:] = 1 / spread**2, len(fixed.W)
        return cls(rows[:3][rows[:3].any(axis=1)], rows[3], factor)

    def weights(self, theta: Array, gram: Array, errors: Array, previous: Array | None) -> Array:
        """The weights for the next steps from `theta`, given those of the `previous` steps."""
        if not len(self.tuned):
            return self.fixed
        noise, members = self.factor * noise_level(errors), self.tuned > 0
        sizes = self.tuned @ theta**2 + np.finfo(float).tiny
        if previous is None:
            # To begin with, allow each group to grow until it would explain all the error.
            sensitivity = members @ gram.diagonal() / self.tuned.sum(axis=1)
            sizes += np.nansum(errors**2) / (sensitivity + np.nansum(errors**2) + 1e-300)
            previous = noise * (self.fixed + members.sum(axis=1) / sizes @ self.tuned)
        ceiling = _FASTEST_RISE * (members @ previous) / self.tuned.sum(axis=1)
        used = members @ determined(gram, previous) + 1e-3
        return noise * self.fixed + np.minimum(noise * used, ceiling * sizes) / sizes @ self.tuned


def typical_spread(parameters: DecoupledParameters) -> float:
    """The standard deviation of a branch's variable s at which its shape is of most use."""
    return 1.0 if parameters.basis.family == "tanh" else 1 / 3


def noise_level(errors: Array) -> float:
    """The variance of `errors` (rows, n), times the number of samples that make one new error."""
    known = ~np.isnan(errors)
    filled = np.where(known, errors, 0.0)
    head = filled[known.any(axis=1)][:_CORRELATION_ROWS]
    spectrum = np.fft.rfft(head, 2 << len(head).bit_length(), axis=0)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).sum(axis=1))[: 1 + len(head) // 16]
    correlation = covariance[1:] / (covariance[0] or 1.0)
    memory = 1 + 2 * max(np.sum(correlation**2 - 1 / head.size), 0.0)
    return float(np.vdot(filled, filled) / known.sum() * memory ** X["tau"]) + 1e-30
