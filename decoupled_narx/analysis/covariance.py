"""The covariance of the fitted parameters θ, also where the residuals are coloured.

With J the Jacobian of the errors and R their covariance, it is ``(JᵀJ)⁻¹ JᵀRJ (JᵀJ)⁻¹``. R comes
from an autoregressive model of each output's residual, so JᵀRJ is the Gram matrix of a filtered J.
JᵀJ is exact and covers all the data. How JᵀRJ compares with it is measured on an excerpt.
With hidden states, J is taken along the directions of θ that keep their basis.
"""

from itertools import pairwise

import numpy as np
from scipy.linalg import solve_toeplitz

from decoupled_narx.analysis.complexity import Information, cut_segments
from decoupled_narx.analysis.state_basis import find_free_directions
from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import autocovariance
from decoupled_narx.narx import Model
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.simulation.squared_error import SquaredError

_EXCERPT_ROWS, _PIECE_ROWS = 16_384, 2048
_MAX_ORDER = 16
_FLOOR = 1e-13  # of JᵀJ's largest eigenvalue: what the data leave open is very uncertain


def covariance_root(known: Information, model: Model, records: list[Record]) -> Array:
    """A matrix L (p, k) with ``L Lᵀ`` the covariance of θ, for `model` fitted to `records`."""
    from scipy.signal import lfilter

    free = find_free_directions(known)
    gram, p = free.T @ known.gram @ free, free.shape[1]
    counts = np.count_nonzero(~np.isnan(known.errors), axis=0)
    count, variance = counts.sum(), np.nanmean(known.errors**2)
    if count <= p:
        raise ValueError(f"{count} errors are too few for the uncertainty of {p} parameters")
    floor = _FLOOR * np.linalg.eigvalsh(gram)[-1] * np.eye(p)
    white = _power(gram + floor, -0.5)
    J = _sample_jacobian(known, model, records, free)
    unit = white @ _power(white @ (_gram(J) + floor) @ white, -0.5)
    filters, noise = _fit_noise_model(np.nan_to_num(known.errors), counts)
    for o, a in enumerate(filters):
        J[:, :, o] = lfilter([1.0], a, J[:, :, o])
    colour = unit.T @ (_gram(J @ _power(noise, 0.5)) + variance * floor) @ unit
    fitted = min(np.trace(colour) / (variance or 1), count - 1)  # the errors that the fit absorbed
    return free @ white @ _power(colour, 0.5) * np.sqrt(count / (count - fitted))


def _sample_jacobian(known: Information, model: Model, records: list[Record], free: Array) -> Array:
    """J along the k `free` directions as (k, rows, n), on pieces from all over long `records`."""
    if (stride := sum(map(len, records)) // _EXCERPT_ROWS) > 1:
        length = max(_PIECE_ROWS, 4 * model.lags.longest)
        records = list(map(Simulator(model).with_start, records))  # the pieces inherit the start
        starts = [(record, t) for record in records for t in range(0, len(record), length)]
        records = [record[t : t + length] for record, t in starts[::stride]]
    segments, p = cut_segments(model, records), len(known.theta)
    error = SquaredError(segments, known.parameters, free_states=model.lags.states > 0)
    done = error.run(np.concatenate([known.theta, np.zeros(error.n_states)]))
    J = np.zeros((free.shape[1], segments.targets.size))
    of_states = np.zeros((error.n_states // len(segments.origins), segments.targets.size))
    for K, cells in error.blocks(known.parameters.derivatives(known.theta, p, segments), done):
        J[:, cells], of_states[:, cells] = (K[:, :p] @ free).T, K[:, p:-1].T
    if error.n_states:  # take out what each segment's initial state can make up for
        for first, last in pairwise(segments.bounds * model.lags.n_outputs):
            own, transients = J[:, first:last], of_states[:, first:last]
            own -= own @ np.linalg.pinv(transients) @ transients
    return J.reshape(len(J), *segments.targets.shape)


def _fit_noise_model(errors: Array, counts: Array) -> tuple[list[Array], Array]:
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


def _gram(J: Array) -> Array:
    flat = J.reshape(len(J), -1)
    return flat @ flat.T


def _power(matrix: Array, exponent: float) -> Array:
    """A power of a positive semi-definite matrix."""
    values, axes = np.linalg.eigh(matrix)
    return axes * np.maximum(values, np.finfo(float).eps * values[-1]) ** exponent @ axes.T
