"""The normal equations of a linear map, summed over frequencies instead of errors.

A linear map has ``∂f_i/∂θ_ij = w_j(t)`` and constant slopes F_d in the outputs of d samples before.
If a run of N samples wrapped around, J would have the discrete Fourier transform

    J_ij(ω) = G(ω)[:, i] W_j(ω),  with  G(ω) = (I − Σ_d F_d e^(−iωd))⁻¹,

and by Parseval's theorem ``(JᵀJ)[ij, kl] = Σ_ω (GᴴG)[i, k] W̄_j W_l / N``. With n outputs that
takes about 2n times fewer products than the sum over errors.

The true run starts from its initial state x₀, and not from its final one x_N. The difference is the
response to impulses ``φ = E (x₀ − x_N)`` in the first samples. So impulses join the signals w, and
are then eliminated: x_N is linear in θ and φ. The result is exact to rounding.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import compiled

Spectrum = NDArray[np.complex128]

_FREQUENCIES = 128  # at a time, so that their products stay in the cache
_MOST_GAIN = 100.0  # of the wrap-around; near a pole on the unit circle it would cost digits


@dataclass(frozen=True, eq=False)
class LinearRun:
    """Consecutive rows of a run, under a linear map with c outputs.

    Attributes
    ----------
    w : ndarray of shape (N, q)
        The signals that θ (c, q) weighs.
    errors : ndarray of shape (N, n)
        Those of the last n outputs; NaN where there is none.
    feedback : ndarray of shape (delays, c, c)
        F_1, F_2, ….
    """

    w: Array
    errors: Array
    feedback: Array

    def follow(self, columns: Indices, start: Array) -> tuple[Array, Array] | None:
        """KᵀK for K = [J, error], and J of x_N; None if the transient lasts too long for that.

        J has these `columns` of the flat θ, then any others. `start` is K of x₀, which lists the
        outputs of 1, 2, … samples before. Its column for the error is zero.
        """
        (delays, c, _), q, p = self.feedback.shape, self.w.shape[1], len(columns)
        try:
            wrapped, final = self._wrap_around()
        except np.linalg.LinAlgError:
            return None
        places = np.arange(c * (q + delays)).reshape(c, -1)
        of_theta, of_impulses = places[:, :q].ravel()[columns], places[:, q:].T.ravel()
        E = self._impulses_of_state()
        closing = np.eye(len(E)) + E @ final[:, of_impulses]
        if not np.isfinite(closing).all():
            return None
        gains = np.linalg.svd(closing, compute_uv=False)
        if (gains > _MOST_GAIN).any() or (gains < 1 / _MOST_GAIN).any():
            return None
        end = np.zeros_like(start)
        end[:, :p] = final[:, of_theta]
        impulses = np.linalg.solve(closing, E @ (start - end))
        end += final[:, of_impulses] @ impulses
        if wrapped is None:
            return np.zeros((start.shape[1], start.shape[1])), end
        # With S the rows of θ and of the error, KᵀK = (S + Φ)ᵀ wrapped (S + Φ) for the impulses Φ.
        kept, targets = (
            np.append(of_theta, len(wrapped) - 1),
            np.append(range(p), start.shape[1] - 1),
        )
        half = wrapped[np.ix_(of_impulses, of_impulses)] @ impulses / 2
        half[:, targets] += wrapped[np.ix_(of_impulses, kept)]
        gram = np.vstack([impulses, half]).T @ np.vstack([half, impulses])
        _add_entries(gram, targets, wrapped, kept)
        return gram, end

    def _wrap_around(self) -> tuple[Array | None, Array]:
        """KᵀK of the run that wraps around, and its J of x_N, both in the weights of w and φ.

        The first is None if the run has no errors.
        """
        (N, n), (delays, c, _) = self.errors.shape, self.feedback.shape
        is_missing = np.isnan(self.errors)
        has_errors = not is_missing.all()
        W = np.fft.rfft(np.hstack([self.w, np.eye(N, delays)]), axis=0)
        errors = np.fft.rfft(np.where(is_missing, 0.0, self.errors), axis=0)
        index, q = np.arange(len(W)), W.shape[1]
        shares = np.where((index == 0) | (2 * index == N), 1 / N, 2 / N)
        # J is wanted row by row for x_N, and where a missing error must be taken out of the sum.
        missing_times, missing_outputs = np.nonzero(is_missing & has_errors)
        times = np.concatenate([np.repeat(N - 1 - np.arange(delays), c), missing_times])
        channels = np.concatenate([np.tile(np.arange(c), delays), c - n + missing_outputs])
        turns = np.exp(2j * np.pi / N * np.arange(N))

        pairs = np.zeros((2, c * (c + 1) // 2, q * (q + 1) // 2))
        gradient, rows = np.zeros((c, q)), np.zeros((len(times) * c, q))
        for k in np.array_split(index, 1 + len(index) // _FREQUENCIES):
            shifts = turns[-np.outer(k, 1 + np.arange(delays)) % N]
            G = np.linalg.inv(np.eye(c) - np.tensordot(shifts, self.feedback, 1))
            weighted = shares[k, None] * W[k]
            responses = turns[np.outer(k, times) % N, None] * G[:, channels]
            rows += (responses.reshape(len(k), -1).T @ weighted).real
            if has_errors:
                measured = G[:, c - n :]
                of_outputs = _pair_products(measured.transpose(1, 2, 0).copy()) * shares[k]
                of_signals = _pair_products(W[k].T[None].copy())
                for total, a, b in zip(pairs, of_signals, of_outputs, strict=True):
                    blas.dgemm(1.0, a.T, b.T, 1.0, total.T, trans_a=True, overwrite_c=True)
                gradient += ((errors[k, None].conj() @ measured)[:, 0].T @ weighted).real

        final, missing = np.split(rows.reshape(len(times), c * q), [delays * c])
        if not has_errors:
            return None, final
        gram = _unfold_pairs(pairs, c, q)
        if len(missing):
            gram[:-1, :-1] -= missing.T @ missing
        gram[-1] = gram[:, -1] = np.append(gradient, np.nansum(self.errors**2))
        return gram, final

    def _impulses_of_state(self) -> Array:
        """E: the outputs of k samples before the start reach sample t through F_(t + k)."""
        delays, c, _ = self.feedback.shape
        E = np.zeros((delays, c, delays, c))
        for t in range(delays):
            E[t, :, : delays - t] = self.feedback[t:].swapaxes(0, 1)
        return E.reshape(delays * c, delays * c)


@compiled
def _add_entries(matrix: Array, targets: Indices, other: Array, sources: Indices) -> None:
    """Add the rows and columns `sources` of `other` to those `targets` of `matrix`."""
    for i in range(len(targets)):
        row, other_row = matrix[targets[i]], other[sources[i]]
        for k in range(len(targets)):
            row[np.uint64(targets[k])] += other_row[np.uint64(sources[k])]


@compiled
def _pair_products(A: Spectrum) -> Array:
    """The real and imaginary parts (2, pairs, frequencies) of the upper triangle of AᴴA.

    `A` has the shape (rows, columns, frequencies).
    """
    rows, size, count = A.shape
    real, imaginary = A.real.copy(), A.imag.copy()
    products, pair = np.zeros((2, size * (size + 1) // 2, count)), 0
    for i in range(size):
        for k in range(i, size):
            for row in range(rows):
                for f in range(count):
                    a, b = real[row, i, f], imaginary[row, i, f]
                    products[0, pair, f] += a * real[row, k, f] + b * imaginary[row, k, f]
                    products[1, pair, f] += a * imaginary[row, k, f] - b * real[row, k, f]
            pair += 1
    return products


@compiled
def _unfold_pairs(pairs: Array, c: int, q: int) -> Array:
    """``Re Σ M[i, k] C[j, l]`` at [ij, kl], with a spare last row and column.

    M and C are Hermitian. `pairs` has the sums of products of the real parts of their upper
    triangles, and those of the imaginary parts.
    """
    gram, outer = np.empty((c * q + 1, c * q + 1)), 0
    for i in range(c):
        for k in range(i, c):
            inner = 0
            for j in range(q):
                for m in range(j, q):
                    real, imaginary = pairs[0, outer, inner], pairs[1, outer, inner]
                    gram[i * q + j, k * q + m] = gram[k * q + m, i * q + j] = real - imaginary
                    gram[i * q + m, k * q + j] = gram[k * q + j, i * q + m] = real + imaginary
                    inner += 1
            outer += 1
    return gram
