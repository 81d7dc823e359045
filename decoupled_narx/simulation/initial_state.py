"""Estimating the state at which free runs start, for a map that is held fixed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.optimize.solver import levenberg_marquardt
from decoupled_narx.simulation.evaluator import PackedMap, pack
from decoupled_narx.simulation.recursion import read_block
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.sensitivities import Differentiator
from decoupled_narx.simulation.squared_error import SquaredError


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

    def differentiator(self, theta: Array, columns: int, segments: Segments) -> Differentiator:
        def differentiate(signals: Array, first: int, J: Array) -> Array:
            z = read_block(segments, signals, first, len(J), np.zeros(self.function.n_inputs))[
                :, :-1
            ]
            return self.function.jacobian(z).compress(segments.fed_back, 2) / self.scale[:, None]

        return differentiate


def estimate_initial_states(
    f: StaticMap, segments: Segments, scale: Array, samples: int
) -> Segments:
    """`segments` with each segment's first state fitted to the segment's first `samples` rows.

    Noise in the measured state would otherwise excite the model's slow modes.
    """
    if samples <= segments.lags.longest or not segments.lags.is_output.any():
        return segments
    lengths = np.diff(segments.bounds)
    early = np.arange(len(segments.active)) - np.repeat(segments.bounds[:-1], lengths) < samples
    bounds = np.concatenate([[0], np.cumsum(np.minimum(lengths, samples))])
    heads = replace(
        segments,
        signals=segments.signals[early],
        targets=segments.targets[early],
        active=segments.active[early],
        bounds=bounds,
    )
    error = SquaredError(heads, _Fixed(f, scale), free_states=True)
    if error.n_states == 0:
        return segments
    states = levenberg_marquardt(
        error, np.zeros(error.n_states), max_iterations=3, damping=1e-10
    ).value
    signals = segments.signals.copy()
    signals[early & ~segments.active] = error.run(states).signals[~heads.active]
    return replace(segments, signals=signals)
