"""Errors between measured and modelled outputs, each named by its horizon."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, columns, whole_number
from decoupled_narx.base.console import for_console
from decoupled_narx.data.gaps import bridge_record
from decoupled_narx.data.record import Names, Record, Records, as_signal
from decoupled_narx.narx import Model


def rmse(measured: ArrayLike, modelled: ArrayLike) -> float | Array:
    """The root mean squared error between `measured` and `modelled`, leaving out NaN.

    Both have shape (n,) or (n, outputs). One output gives a number, and several give an array.
    """
    return _per_output(_error_and_spread(measured, modelled)[0])


def fit_percent(measured: ArrayLike, modelled: ArrayLike) -> float | Array:
    """``100 (1 − ‖y − ŷ‖ / ‖y − mean y‖)`` for `measured` y and `modelled` ŷ, shaped as `rmse`.

    It is NaN for a constant output.
    """
    error, spread = _error_and_spread(measured, modelled)
    return _per_output(100 * (1 - error / np.where(spread > 0, spread, np.nan)))


@dataclass(frozen=True)
class Scores:
    """A model's errors on some records.

    Attributes
    ----------
    horizon : int or None
        How many samples ahead the outputs were predicted; None for a free run.
    rmse, fit : dict
        Each output's RMSE, and its fit in per cent, by name.
    samples : int
        How many samples were counted.
    bridged, restarts : int
        At how many samples a free run had to guess a missing input, and how often it started
        again from measured outputs after a longer gap.
    """

    horizon: int | None
    rmse: dict[str, float]
    fit: dict[str, float]
    samples: int = 0
    bridged: int = 0
    restarts: int = 0

    @classmethod
    def of(cls, names: Names, measured: Array, modelled: Array, horizon: int | None) -> Scores:
        """The scores of the outputs `names`, `modelled` for `horizon`, against the `measured`."""
        errors = np.atleast_1d(rmse(measured, modelled)).tolist()
        fits = np.atleast_1d(fit_percent(measured, modelled)).tolist()
        counted = ~np.isnan(measured - modelled).all(axis=1)
        return cls(
            horizon,
            dict(zip(names, errors, strict=True)),
            dict(zip(names, fits, strict=True)),
            int(counted.sum()),
        )

    @property
    def kind(self) -> str:
        """The horizon in words: "free-run", "one-step" or, say, "7-step"."""
        return {None: "free-run", 1: "one-step"}.get(self.horizon, f"{self.horizon}-step")

    def __str__(self) -> str:
        lines = [
            f"{name}: {self.kind} RMSE {error:.4g}, {self.kind} fit {self.fit[name]:.2f}%"
            for name, error in self.rmse.items()
        ]
        if self.bridged or self.restarts:
            lines.append(describe_gaps(self.samples, self.bridged, self.restarts))
        return for_console("\n".join(lines))


@dataclass(frozen=True, eq=False)
class FreeRun:
    """The `outputs` (samples, n) of free runs, NaN where there are none, and how they met gaps."""

    outputs: Array
    bridged: int
    restarts: int


def run_freely(model: Model, records: Records) -> FreeRun:
    """Run from the first outputs of each record, across short gaps, and anew after long ones."""
    matched = model.matched(records)
    whole = [bridge_record(record) for record in matched]
    run = model.trace(whole, "simulation")
    ends = np.cumsum([len(record) for record in matched])
    source, active, bounds = run.source, run.active, run.bounds
    computed = run.signals[active, model.lags.output_columns]
    del run  # it holds all the channels
    outputs = np.full((ends[-1], model.lags.n_outputs), np.nan)
    outputs[source[active]] = computed
    started = np.searchsorted(ends, source[bounds[1:] - 1], side="right")
    restarts = len(started) - len(np.unique(started))
    return FreeRun(outputs, _count_missing(matched) - _count_missing(whole), restarts)


def describe_gaps(samples: int, bridged: int, restarts: int) -> str:
    """What a free run did about missing inputs, in a sentence."""
    return (
        f"{samples:,} samples counted; {bridged:,} missing input sample(s) bridged; "
        f"{restarts:,} restart(s) from measured outputs after longer gaps."
    )


def score(model: Model, records: Records, *, horizon: int | None = None, skip: int = 0) -> Scores:
    """Score a model on measured data.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
    horizon : int, optional
        Score predictions this many samples ahead. By default the score is that of a free run,
        which takes its state from the first measured outputs. It bridges gaps of up to 10 samples
        in the inputs, and starts again after longer ones; the scores say so.
    skip : int
        How many samples at the start of each record do not count.
    """
    matched = model.matched(records)
    measured = np.vstack([record.outputs for record in matched])
    skip = whole_number(skip, "skip")
    measured[np.concatenate([np.arange(len(record)) < skip for record in matched])] = np.nan
    if horizon is None:
        run = run_freely(model, matched)
        scores = Scores.of(model.output_names, measured, run.outputs, None)
        return replace(scores, bridged=run.bridged, restarts=run.restarts)
    predicted = np.vstack([columns(model.predict(record, horizon)) for record in matched])
    return Scores.of(model.output_names, measured, predicted, horizon)


def _count_missing(records: list[Record]) -> int:
    return sum(int(np.isnan(record.inputs).any(axis=1).sum()) for record in records)


def _error_and_spread(measured: ArrayLike, modelled: ArrayLike) -> tuple[Array, Array]:
    y, estimate = columns(as_signal(measured, "measured")), columns(as_signal(modelled, "modelled"))
    if y.shape != estimate.shape:
        raise ValueError(f"measured has shape {y.shape}, but modelled has {estimate.shape}")
    known = ~np.isnan(y - estimate)
    if not known.any(axis=0).all():
        raise ValueError("no sample is left to score: the record is too short, or all missing")
    # About one of its own samples, a constant has a spread of exactly zero.
    spread = np.std(y - y.max(axis=0, where=known, initial=-np.inf), axis=0, where=known)
    return np.sqrt(np.mean((y - estimate) ** 2, axis=0, where=known)), spread


def _per_output(values: Array) -> float | Array:
    return float(values[0]) if len(values) == 1 else values
