"""The covariance of the fitted parameters θ, also where the residuals are coloured.

With J the Jacobian of the errors and R their covariance, it is ``(JᵀJ)⁻¹ JᵀRJ (JᵀJ)⁻¹``. R comes
from an autoregressive model of each output's residual, so JᵀRJ is the Gram matrix of a filtered J.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import solve_toeplitz

from decoupled_narx.analysis.complexity import Information
from decoupled_narx.analysis.correlations import autocovariance
from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.model.sensitivity import _propagate
from decoupled_narx.model.tape import Tape

_BLOCK_ENTRIES = 1 << 18
_MAX_ORDER = 16
_FLOOR = 1e-13  # of JᵀJ's largest eigenvalue: what the data leave open is very uncertain


def covariance_root(known: Information, tape: Tape) -> Array:
    """A matrix L (p, p) with ``L Lᵀ`` the covariance of θ; `tape` is the model's trace."""
    from scipy.signal import lfilter

    errors, p = np.nan_to_num(known.errors), len(known.theta)
    counted = ~np.isnan(known.errors)
    count, variance = np.count_nonzero(counted), np.nanmean(known.errors**2)
    if count <= p:
        raise ValueError(f"{count} errors are too few for the uncertainty of {p} parameters")
    filters, noise = _noise_model(errors, counted.sum(axis=0))
    states = [np.zeros((len(a) - 1, p)) for a in filters]
    floor = _FLOOR * np.linalg.norm(known.gram, 2) * np.eye(p)
    plain, coloured, mixing = floor.copy(), variance * floor, _power(noise, 0.5)
    for rows, J in _jacobians(known, tape):
        J = np.where(counted[rows, :, None], J, 0)
        plain += _gram(J)
        for o, a in enumerate(filters):
            if len(a) > 1:
                J[:, o], states[o] = lfilter([1.0], a, J[:, o], axis=0, zi=states[o])
        coloured += _gram(mixing @ J)
    # The colour is measured with the first states held; their own uncertainty is in `known.gram`.
    white = _power(known.gram + floor, -0.5)
    unit = white @ _power(white @ plain @ white, -0.5)
    colour = unit.T @ coloured @ unit
    fitted = min(np.trace(colour) / (variance or 1), count - 1)  # the errors that the fit absorbed
    return white @ _power(colour, 0.5) * np.sqrt(count / (count - fitted))


def _noise_model(errors: Array, counts: Array) -> tuple[list[Array], Array]:
    """Each output's autoregressive polynomial, by AIC, and the covariance of what drives them."""
    filters, variances = [], []
    for e, count in zip(errors.T, counts, strict=True):
        longest = min(_MAX_ORDER, count // 20) if e.any() else 0
        r, pairs = autocovariance(e, longest), autocovariance((e != 0).astype(float), longest)
        fits = [np.ones(1)]
        # Scattered gaps remove more products than squares, which would hide some of the colour.
        r[1:] *= pairs[0] / (pairs[1:] + np.arange(1, longest + 1))
        for order in range(1, longest + 1):
            a = np.append(1, -solve_toeplitz(r[:order], r[1 : order + 1]))
            if abs(a[-1]) >= 1:
                break
            fits.append(a)
        left = np.array([a @ r[: len(a)] for a in fits]) / count
        best = np.argmin(left * np.exp(2 * np.arange(len(fits)) / count))
        filters.append(fits[best])
        variances.append(left[best])
    driving = np.array(
        [np.convolve(e, a)[: len(e)] for e, a in zip(errors.T, filters, strict=True)]
    )
    norms = np.linalg.norm(driving, axis=1)
    driving *= (np.sqrt(variances) / np.where(norms > 0, norms, 1))[:, None]
    return filters, driving @ driving.T


def _jacobians(known: Information, tape: Tape) -> Iterator[tuple[Indices, Array]]:
    """Blocks of rows, each with its part (rows, n, p) of J."""
    lags, scale, p = tape.lags, known.parameters.scale, len(known.theta)
    n, fed_back = lags.n_outputs, lags.is_output if tape.free else lags.is_noise
    delay, source = lags.delay[fed_back], lags.channel[fed_back]
    source = source if tape.free else source - n - lags.n_inputs
    gain = scale[source] if tape.free else -scale[source]
    differentiate = known.parameters.differentiator(known.theta, p, fed_back)
    memory, block = lags.longest, max(_BLOCK_ENTRIES // (n * p), 2 * p)
    K, no_state = np.zeros((memory + block, n, p + 1)), np.full((block, n), -1)
    for rows in np.split(np.arange(len(tape.active)), range(block, len(tape.active), block)):
        new = K[memory : memory + len(rows)]
        slopes = differentiate(tape.regressors(rows), new) * gain
        _propagate(K, slopes, tape.active[rows], no_state, delay, source, memory, p)
        yield rows, new[:, :, :p]
        K[:memory] = K[len(rows) : len(rows) + memory]


def _gram(J: Array) -> Array:
    flat = J.reshape(-1, J.shape[2])
    return flat.T @ flat


def _power(matrix: Array, exponent: float) -> Array:
    """A power of a positive semi-definite matrix."""
    values, axes = np.linalg.eigh(matrix)
    return axes * np.maximum(values, np.finfo(float).eps * values[-1]) ** exponent @ axes.T
