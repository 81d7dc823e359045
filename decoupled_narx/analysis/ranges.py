"""Which samples take a model outside the sizes and the speeds that it saw in training."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask, one_of
from decoupled_narx.base.choices import LOSSES, Loss
from decoupled_narx.base.console import for_console
from decoupled_narx.data.record import Record, Records
from decoupled_narx.model.pace import Pace
from decoupled_narx.narx import Model

_BLOCK_ROWS = 8192
_ROUNDING = 1e-9
_NEW_SPEED = 2  # times the fastest, or the slowest, stroke in training
_STRAY = 0.25  # of a record's travel: a random input has a few such strokes by chance


@dataclass(frozen=True, eq=False)
class NewSpeed:
    """An input that moves faster, or slower, than it ever did in training.

    Attributes
    ----------
    name : str
        The input.
    direction : {"faster", "slower"}
    factor : float
        The median, over those strokes, of how many times they pass the limit of training.
    outside : ndarray of shape (samples,)
        Whether each sample lies in such a stroke.
    """

    name: str
    direction: str
    factor: float
    outside: Mask

    def __str__(self) -> str:
        return f"{self.name} moves {self.factor:.3g} times {self.direction} than ever in training"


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
    speeds : tuple of NewSpeed
        The inputs that move faster or slower than in training.
    """

    names: tuple[str, ...]
    branches: Mask
    signals: Mask
    excess: Array
    speeds: tuple[NewSpeed, ...] = ()

    @property
    def samples(self) -> Indices:
        """The samples at which anything is outside its range, of size or of speed."""
        sizes = self.branches.any(axis=1) | self.signals.any(axis=1)
        return np.flatnonzero(np.any([sizes, *(speed.outside for speed in self.speeds)], axis=0))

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
        rows += [
            f"  {speed}: {speed.outside.sum():,} from sample {speed.outside.argmax():,} on"
            for speed in self.speeds
        ]
        count = f"{len(self.samples):,} of {len(self.signals):,}"
        return for_console("\n".join([f"{count} samples leave the training range", *rows]))


def extrapolation(
    model: Model, records: Records, *, loss: Loss | None = None, margin: float = 0.0
) -> Extrapolation:
    """Find the samples that leave the region seen in training, and on which branch.

    Speed counts as well as size, unless the model is rate-independent. An input's stroke, from one
    turning point to the next, is outside if it is over twice as steep or as brief as any in
    training, or takes over twice as long. Such strokes count once they make a quarter of the
    input's travel in a record.

    Parameters
    ----------
    model : Model
        A fitted model. It carries its training ranges, so the training data are not needed.
    records : Record or list of Record
    loss : {"prediction", "simulation"}, optional
        Follow the measured outputs or those of a free run; by default as in the fit.
    margin : float
        Widen each range at both ends by this fraction of its width, and the limits of speed by
        this fraction of themselves.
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
    speeds, read = [], _find_read_inputs(model)
    for i, pace in enumerate(model.coverage.pace):
        if pace is not None and i in read and not model.is_rate_independent:
            speeds += _find_new_speeds(matched, i, pace, _NEW_SPEED * (1 + margin))
    return Extrapolation(names, outside[:r].T, outside[r:].T, excess, tuple(speeds))


def _find_read_inputs(model: Model) -> set[int]:
    """The inputs that are regressors, or drive a memory element."""
    lagged = {i for i, own in enumerate(model.lags.inputs) if own}
    return lagged | {element.input for element in model.lags.elements}


def _find_new_speeds(records: list[Record], i: int, pace: Pace, limit: float) -> list[NewSpeed]:
    """Where input `i` is over `limit` times faster than its `pace`, and where as much slower."""
    offsets = np.cumsum([0, *map(len, records)])
    found = []
    for direction, measure in ("faster", pace.measure_faster), ("slower", pace.measure_slower):
        outside, factors = np.zeros(offsets[-1], dtype=bool), []
        for offset, record in zip(offsets[:-1], records, strict=True):
            measured = measure(record.inputs[:, i])
            if measured is None:
                continue
            timing, factor = measured
            is_new = factor > limit
            if timing.height[is_new].sum() >= _STRAY * timing.height.sum():
                factors += factor[is_new].tolist()
                for first, last in zip(timing.first[is_new], timing.last[is_new], strict=True):
                    outside[offset + first : offset + last + 1] = True
        if factors:
            name = records[0].input_names[i]
            found.append(NewSpeed(name, direction, float(np.median(factors)), outside))
    return found
