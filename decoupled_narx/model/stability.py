"""The poles of a model's linear part, and what they prove."""

import numpy as np
from numpy.typing import NDArray

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.base.limits import check_limit
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.decoupled import StaticMap

MARGIN = 1e-9  # a pole this close to the unit circle is on it
_SLOWEST_DECAY = 1e-6  # a sample, of a pole that proves anything
MAX_DENSE_STATES = 4_000
_QUICK_STATES = 300  # past this many, finding the poles takes longer than a user should wait
_MOVABLE_STATES = 1_000


def companion(A: Array, lags: Lags, fed_back: Mask) -> Array:
    """The transition matrix of ``x(t) = A z``, where the `fed_back` regressors are past x."""
    n = lags.n_computed
    size = _order(lags, fed_back)
    check_limit(size, MAX_DENSE_STATES, "states", "use shorter lags")
    matrix = np.eye(size, k=-n)
    matrix[:n, companion_columns(lags, fed_back)] = A[:, fed_back]
    return matrix


def companion_columns(lags: Lags, fed_back: Mask) -> Indices:
    """The state of the `companion` matrix that each of the `fed_back` regressors reads."""
    return ((lags.delay - 1) * lags.n_computed + lags.source)[fed_back]


def poles(A: Array, lags: Lags) -> NDArray[np.complex128]:
    """The poles of the free run of ``y(t) = A z``."""
    return np.linalg.eigvals(companion(A, lags, lags.is_computed)).astype(np.complex128)


def radius(A: Array, lags: Lags) -> float:
    """The size of the largest pole of the free run."""
    return float(np.abs(poles(A, lags)).max())


def predictor_feedback(lags: Lags) -> tuple[Array, Mask]:
    """The sign (m,) with which a predictor's results come back, and the regressors that they are.

    Hidden states come back as they are, and a prediction ŷ as the error y − ŷ.
    """
    return np.where(lags.is_noise, -1.0, 1.0), lags.is_state | lags.is_noise


def predictor_radius(A: Array, lags: Lags) -> float:
    """The size of the largest pole of the one-step predictor, which feeds back its errors."""
    signs, fed_back = predictor_feedback(lags)
    return float(np.abs(np.linalg.eigvals(companion(signs * A, lags, fed_back))).max())


def is_stable(A: Array, lags: Lags) -> bool:
    """Whether all the poles of the free run of ``y(t) = A z`` lie inside the unit circle."""
    if _order(lags, lags.is_computed) <= _QUICK_STATES:
        return radius(A, lags) < 1 - MARGIN
    return _passes_schur_cohn(_characteristic_polynomial(A, lags))


def has_few_poles(lags: Lags) -> bool:
    """Whether the poles can be found often enough to move them by training."""
    return _order(lags, lags.is_computed) <= _MOVABLE_STATES


def _order(lags: Lags, fed_back: Mask) -> int:
    return lags.n_computed * int(lags.delay[fed_back].max(initial=1))


def _characteristic_polynomial(A: Array, lags: Lags) -> Array:
    """The coefficients of ``det(I − Σ A_l q⁻ˡ)`` in q⁻¹, from its values on the unit circle."""
    n, fed_back = lags.n_computed, lags.is_computed
    delay = lags.delay[fed_back]
    degree = lags.states + sum(max(own, default=0) for own in lags.outputs)
    matrices = np.zeros((int(delay.max()) + 1, n, n))
    matrices[0] = np.eye(n)
    matrices[delay, :, lags.source[fed_back]] = -(A[:, fed_back] / (1 - MARGIN) ** delay).T
    values = np.linalg.det(np.fft.rfft(matrices, degree + 1, axis=0))
    return np.fft.irfft(values, degree + 1)


def _passes_schur_cohn(polynomial: Array) -> bool:
    """Whether all roots lie inside the unit circle: each reflection coefficient is below 1."""
    while len(polynomial) > 1:
        reflection = polynomial[-1] / polynomial[0]
        if not abs(reflection) < 1:
            return False
        polynomial = (polynomial[:-1] - reflection * polynomial[:0:-1]) / (1 - reflection**2)
    return True


def is_bounded(f: StaticMap, lags: Lags) -> bool:
    """Whether every bounded input provably gives a bounded free run.

    That holds if the model is a stable linear filter whose other terms are bounded, or depend on
    the inputs alone. A pole that takes a million samples to decay would put the bound about as many
    times past the data, so it counts as unstable. False means that there is no proof, not that the
    model diverges.
    """
    reach = np.where(lags.is_computed, np.inf, 1.0)
    if not np.isfinite(f.nonlinear_bound(reach)).all():
        return False
    return is_stable(f.A / (1 - _SLOWEST_DECAY) ** lags.delay, lags)


def find_integrators(f: StaticMap, lags: Lags) -> tuple[int, ...]:
    """The outputs that carry their own level on unchanged, while nothing else depends on it."""
    if f.kind == "coupled":
        return ()
    found = []
    for output in range(lags.n_outputs):
        channel = lags.states + output
        inner = np.vstack([f.A, f.V.T])[:, lags.channel == channel]
        excess = inner.sum(axis=1)
        excess[channel] -= 1
        if (np.abs(excess) <= 1e-12 * np.abs(inner).sum(axis=1)).all():
            found.append(output)
    return tuple(found)
