"""The public `Filter`: a model's extended Kalman filter, run sample by sample or along a record."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, plain_sample, real_array
from decoupled_narx.data.history import History, places_after
from decoupled_narx.data.record import Names, Record
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.noise import as_levels
from decoupled_narx.simulation.element_steps import pack_elements, step_elements
from decoupled_narx.simulation.filter_recursion import PREDICTION
from decoupled_narx.simulation.filtering import FilterForm, Tuning


class Filter:
    """An extended Kalman filter, which predicts each output and then corrects its state by it.

    It takes the plant to be ``[x(t+1); y(t)] = f(z(t)) + w(t)``, measured as ``y(t) + v(t)``, with
    white noises w and v. Without v it is the NARX one-step predictor, and without w it tends to
    the free run. A model with noise lags has a trained gain, and the filter is its predictor.
    Memory elements follow the inputs, and are not corrected.

    Parameters
    ----------
    model : Model
    process_noise : float or array_like of shape (states + outputs,), optional
        The standard deviation of w, in place of that in ``model.noise_levels``.
    sensor_noise : float or array_like of shape (outputs,), optional
        The same for v. If neither is given, this level rises while the innovations show more white
        noise than was fitted. If either is, both stay fixed.

    Examples
    --------
    >>> from decoupled_narx import DecoupledFunction, Lags, Model
    >>> model = Model(Lags.of(1, [0]), DecoupledFunction.affine([[0.5, 1.0]]))
    >>> kalman = Filter(model, sensor_noise=0)
    >>> [float(kalman.step(1.0, y)) for y in (4.0, None, 2.0)]
    [1.0, 3.0, 2.5]
    """

    def __init__(
        self,
        model: Definition,
        *,
        process_noise: ArrayLike | None = None,
        sensor_noise: ArrayLike | None = None,
    ) -> None:
        if not isinstance(model, Definition):
            raise TypeError(
                f"Filter takes a Model, such as fit.model, not a {type(model).__name__}"
            )
        self._model, self._form = model, FilterForm(model)
        self._tuning = _choose_tuning(self._form, process_noise, sensor_noise)
        self._estimate = self._start = self._form.start(None)
        self._rules = pack_elements(model.lags.elements).rules
        self._places: Array | None = None  # of the memory elements, once there was a sample

    @property
    def state(self) -> Array:
        """The estimate of the hidden states and true past outputs, for the sample that comes next.

        These are the first entries of the state of `StateSpace`, which names them.
        """
        return self._estimate.state[: self._form.order].copy()

    @property
    def covariance(self) -> Array:
        """The covariance of the error in `state`; zero for a model with noise lags."""
        if self._form.has_trained_gain:
            return np.zeros((self._form.order, self._form.order))
        return self._estimate.covariance.copy()

    def reset(self) -> None:
        """Forget all samples, and go back to the model's default start."""
        self._estimate, self._places = self._start, None

    def step(self, u: ArrayLike | None = None, y: ArrayLike | None = None) -> float | Array:
        """Take in one sample, and return the prediction of `y` that was made before seeing it.

        Parameters
        ----------
        u : float or array_like of shape (inputs,), or None
            The present inputs, in the model's order. None for a time series.
        y : float or array_like of shape (outputs,), optional
            The measured outputs. One that is NaN or None corrects nothing.

        Returns
        -------
        float or ndarray of shape (outputs,)
            Like one sample of ``model.simulate``.

        Raises
        ------
        DivergenceError
            If the estimate overflows. After this error or any other, the filter is as it was.
        """
        model, lags, estimate = self._model, self._model.lags, self._estimate
        inputs = _as_sample(u, "u", model.input_names)
        if any(map(math.isnan, inputs)):
            raise ValueError(
                f"a step needs the input(s) {list(model.input_names)}, but u is {u!r}; "
                "Filter.run bridges gaps in a record"
            )
        outputs = _as_sample(y, "y", model.output_names)
        memory, errors = [0.0] * len(lags.elements), [0.0] * len(outputs)
        row = np.array([[0.0] * lags.states + outputs + inputs + memory + errors])
        places = self._places
        if lags.elements:
            if places is None:
                places = np.array(History().places(lags.elements))
            places = step_elements(row[0, lags.n_computed : -len(errors)], places, *self._rules)
        if estimate.samples == 0:
            estimate = self._form.start(row[0])
        self._estimate, results = self._form.advance(estimate, row, self._tuning, estimate.samples)
        self._places = places
        return model.shape_outputs(results[PREDICTION])[0]

    def run(self, record: Record) -> Array:
        """Take a `step` for each sample of `record`, going on from the present state.

        Gaps of up to 10 samples in the inputs are bridged. After a longer one it starts anew,
        but its memory elements keep their values. If the filter has seen no sample yet, those start
        where the record's `history` left them, or in mid-loop if its first outputs show that.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            The predictions; NaN in the gaps that were not bridged.
        """
        (matched,) = self._model.matched([record])
        estimate = self._estimate if self._estimate.samples else None
        places = self._form.locate(matched) if self._places is None else self._places.tolist()
        filtered = self._form.run(matched, self._tuning, estimate, places)
        self._estimate = filtered.estimate or self._start
        self._places = np.array(places_after(places, self._model.lags.elements, matched.inputs))
        return self._model.shape_outputs(filtered.predictions)


def _choose_tuning(
    form: FilterForm, process_noise: ArrayLike | None, sensor_noise: ArrayLike | None
) -> Tuning:
    if process_noise is None and sensor_noise is None:
        return form.tuning
    if form.has_trained_gain:
        raise ValueError(
            "this model has noise lags, which are its trained gain, so its filter takes no "
            "process_noise or sensor_noise"
        )
    levels, lags = form.levels, form.model.lags
    if process_noise is not None:
        levels = replace(levels, process=as_levels(process_noise, "process_noise", lags.n_computed))
    if sensor_noise is not None:
        levels = replace(levels, sensor=as_levels(sensor_noise, "sensor_noise", lags.n_outputs))
    return Tuning.fixed(levels)


def _as_sample(values: ArrayLike | None, name: str, channels: Names) -> list[float]:
    """One number for each of `channels`; NaN for one that is missing."""
    if values is None:
        return [math.nan] * len(channels)
    if isinstance(values, float):
        sample = [values]
    elif (plain := plain_sample(values, len(channels))) is not None:
        sample = plain.ravel().tolist()
    else:  # the full check takes longer than the step itself
        array = real_array(values, name, missing=True)
        if array.ndim > 1:
            raise ValueError(f"a step takes one sample, but {name} has shape {array.shape}")
        sample = array.reshape(-1).tolist()
    if len(sample) != len(channels):
        raise ValueError(
            f"{name} must have one value for each of {list(channels)}, but has {len(sample)}"
        )
    if any(map(math.isinf, sample)):
        raise ValueError(f"{name} has an infinite value")
    return sample
