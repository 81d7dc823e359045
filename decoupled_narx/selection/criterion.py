"""Which of two models is better: a paired one-standard-error rule on their held-out errors.

With E the held-out error and p the model's size, model a beats model b if

    ln E_b − ln E_a  >  SE · clip(log₂(p_a / p_b), −1, 1)

SE is the standard error of the left side, from the two models' errors on the same stretches of
samples. So twice the size must gain a standard error, and half of it may lose one. The size is the
geometric mean of the effective and the nominal number of parameters: the first counts what the data
have to pay for, and the second what a reader has to.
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
_LEAST_ERROR = 0.01  # of the standard error: no smaller gain is worth twice the parameters


@dataclass(frozen=True, eq=False)
class Score:
    """A model's `size`, and its RMS errors (stretches, outputs) in each of the `splits`."""

    splits: Sequence[Array]
    size: float

    @cached_property
    def error(self) -> float:
        """The RMS error: its mean over the outputs, in geometric mean over the splits.

        A split that asks for extrapolation is hard for every model, and would drown a plain mean.
        """
        sizes = [size[~np.isnan(size)] for size in map(rms, self.splits)]
        logs = [np.log(size.mean() + _ROUNDING) for size in sizes if len(size)]
        return float(np.exp(np.mean(logs))) if logs else math.inf

    def standard_error(self, other: "Score") -> float:
        """That of the log of the ratio of this model's error to that of `other`."""
        own, others = (np.vstack(score.splits) + _ROUNDING for score in (self, other))
        ratios = np.log(own / others)
        ratios = np.nanmean(ratios[~np.isnan(ratios).all(axis=1)], axis=1)
        if len(ratios) < 2:
            return _LEAST_ERROR
        return max(float(ratios.std(ddof=1) / math.sqrt(len(ratios))), _LEAST_ERROR)

    def margin(self, other: "Score") -> float:
        """By how much this model beats `other`: the left side of the rule minus the right."""
        if not math.isfinite(self.error):
            return -math.inf
        if not math.isfinite(other.error):
            return math.inf
        doublings = np.clip(math.log2(self.size / other.size), -1, 1)
        return float(math.log(other.error / self.error) - self.standard_error(other) * doublings)


def summarize_errors(errors: Array, splits: int) -> Array:
    """The RMS (stretches, outputs) of the `errors` (rows, outputs) of one of so many `splits`."""
    return np.array([rms(part) for part in np.array_split(errors, math.ceil(_STRETCHES / splits))])


def choose(scores: Sequence[Score]) -> int:
    """The place of the model that beats the most accurate one by the widest margin."""
    best = int(np.argmin([score.error for score in scores]))
    if not math.isfinite(scores[best].error):
        return best
    return int(np.argmax([score.margin(scores[best]) for score in scores]))
