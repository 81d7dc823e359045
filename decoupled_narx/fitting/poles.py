"""How far the poles of a linear part lie outside the unit circle, and what would move them in."""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.fitting.coupled_parameters import CoupledParameters
from decoupled_narx.fitting.parameterization import MapParameters
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model import stability
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, levenberg_marquardt

_RADIUS = 0.998  # poles are pushed inside this circle


def excess_radii(A: Array, lags: Lags, *, predictor: bool = False) -> tuple[Array, Array]:
    """By how much each pole is too large (k,), and the derivatives (k, n, m) of that in A.

    The poles are those of the free run, or of the one-step `predictor`. A pole λ of the companion
    matrix M, with left and right eigenvectors l and r, moves by ``dλ = lᵀ dM r``.
    """
    sign, fed_back = np.ones(len(lags)), lags.is_computed
    if predictor:
        sign, fed_back = stability.predictor_feedback(lags)
    poles, right = np.linalg.eig(stability.companion(sign * A, lags, fed_back))
    outside = np.abs(poles) > _RADIUS
    left = np.linalg.pinv(right)[outside, : len(A)] * np.sign(poles[outside]).conj()[:, None]
    slopes = np.zeros((len(left), *A.shape))
    reads = right[stability.companion_columns(lags, fed_back)][:, outside].T
    slopes[:, :, fed_back] = sign[fed_back] * (left[:, :, None] * reads[:, None]).real
    return np.abs(poles[outside]) - _RADIUS, slopes


def pole_excess(
    parameters: MapParameters, theta: Array, lags: Lags, *, integrates: bool
) -> tuple[Array, Array]:
    """The excess (k,) of the poles of the predictor and the free run, and its Jacobian in θ."""
    assert not isinstance(parameters, CoupledParameters)
    A = parameters.pack(theta).inner[: lags.n_computed, :-1]
    found = [(np.empty(0), np.empty((0, *A.shape)))]
    if lags.is_noise.any():
        found.append(excess_radii(A, lags, predictor=True))
    if not integrates:  # an integrator's pole stays on the circle
        found.append(excess_radii(A, lags))
    excess, slopes = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return excess, parameters.from_linear_part(slopes)


def find_stabilizing_slopes(f: DecoupledFunction, lags: Lags, typical: Array) -> Array:
    """Small slopes, relative to `typical` ones, whose move brings the poles inside the circle."""

    def evaluate(relative: Array) -> Point:
        excess, slopes = excess_radii(f.A + f.W * (relative * typical) @ f.V.T, lags)
        J = np.einsum("koj,oi,ji->ki", slopes, f.W, f.V, optimize=True) * typical
        metric = np.full(len(typical), np.sum(J**2))
        return Point(
            relative, float(excess @ excess), lambda: NormalEquations(J.T @ J, -excess @ J, metric)
        )

    start = np.zeros(len(typical))
    return typical * levenberg_marquardt(evaluate, start, max_iterations=30, target=1e-8).value
