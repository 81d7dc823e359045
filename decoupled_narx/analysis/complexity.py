"""How many parameters a model really uses, from the Jacobian J of its errors."""

import math
from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Record, Records
from decoupled_narx.fitting.objective import Objective
from decoupled_narx.fitting.parameterization import MapParameters, parameterize
from decoupled_narx.narx import Model
from decoupled_narx.optimize.equations import RANK_THRESHOLD
from decoupled_narx.simulation.initial_state import default_state_samples, start_segments
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.squared_error import SquaredError


@dataclass(frozen=True, eq=False)
class Information:
    """What the data say about a model's parameters θ, in the coordinates in which it is fitted.

    Attributes
    ----------
    parameters : DecoupledParameters or CoupledParameters
    theta : ndarray of shape (p,)
    gram : ndarray of shape (p, p)
        JᵀJ, with the initial states eliminated.
    errors : ndarray of shape (rows, n)
        The errors in units of `parameters.scale`; NaN where there is none.
    problem : SquaredError
        The sum of their squares, as a function of θ and of the initial states.
    """

    parameters: MapParameters
    theta: Array
    gram: Array
    errors: Array
    problem: SquaredError


def cut_segments(model: Model, records: list[Record]) -> Segments:
    """The segments of the loss of `model` on `records`, each with its initial hidden states."""
    lags = model.lags
    segments = Objective(model.loss).segments(list(map(Simulator(model).with_start, records)), lags)
    if lags.states == 0:
        return segments
    if model.coverage is not None:
        segments = segments.starting_at(model.coverage.mean[lags.is_state])
    return start_segments(model.function, segments, default_state_samples(lags))


def measure_information(model: Model, records: Records) -> Information:
    """The `Information` in `records` about `model`, under the loss that it was fitted to."""
    segments = cut_segments(model, model.matched(records))
    traced = model.trace(records)  # raises where the recursion diverges
    if segments.free:
        segments = traced
    parameters, theta = parameterize(model.function, segments)
    error = SquaredError(segments, parameters, free_states=True)
    x = np.concatenate([theta, np.zeros(error.n_states)])
    done = error.run(x)
    errors = np.where(segments.active[:, None], error.errors(done), np.nan)
    with np.errstate(all="ignore"):
        equations = error.equations(x, done)
    if done.diverged is not None or not equations.is_finite:
        raise ValueError(
            "the model's errors or their derivatives overflow on these records, as in a long run "
            'of a chaotic system; analyse dataclasses.replace(model, loss="prediction") instead'
        )
    return Information(parameters, theta, equations.reduced().gram, errors, error)


def singular_values(model: Model, records: Records) -> Array:
    """The singular values of the Jacobian of `model`'s errors on `records`, largest first.

    Regressors are whitened, and each output is measured in units of its spread. With s hidden
    states, s (s + 1) values are zero, since no error depends on the states' basis.
    """
    return spectrum(measure_information(model, records).gram)


def effective_parameters(
    model: Model, records: Records, *, ridge: float = 0.0, threshold: float = RANK_THRESHOLD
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


def information_criteria(errors: Array, parameters: float) -> tuple[float, float]:
    """AIC and BIC of Gaussian `errors` (rows, n) that took this many effective parameters."""
    counts = np.count_nonzero(~np.isnan(errors), axis=0)
    variances = np.maximum(np.nanmean(errors**2, axis=0), np.finfo(float).tiny)
    deviance = float(counts @ (np.log(2 * math.pi * variances) + 1))
    return deviance + 2 * parameters, deviance + math.log(counts.max()) * parameters
