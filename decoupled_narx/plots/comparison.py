"""Measured and modelled outputs side by side, computed once for all the figures that show them."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.analysis.scores import Scores, run_freely
from decoupled_narx.base.arrays import Array, columns
from decoupled_narx.data.record import Record, Records, common_units
from decoupled_narx.display.notation import labelled
from decoupled_narx.narx import Model
from decoupled_narx.simulation.recursion import DivergenceError


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model's outputs on some records, which are laid end to end.

    Attributes
    ----------
    model : Model
    records : list of Record
    horizon : int or None
        How many samples ahead the outputs are predicted; None for a free run.
    inputs, measured, modelled : ndarray of shape (samples, channels)
        `modelled` is NaN where the model gives nothing, as from a divergence to its record's end.
    diverged : tuple of int
        The samples at which a record's run diverged.
    """

    model: Model
    records: list[Record]
    horizon: int | None
    inputs: Array
    measured: Array
    modelled: Array
    diverged: tuple[int, ...]

    @classmethod
    def of(cls, model: Model, records: Records, horizon: int | None = None) -> Comparison:
        """Run `model` on each of `records` as far as it will go."""
        matched = model.matched(records)
        measured = np.vstack([record.outputs for record in matched])
        modelled, diverged, first = np.full(measured.shape, np.nan), [], 0
        for record in matched:
            outputs = _until_divergence(model, record, horizon)
            modelled[first : first + len(outputs)] = outputs
            if len(outputs) < len(record):
                diverged.append(first + len(outputs))
            first += len(record)
        inputs = np.vstack([record.inputs for record in matched])
        return cls(model, matched, horizon, inputs, measured, modelled, tuple(diverged))

    @property
    def kind(self) -> str:
        """The horizon in words, such as "free-run"."""
        return Scores(self.horizon, {}, {}).kind

    @property
    def dt(self) -> float | None:
        """The sample time, if the model or a record knows it."""
        return self.model.dt or self.records[0].dt

    @property
    def time_unit(self) -> str | None:
        """The unit of `dt`, if that is known."""
        return self.model.time_unit if self.model.dt else self.records[0].time_unit

    def label(self, name: str) -> str:
        """A signal's name, with its unit if the model or a record knows it."""
        return labelled(name, self.unit(name))

    def unit(self, name: str) -> str | None:
        """A signal's unit, if the model or a record knows it."""
        return self.model.units.get(name) or common_units(self.records).get(name)

    @property
    def time(self) -> Array:
        """The time of each sample, or its number if the sample time is unknown."""
        return np.arange(len(self.measured), dtype=np.float64) * (self.dt or 1)


def _until_divergence(model: Model, record: Record, horizon: int | None) -> Array:
    try:
        if horizon is not None:
            return columns(model.predict(record, horizon))
        return run_freely(model, record).outputs
    except DivergenceError as error:
        before = min(error.sample, len(record) - 1)
        return _until_divergence(model, record[:before], horizon) if before else record.outputs[:0]
