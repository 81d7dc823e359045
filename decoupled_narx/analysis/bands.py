"""How far a free run can be trusted, sample by sample."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d

from decoupled_narx.analysis.correlations import normal_quantile
from decoupled_narx.base.arrays import Array, columns
from decoupled_narx.data.history import History
from decoupled_narx.data.record import Record, Records
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.doubt import Doubt, Rival
from decoupled_narx.narx import Model
from decoupled_narx.simulation.arguments import as_inputs, history_of
from decoupled_narx.simulation.initial_state import default_state_samples
from decoupled_narx.simulation.recursion import DivergenceError
from decoupled_narx.simulation.running import Simulator

_SMOOTHING = 15  # samples, so that the band does not close where the rivals' runs cross


class PredictionBand(NamedTuple):
    """A free run's `value`, and the `lower` and `upper` limits of what will be measured."""

    value: Array
    lower: Array
    upper: Array


def prediction_band(
    model: Model,
    u: ArrayLike | Record,
    y_init: ArrayLike | None = None,
    level: float = 0.95,
    *,
    validation: Records | None = None,
) -> PredictionBand:
    """A free run, with a band that should hold the share `level` of the measured outputs.

    Its half-width is ``√(q² + (z d(t))²)``. That share of the search's held-out errors was within
    q. d is the RMS distance from the runs of the model's close rivals, which grows where the
    training data say little, and z is the normal quantile.

    Parameters
    ----------
    model : Model
    u, y_init
        As for `Model.simulate`.
    level : float
        Between 0 and 1.
    validation : Record or list of Record, optional
        Records that the model was not fitted to, from which to take q. They are needed if no
        free run was held out, as after `refine`, or with the whole structure given.

    Returns
    -------
    PredictionBand
        Each of its arrays has the shape that `Model.simulate` gives.
    """
    quantile, doubt = normal_quantile(level), model.doubt
    if validation is not None:
        doubt = Doubt.of(_find_errors(model, validation), doubt.rivals if doubt else ())
    if doubt is None:
        raise ValueError(
            "this model has no held-out free-run errors; give records that it was not fitted to "
            "as validation"
        )
    value = columns(model.simulate(u, y_init))
    inputs, history = as_inputs(model, u, None), history_of(model, u)
    given = 0 if y_init is None else len(np.asarray(y_init))
    runs = [_run_rival(rival, inputs, value, given, history) for rival in doubt.rivals]
    squares = np.mean([(run - value) ** 2 for run in runs or [value]], axis=0)
    squares = np.maximum(uniform_filter1d(np.minimum(squares, 1e300), _SMOOTHING, axis=0), squares)
    width = np.sqrt(doubt.error_at(level) ** 2 + quantile**2 * squares)
    return PredictionBand(*map(model.shape_outputs, (value, value - width, value + width)))


def _run_rival(rival: Rival, inputs: Array, run: Array, given: int, history: History) -> Array:
    """The rival's run from the `given` rows of the model's `run`, or more if it needs them."""
    lags = rival.lags
    needed = lags.longest + 2 * lags.states
    start = np.nan_to_num(run[: max(given, needed)])
    if len(start) == len(run):
        return run
    definition = Definition(lags, rival.function, settling=default_state_samples(lags))
    try:
        return Simulator(definition).simulate(inputs, start, history)
    except DivergenceError:
        return np.full(run.shape, np.inf)


def _find_errors(model: Model, records: Records) -> Array:
    matched = model.matched(records)
    run = model.trace(matched, "simulation")
    return (run.targets - run.signals[:, model.lags.output_columns])[run.active]
