"""Trials of a model on made-up inputs, within the range of some records."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, columns, whole_number
from decoupled_narx.data.record import Names, Record
from decoupled_narx.narx import Model
from decoupled_narx.simulation.recursion import DivergenceError


@dataclass(frozen=True, eq=False)
class Rig:
    """Moves the input number `driver` of `model`, with the others at their means in `records`.

    The records are in the model's order. Memory elements start virgin in every run.
    """

    model: Model
    records: Sequence[Record]
    driver: int

    @cached_property
    def seen(self) -> Array:
        """The values that the driver has in the records."""
        u = np.concatenate([record.inputs[:, self.driver] for record in self.records])
        known = u[~np.isnan(u)]
        if not len(known) or np.ptp(known) == 0:
            raise ValueError(f"{self.model.input_names[self.driver]} never moves in these data")
        return known

    @cached_property
    def mean_inputs(self) -> Array:
        """The mean of each input in the records."""
        return known_mean(np.vstack([record.inputs for record in self.records]))

    @cached_property
    def mean_outputs(self) -> Array:
        """The mean of each output in the records."""
        return known_mean(np.vstack([record.outputs for record in self.records]))

    def drive(self, path: Array) -> Array:
        """The outputs (n, outputs) while the driver follows `path` (n,)."""
        inputs = np.tile(self.mean_inputs, (len(path), 1))
        inputs[:, self.driver] = path
        return self.run(inputs)

    def run(self, inputs: Array) -> Array:
        """The free run (n, outputs) under `inputs`, from the mean outputs; NaN once it diverges."""
        lead = self.model.lags.longest
        padded = np.vstack([np.tile(inputs[0], (lead, 1)), inputs])
        first = np.tile(self.mean_outputs, (lead, 1)) if lead else None
        outputs, length = np.full((len(padded), len(self.mean_outputs)), np.nan), len(padded)
        while length > lead:
            try:
                outputs[:length] = columns(self.model.simulate(padded[:length], first))
                break
            except DivergenceError as error:
                length = min(error.sample, length - 1)
        return outputs[lead:]


def known_mean(signals: Array) -> Array:
    """The mean of each column of `signals` without its gaps; zero if it has no sample."""
    return np.ma.masked_invalid(signals).mean(axis=0).filled(0)


def channel(choice: str | int, names: Names, role: str) -> int:
    """The position of a channel that is given by name or by position."""
    if not names:
        raise ValueError(f"this needs an {role}, and the model has none")
    if not isinstance(choice, str):
        return whole_number(choice, role, 0, len(names) - 1)
    if choice not in names:
        raise ValueError(f"there is no {role} {choice!r}; choose from {list(names)}")
    return names.index(choice)


def choose_pair(model: Model, input: str | int | None, output: str | int) -> tuple[int, int]:
    """The positions of an `input` and an `output`.

    By default the input is the one in the output's position among those that drive memory elements,
    as for the axes of a bearing, or else the first of them.
    """
    o = channel(output, model.output_names, "output")
    if input is None:
        drivers = sorted({element.input for element in model.lags.elements}) or [0]
        input = drivers[o] if o < len(drivers) else drivers[0]
    return channel(input, model.input_names, "input"), o
