"""The best sum of memory elements whose weights have one sign, by non-negative least squares.

Each element's loop runs clockwise, so such a sum dissipates energy in every steady cycle. That is
the Prandtl–Ishlinskii model. The sign is positive from displacement to force, and negative from a
drive to its response, as from H to B.
"""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.objective import ONE_STEP
from decoupled_narx.functions.decoupled import DecoupledFunction

_ROWS = 20_000


def fit_passive(records: Sequence[Record], lags: Lags) -> DecoupledFunction:
    """The affine map on `lags`, which have no feedback. Elements and viscosity share a sign."""
    segments = ONE_STEP.segments(records, lags)
    rows = segments.sample(_ROWS)
    z, targets = segments.regressors(rows), segments.targets[rows]
    mean, spread = z.mean(axis=0), output_scale(z)
    drivers = [lags.input_columns.start + element.input for element in lags.elements]
    is_viscous = np.isin(lags.channel, drivers) & (lags.delay > 0)
    spread[is_viscous] *= -1  # u(t-1) enters the speed u(t) − u(t-1) with a minus
    is_tied = np.append(lags.is_memory | is_viscous, False)
    standard = np.column_stack([(z - mean) / spread, np.ones(len(z))])
    weights = np.array([_solve(standard, y, is_tied) for y in targets.T])
    A = weights[:, :-1] / spread
    return DecoupledFunction.affine(A, weights[:, -1] - A @ mean)


def _solve(z: Array, y: Array, is_tied: Mask) -> Array:
    """The weights of `z`, whose last column is a constant. The free ones are projected out."""
    from scipy.optimize import nnls  # slow to load, and many fits never need it

    known = ~np.isnan(y)
    free, others = z[known][:, ~is_tied], np.column_stack([z[known][:, is_tied], y[known]])
    through_free = np.linalg.lstsq(free, others)[0]
    triangle = np.asarray(np.linalg.qr(others - free @ through_free, mode="r"))
    fits = {sign: nnls(sign * triangle[:, :-1], triangle[:, -1]) for sign in (1, -1)}
    sign = min(fits, key=lambda sign: fits[sign][1])
    weights = np.empty(z.shape[1])
    weights[is_tied] = sign * fits[sign][0]
    weights[~is_tied] = through_free @ np.append(-weights[is_tied], 1)
    return weights


def find_active(f: DecoupledFunction, lags: Lags) -> Mask:
    """The regressors of the passive map `f` but for elements without weight; one always stays."""
    is_active = ~lags.is_memory | f.A.any(axis=0)
    if not is_active[lags.is_memory].any():
        is_active[np.flatnonzero(lags.is_memory)[-1]] = True
    return is_active
