"""Estimating the state at which runs start, for a map that is held fixed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.optimize.equations import BorderedEquations
from decoupled_narx.optimize.solver import Point, levenberg_marquardt
from decoupled_narx.simulation.evaluator import PackedMap, pack
from decoupled_narx.simulation.recursion import read_block, run
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.sensitivities import MapDerivatives
from decoupled_narx.simulation.squared_error import SquaredError

_STEPS, _HIDDEN_STEPS = 3, 12  # measured outputs are a close guess, and a mean state is not
_LONG_RUN = 200  # samples; a much shorter run understates the states' spread
_HIDDEN_PRECISION = 0.25  # a hidden state lies within about two of its spreads from the guess


def estimate_initial_states(
    f: StaticMap, segments: Segments, scale: Array, samples: int, *, in_place: bool = False
) -> Segments:
    """`segments` with each one's initial state fitted to its first `samples` rows.

    Noise in a measured state would otherwise excite the model's slow modes. `scale` is the spread
    of each of the map's outputs. Hidden states are held near the values that stand in `segments`.
    The signals are copied, unless they may be changed `in_place`.
    """
    if samples <= segments.lags.longest or not segments.lags.is_computed.any():
        return segments
    lengths = np.diff(segments.bounds)
    early = np.arange(len(segments.active)) - np.repeat(segments.bounds[:-1], lengths) < samples
    heads = replace(
        segments,
        signals=segments.signals[early],
        targets=segments.targets[early],
        active=segments.active[early],
        bounds=np.concatenate([[0], np.cumsum(np.minimum(lengths, samples))]),
        continues=np.zeros_like(segments.continues),
    )
    error = SquaredError(heads, _Fixed(f, scale), free_states=True)
    if error.n_states == 0 or heads.count == 0:
        return segments
    states = np.zeros(error.n_states)
    if segments.lags.states:
        states = levenberg_marquardt(
            _WithPrior(error), states, tolerance=0.01, max_iterations=_HIDDEN_STEPS, damping=1e-6
        ).value
    else:
        states = levenberg_marquardt(error, states, max_iterations=_STEPS, damping=1e-10).value
    signals = segments.signals if in_place else segments.signals.copy()
    signals[early & ~segments.active] = error.run(states).signals[~heads.active]
    return replace(segments, signals=signals)


def start_segments(f: StaticMap, segments: Segments, samples: int) -> Segments:
    """`estimate_initial_states` for a map whose hidden states have no known mean and spread.

    Those are taken from a run that starts at the states that stand in `segments`.
    """
    count, scale = segments.lags.states, output_scale(segments.targets)
    if count == 0:
        return estimate_initial_states(f, segments, scale, samples)
    typical = _measure_states(f, segments)
    if typical is None:
        return estimate_initial_states(f, segments, np.append(np.ones(count), scale), samples)
    mean, spread = typical
    started = segments.starting_at(mean)
    return estimate_initial_states(f, started, np.append(spread, scale), samples, in_place=True)


def _measure_states(f: StaticMap, segments: Segments) -> tuple[Array, Array] | None:
    """The mean and the spread of the hidden states in a run, unless that diverges or is empty."""
    done = run(pack(f), segments)
    if done.diverged is not None or not segments.active.any():
        return None
    states = done.signals[segments.active, : segments.lags.states]
    del done  # it holds all the channels
    return states.mean(axis=0), output_scale(states) * np.sqrt(1 + _LONG_RUN / len(states))


def default_state_samples(lags: Lags) -> int:
    """How many samples are taken to estimate hidden states, unless data have chosen a number."""
    return lags.longest + max(64, 4 * lags.states)


@dataclass(frozen=True, eq=False)
class _Fixed:
    """A map with no free parameters."""

    function: StaticMap
    scale: Array

    def __len__(self) -> int:
        return 0

    @cached_property
    def _packed(self) -> PackedMap:
        return pack(self.function)

    def pack(self, theta: Array) -> PackedMap:
        return self._packed

    def derivatives(self, theta: Array, columns: int, segments: Segments) -> MapDerivatives:
        f, origin = self.function, np.zeros(self.function.n_inputs)

        def evaluate(signals: Array, first: int, direct: Array) -> Array:
            z = read_block(segments, signals, first, len(direct), origin)[:, :-1]
            return f.jacobian(z).compress(segments.fed_back, 2) / self.scale[:, None]

        return MapDerivatives(np.empty((f.n_outputs, 0)), evaluate)


@dataclass(frozen=True, eq=False)
class _WithPrior:
    """The posterior of the states, with the errors' variance at its most likely value.

    The cost is ``squared errors · exp(prior · Σ δ² / errors)``, whose log is that posterior's.
    """

    error: SquaredError

    def __call__(self, states: Array) -> Point:
        point, count = self.error(states), self.error.segments.count
        weights = np.where(self.error.is_measured, 0.0, _HIDDEN_PRECISION / count)
        factor = np.exp(weights @ states**2)

        def linearize() -> BorderedEquations:
            return point.linearize().with_local_prior(point.cost * weights, states)

        return Point(states, float(point.cost * factor), linearize)
