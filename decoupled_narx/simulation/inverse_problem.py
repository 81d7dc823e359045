"""What both inverses share: the rows before the unknown inputs, and the run that follows them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.data.history import follow_from
from decoupled_narx.model.definition import Definition
from decoupled_narx.simulation.evaluator import PackedMap, pack
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import single_run

_PROBES = 4.0 ** np.arange(-20, 21)  # the sizes of the steps that measure the model's response
_FELT = 1e-9  # of a step's largest effect: less is rounding


@dataclass(frozen=True, eq=False)
class InverseProblem:
    """The inputs numbered in `free` are to give the outputs `wanted` after the channels `before`.

    `inputs` (samples, inputs) holds those that are given. `output_units` is each output's size.
    """

    model: Definition
    before: Array
    inputs: Array
    wanted: Array
    free: Indices
    output_units: Array

    @cached_property
    def packed(self) -> PackedMap:
        """The model's map."""
        return pack(self.model.function)

    @property
    def last_inputs(self) -> Array:
        """The free inputs just before the first sample."""
        return self.before[-1, self.model.lags.input_columns][self.free]

    @property
    def order(self) -> int:
        """The most samples that an input can take to reach an output."""
        lags = self.model.lags
        chain = sum(max(own, default=0) for own in lags.outputs)
        driven = lags.delay[lags.is_input | lags.is_memory].max(initial=0)
        return int(lags.states + driven + (chain if lags.n_computed > 1 else 0))

    def complete(self, free_inputs: Array) -> Array:
        """All the inputs, with the free ones at `free_inputs`."""
        inputs = self.inputs.copy()
        inputs[:, self.free] = free_inputs
        return inputs

    def run(self, inputs: Array) -> Array:
        """The channels `before`, and then under `inputs`. Outputs are NaN once they diverge."""
        lags, last = self.model.lags, self.before[-1]
        signals = np.vstack([self.before, np.zeros((len(inputs), lags.n_channels))])
        drivers = last[lags.input_columns][[element.input for element in lags.elements]]
        places = list(zip(last[lags.memory_columns], drivers, strict=True))
        signals[len(self.before) :, lags.input_columns] = inputs
        signals[len(self.before) :, lags.memory_columns] = follow_from(
            places, lags.elements, inputs
        )
        segments = single_run(signals[len(self.before) - lags.longest :], lags)
        diverged = run(self.packed, segments, segments.signals).diverged
        if diverged is not None:
            segments.signals[diverged:, lags.output_columns] = np.nan
        return signals

    def outputs(self, inputs: Array) -> Array:
        """The outputs under `inputs`."""
        return self.run(inputs)[len(self.before) :, self.model.lags.output_columns]

    def find_misses(self, free_inputs: Array) -> Array:
        """How far the outputs under `free_inputs` lie from those wanted, in their units."""
        return np.abs(self.wanted - self.outputs(self.complete(free_inputs))) / self.output_units

    def probe(self) -> tuple[Array, Indices]:
        """The unit of each free input, and each output's dead time, or -1 if nothing moves it.

        A unit is the smallest step that soon moves an output by a fair part of its size.
        """
        units, delays = [], np.full(len(self.free), self.order + 1)
        for place in range(len(self.free)):
            effects = np.array([self._find_effect(place, size) for size in _PROBES])
            sizes = effects.max(axis=(1, 2))
            first = int(np.argmax(sizes >= min(sizes.max() / 2, 0.25)))
            units.append(_PROBES[first])
            for effect in effects[first : first + 3]:
                is_felt = effect > _FELT * effect.max()
                delays = np.minimum(delays, np.where(is_felt.any(0), is_felt.argmax(0), delays))
        return np.array(units), np.where(delays > self.order, -1, delays)

    def _find_effect(self, place: int, size: float) -> Array:
        """How far (samples, outputs) a step back in one free input moves the outputs.

        It comes after a step in all of them, since products of signals may vanish at rest.
        """
        length = self.order + 1
        strongest = self.inputs[np.abs(self.inputs).argmax(axis=0), np.arange(self.inputs.shape[1])]
        strongest[self.free] = self.last_inputs + size
        held = np.tile(strongest, (2 * length, 1))
        turned = held.copy()
        turned[length:, self.free[place]] -= 1.7 * size  # an even map would not show 2
        change = (self.outputs(turned) - self.outputs(held))[length:]
        return np.nan_to_num(np.abs(change)) / self.output_units
