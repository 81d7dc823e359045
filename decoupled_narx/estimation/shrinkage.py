"""Shrinkage towards the linear model, with its strength chosen from the training data.

The penalty is diagonal in θ. One group of weights acts on the curvature of the branches, two on
their directions (in whitened and in plain regressors), and optionally one on the linear part. Each
group's strength maximises the evidence, by MacKay's fixed-point rule. Errors that are correlated
in time carry less information than white ones, so the noise variance is inflated to match.
"""

from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.analysis.complexity import determined
from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.model.parameters import DecoupledParameters
from decoupled_narx.model.problem import MapParameters

_CORRELATION_ROWS = 8192
_FASTEST_RISE = 10  # a strength that rose faster could flatten a branch before it has formed
_MARGIN = 2  # a fit absorbs part of the error, so what is left understates it
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The penalty ``Σ weights · θ²`` of one fit.

    `tuned` has one row of relative weights per group, and `strengths` their present multiples.
    `fixed` is a weak prior that keeps the branches on the data and W's columns near unit length.
    """

    tuned: Array
    fixed: Array
    factor: float
    strengths: Array | None = None
    noise: float = 0.0

    @classmethod
    def of(cls, parameters: MapParameters, factor: float, *, linear: bool) -> "Shrinkage":
        """The groups of `parameters`, with the chosen strengths multiplied by `factor`."""
        rows = np.zeros((5, len(parameters)))
        if isinstance(parameters, DecoupledParameters) and factor:
            slopes, curvature, lengths, plain_lengths, fixed = map(parameters.split, rows)
            plain, spread = parameters.frame.whitening.widths**-2.0, typical_spread(parameters)
            slopes.a[:, :-1] = linear * plain
            curvature.C[:] = parameters.basis.roughness
            lengths.U[:, :-1], plain_lengths.U[:, :-1] = 1, plain
            fixed.U[:, :-1], fixed.U[:, -1] = len(plain) / (2 * spread) ** 2, 1 / spread**2
            fixed.W[:] = len(fixed.W)
        return cls(rows[:-1][rows[:-1].any(axis=1)], rows[-1], factor)

    @property
    def weights(self) -> Array:
        """The weight of each entry of θ²."""
        tuned = 0.0 if self.strengths is None else self.strengths @ self.tuned
        return self.noise * self.fixed + tuned

    def updated(self, theta: Array, gram: Array, errors: Array) -> "Shrinkage":
        """The shrinkage for the next steps from `theta`, where JᵀJ is `gram`."""
        if not len(self.tuned):
            return self
        noise, cost = noise_level(errors), np.nansum(errors**2)
        doubt = _MARGIN * self.factor * noise
        members, sizes = self.tuned > 0, self.tuned @ theta**2 + _TINY
        strengths = self.strengths
        if strengths is None:
            # To begin with, allow each group to grow until it would explain all the error.
            sensitivity = members @ gram.diagonal() / self.tuned.sum(axis=1)
            sizes += cost / (sensitivity + cost + _TINY)
            strengths = doubt * members.sum(axis=1) / sizes
        weights = noise * self.fixed + strengths @ self.tuned
        shares = strengths[:, None] * self.tuned / (weights + _TINY)
        used = shares @ determined(gram, weights) + 1e-3
        strengths = np.minimum(doubt * used, _FASTEST_RISE * strengths * sizes) / sizes
        return replace(self, noise=noise, strengths=strengths)


def forming(parameters: MapParameters, theta: Array) -> Mask:
    """The entries of θ that place a branch which is still flat.

    No error depends on them yet, so a penalty would take them straight to zero.
    """
    marked = np.zeros(len(theta))
    if isinstance(parameters, DecoupledParameters):
        flat, parts = ~parameters.split(theta).C.any(axis=1), parameters.split(marked)
        parts.U[flat] = parts.W[:, flat] = 1
    return marked > 0


def typical_spread(parameters: DecoupledParameters) -> float:
    """The standard deviation of a branch's variable s at which its shape is of most use."""
    return 1.0 if parameters.basis.family == "tanh" else 1 / 3


def noise_level(errors: Array) -> float:
    """The variance of `errors` (rows, n), inflated by their `memory`."""
    return float(np.nanmean(errors**2)) * memory(errors) + 1e-30


def memory(errors: Array) -> float:
    """How many samples of `errors` (rows, n) make one new error; 1 if they are white."""
    head = np.nan_to_num(errors[~np.isnan(errors).all(axis=1)][:_CORRELATION_ROWS])
    spectrum = np.fft.rfft(head, 2 << len(head).bit_length(), axis=0)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).sum(axis=1))[: 1 + len(head) // 16]
    correlation = covariance[1:] / (covariance[0] or 1.0)
    return float(1 + 2 * max(np.sum(correlation**2 - 1 / head.size), 0.0))
