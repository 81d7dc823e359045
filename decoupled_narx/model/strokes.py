"""A signal as strokes: the moves from each of its turning points to the next."""

from array import array
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Indices

_NOISE_SPAN = 10  # standard deviations, which white noise all but never spans
_MEDIAN_ROUGHNESS = 0.6745 * np.sqrt(70)  # the median of |Δ⁴e| for unit Gaussian noise e


@dataclass(frozen=True, eq=False)
class Strokes:
    """The signal `u` (n,), which has no gaps, and the samples at which it `turns`.

    The first and the last stroke may be cut short by the ends of the signal.
    """

    u: Array
    turns: Indices

    @classmethod
    def of(cls, u: Array, threshold: float) -> Strokes:
        """The strokes of `u`. A move back by no more than `threshold` is not a turn.

        >>> Strokes.of(np.array([0, 2, 1.9, 3, -1, 1]), threshold=0.5).turns.tolist()
        [0, 3, 4, 5]
        """
        steps = np.diff(u)
        moving = np.flatnonzero(steps)
        arrivals = moving[np.diff(np.sign(steps[moving]), append=0) != 0] + 1
        turns = array("q")  # a list would take five times the memory
        low, high, lowest, highest, direction = 0, 0, float(u[0]), float(u[0]), 0
        for sample, value in zip(arrivals.data, u[arrivals].data, strict=True):
            if value > highest:
                high, highest = sample, value
            if value < lowest:
                low, lowest = sample, value
            if direction <= 0 and value - lowest > threshold:
                turns.append(low)
                high, highest, direction = sample, value, 1
            elif direction >= 0 and highest - value > threshold:
                turns.append(high)
                low, lowest, direction = sample, value, -1
        if direction:
            turns.append(high if direction > 0 else low)
        return cls(u, np.array(turns, dtype=np.int64))

    @cached_property
    def heights(self) -> Array:
        """The change of u over each stroke, with its sign."""
        return np.diff(self.u[self.turns])

    def time_of(self, stroke: Indices, share: Array) -> Array:
        """When each `stroke` first covers a `share` of its height, interpolated between samples."""
        goal, progress = stroke + np.clip(share, 0, 1), self._progress
        after = np.clip(np.searchsorted(progress, goal), 1, len(progress) - 1)
        step = progress[after] - progress[after - 1]
        return self.turns[0] + after - (progress[after] - goal) / np.where(step > 0, step, 1)

    @cached_property
    def _progress(self) -> Array:
        """From the first turn to the last: the strokes done, plus the share of the present one."""
        stroke = np.repeat(np.arange(len(self.heights)), np.diff(self.turns))
        moved = self.u[self.turns[0] + 1 : self.turns[-1] + 1] - self.u[self.turns[stroke]]
        return np.maximum.accumulate(np.append(0, stroke + moved / self.heights[stroke]))


def choose_threshold(u: Array, share: float) -> float:
    """The move of `u` that counts as a stroke: a `share` of its range, and more than its noise.

    The noise is judged by fourth differences, which are small for a smooth signal. Where it would
    span half the range, the roughness is the signal itself, as in white noise or a list of peaks.
    """
    width = float(np.ptp(u))
    if len(u) < 5:
        return share * width
    noise = _NOISE_SPAN * float(np.median(np.abs(np.diff(u, 4)))) / _MEDIAN_ROUGHNESS
    return max(share * width, noise if noise < width / 2 else 0.0)
