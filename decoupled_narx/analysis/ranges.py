"""Which samples take a model outside the region that it saw in training."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask, one_of
from decoupled_narx.base.choices import LOSSES, Loss
from decoupled_narx.base.console import for_console
from decoupled_narx.data.record import Records
from decoupled_narx.narx import Model

_BLOCK_ROWS = 8192
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """Where the branches and the signals leave their training ranges; print it for a summary.

    Attributes
    ----------
    names : tuple of str
        The branches, hidden states, outputs and inputs, in the order of the columns below.
    branches : ndarray of shape (samples, r)
        Whether each v_iᵀ z is outside its range. Samples count through all the records.
    signals : ndarray of shape (samples, states + outputs + inputs)
        Whether any lag of a signal that the model reads at that sample is outside its range.
    excess : ndarray of shape (r + states + outputs + inputs,)
        The farthest that each goes outside, as a fraction of the range's width.
    """

    names: tuple[str, ...]
    branches: Mask
    signals: Mask
    excess: Array

    @property
    def samples(self) -> Indices:
        """The samples at which anything is outside its range."""
        return np.flatnonzero(self.branches.any(axis=1) | self.signals.any(axis=1))

    @property
    def fraction(self) -> float:
        """Their share of all samples."""
        return len(self.samples) / len(self.signals)

    def __str__(self) -> str:
        if not len(self.samples):
            return "No sample leaves the training range"
        rows = [
            f"  {name}: {outside.sum():,} from sample {outside.argmax():,} on, "
            f"by up to {100 * excess:.3g}% of the range"
            for name, outside, excess in zip(
                self.names, (*self.branches.T, *self.signals.T), self.excess, strict=True
            )
            if outside.any()
        ]
        count = f"{len(self.samples):,} of {len(self.signals):,}"
        return for_console("\n".join([f"{count} samples leave the training range", *rows]))


def extrapolation(
    model: Model, records: Records, *, loss: Loss | None = None, margin: float = 0.0
) -> Extrapolation:
    """Find the samples that leave the region seen in training, and on which branch.

    Parameters
    ----------
    model : Model
        A fitted model. It carries its training ranges, so the training data are not needed.
    records : Record or list of Record
    loss : {"prediction", "simulation"}, optional
        Follow the measured outputs or those of a free run; by default as in the fit.
    margin : float
        Widen each range at both ends by this fraction of its width.
    """
    one_of(loss, "loss", (None, *LOSSES))
    if model.coverage is None:
        raise ValueError("this model was not fitted to data, so it has no training range")
    if not margin >= 0:
        raise ValueError(f"margin cannot be negative, but is {margin!r}")
    f, lags, matched = model.function, model.lags, model.matched(records)
    r, signal_names = len(f.branches), model.channel_names[: lags.error_columns.start]
    names = (*(f"branch {i + 1}" for i in range(r)), *signal_names)
    column = np.concatenate([np.arange(r), r + lags.channel])
    lower, upper = np.vstack([model.coverage.branches, model.coverage.regressors]).T[:, :, None]
    width = np.where(upper > lower, upper - lower, 1)

    segments = model.trace(matched, loss)
    outside, excess = np.zeros((len(names), sum(map(len, matched))), bool), np.zeros(len(names))
    active, source = np.flatnonzero(segments.active), segments.source
    for rows in np.array_split(active, 1 + len(active) // _BLOCK_ROWS):
        z = segments.regressors(rows).T
        values = np.vstack([f.V.T @ z, z])
        beyond = np.maximum(lower - values, values - upper) / width
        worst = np.array([beyond[column == k].max(axis=0, initial=0) for k in range(len(names))])
        outside[:, source[rows]] = worst > margin + _ROUNDING
        excess = np.maximum(excess, worst.max(axis=1, initial=0))
    return Extrapolation(names, outside[:r].T, outside[r:].T, excess)
