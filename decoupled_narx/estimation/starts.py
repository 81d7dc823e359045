"""Maps from which training can start."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.coupled import coupled_start
from decoupled_narx.estimation.structure import Structure
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.coverage import output_scale
from decoupled_narx.model.parameters import Frame
from decoupled_narx.model.problem import FREE_RUN, ONE_STEP
from decoupled_narx.model.tape import Tape, complete_rows, joined, one_step
from decoupled_narx.tensor.decoupling import decouple

Init = Literal[
    "greedy", "hessian", "hessian-polynomial", "jacobian", "jacobian-polynomial", "joint", "random"
]
INITS: tuple[Init, ...] = get_args(Init)

_SAMPLING_POINTS = 500
_ROWS = 8000


def measured_tape(records: Sequence[Record], lags: Lags) -> Tape:
    """A one-step tape. If missing outputs leave it few rows, they are interpolated."""
    tape = one_step(records, lags)
    if 4 * len(tape.rows) < len(tape.active) - len(records) * lags.longest:
        return replace(FREE_RUN.tape(records, lags), free=False)
    return ONE_STEP.tape(records, lags)


def linear_start(records: Sequence[Record], structure: Structure) -> DecoupledFunction:
    """The least-squares ARX model, with any noise terms at zero."""
    tape = measured_tape(records, structure.lags)
    rows = tape.sample(_ROWS)
    z, y = tape.regressors(rows), tape.targets[rows]
    frame = Frame.of(z, structure.lags, output_scale(y), structure.integrators)
    w, change = frame(z), y - z @ frame.base.T
    a = np.array([_least_squares(w[~np.isnan(y)], y[~np.isnan(y)]) for y in change.T])
    A = a[:, :-1] @ frame.whitening.matrix.T
    return DecoupledFunction.affine(frame.base + A, a[:, -1] - A @ frame.whitening.mean)


def tensor_start(
    records: Sequence[Record], structure: Structure, method: Init, seed: int
) -> DecoupledFunction:
    """Coupled polynomial → derivative tensor → CPD → V and the branches."""
    lags = structure.lags
    plain = lags.keeping(~lags.is_noise)
    tape = measured_tape(records, plain)
    coupled = coupled_start(tape, structure.basis.degree)
    rows = np.random.default_rng(seed).permutation(tape.rows)[:_SAMPLING_POINTS]
    found = decouple(
        coupled,
        branches=structure.branches,
        points=tape.regressors(rows),
        method=method,
        restarts=1,
        max_iterations=30,
        seed=seed,
    )
    return relagged(found.function, plain, lags, records)


def relagged(
    f: DecoupledFunction, old: Lags, new: Lags, records: Sequence[Record]
) -> DecoupledFunction:
    """`f` in the regressors of `new`. Any that it loses are estimated from those that stay."""
    if old == new:
        return f
    same = (old.channel[:, None] == new.channel) & (old.delay[:, None] == new.delay)
    matrix, offset, lost = same.astype(float), np.zeros(len(old)), ~same.any(axis=1)
    if lost.any():
        signals, bounds = joined(records)
        usable = [complete_rows(signals, bounds, k, np.ones(len(k), bool)) for k in (old, new)]
        rows = np.flatnonzero(usable[0] & usable[1])
        rows = rows[:: 1 + len(rows) // _ROWS]
        z, gone = new.gather(signals, rows), old.gather(signals, rows)[:, lost]
        frame = Frame.of(z, new, np.ones(new.n_outputs), ())
        weights = frame.weights(gone)
        matrix[lost] = weights[:, :-1] @ frame.whitening.matrix.T
        offset[lost] = weights[:, -1] - matrix[lost] @ frame.whitening.mean
    return f.substitute(matrix, offset)


def _least_squares(w: Array, y: Array) -> Array:
    return np.linalg.lstsq(w.T @ w, w.T @ y)[0].astype(float)
