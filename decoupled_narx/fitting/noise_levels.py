"""Fitting a model's noise levels by the likelihood of its Kalman filter's innovations.

With innovations e of variance S, the levels minimise ``Σ e² / S + log S``. A factor common to all
levels does not change the gain, and is most likely at ``√mean(e² / S)``. What is left is a sum of
squares in the levels' ratios, with the residuals ``e / √S · exp(mean(log S) / 2)``. A scan over the
ratio of process noise to sensor noise finds a start, and Fisher scoring then frees each level.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import rms
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.noise import NoiseLevels
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, levenberg_marquardt
from decoupled_narx.simulation.filter_recursion import INNOVATION, VARIANCE
from decoupled_narx.simulation.filtering import Estimate, FilterForm, Tuning
from decoupled_narx.simulation.recursion import DivergenceError

_WORK = 1e8  # multiplications in all runs of the filter
_MOST_WORK = 2e9  # a large filter may take so many for the scan alone, on the fewest samples
_ROWS, _FEWEST_ROWS, _WINDOWS = 2048, 256, 4  # the samples that count, and in how many places
_SETTLING_ROWS = 8  # left out of each window, beyond twice the filter's warm-up
_SCAN = np.log([1e-4, 1e-3, 1e-2, 1e-1, 1, 30])  # process noise over sensor noise
_PLANNED_RUNS = 24  # fewer samples are taken if the work does not allow so many runs
_STEPS, _TOLERANCE, _DIFFERENCE = 8, 3e-4, 1e-3
_WIDEST_RATIO = np.log(1e6)
_PROBE = 1e-3  # of each spread: the levels of the first run
_FLOOR = 1e-9  # of an output's spread: an error below this is rounding


def add_noise_levels[AnyModel: Definition](model: AnyModel, records: Sequence[Record]) -> AnyModel:
    """`model` with the noise levels that are most likely on `records`.

    It gets none if it has a trained gain, if the records are too short or the filter diverges on
    them, or if the filter is too large for the work that is allowed.
    """
    form = FilterForm(model)
    if form.has_trained_gain:
        return model
    row_work = _estimate_row_work(form)
    lead = 2 * form.warm_up + _SETTLING_ROWS
    rows = max(int(_WORK / _PLANNED_RUNS / row_work), lead + _FEWEST_ROWS)
    if len(_SCAN) * rows * row_work > _MOST_WORK:
        return model
    windows = _cut_windows(form, records, rows, lead)
    if not windows:
        return model
    runs = int(_WORK / row_work / sum(len(window.signals) for window in windows))
    try:
        with np.errstate(all="ignore"):
            levels = _maximize(_Likelihood(form, windows), runs)
    except DivergenceError:
        return model
    return replace(model, noise_levels=levels)


@dataclass(frozen=True, eq=False)
class _Window:
    """A stretch of `signals` [x, y, u, m, e], whose first `lead` rows only settle the filter."""

    signals: Array
    start: Estimate
    lead: int


@dataclass(frozen=True, eq=False)
class _Likelihood:
    """The sum of squares, in the logarithms of each free level's ratio to the last sensor's."""

    form: FilterForm
    windows: list[_Window]

    @cached_property
    def free(self) -> Indices:
        """The places in [process, sensor] of the levels that are fitted.

        Process noise on an output that is not fed back cannot be told from sensor noise.
        """
        lags = self.form.model.lags
        fed_back = np.unique(lags.channel[lags.is_computed])
        return np.concatenate([fed_back, lags.n_computed + np.arange(lags.n_outputs)])

    @cached_property
    def units(self) -> Array:
        """The scale of [process, sensor]: the size of the innovations under equal levels."""
        spread, lags = self.form.spread, self.form.model.lags
        small = _PROBE * spread
        innovations, _ = self._innovate(NoiseLevels(small, small[lags.output_columns]))
        relative = np.fmax(rms(innovations) / spread[lags.output_columns], _FLOOR)
        hidden = np.full(lags.states, np.exp(np.log(relative).mean()))
        process = spread * np.concatenate([hidden, relative])
        return np.concatenate([process, process[lags.output_columns]])

    def __call__(self, ratios: Array) -> Point:
        residuals, logs = self._weigh(ratios)
        cost = float(residuals @ residuals)

        def linearize() -> NormalEquations:
            moved = [self._weigh(ratios + step) for step in _DIFFERENCE * np.eye(len(ratios))]
            J = np.array([own - residuals for own, _ in moved]) / _DIFFERENCE
            K = np.array([own - logs for _, own in moved]) / _DIFFERENCE
            # Gauss-Newton has only half of the information that the variances hold.
            gram = J @ J.T + cost / len(residuals) / 4 * K @ K.T
            return NormalEquations(gram, -J @ residuals, np.full(len(gram), gram.max()))

        return Point(ratios, cost if np.isfinite(cost) else np.inf, linearize)

    def most_likely_levels(self, ratios: Array) -> NoiseLevels:
        """The levels in these `ratios`, with the common factor at its most likely value."""
        innovations, variances = self._innovate(self._levels(ratios))
        return self._levels(ratios, max(np.sqrt(np.nanmean(innovations**2 / variances)), _FLOOR))

    def _levels(self, ratios: Array, factor: float = 1.0) -> NoiseLevels:
        logs = np.append(np.clip(ratios, -_WIDEST_RATIO, _WIDEST_RATIO), 0.0)
        levels = np.zeros(len(self.units))
        levels[self.free] = factor * self.units[self.free] * np.exp(logs - logs.max())
        return NoiseLevels(*np.split(levels, [self.form.model.lags.n_computed]))

    def _weigh(self, ratios: Array) -> tuple[Array, Array]:
        """The residuals, and ``log S`` less its mean; NaN if the filter diverges."""
        try:
            innovations, variances = self._innovate(self._levels(ratios))
        except DivergenceError:
            return np.full(1, np.nan), np.full(1, np.nan)
        measured = ~np.isnan(innovations)
        logs = np.log(variances[measured])
        logs -= logs.mean()
        return innovations[measured] * np.exp(-logs / 2), logs

    def _innovate(self, levels: NoiseLevels) -> tuple[Array, Array]:
        """The innovations (rows, outputs) under `levels`, and their variances."""
        tuning, parts = Tuning.fixed(levels), []
        for window in self.windows:
            _, results = self.form.advance(window.start, window.signals.copy(), tuning)
            parts.append(results[:, window.lead :])
        results = np.concatenate(parts, axis=1)
        return results[INNOVATION], results[VARIANCE]


def _maximize(likelihood: _Likelihood, runs: int) -> NoiseLevels:
    """The most likely levels that about so many `runs` of the filter find."""
    is_process = likelihood.free[:-1] < likelihood.form.model.lags.n_computed
    ratios = np.zeros(len(is_process))
    if is_process.any():
        starts = [np.where(is_process, ratio, 0.0) for ratio in _SCAN]
        ratios = min(starts, key=lambda start: likelihood(start).cost)
    steps = min((runs - len(_SCAN)) // (len(ratios) + 2), _STEPS)
    if len(ratios) and steps > 0:
        ratios = levenberg_marquardt(
            likelihood, ratios, max_iterations=steps, tolerance=_TOLERANCE
        ).value
    return likelihood.most_likely_levels(ratios)


def _estimate_row_work(form: FilterForm) -> int:
    """About how many multiplications the filter takes for one sample."""
    f, lags = form.model.function, form.model.lags
    size = form.order + lags.n_computed
    covariance = size**2 * (2 + lags.n_outputs) + size * form.order * lags.n_computed
    if f.kind == "coupled":
        return covariance + f.factors.size * (f.degree + lags.n_computed)
    return covariance + (lags.n_computed + len(f.branches)) * (len(lags) + form.order)


def _cut_windows(
    form: FilterForm, records: Sequence[Record], most_rows: int, lead: int
) -> list[_Window]:
    """Windows of at most `most_rows` rows in all, spread evenly over what `records` measured.

    There are none unless every output was measured after their `lead` rows.
    """
    lags = form.model.lags
    length = min(most_rows, lead + _ROWS // _WINDOWS)
    pieces = []
    for record in records:
        signals, stretches = form.lay_out(record)
        for rows in stretches:
            firsts = range(rows.start, rows.stop - lead, length)
            pieces += [signals[first : min(first + length, rows.stop)] for first in firsts]
    pieces = [p for p in pieces if not np.isnan(p[lead:, lags.output_columns]).all()]
    if not pieces:
        return []
    typical = np.mean([len(piece) for piece in pieces])
    count = min(len(pieces), int(most_rows // typical), int(np.ceil(_ROWS / (typical - lead))))
    chosen = [pieces[i] for i in np.linspace(0, len(pieces) - 1, count).round().astype(int)]
    outputs = np.vstack([piece[lead:, lags.output_columns] for piece in chosen])
    if np.isnan(outputs).all(axis=0).any():
        return []
    return [_Window(piece, form.start(piece[0]), lead) for piece in chosen]
