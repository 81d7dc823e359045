"""Shrinkage towards the linear model, with its strength chosen from the training data.

The penalty is diagonal in θ, and the parameters name the groups of entries that share a strength.
Each strength λ maximises the evidence, by MacKay's rule ``λ = σ² γ / Σ weights · θ²``, where γ
counts the group's entries that the data determine. Errors that are correlated in time carry less
information than white ones, so the noise variance σ² is inflated to match.
"""

from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.statistics import correlation_length
from decoupled_narx.fitting.parameterization import MapParameters
from decoupled_narx.optimize.equations import determined

_FASTEST_RISE = 10  # a strength that rose faster could flatten a branch before it has formed
_MARGIN = 2  # a fit absorbs part of the error, so what is left understates it
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The penalty ``Σ weights · θ²`` of one fit.

    `tuned` has one row of relative weights per group, and `strengths` their present multiples.
    `fixed` is a prior whose only multiple is the `noise` variance.
    """

    tuned: Array
    fixed: Array
    factor: float
    strengths: Array | None = None
    noise: float = 0.0

    @classmethod
    def of(cls, parameters: MapParameters, factor: float, *, linear: bool) -> Shrinkage:
        """The groups of `parameters`, with the chosen strengths multiplied by `factor`."""
        if factor == 0:
            return cls(np.empty((0, len(parameters))), np.zeros(len(parameters)), factor)
        tuned, fixed = parameters.priors(linear=linear)
        return cls(tuned[tuned.any(axis=1)], fixed, factor)

    @property
    def weights(self) -> Array:
        """The weight of each entry of θ²."""
        tuned = 0.0 if self.strengths is None else self.strengths @ self.tuned
        return self.noise * self.fixed + tuned

    def update(self, theta: Array, gram: Array, errors: Array) -> Shrinkage:
        """The shrinkage for the next steps from `theta`, where JᵀJ is `gram`."""
        if not len(self.tuned):
            return self
        noise, cost = noise_level(errors), np.nansum(errors**2)
        variance = _MARGIN * self.factor * noise
        members, sizes = self.tuned > 0, self.tuned @ theta**2 + _TINY
        strengths = self.strengths
        if strengths is None:
            # To begin with, allow each group to grow until it would explain all the error.
            sensitivity = members @ gram.diagonal() / self.tuned.sum(axis=1)
            sizes += cost / (sensitivity + cost + _TINY)
            strengths = variance * members.sum(axis=1) / sizes
        weights = noise * self.fixed + strengths @ self.tuned
        shares = strengths[:, None] * self.tuned / (weights + _TINY)
        gamma = shares @ determined(gram, weights) + 1e-3
        strengths = np.minimum(variance * gamma, _FASTEST_RISE * strengths * sizes) / sizes
        return replace(self, noise=noise, strengths=strengths)


def noise_level(errors: Array) -> float:
    """The variance of `errors` (rows, n), times their `correlation_length`."""
    return float(np.nanmean(errors**2)) * correlation_length(errors) + 1e-30
