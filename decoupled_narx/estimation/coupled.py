"""Fitting the coupled polynomial NARX model by linear least squares on the one-step error."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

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
_FAR = 5  # this many times its range from zero, the powers of a signal are hard to tell apart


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
        The kept terms are then fitted without a penalty. By default all terms are kept. A signal
        that stays far from zero enters them as its distance from the middle of its range.
    terms : int, optional
        How many terms each output keeps; by default BIC decides. It implies forward selection
        unless `selection` says otherwise.
    rank : int, optional
        Give the truncated-SVD estimate from this many singular values of the matrix of terms,
        whose columns are centred as above and scaled to unit length.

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
    for outputs, _ in _alike(tape, tape.rows):
        own = replace(tape, targets=tape.targets[:, outputs[:1]])
        check_samples(own, terms or rank or (3 if selection else size))
    if selection or rank:
        f, lags = _without_idle_history(_thinned(tape, degree, selection, terms, rank), lags)
        tape = ONE_STEP.tape(records, lags)
    else:
        f = _dense(tape, tape.rows, degree, len(lags), ridge=0.0)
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
    return _dense(tape, rows, degree, directions, ridge=1e-3)


def _alike(tape: Tape, rows: Indices) -> Iterator[tuple[list[int], Indices]]:
    """The outputs that are measured in the same `rows`, and so share one fit, with those rows."""
    known = ~np.isnan(tape.targets[rows].T)
    groups: dict[bytes, list[int]] = {}
    for output, mask in enumerate(known):
        groups.setdefault(mask.tobytes(), []).append(output)
    for outputs in groups.values():
        yield outputs, rows[known[outputs[0]]]


def _dense(tape: Tape, rows: Indices, degree: int, directions: int, ridge: float) -> Polynomial:
    """All terms, fitted in whitened regressors of which the widest `directions` are nonlinear."""
    whitening = Whitening.of(tape.regressors(tape.sample(20_000)))
    q = len(whitening.widths)
    level = np.nanmean(tape.targets[tape.rows], axis=0)
    if q == 0:
        return Polynomial(np.zeros((1, len(tape.lags))), level[:, None])
    # In plain powers, a term in a very narrow direction would cancel to no digits at all.
    directions = min(directions, int(np.sum(whitening.widths > 1e-15 ** (1 / degree))))
    curved = all_exponents(directions, degree)[directions + 1 :]
    exponents = np.vstack([all_exponents(q, 1), np.pad(curved, [(0, 0), (0, q - directions)])])
    factors, size = factor_table(exponents), len(exponents)
    coefficients, penalty = np.zeros((len(level), size)), np.where(np.arange(size) > q, ridge, 0.0)
    for outputs, known in _alike(tape, rows):
        gram, right = np.zeros((size, size)), np.zeros((size, len(outputs)))
        for block in np.array_split(known, 1 + len(known) // 1024):
            terms = monomials(factors, whitening(tape.regressors(block)))
            gram += terms.T @ terms
            right += terms.T @ (tape.targets[block] - level)[:, outputs]
        coefficients[outputs] = solve_gram(gram, right, penalty).T
    coefficients[:, 0] += level
    centred = Polynomial(exponents, coefficients).substitute(whitening.matrix.T)
    return Polynomial(centred.exponents, centred.coefficients, whitening.mean)


def _thinned(
    tape: Tape, degree: int, selection: Selection | None, terms: int | None, rank: int | None
) -> Polynomial:
    """Selected terms or singular values, in the user's own regressors so that terms stay few."""
    exponents = all_exponents(len(tape.lags), degree)
    factors, size, center = factor_table(exponents), len(exponents), _center(tape)

    def columns(outputs: list[int], block: Indices) -> Array:
        values = monomials(factors, tape.regressors(block) - center)
        return np.vstack([values.T, tape.targets[block][:, outputs].T]).T

    coefficients = np.zeros((tape.lags.n_outputs, size))
    for outputs, rows in _alike(tape, tape.rows):
        R = triangle(partial(columns, outputs), rows)
        lengths = np.linalg.norm(R[:, :size], axis=0)
        X = R[:, :size] / np.where(lengths > 0, lengths, 1)
        present = np.flatnonzero(lengths).tolist()
        for output, y in zip(outputs, R[:, size:].T, strict=True):
            kept = select(X, y, selection, len(rows), terms) if selection else present
            coefficients[output, kept] = truncated_solution(X[:, kept], y, rank) / lengths[kept]
    used = np.flatnonzero(coefficients.any(axis=0)).tolist() or [0]
    return Polynomial(exponents[used], coefficients[:, used], center)


def _without_idle_history(f: Polynomial, lags: Lags) -> tuple[Polynomial, Lags]:
    """`f` and its `lags` without those that are longer than any that its terms use."""
    used = f.exponents.any(axis=0)
    keep = lags.delay <= lags.delay[used].max(initial=lags.delay.min())
    return Polynomial(f.exponents[:, keep], f.coefficients, f.center[keep]), lags.keeping(keep)


def _center(tape: Tape) -> Array:
    """For each regressor, the middle of its signal's range if that is far from zero, or else 0."""
    low, high = np.fmin.reduce(tape.signals), np.fmax.reduce(tape.signals)
    middle = (low + high) / 2
    return np.where(np.abs(middle) > _FAR * (high - low), middle, 0.0)[tape.lags.channel]
