"""How fast an input moved in training, and how far another signal departs from that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.data.gaps import bridge_gaps, find_runs
from decoupled_narx.model.strokes import Strokes, choose_threshold

_LEAST_STROKE = 0.05  # of the input's range
_BLOCK_STROKES = 1 << 16  # timed at a time
_LEVELS = np.linspace(0.05, 0.95, 8)  # the shares of a stroke at which it is timed


@dataclass(frozen=True, eq=False)
class Timing:
    """The strokes of some signals, which are laid end to end.

    Attributes
    ----------
    first, last : ndarray of shape (strokes,)
        The samples over which each makes nearly all of its move.
    height : ndarray of shape (strokes,)
        The size of that move.
    duration : ndarray of shape (strokes,)
        The samples that it would take at its median speed, which holds and noise hardly change.
    spacing : ndarray of shape (strokes,)
        The samples from its turning point to the next, with any holds.
    whole : ndarray of shape (strokes,)
        Whether it has a turn at both ends, rather than a gap or the end of its signal.
    """

    first: Indices
    last: Indices
    height: Array
    duration: Array
    spacing: Indices
    whole: Mask

    @classmethod
    def of(cls, signals: Sequence[Array], threshold: float) -> Timing | None:
        """Time the moves of `signals` that are larger than `threshold`; None if there are none."""
        parts, offset = [], 0
        for signal in signals:
            u = bridge_gaps(signal[:, None])[:, 0]
            for start, stop in zip(*find_runs(~np.isnan(u)), strict=True):
                strokes = Strokes.of(u[start:stop], threshold)
                if len(strokes.turns):
                    parts.append(_time_strokes(strokes, offset + start))
            offset += len(signal)
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


@dataclass(frozen=True)
class Pace:
    """The strokes of one input in training.

    Attributes
    ----------
    width, threshold : float
        The width of the input's range, and the least move that counts as a stroke.
    shortest, longest : float
        The range of their durations, in samples.
    speed : float
        The greatest height per duration.
    """

    width: float
    threshold: float
    shortest: float
    longest: float
    speed: float

    @classmethod
    def of(cls, signals: Sequence[Array]) -> Pace | None:
        """The pace of an input over its `signals`, one a record; None if it never moves."""
        joined = np.concatenate(signals)
        known = joined[~np.isnan(joined)]
        threshold = choose_threshold(known, _LEAST_STROKE) if len(known) else 0.0
        timing = Timing.of(signals, threshold)
        if timing is None:
            return None
        complete = timing.duration[timing.whole] if timing.whole.any() else timing.duration
        # Steps take no time, but the holds between them show how the system meets a slow input.
        longest = max(timing.duration.max(), np.median(timing.spacing))
        speed = np.max(timing.height / timing.duration)
        return cls(*map(float, (np.ptp(known), threshold, complete.min(), longest, speed)))

    def measure_faster(self, u: Array) -> tuple[Timing, Array] | None:
        """The strokes of `u`, and how many times briefer or steeper each is than any in training.

        A height beyond the training range is a new size rather than a new speed.
        """
        timing = Timing.of([u], self.threshold)
        if timing is None:
            return None
        briefer = np.where(timing.whole, self.shortest / timing.duration, 0)
        steeper = np.minimum(timing.height, self.width) / timing.duration / self.speed
        is_clear = timing.whole | (timing.height > 2 * self.threshold)
        return timing, np.maximum(briefer, np.where(is_clear, steeper, 0))

    def measure_slower(self, u: Array) -> tuple[Timing, Array] | None:
        """The strokes of `u`, and how many times longer each takes than any in training.

        A smaller signal gets a smaller threshold, or only its slow drift would make strokes.
        """
        known = u[~np.isnan(u)]
        if not len(known):
            return None
        threshold = min(choose_threshold(known, self.threshold / self.width), self.threshold)
        timing = Timing.of([u], threshold)
        return None if timing is None else (timing, timing.duration / self.longest)


def _time_strokes(strokes: Strokes, offset: int) -> tuple[np.ndarray, ...]:
    """The fields of `Timing` for `strokes` that start at the sample `offset`."""
    number = np.arange(len(strokes.heights))
    ends, durations = [], []
    for block in np.array_split(number, 1 + len(number) // _BLOCK_STROKES):
        times = strokes.time_of(block[:, None], _LEVELS)
        durations.append(np.median(np.diff(times), axis=1) / (_LEVELS[1] - _LEVELS[0]))
        ends.append(np.ceil(times[:, [0, -1]]).astype(np.int64))
    (first, last), duration = offset + np.vstack(ends).T, np.concatenate(durations)
    height, whole = np.abs(strokes.heights), (number > 0) & (number < number[-1])
    return first, last, height, duration, np.diff(strokes.turns), whole
