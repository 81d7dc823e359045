"""How far the poles of the linear part lie outside a circle, with exact derivatives."""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.model.parameters import DecoupledParameters
from decoupled_narx.model.stability import companion, companion_columns
from decoupled_narx.model.tape import Tape

_RADIUS = 0.998


def excess_radii(A: Array, lags: Lags, *, predictor: bool = False) -> tuple[Array, Array]:
    """By how much each pole is too large (k,), and the derivatives (k, n, m) of that in A.

    The poles are those of the free run, or of the one-step `predictor`.
    """
    fed_back, sign = (lags.is_noise, -1) if predictor else (lags.is_output, 1)
    poles, right = np.linalg.eig(companion(sign * A, lags, fed_back))
    outside = np.abs(poles) > _RADIUS
    left = np.linalg.pinv(right)[outside, : len(A)] * np.sign(poles[outside]).conj()[:, None]
    slopes = np.zeros((len(left), *A.shape))
    reads = right[companion_columns(lags, fed_back)][:, outside].T
    slopes[:, :, fed_back] = sign * (left[:, :, None] * reads[:, None]).real
    return np.abs(poles[outside]) - _RADIUS, slopes


def pole_excess(parameters: DecoupledParameters, theta: Array, tape: Tape) -> tuple[Array, Array]:
    """The excess (k,) of the poles of the free run and the predictor, and its Jacobian in θ."""
    frame = parameters.frame
    A = parameters.pack(theta).inner[: len(frame.scale), :-1]
    kinds = [True] if frame.base.any() else [True, False]  # an integrator's pole is on the circle
    found = [excess_radii(A, tape.lags, predictor=kind) for kind in kinds]
    excess, slopes = (np.concatenate(parts) for parts in zip(*found, strict=True))
    rows = np.zeros((len(excess), len(theta)))
    for row, slope in zip(rows, slopes, strict=True):
        parameters.split(row).a[:, :-1] = frame.scale[:, None] * slope @ frame.whitening.matrix
    return excess, rows
