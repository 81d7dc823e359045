"""Normal equations JᵀJ δ = Jᵀr, where r is target minus model and J the model's Jacobian."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from decoupled_narx.base.arrays import Array, Indices

RANK_THRESHOLD = 1e-6  # singular values that come from JᵀJ are accurate to about 1e-8
_ROUNDING = 1e-14


class Linearization(Protocol):
    """A least-squares problem near one point."""

    def step(self, damping: float) -> tuple[Array, float]:
        """The damped Gauss–Newton step, and the fall in the sum of squares that it promises."""


def solve_gram(gram: Array, right: Array, extra: Array | float = 0.0) -> Array:
    """Solve a positive semi-definite system, with `extra` added to its diagonal.

    Directions that are lost to rounding come out near zero.
    """
    diagonal = np.abs(gram.diagonal() + extra)
    jitter = _ROUNDING * (diagonal + (_ROUNDING * diagonal.max(initial=0) or 1.0))
    for _ in range(8 if len(gram) else 0):
        shifted = gram.copy()
        shifted.ravel()[:: len(gram) + 1] = diagonal + jitter
        _, solution, failed = lapack.dposv(shifted.T, right, lower=True, overwrite_a=True)
        if not failed:
            return solution
        jitter *= 100
    return np.zeros(right.shape)


@dataclass(frozen=True)
class NormalEquations:
    """Dense normal equations.

    Attributes
    ----------
    gram : ndarray of shape (p, p)
        JᵀJ.
    gradient : ndarray of shape (p,)
        Jᵀr.
    metric : ndarray of shape (p,), optional
        How strongly each unknown is damped; the diagonal of `gram` by default. Unknowns with a
        zero are eliminated exactly, which makes the step that of separable least squares.
    """

    gram: Array
    gradient: Array
    metric: Array | None = None

    def step(self, damping: float) -> tuple[Array, float]:
        """The damped Gauss–Newton step, and the fall in the sum of squares that it promises."""
        extra = damping * (self.gram.diagonal() if self.metric is None else self.metric)
        step = solve_gram(self.gram, self.gradient, extra)
        return step, float(step @ (self.gradient + extra * step))


@dataclass(frozen=True)
class BorderedEquations:
    """Normal equations in a few shared unknowns followed by a long chain of local ones.

    Attributes
    ----------
    shared : NormalEquations
        The block of the p shared unknowns.
    band : ndarray of shape (bandwidth, k)
        The block of the k local unknowns, in LAPACK's lower banded form.
    border : ndarray of shape (k, p)
        The block that couples the two.
    gradient : ndarray of shape (k,)
        Jᵀr of the local unknowns.
    """

    shared: NormalEquations
    band: Array
    border: Array
    gradient: Array

    def _eliminate(self, damping: float) -> tuple[NormalEquations, Array]:
        band = self.band.copy(order="F")
        band[0] += (damping + 100 * _ROUNDING) * band[0] + _ROUNDING
        right = np.concatenate([self.border.T, self.gradient[None]]).T
        _, solved, failed = lapack.dpbsv(
            band, right, lower=True, overwrite_ab=True, overwrite_b=True
        )
        if failed and damping < 1:
            return self._eliminate(max(100 * damping, 1e-10))
        known = self.border.T @ solved
        gram, gradient = self.shared.gram - known[:, :-1], self.shared.gradient - known[:, -1]
        return NormalEquations(gram, gradient, self.shared.metric), solved

    @property
    def is_finite(self) -> bool:
        """Whether no sensitivity has overflowed."""
        return bool(np.isfinite(self.shared.gram.trace() + self.band[:1].sum()))

    def among(self, columns: Indices, size: int) -> BorderedEquations:
        """These equations as the `columns` of so many shared unknowns; the rest have no effect."""
        gram, gradient, border = (
            np.zeros((size, size)),
            np.zeros(size),
            np.zeros((len(self.border), size)),
        )
        gram[np.ix_(columns, columns)] = self.shared.gram
        gradient[columns], border[:, columns] = self.shared.gradient, self.border
        return replace(self, shared=NormalEquations(gram, gradient), border=border)

    def with_local_prior(self, weights: Array, values: Array) -> BorderedEquations:
        """These equations with the penalty ``Σ weights · values²`` on the local unknowns."""
        band = self.band.copy()
        band[:1] += weights
        return replace(self, band=band, gradient=self.gradient - weights * values)

    def local_step(self) -> Array:
        """The Gauss–Newton step in the local unknowns alone."""
        local = self._eliminate(0.0)[1][:, -1] if len(self.gradient) else self.gradient
        return np.concatenate([np.zeros(len(self.shared.gram)), local])

    def reduced(self) -> NormalEquations:
        """The equations of the shared unknowns once the local ones are eliminated."""
        return self._eliminate(0.0)[0] if len(self.gradient) else self.shared

    def step(self, damping: float) -> tuple[Array, float]:
        """The damped step in all unknowns, at a cost linear in the length of the chain."""
        if len(self.gradient) == 0:
            return self.shared.step(damping)
        reduced, solved = self._eliminate(damping)
        shared, fall = reduced.step(damping)
        local = solved[:, -1] - solved[:, :-1] @ shared
        fall += self.gradient @ solved[:, -1] + damping * (self.band[0] * local) @ local
        return np.concatenate([shared, local]), float(fall)


def determined(gram: Array, penalty: Array) -> Array:
    """The diagonal of ``(JᵀJ + P)⁻¹ JᵀJ`` for a diagonal P: how far the data fix each parameter.

    Its sum is the effective number of parameters under the penalty.
    """
    if len(gram) == 0:
        return np.empty(0)
    unit = np.sqrt(np.maximum(gram.diagonal(), 0) + penalty + np.finfo(float).tiny)
    floor = penalty / unit**2 + RANK_THRESHOLD**2
    return np.clip(
        1 - floor * _inverse_diagonal(gram / np.outer(unit, unit) + np.diag(floor)), 0, 1
    )


def _inverse_diagonal(matrix: Array) -> Array:
    """By Cholesky's factor, at a quarter of the work, unless rounding has left it without one."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        return np.asarray(np.linalg.inv(matrix).diagonal(), dtype=np.float64)
    return np.square(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]).sum(axis=0)
