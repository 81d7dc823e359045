"""Which error a fit minimises, and the segments on which it is measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import one_of, whole_number
from decoupled_narx.base.choices import LOSSES, Loss
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.simulation.segments import Segments, find_reachable, free_run, k_step, one_step

_K_STEP_ROWS = 2_000_000  # past this many rows, a k-step loss scores evenly spaced samples


@dataclass(frozen=True)
class Objective:
    """The error of the free run, or that of predicting `horizon` steps ahead.

    A free run with an `observer_gain` is corrected by the measured outputs, as `Segments`
    describes. Its error lies between the other two, and has fewer local minima than the free run's.
    """

    loss: Loss
    horizon: int = 1
    observer_gain: float = 0.0

    def __str__(self) -> str:
        if self.loss == "simulation":
            return "observer" if self.observer_gain else "free-run"
        return "one-step" if self.horizon == 1 else f"{self.horizon}-step"

    def segments(self, records: Sequence[Record], lags: Lags) -> Segments:
        """Lay out `records` for this error; refuse them if they leave an output without one."""
        if self.loss == "simulation":
            segments = replace(free_run(records, lags), observer_gain=self.observer_gain)
        else:
            segments = one_step(records, lags)
            if self.horizon > 1:
                ends = find_reachable(segments, self.horizon)
                stride = 1 + len(ends) * (lags.longest + self.horizon) // _K_STEP_ROWS
                segments = k_step(segments.signals, lags, ends[::stride], self.horizon)
        if np.isnan(segments.targets[segments.active]).all(axis=0).any():
            raise TooFewSamplesError(
                f"too few samples: no {self} error can be formed, since that takes "
                f"{lags.longest + self.horizon} samples in a row with none missing"
            )
        return segments


ONE_STEP, FREE_RUN = Objective("prediction"), Objective("simulation")


class TooFewSamplesError(ValueError):
    """The records are too short, or have too many gaps, for a structure."""


def allowed_objectives(
    loss: Loss | None, horizon: int, has_noise_lags: bool, shooting: int | bool | None
) -> list[Objective]:
    """The errors that these options allow, the free-run one first."""
    one_of(loss, "loss", (None, *LOSSES))
    if not isinstance(shooting, bool | None):
        whole_number(shooting, "shooting", 1)
    looks_ahead = whole_number(horizon, "horizon", 1) > 1
    if has_noise_lags and (looks_ahead or shooting or loss == "simulation"):
        raise ValueError("noise_lags act only on one-step errors, so they need that loss")
    if shooting and (looks_ahead or loss == "prediction"):
        raise ValueError('shooting is a way to minimise the loss "simulation", and no other')
    if looks_ahead and loss == "simulation":
        raise ValueError('a horizon belongs to the loss "prediction"; a free run has none')
    if loss == "prediction" or has_noise_lags or looks_ahead:
        return [Objective("prediction", horizon)]
    if loss == "simulation" or shooting:
        return [FREE_RUN]
    return [FREE_RUN, ONE_STEP]


def check_samples(segments: Segments, parameters: int) -> None:
    """Refuse segments with fewer errors than there are parameters to fit."""
    if segments.count < parameters:
        raise TooFewSamplesError(
            f"too few samples: the model has {parameters} parameters, but only {segments.count} "
            "samples can be used; record more, or ask for a smaller model"
        )
