"""Which of two models is better: a paired one-standard-error rule on their risks.

A model's held-out error E holds for inputs like those in training. On a new input, the fits of its
splits lie a distance D from their median, which suggests an error of √(E² + D²) there. Nor should
less be expected than T, the error of the same free runs on training samples. The risk is

    R = √(E · max(√(E² + D²), T))

With p its size and m its merits, model a beats model b if

    ln R_b − ln R_a  >  SE · (clip(log₂(p_a / p_b), −1, 1) − (m_a − m_b))

SE is the standard error of the left side, from the two models' errors on the same stretches of
samples. So twice the size must gain a standard error, and each merit may lose one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.statistics import rms

_ROUNDING = 1e-9  # relative errors below this are all as good
_STRETCHES = 12  # over all the splits
_MOST_SE = 0.05  # models that differ widely, stretch by stretch, are not therefore tied
_LEAST_SE = 0.01  # no smaller gain is worth twice the parameters


@dataclass(frozen=True, eq=False)
class Score:
    """A model's RMS errors (stretches, outputs) in each of the `splits`, and its p, D, m and T."""

    splits: Sequence[Array]
    size: float
    disagreement: float = 0.0
    merits: int = 0
    training_error: float = math.nan

    @cached_property
    def error(self) -> float:
        """The held-out RMS error; infinite if no sample was scored."""
        error = average_errors(list(map(rms, self.splits)))
        return math.inf if math.isnan(error) else error

    @property
    def risk(self) -> float:
        """The error to expect on the next experiment."""
        on_new_input = np.fmax(math.hypot(self.error, self.disagreement), self.training_error)
        return math.sqrt(self.error * on_new_input)

    def standard_error(self, other: Score) -> float:
        """That of the log of the ratio of this model's error to that of `other`."""
        own, others = (np.vstack(score.splits) + _ROUNDING for score in (self, other))
        ratios = np.log(own / others)
        ratios = np.nanmean(ratios[~np.isnan(ratios).all(axis=1)], axis=1)
        if len(ratios) < 2:
            return _LEAST_SE
        spread = ratios.std(ddof=1) / math.sqrt(len(ratios))
        return float(np.clip(spread, _LEAST_SE, _MOST_SE))

    def margin(self, other: Score) -> float:
        """By how much this model beats `other`: the left side of the rule minus the right."""
        if not math.isfinite(self.risk):
            return -math.inf
        if not math.isfinite(other.risk):
            return math.inf
        price = np.clip(math.log2(self.size / other.size), -1, 1) - (self.merits - other.merits)
        return float(math.log(other.risk / self.risk) - self.standard_error(other) * price)


def average_errors(splits: Sequence[Array]) -> float:
    """The mean over the outputs of RMS errors (n,), in geometric mean over the `splits`, or NaN.

    A split that asks for extrapolation is hard for every model, and would drown a plain mean.
    """
    known = [errors[~np.isnan(errors)] for errors in splits]
    logs = [np.log(errors.mean() + _ROUNDING) for errors in known if len(errors)]
    return float(np.exp(np.mean(logs))) if logs else math.nan


def summarize_errors(errors: Array, splits: int) -> Array:
    """The RMS (stretches, outputs) of the `errors` (rows, outputs) of one of so many `splits`."""
    return np.array([rms(part) for part in np.array_split(errors, math.ceil(_STRETCHES / splits))])


def find_margins(scores: Sequence[Score]) -> list[float]:
    """By how much each model beats the one of least risk. The widest margin wins."""
    best = min(scores, key=lambda score: score.risk)
    return [score.margin(best) for score in scores]
