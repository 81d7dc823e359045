"""How many parameters a model really uses, from the Jacobian J of its errors."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Records
from decoupled_narx.model.narx import Model
from decoupled_narx.model.problem import MapParameters, Objective, parameterize
from decoupled_narx.model.sensitivity import SquaredError

_RANK_THRESHOLD = 1e-6  # singular values that come from JᵀJ are accurate to about 1e-8


@dataclass(frozen=True, eq=False)
class Information:
    """What the data say about a model's parameters θ, in the coordinates in which it is fitted.

    Attributes
    ----------
    parameters : DecoupledParameters or CoupledParameters
    theta : ndarray of shape (p,)
    gram : ndarray of shape (p, p)
        JᵀJ, with the first states of free runs eliminated.
    errors : ndarray of shape (rows, n)
        The errors in units of `parameters.scale`; NaN where there is none.
    """

    parameters: MapParameters
    theta: Array
    gram: Array
    errors: Array


def information(model: Model, records: Records) -> Information:
    """The `Information` in `records` about `model`, under the loss that it was fitted to."""
    tape = Objective(model.loss).tape(model.matched(records), model.lags)
    traced = model.trace(records)  # raises where the recursion diverges
    tape = traced if tape.free else tape
    parameters, theta = parameterize(model.function, tape)
    error = SquaredError(tape, parameters, free_states=tape.free)
    x = np.concatenate([theta, np.zeros(error.n_states)])
    done = error.run(x)
    errors = np.where(tape.active[:, None], error.errors(done), np.nan)
    with np.errstate(all="ignore"):
        equations = error.equations(x, done)
    if done.diverged is not None or not equations.is_finite:
        raise ValueError(
            "the model's errors or their derivatives overflow on these records, as in a long run "
            'of a chaotic system; analyse dataclasses.replace(model, loss="prediction") instead'
        )
    return Information(parameters, theta, equations.reduced().gram, errors)


def singular_values(model: Model, records: Records) -> Array:
    """The singular values of the Jacobian of `model`'s errors on `records`, largest first.

    Regressors are whitened, and each output is measured in units of its spread.
    """
    return spectrum(information(model, records).gram)


def effective_parameters(
    model: Model, records: Records, *, ridge: float = 0.0, threshold: float = _RANK_THRESHOLD
) -> float:
    """The effective number of parameters (Marconato, Schoukens, Rolain and Schoukens 2013).

    Parameters
    ----------
    model : Model
    records : Record or list of Record
    ridge : float
        With a ridge penalty λ > 0, each singular value σ counts for σ² / (σ² + λ). With none, the
        result is the Jacobian's rank.
    threshold : float
        Singular values below this fraction of the largest do not count.
    """
    if not (ridge >= 0 and 0 <= threshold < 1):
        raise ValueError("ridge cannot be negative, and threshold must lie between 0 and 1")
    sigma = singular_values(model, records)
    sigma = sigma[sigma > threshold * sigma.max(initial=0)]
    return float(np.sum(sigma**2 / (sigma**2 + ridge)))


def spectrum(gram: Array) -> Array:
    """The singular values of J from JᵀJ, largest first."""
    return np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))


def determined(gram: Array, penalty: Array) -> Array:
    """The diagonal of ``(JᵀJ + P)⁻¹ JᵀJ`` for a diagonal P: how far the data fix each parameter.

    Its sum is the effective number of parameters under the penalty.
    """
    unit = np.sqrt(np.maximum(gram.diagonal(), 0) + penalty + np.finfo(float).tiny)
    floor = penalty / unit**2 + _RANK_THRESHOLD**2
    return np.clip(
        1 - floor * _inverse_diagonal(gram / np.outer(unit, unit) + np.diag(floor)), 0, 1
    )


def _inverse_diagonal(matrix: Array) -> Array:
    """By Cholesky's factor, at a quarter of the work, unless rounding has left it without one."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        return np.asarray(np.linalg.inv(matrix).diagonal(), dtype=np.float64)
    return np.square(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]).sum(axis=0)


def information_criteria(errors: Array, parameters: float) -> tuple[float, float]:
    """AIC and BIC of Gaussian `errors` (rows, n) that took this many effective parameters."""
    counts = np.count_nonzero(~np.isnan(errors), axis=0)
    variances = np.maximum(np.nanmean(errors**2, axis=0), np.finfo(float).tiny)
    deviance = float(counts @ (np.log(2 * math.pi * variances) + 1))
    return deviance + 2 * parameters, deviance + math.log(counts.max()) * parameters
