"""Which of two models is better: a paired one-standard-error rule on their risks.

A model's held-out error E holds for inputs like those in training. On a new input, the fits of its
splits lie a distance D from their median, which suggests an error of √(E² + D²) there. Its risk R
is the geometric mean of the two. With p its size and m its merits, model a beats model b if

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
_MOST_ERROR = 0.05  # models that differ widely, stretch by stretch, are not therefore tied
_LEAST_ERROR = 0.01  # of the standard error: no smaller gain is worth twice the parameters


@dataclass(frozen=True, eq=False)
class Score:
    """A model's RMS errors (stretches, outputs) in each of the `splits`, and its p, D and m."""

    splits: Sequence[Array]
    size: float
    disagreement: float = 0.0
    merits: int = 0

    @cached_property
    def error(self) -> float:
        """The RMS error: its mean over the outputs, in geometric mean over the splits.

        A split that asks for extrapolation is hard for every model, and would drown a plain mean.
        """
        sizes = [size[~np.isnan(size)] for size in map(rms, self.splits)]
        logs = [np.log(size.mean() + _ROUNDING) for size in sizes if len(size)]
        return float(np.exp(np.mean(logs))) if logs else math.inf

    @property
    def risk(self) -> float:
        """The error to expect on the next experiment."""
        return math.sqrt(self.error * math.hypot(self.error, self.disagreement))

    def standard_error(self, other: Score) -> float:
        """That of the log of the ratio of this model's error to that of `other`."""
        own, others = (np.vstack(score.splits) + _ROUNDING for score in (self, other))
        ratios = np.log(own / others)
        ratios = np.nanmean(ratios[~np.isnan(ratios).all(axis=1)], axis=1)
        if len(ratios) < 2:
            return _LEAST_ERROR
        spread = ratios.std(ddof=1) / math.sqrt(len(ratios))
        return float(np.clip(spread, _LEAST_ERROR, _MOST_ERROR))

    def margin(self, other: Score) -> float:
        """By how much this model beats `other`: the left side of the rule minus the right."""
        if not math.isfinite(self.risk):
            return -math.inf
        if not math.isfinite(other.risk):
            return math.inf
        price = np.clip(math.log2(self.size / other.size), -1, 1) - (self.merits - other.merits)
        return float(math.log(other.risk / self.risk) - self.standard_error(other) * price)


def summarize_errors(errors: Array, splits: int) -> Array:
    """The RMS (stretches, outputs) of the `errors` (rows, outputs) of one of so many `splits`."""
    return np.array([rms(part) for part in np.array_split(errors, math.ceil(_STRETCHES / splits))])


def find_margins(scores: Sequence[Score]) -> list[float]:
    """By how much each model beats the one of least risk. The widest margin wins."""
    best = min(scores, key=lambda score: score.risk)
    return [score.margin(best) for score in scores]
