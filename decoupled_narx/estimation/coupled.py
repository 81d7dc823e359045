"""Fitting the coupled polynomial NARX model by linear least squares on the one-step error."""

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, one_of, whole_number
from decoupled_narx.base.limits import MAX_DEGREE, MAX_FITTED_TERMS, check_limit
from decoupled_narx.data.lags import Lags, LagSpec
from decoupled_narx.data.record import Records, as_records
from decoupled_narx.estimation.finishing import as_model
from decoupled_narx.estimation.least_squares import triangle, truncated_solution
from decoupled_narx.estimation.selection import SELECTIONS, Selection, select
from decoupled_narx.functions.monomials import all_exponents, count_terms, factor_table, monomials
from decoupled_narx.functions.points import Whitening
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.narx import Model
from decoupled_narx.model.problem import ONE_STEP, check_samples
from decoupled_narx.model.tape import Tape
from decoupled_narx.optimize.equations import solve_gram

_MOST_TERMS = {3: 700, 2: 1100}  # of a coupled model that only has to give a start
_ROWS_PER_TERM = 15


def fit_coupled(
    records: Records,
    *,
    output_lags: LagSpec,
    input_lags: LagSpec = 0,
    degree: int = 3,
    selection: Selection | None = None,
    terms: int | None = None,
    rank: int | None = None,
) -> Model:
    """Fit a coupled polynomial NARX model to the one-step error.

    Parameters
    ----------
    records : Record or list of Record
    output_lags, input_lags : int, list or list of lists
        As for `identify`.
    degree : int
        The highest total degree of a term.
    selection : {"forward", "l1"}, optional
        Keep few terms, picked by forward orthogonal selection or along the path of an l1 penalty.
        The kept terms are then fitted without a penalty. By default all terms are kept.
    terms : int, optional
        How many terms each output keeps; by default BIC decides. It implies forward selection
        unless `selection` says otherwise.
    rank : int, optional
        Give the truncated-SVD estimate from this many singular values of the matrix of terms,
        whose columns are scaled to unit length.

    Returns
    -------
    Model
        `refine` can train it further, for example on the free-run error.
    """
    records = as_records(records)
    lags = Lags.for_record(records[0], output_lags, input_lags)
    one_of(selection, "selection", (None, *SELECTIONS))
    size = count_terms(len(lags), whole_number(degree, "degree", 1, MAX_DEGREE))
    check_limit(
        size,
        MAX_FITTED_TERMS,
        f"terms ({len(lags)} regressors, degree {degree})",
        "use fewer lags or a lower degree, or fit a decoupled model with identify",
    )
    for name, value in ("terms", terms), ("rank", rank):
        if value is not None:
            whole_number(value, name, 1, size)
    selection = selection or ("forward" if terms else None)
    tape = ONE_STEP.tape(records, lags)
    check_samples(tape, lags.n_outputs * (terms or rank or (3 if selection else size)))
    if selection or rank:
        f = _thinned(tape, degree, selection, terms, rank)
    else:
        f = _dense(tape, _complete(tape, tape.rows), degree, len(lags), ridge=0.0)
    return as_model(f, records, tape, "prediction")


def coupled_start(tape: Tape, degree: int = 3) -> Polynomial:
    """A coupled polynomial small enough to fit quickly on a one-step `tape`.

    The degree falls to 2 when there are many regressors or few samples. If that is not enough,
    only the widest directions of the regressors enter nonlinearly.
    """
    m, samples = len(tape.lags), len(tape.rows)
    degree = 3 if degree >= 3 and count_terms(m, 3) <= min(_MOST_TERMS[3], samples // 2) else 2
    most = min(_MOST_TERMS[degree], samples // 2)
    directions = next((q for q in range(m, 0, -1) if count_terms(q, degree) <= most), 0)
    rows = tape.sample(max(_ROWS_PER_TERM * count_terms(directions, degree), 4000))
    return _dense(tape, _complete(tape, rows), degree, directions, ridge=1e-3)


def _complete(tape: Tape, rows: Indices) -> Indices:
    return rows[~np.isnan(tape.targets[rows]).any(axis=1)]


def _dense(tape: Tape, rows: Indices, degree: int, directions: int, ridge: float) -> Polynomial:
    """All terms, fitted in whitened regressors of which the widest `directions` are nonlinear."""
    whitening = Whitening.of(tape.regressors(tape.sample(20_000)))
    q = len(whitening.widths)
    level = tape.targets[rows].mean(axis=0)
    if q == 0:
        return Polynomial(np.zeros((1, len(tape.lags))), level[:, None])
    # In plain powers, a term in a very narrow direction would cancel to no digits at all.
    directions = min(directions, np.count_nonzero(whitening.widths > 1e-15 ** (1 / degree)))
    curved = all_exponents(directions, degree)[directions + 1 :]
    exponents = np.vstack([all_exponents(q, 1), np.pad(curved, [(0, 0), (0, q - directions)])])
    factors, size = factor_table(exponents), len(exponents)
    gram, right = np.zeros((size, size)), np.zeros((size, len(level)))
    for block in np.array_split(rows, 1 + len(rows) // 1024):
        terms = monomials(factors, whitening(tape.regressors(block)))
        gram += terms.T @ terms
        right += terms.T @ (tape.targets[block] - level)
    gram[q + 1 :, q + 1 :] += ridge * np.eye(len(curved))
    coefficients = solve_gram(gram, right).T
    coefficients[:, 0] += level
    centred = Polynomial(exponents, coefficients).substitute(whitening.matrix.T)
    return Polynomial(centred.exponents, centred.coefficients, whitening.mean)


def _thinned(
    tape: Tape, degree: int, selection: Selection | None, terms: int | None, rank: int | None
) -> Polynomial:
    """Selected terms or singular values, in the user's own regressors so that terms stay few."""
    exponents, rows = all_exponents(len(tape.lags), degree), _complete(tape, tape.rows)
    factors, size = factor_table(exponents), len(exponents)

    def columns(block: Indices) -> Array:
        return np.vstack([monomials(factors, tape.regressors(block)).T, tape.targets[block].T]).T

    R = triangle(columns, rows)
    lengths = np.linalg.norm(R[:, :size], axis=0)
    lengths[lengths == 0] = 1
    X, coefficients = R[:, :size] / lengths, np.zeros((tape.lags.n_outputs, size))
    for row, y in zip(coefficients, R[:, size:].T, strict=True):
        kept = select(X, y, selection, len(rows), terms) if selection else list(range(size))
        row[kept] = truncated_solution(X[:, kept], y, rank) / lengths[kept]
    used = coefficients.any(axis=0)
    used[0] |= not used.any()
    return Polynomial(exponents[used], coefficients[:, used])
