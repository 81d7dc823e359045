"""The covariance of the fitted parameters θ, also where the residuals are coloured.

With J the Jacobian of the errors and R their covariance, it is ``(JᵀJ)⁻¹ JᵀRJ (JᵀJ)⁻¹``. R comes
from an autoregressive model of each output's residual, so JᵀRJ is the Gram matrix of a filtered J.
JᵀJ is exact and covers all the data. How JᵀRJ compares with it is measured on an excerpt:
with ``JᵀJ = L Lᵀ``, and M and N the excerpt's JᵀJ and JᵀRJ between L⁻¹ and L⁻ᵀ, the covariance is
``L⁻ᵀ M^(−1/2) N M^(−1/2) L⁻¹``.

With hidden states, J is taken along the directions of θ that keep their basis.
"""

from itertools import pairwise

import numpy as np
from scipy.linalg import blas, lapack, solve_toeplitz
from scipy.sparse.linalg import eigsh

from decoupled_narx.analysis.complexity import Information, cut_segments
from decoupled_narx.analysis.state_basis import find_free_directions
from decoupled_narx.base.arrays import Array
from decoupled_narx.base.compilation import compiled
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import autocovariance
from decoupled_narx.narx import Model
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.simulation.squared_error import SquaredError

_EXCERPT_ROWS, _PIECE_ROWS = 16_384, 2048
_MAX_ORDER = 16
_BLOCK_ENTRIES = 1 << 16
_FLOOR = 1e-13  # of JᵀJ's largest eigenvalue: what the data leave open is very uncertain
_ROUNDING = float(np.finfo(float).eps)
_PROBES, _SPARE_PROBES = 96, 10  # random vectors at a time, and those that must find nothing new
_NEGLIGIBLE = 1e-6


def covariance_root(known: Information, model: Model, records: list[Record]) -> Array:
    """A matrix L (p, k) with ``L Lᵀ`` the covariance of θ, for `model` fitted to `records`."""
    free = find_free_directions(known) if model.lags.states else None
    gram = known.gram if free is None else free.T @ known.gram @ free
    counts, p = np.count_nonzero(~np.isnan(known.errors), axis=0), len(gram)
    count, variance = counts.sum(), np.nanmean(known.errors**2)
    if count <= p:
        raise ValueError(f"{count} errors are too few for the uncertainty of {p} parameters")
    floor = _FLOOR * _largest_eigenvalue(gram)
    L = _factor(gram, floor)
    J = _sample_jacobian(known, model, records, free)
    rows = J.reshape(-1, p)
    axes, sizes = _compare_sample(rows, L, floor)
    filters, noise = _fit_noise_model(np.nan_to_num(known.errors), counts)
    _colour_rows(J, filters, _square_root(noise))
    colour = _solve(L, _factor(rows.T @ rows, variance * floor))
    colour = blas.dgemm(
        1.0, axes * (sizes**-0.5 - 1), axes.T @ colour, 1.0, colour, overwrite_c=True
    )
    absorbed = np.linalg.norm(colour) ** 2 / (variance or 1)  # the errors that the fit took up
    colour *= np.sqrt(count / (count - min(absorbed, count - 1)))
    root = _solve(L, colour, transposed=True)
    return root if free is None else free @ root


def _compare_sample(J: Array, L: Array, floor: float) -> tuple[Array, Array]:
    """The eigenvectors and eigenvalues of ``M = L⁻¹ (JᵀJ + floor) L⁻ᵀ``, less some that are 1.

    A sample of all the data differs from them only by the start of each run, so M − I has a low
    rank. Random vectors then find its range at a fraction of the work for all of M.
    """

    def excess(vectors: Array) -> Array:
        v = _solve(L, vectors.copy(), transposed=True)
        return _solve(L, J.T @ (J @ v) + floor * v) - vectors

    p, rng = len(L), np.random.default_rng(0)
    basis = np.empty((p, 0))
    while 4 * (basis.shape[1] + _PROBES) <= p:
        probed = excess(rng.normal(size=(p, _PROBES)))
        new, sizes, _ = np.linalg.svd(probed - basis @ (basis.T @ probed), full_matrices=False)
        found = np.count_nonzero(sizes > _NEGLIGIBLE)
        basis = np.linalg.qr(np.hstack([basis, new[:, : max(found, 1)]]))[0]
        if found <= _PROBES - _SPARE_PROBES:
            values, axes = np.linalg.eigh(basis.T @ excess(basis))
            return basis @ axes, _above_rounding(values + 1)
    white = _solve(L, _factor(J.T @ J, floor))
    values, axes = np.linalg.eigh(white @ white.T)
    return axes, _above_rounding(values)


def _sample_jacobian(
    known: Information, model: Model, records: list[Record], free: Array | None
) -> Array:
    """J (rows, n, k) along the `free` directions or all, on pieces from all over long `records`."""
    if (stride := sum(map(len, records)) // _EXCERPT_ROWS) > 1:
        length = max(_PIECE_ROWS, 4 * model.lags.longest)
        records = list(map(Simulator(model).with_start, records))  # the pieces inherit the start
        starts = [(record, t) for record in records for t in range(0, len(record), length)]
        records = [record[t : t + length] for record, t in starts[::stride]]
    segments, p = cut_segments(model, records), len(known.theta)
    error = SquaredError(segments, known.parameters, free_states=model.lags.states > 0)
    done = error.run(np.concatenate([known.theta, np.zeros(error.n_states)]))
    J = np.zeros((segments.targets.size, p if free is None else free.shape[1]))
    of_states = np.zeros((segments.targets.size, error.n_states // len(segments.origins)))
    for K, cells in error.blocks(known.parameters.derivatives(known.theta, p, segments), done):
        J[cells], of_states[cells] = K[:, :p] if free is None else K[:, :p] @ free, K[:, p:-1]
    if error.n_states:  # take out what each segment's initial state can make up for
        for first, last in pairwise(segments.bounds * model.lags.n_outputs):
            own, transients = J[first:last], of_states[first:last]
            own -= transients @ (np.linalg.pinv(transients) @ own)
    return J.reshape(*segments.targets.shape, -1)


def _colour_rows(J: Array, filters: list[Array], mixing: Array) -> None:
    """Filter each output's rows of `J` (rows, n, k) by 1 / a(q), then mix the outputs, in place."""
    for o, a in enumerate(filters):
        _feed_back(J, o, a)
    for block in np.array_split(J, 1 + J.size // _BLOCK_ENTRIES):
        block[:] = mixing @ block


@compiled
def _feed_back(J: Array, o: int, a: Array) -> None:
    for t in range(len(J)):
        now = J[t, o]
        for lag in range(1, min(len(a), t + 1)):
            earlier, weight = J[t - lag, o], a[lag]
            for k in range(len(now)):
                now[k] -= weight * earlier[k]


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


def _largest_eigenvalue(gram: Array) -> float:
    if len(gram) <= _PROBES:
        return float(np.linalg.eigvalsh(gram)[-1])
    return float(eigsh(gram, 1, which="LA", v0=gram.diagonal(), return_eigenvectors=False)[0])


def _factor(gram: Array, floor: float) -> Array:
    """The lower Cholesky factor of ``gram + floor·I``.

    Where rounding has left that without one, the floor is raised.
    """
    if floor == 0 and not gram.any():
        return np.zeros_like(gram)
    shifted = gram.copy()
    shifted.ravel()[:: len(gram) + 1] += floor
    L, failed = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)
    if failed and np.isfinite(gram.trace()):
        return _factor(gram, max(10 * floor, _ROUNDING * gram.diagonal().max()))
    return np.asarray(L)


def _solve(L: Array, right: Array, *, transposed: bool = False) -> Array:
    """``L⁻¹ right``, or ``L⁻ᵀ right``. It may overwrite `right`."""
    return np.asarray(blas.dtrsm(1.0, L, right, lower=True, trans_a=transposed, overwrite_b=True))


def _square_root(matrix: Array) -> Array:
    """That of a positive semi-definite matrix."""
    values, axes = np.linalg.eigh(matrix)
    return axes * np.sqrt(_above_rounding(values)) @ axes.T


def _above_rounding(eigenvalues: Array) -> Array:
    return np.maximum(eigenvalues, _ROUNDING * eigenvalues[-1])
