"""Errors between measured and modelled outputs, each named by its horizon."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, columns, whole_number
from decoupled_narx.data.record import Records, as_signal
from decoupled_narx.model.narx import Model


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
    """

    horizon: int | None
    rmse: dict[str, float]
    fit: dict[str, float]

    @property
    def kind(self) -> str:
        """The horizon in words: "free-run", "one-step" or, say, "7-step"."""
        return {None: "free-run", 1: "one-step"}.get(self.horizon, f"{self.horizon}-step")

    def __str__(self) -> str:
        return "\n".join(
            f"{name}: {self.kind} RMSE {error:.4g}, {self.kind} fit {self.fit[name]:.2f}%"
            for name, error in self.rmse.items()
        )


def score(model: Model, records: Records, *, horizon: int | None = None, skip: int = 0) -> Scores:
    """Score a model on measured data.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
    horizon : int, optional
        Score predictions this many samples ahead. By default the score is that of a free run,
        which takes its state from the first measured outputs, and again after a gap in the inputs.
    skip : int
        How many samples at the start of each record do not count.
    """
    matched = model.matched(records)
    measured = np.vstack([record.outputs for record in matched])
    if horizon is None:
        run = model.trace(matched, "simulation")
        modelled = np.full(measured.shape, np.nan)
        modelled[run.source[run.active]] = run.signals[run.active, : measured.shape[1]]
    else:
        modelled = np.vstack([columns(model.predict(record, horizon)) for record in matched])
    skip = whole_number(skip, "skip")
    modelled[np.concatenate([np.arange(len(record)) < skip for record in matched])] = np.nan
    errors, fits = (
        dict(
            zip(
                model.output_names, np.atleast_1d(measure(measured, modelled)).tolist(), strict=True
            )
        )
        for measure in (rmse, fit_percent)
    )
    return Scores(horizon, errors, fits)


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
