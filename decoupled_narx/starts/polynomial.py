"""Coupled polynomials by linear least squares on the one-step error, in blocks of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.monomials import all_exponents, count_terms, factor_table, monomials
from decoupled_narx.functions.points import Whitening
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.optimize.equations import solve_gram
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.starts.terms import Selection, select

Supports = list[list[int]]  # the terms that each output keeps

_BLOCK_ROWS = 2048
_MOST_TERMS = {3: 700, 2: 1100}  # of a coupled model that only has to give a start
_ROWS_PER_TERM = 15
_FAR = 5  # this many times its range from zero, the powers of a signal are hard to tell apart


def coupled_start(segments: Segments, degree: int = 3) -> Polynomial:
    """A coupled polynomial small enough to fit quickly on one-step `segments`.

    The degree falls to 2 when there are many regressors or few samples. If that is not enough,
    only the widest directions of the regressors enter nonlinearly.
    """
    m, samples = len(segments.lags), len(segments.rows)
    degree = 3 if degree >= 3 and count_terms(m, 3) <= min(_MOST_TERMS[3], samples // 2) else 2
    most = min(_MOST_TERMS[degree], samples // 2)
    directions = next((q for q in range(m, 0, -1) if count_terms(q, degree) <= most), 0)
    rows = segments.sample(max(_ROWS_PER_TERM * count_terms(directions, degree), 4000))
    return fit_all_terms(segments, rows, degree, directions, ridge=1e-3)


def group_outputs(segments: Segments, rows: Indices) -> Iterator[tuple[list[int], Indices]]:
    """The outputs that are measured in the same `rows`, and so share one fit, with those rows."""
    known = ~np.isnan(segments.targets[rows].T)
    groups: dict[bytes, list[int]] = {}
    for output, mask in enumerate(known):
        groups.setdefault(mask.tobytes(), []).append(output)
    for outputs in groups.values():
        yield outputs, rows[known[outputs[0]]]


def fit_all_terms(
    segments: Segments, rows: Indices, degree: int, directions: int, ridge: float
) -> Polynomial:
    """All terms, fitted in whitened regressors of which the widest `directions` are nonlinear."""
    whitening = Whitening.of(segments.regressors(segments.sample(20_000)))
    q = len(whitening.widths)
    level = np.nanmean(segments.targets[segments.rows], axis=0)
    if q == 0:
        return Polynomial(np.zeros((1, len(segments.lags))), level[:, None])
    # In plain powers, a term in a very narrow direction would cancel to no digits at all.
    directions = min(directions, int(np.sum(whitening.widths > 1e-15 ** (1 / degree))))
    curved = all_exponents(directions, degree)[directions + 1 :]
    exponents = np.vstack([all_exponents(q, 1), np.pad(curved, [(0, 0), (0, q - directions)])])
    factors, size = factor_table(exponents), len(exponents)
    coefficients, penalty = np.zeros((len(level), size)), np.where(np.arange(size) > q, ridge, 0.0)
    for outputs, known in group_outputs(segments, rows):
        gram, right = np.zeros((size, size)), np.zeros((size, len(outputs)))
        for block in np.array_split(known, 1 + len(known) // 1024):
            terms = monomials(factors, whitening(segments.regressors(block)))
            gram += terms.T @ terms
            right += terms.T @ (segments.targets[block] - level)[:, outputs]
        coefficients[outputs] = solve_gram(gram, right, penalty).T
    coefficients[:, 0] += level
    centred = Polynomial(exponents, coefficients).substitute(whitening.matrix.T)
    return Polynomial(centred.exponents, centred.coefficients, whitening.mean)


@dataclass(frozen=True, eq=False)
class TermRegression:
    """Each output's regression on all the terms, compressed by a QR factorisation.

    The terms are in the user's own regressors, so that few of them can do. For each output, `X`
    holds the terms divided by their `lengths`, and `y` the target. They stand for so many
    `samples`.
    """

    exponents: Indices
    center: Array
    X: tuple[Array, ...]
    y: tuple[Array, ...]
    lengths: tuple[Array, ...]
    samples: tuple[int, ...]

    @classmethod
    def of(cls, segments: Segments, degree: int) -> TermRegression:
        """The regressions on one-step `segments`, with all terms up to `degree`."""
        exponents = all_exponents(len(segments.lags), degree)
        factors, size, center = factor_table(exponents), len(exponents), _center(segments)

        def columns(outputs: list[int], block: Indices) -> Array:
            values = monomials(factors, segments.regressors(block) - center)
            return np.vstack([values.T, segments.targets[block][:, outputs].T]).T

        by_output = {}
        for outputs, rows in group_outputs(segments, segments.rows):
            R = _triangle(partial(columns, outputs), rows)
            lengths = np.linalg.norm(R[:, :size], axis=0)
            X = R[:, :size] / np.where(lengths > 0, lengths, 1)
            for output, y in zip(outputs, R[:, size:].T, strict=True):
                by_output[output] = X, y, lengths, len(rows)
        in_order = [by_output[output] for output in sorted(by_output)]
        return cls(exponents, center, *zip(*in_order, strict=True))

    def select(self, selection: Selection | None, terms: int | None) -> Supports:
        """The terms that `selection` picks by the one-step error, or else all that are not zero."""
        if selection is None:
            return [np.flatnonzero(lengths).tolist() for lengths in self.lengths]
        regressions = zip(self.X, self.y, self.samples, strict=True)
        return [select(X, y, selection, samples, terms) for X, y, samples in regressions]

    def solve(self, supports: Supports, rank: int | None = None) -> Polynomial:
        """The least-squares fit of these terms, from the `rank` largest singular values or all."""
        coefficients = np.zeros((len(supports), len(self.exponents)))
        for output, kept in enumerate(supports):
            solution = _truncated_solution(self.X[output][:, kept], self.y[output], rank)
            coefficients[output, kept] = solution / self.lengths[output][kept]
        used = np.flatnonzero(coefficients.any(axis=0)).tolist() or [0]
        return Polynomial(self.exponents[used], coefficients[:, used], self.center)


def drop_idle_history(f: Polynomial, lags: Lags) -> tuple[Polynomial, Lags]:
    """`f` and its `lags` without those that are longer than any that its terms use."""
    used = f.exponents.any(axis=0)
    keep = lags.delay <= lags.delay[used].max(initial=lags.delay.min())
    return Polynomial(f.exponents[:, keep], f.coefficients, f.center[keep]), lags.keeping(keep)


def _center(segments: Segments) -> Array:
    """For each regressor, the middle of its signal's range if that is far from zero, or else 0."""
    low, high = np.fmin.reduce(segments.signals), np.fmax.reduce(segments.signals)
    middle = (low + high) / 2
    return np.where(np.abs(middle) > _FAR * (high - low), middle, 0.0)[segments.lags.channel]


def _triangle(columns: Callable[[Indices], Array], rows: Indices) -> Array:
    """The square R of the QR factorisation of the matrix whose `rows` are given by `columns`."""
    width = columns(rows[:1]).shape[1]
    R = np.zeros((width, width), order="F")
    for block in np.array_split(rows, 1 + len(rows) // _BLOCK_ROWS):
        R = lapack.dtpqrt(0, min(32, width), R, columns(block), overwrite_a=True)[0]
    return R


def _truncated_solution(R: Array, right: Array, rank: int | None = None) -> Array:
    """The least-squares solution from the `rank` largest singular values, or from all."""
    left, sigma, directions = np.linalg.svd(R, full_matrices=False)
    kept = min(np.count_nonzero(sigma > 1e-13 * sigma.max(initial=0)), rank or len(sigma))
    return (directions[:kept].T / sigma[:kept]) @ (left[:, :kept].T @ right)
