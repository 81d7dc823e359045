"""A model laid out for the Kalman filter's loop, and that loop's runs along records."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.limits import check_limit
from decoupled_narx.data.gaps import bridge_gaps, find_runs
from decoupled_narx.data.history import Places, follow_from
from decoupled_narx.data.record import Record
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.equilibrium import default_start
from decoupled_narx.model.noise import NoiseLevels
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.filter_recursion import PREDICTION, WHITE_VARIANCE, filter_rows
from decoupled_narx.simulation.recursion import DivergenceError
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.simulation.state_space import StateSpace

MAX_ORDER = 1_000

_DEFAULT_LEVEL, _FREE_RUN_LEVEL = 1e-3, 1e-5  # of each signal's spread
_ADAPTATION_RATE = 1 / 64  # the weight of the newest sample in the estimate of a sensor's noise


class Estimate(NamedTuple):
    """All that the filter carries from one sample to the next."""

    state: Array  # that of `StateSpace`
    covariance: Array  # of its uncertain entries, which come first
    sensors: Array  # (5, outputs): the statistics by which a sensor's noise level rises
    samples: int  # since the start


class Tuning(NamedTuple):
    """The diagonals of Q and R, and how fast R follows the innovations; at 0 it stays."""

    process_variance: Array
    sensor_variance: Array
    adaptation_rate: float

    @classmethod
    def fixed(cls, levels: NoiseLevels) -> Tuning:
        """The tuning of a pure extended Kalman filter with these `levels`."""
        return cls(levels.process**2, levels.sensor**2, 0.0)


@dataclass(frozen=True, eq=False)
class Filtered:
    """The filter's run along a record. `signals` and `predictions` are NaN where it did not run.

    Attributes
    ----------
    signals : ndarray of shape (samples, channels)
        The corrected [x(t+1), y(t)], the inputs with short gaps bridged, the memory elements, and
        the errors.
    predictions : ndarray of shape (samples, outputs)
    stretches : list of slice
        The samples of each unbroken run.
    estimate : Estimate or None
        Where the run ended, unless that was in a gap.
    """

    signals: Array
    predictions: Array
    stretches: list[slice]
    estimate: Estimate | None


@dataclass(frozen=True, eq=False)
class FilterForm:
    """The state of `model`'s filter, where it starts, and how it moves on."""

    model: Definition

    @cached_property
    def has_trained_gain(self) -> bool:
        """Whether noise lags feed the errors back. The filter then takes its state as certain."""
        return bool(self.model.lags.is_noise.any())

    @cached_property
    def order(self) -> int:
        """The number of hidden states and past outputs in the state."""
        return int(self._state_space.layout.is_computed.sum())

    @property
    def warm_up(self) -> int:
        """How many samples it takes to fill the lags and then to observe the hidden states."""
        return self.model.lags.longest + self.model.lags.states

    @cached_property
    def spread(self) -> Array:
        """The spread of each of the map's outputs; 1 if the model was not fitted to data."""
        coverage = self.model.coverage
        return np.ones(self.model.lags.n_computed) if coverage is None else coverage.output_spread

    @property
    def levels(self) -> NoiseLevels:
        """The model's noise levels, or the default for a model that has none.

        A model that was fitted to its free run may greatly amplify noise in its past outputs, so
        the default trusts those more than the sensor.
        """
        if self.model.noise_levels is not None:
            return self.model.noise_levels
        process, outputs = _DEFAULT_LEVEL * self.spread, self.model.lags.output_columns
        if self.model.loss == "simulation":
            process[outputs] = _FREE_RUN_LEVEL * self.spread[outputs]
        return NoiseLevels(process, _DEFAULT_LEVEL * self.spread[outputs])

    @property
    def tuning(self) -> Tuning:
        """The model's own tuning, in which R may rise. With a trained gain, Q and R are zero."""
        lags = self.model.lags
        if self.has_trained_gain:
            return Tuning(np.zeros(lags.n_computed), np.zeros(lags.n_outputs), 0.0)
        return Tuning.fixed(self.levels)._replace(adaptation_rate=_ADAPTATION_RATE)

    def start(self, row: Array | None) -> Estimate:
        """The default start before a `row` of channels, with each entry uncertain by its spread."""
        lags, layout = self.model.lags, self._state_space.layout
        uncertain = 0 if self.has_trained_gain else self.order
        what = "hidden states and past outputs in the filter's state"
        check_limit(uncertain, MAX_ORDER, what, "use shorter output lags")
        variances = self.spread[layout.channel[:uncertain]] ** 2
        sensors = np.full((5, lags.n_outputs), np.nan)
        sensors[WHITE_VARIANCE] = 0.0
        if row is None:
            start = default_start(self.model, None)
        else:
            row = np.nan_to_num(row)  # an input without lags may be missing
            start = default_start(self.model, row[lags.input_columns], row[lags.memory_columns])
        return Estimate(start.signals[layout.channel], np.diag(variances), sensors, 0)

    def advance(
        self, estimate: Estimate, signals: Array, tuning: Tuning, first_sample: int = 0
    ) -> tuple[Estimate, Array]:
        """Filter `signals` in place, and return a new estimate and the results of `filter_rows`.

        A `DivergenceError` counts the rows from `first_sample`.
        """
        lags = self.model.lags
        moved = estimate.state.copy(), estimate.covariance.copy(), estimate.sensors.copy()
        results = np.empty((3, len(signals), lags.n_outputs))
        results.fill(np.nan)
        early_rows = lags.longest - estimate.samples
        row = filter_rows(signals, results, *moved, early_rows, *tuning, *self._arrays)
        if row >= 0:
            raise DivergenceError(first_sample + row)
        return Estimate(*moved, estimate.samples + len(signals)), results

    def locate(self, record: Record) -> Places:
        """Where the memory elements stand before `record`, by its history or its first samples."""
        return Simulator(self.model).with_start(record).history.places(self.model.lags.elements)

    def lay_out(self, record: Record, places: Places | None = None) -> tuple[Array, list[slice]]:
        """The channels of `record` with short gaps in u bridged, and its unbroken stretches.

        The memory elements start at `places`, by default those that `locate` finds.
        """
        lags, inputs = self.model.lags, bridge_gaps(record.inputs)
        if places is None:
            places = self.locate(record)
        signals = lags.side_by_side(inputs, record.outputs)
        follow_from(places, lags.elements, inputs, out=signals[:, lags.memory_columns])
        needed = np.unique(lags.channel[lags.is_input | lags.is_memory])
        starts, stops = find_runs(~np.isnan(signals)[:, needed].any(axis=1))
        return signals, list(map(slice, starts.tolist(), stops.tolist(), strict=True))

    def run(
        self,
        record: Record,
        tuning: Tuning,
        estimate: Estimate | None = None,
        places: Places | None = None,
    ) -> Filtered:
        """Filter `record` from `estimate` or the default start, and anew after each long gap.

        The memory elements start as in `lay_out`, and keep their values across every gap.
        """
        signals, stretches = self.lay_out(record, places)
        predictions, in_gap = np.full(record.outputs.shape, np.nan), np.ones(len(record), bool)
        for rows in stretches:
            if estimate is None or rows.start > 0:
                estimate = self.start(signals[rows.start])
            estimate, results = self.advance(estimate, signals[rows], tuning, rows.start)
            predictions[rows], in_gap[rows] = results[PREDICTION], False
        signals[in_gap] = np.nan
        ends_in_gap = not stretches or stretches[-1].stop < len(record)
        return Filtered(signals, predictions, stretches, None if ends_in_gap else estimate)

    @cached_property
    def _state_space(self) -> StateSpace:
        return StateSpace(self.model)

    @cached_property
    def _arrays(self) -> tuple[Any, ...]:
        """The sources of the regressors and of the next state, and the packed map."""
        form = self._state_space
        return form.regressor_cells, form.state_sources, *pack(self.model.function)
