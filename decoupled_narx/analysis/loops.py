"""What engineers read off the loops of a cyclic test: energy, stiffness, damping and backbone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, Indices, Mask, columns, magnitude
from decoupled_narx.data.gaps import find_runs, interpolate
from decoupled_narx.data.record import as_signal
from decoupled_narx.model.strokes import Strokes, choose_threshold

_LEAST_STROKE = 0.02  # of the input's range
_NEARLY_CLOSED = 0.1  # of a cycle's stroke, by which its ends may miss each other
_LONGEST_GAP = 1 / 8  # of a cycle's samples
_FARTHER = 0.05  # of a cycle's amplitude, by which a tip has to pass the earlier ones
_MOST_PRINTED = 40


@dataclass(frozen=True, eq=False, repr=False)
class Cycles:
    """A table with one row for each cycle; print it, or give `to_dict()` to pandas or Polars.

    Attributes
    ----------
    start, stop : ndarray of shape (cycles,)
        The cycle is ``u[start:stop]``.
    energy : ndarray of shape (cycles,)
        ``E = ∮ y du``, which is positive for a clockwise loop.
    upper, lower : ndarray of shape (cycles, 2)
        The loop's tips (u⁺, y⁺) and (u⁻, y⁻), where u is greatest and least.
    """

    start: Indices
    stop: Indices
    energy: Array
    upper: Array
    lower: Array

    @property
    def amplitude(self) -> Array:
        """``A = (u⁺ − u⁻) / 2``."""
        return (self.upper[:, 0] - self.lower[:, 0]) / 2

    @property
    def center(self) -> Array:
        """``(u⁺ + u⁻) / 2``."""
        return (self.upper[:, 0] + self.lower[:, 0]) / 2

    @property
    def stiffness(self) -> Array:
        """The secant stiffness ``k = (y⁺ − y⁻) / (u⁺ − u⁻)``."""
        return (self.upper[:, 1] - self.lower[:, 1]) / (2 * self.amplitude)

    @property
    def damping(self) -> Array:
        """The equivalent viscous damping ratio ``E / (2π k A²)``; NaN where k is zero."""
        stiffness = np.where(self.stiffness == 0, np.nan, self.stiffness)
        return self.energy / (2 * np.pi * stiffness * self.amplitude**2)

    @property
    def backbone(self) -> tuple[Array, Array]:
        """The curve (u, y) through the tips that go farther than all earlier ones, by rising u."""
        tips = []
        for side, own in (-1, self.lower), (1, self.upper):
            farthest = -np.inf
            for tip, amplitude in zip(own, self.amplitude, strict=True):
                if side * tip[0] > farthest + _FARTHER * amplitude:
                    tips.append(tip)
                    farthest = side * tip[0]
        u, y = np.reshape(sorted(tips, key=lambda tip: tip[0]), (-1, 2)).T
        return u, y

    def to_dict(self) -> dict[str, np.ndarray]:
        """The columns by name, as ``pandas.DataFrame`` and ``polars.DataFrame`` take them."""
        names = "start", "stop", "center", "amplitude", "energy", "stiffness", "damping"
        return {name: getattr(self, name) for name in names}

    def __len__(self) -> int:
        return len(self.start)

    def __repr__(self) -> str:
        table, half = self.to_dict(), _MOST_PRINTED // 2

        def write(row: int) -> str:
            start, stop, *values = (column[row] for column in table.values())
            return f"{row:>5}{start:>11}{stop:>11}" + "".join(f"{v:>11.4g}" for v in values)

        if len(self) <= _MOST_PRINTED:
            lines = list(map(write, range(len(self))))
        else:
            last = range(len(self) - half, len(self))
            lines = [*map(write, range(half)), "  ...", *map(write, last)]
        return "\n".join(["cycle" + "".join(f"{name:>11}" for name in table), *lines])


def cycles(u: ArrayLike, y: ArrayLike, *, threshold: float | None = None) -> Cycles:
    """Each cycle's amplitude, energy, secant stiffness and equivalent damping.

    A cycle passes one tip (u⁺, y⁺) and one tip (u⁻, y⁻). It starts and stops at the same u, as near
    as it can to the first sample's. With the integral taken by the trapezoidal rule::

        amplitude  A = (u⁺ − u⁻) / 2        stiffness  k = (y⁺ − y⁻) / (u⁺ − u⁻)
        energy     E = ∮ y du               damping    ζ = E / (2π k A²)

    E is positive where a displacement u gives a force y that dissipates. It is negative where y
    lags behind a drive u, as a flux does behind a field. Offsets and timing change nothing.

    Parameters
    ----------
    u, y : array_like of shape (n,)
        The input, and the measured or simulated output. Gaps are bridged by straight lines, but a
        cycle is left out if one takes more than an eighth of it.
    threshold : float, optional
        How far u has to move back for a turn. By default 2% of its range, or ten standard
        deviations of its noise if that is more.

    Raises
    ------
    ValueError
        If there is no whole cycle.

    Examples
    --------
    >>> table = cycles([-3, -1, 3, 1, -3], [-1, 1, 1, -1, -1])
    >>> table.amplitude, table.energy
    (array([3.]), array([8.]))
    """
    u, y = _one_signal(u, "u"), _one_signal(y, "y")
    if len(u) != len(y):
        raise ValueError(f"u and y differ in length: u has {len(u)} samples and y has {len(y)}")
    if threshold is not None:
        threshold = magnitude(threshold, "threshold")
    found = find_cycles(u, y, threshold)
    if not len(found):
        raise ValueError(
            "there is no whole cycle: u has to turn and come back, with no long gap in u or y"
        )
    return found


def find_cycles(u: Array, y: Array, threshold: float | None = None) -> Cycles:
    """`cycles` for checked signals (n,). The table may be empty."""
    missing = np.isnan(u) | np.isnan(y)
    if missing.all():
        return join_cycles([])
    if threshold is None:
        threshold = choose_threshold(u[~np.isnan(u)], _LEAST_STROKE)
    points = interpolate(np.column_stack([u, y]))
    strokes = Strokes.of(points[:, 0], threshold)
    if len(strokes.turns) < 3:
        return join_cycles([])
    back, begin, end = _close_cycles(strokes)
    start, stop = np.round(begin).astype(np.int64), np.round(end).astype(np.int64) + 1
    before, first, second = (strokes.turns[back + k] for k in (-1, 0, 1))
    # A record that ends just short of its last tip has that tip at the cycle's start.
    is_short = np.abs(strokes.heights[back]) < np.abs(strokes.heights[back - 1])
    tips = points[first], points[np.where(is_short & (second == len(u) - 1), before, second)]
    upper, lower = tips if strokes.heights[0] > 0 else tips[::-1]
    energy, kept = _integrate(points, begin, end), ~_has_long_gap(missing, start, stop)
    return Cycles(start[kept], stop[kept], energy[kept], upper[kept], lower[kept])


def join_cycles(tables: Sequence[Cycles]) -> Cycles:
    """The rows of all `tables`, whose samples still count within their own records."""
    no_samples, no_tips = np.empty(0, dtype=np.int64), np.empty((0, 2))
    return Cycles(
        np.concatenate([no_samples, *(table.start for table in tables)]),
        np.concatenate([no_samples, *(table.stop for table in tables)]),
        np.concatenate([np.empty(0), *(table.energy for table in tables)]),
        np.concatenate([no_tips, *(table.upper for table in tables)]),
        np.concatenate([no_tips, *(table.lower for table in tables)]),
    )


def _one_signal(values: ArrayLike, name: str) -> Array:
    signal = columns(as_signal(values, name))
    if signal.shape[1] != 1:
        raise ValueError(f"{name} has {signal.shape[1]} channels; give one, as in {name}[:, 0]")
    return signal[:, 0]


def _close_cycles(strokes: Strokes) -> tuple[Indices, Array, Array]:
    """Each cycle's stroke back, and the times at which it begins and ends.

    Let the first stroke rise. A cycle is then a fall from a peak to a valley, with the rise before
    it from some level, and the rise after it up to that level.
    """
    u, count = np.sign(strokes.heights[0]) * strokes.u, len(strokes.heights)
    back = np.arange(1, count, 2)
    ends = u[np.append(strokes.turns, strokes.turns[-1])]
    before, peak, valley, after = (ends[back + k] for k in (-1, 0, 1, 2))
    highest = np.minimum(peak, after)
    level = np.minimum(np.maximum(u[0], np.maximum(before, valley)), highest)
    slack, is_last = _NEARLY_CLOSED * (peak - valley), back == count - 1
    is_cut_short = is_last & (valley > before + slack) & (strokes.turns[-1] == len(u) - 1)
    closes = (before <= highest + slack) & ~is_cut_short
    begin = strokes.time_of(back - 1, (level - before) / (peak - before))
    end = strokes.turns[back + 1].astype(np.float64)
    rises = ~is_last
    end[rises] = strokes.time_of(back[rises] + 1, (level - valley)[rises] / (after - valley)[rises])
    return back[closes], begin[closes], end[closes]


def _integrate(points: Array, begin: Array, end: Array) -> Array:
    """``∮ y du`` along `points` (n, 2) from each time `begin` to its `end`, and straight back."""

    def trapezoid(one: Array, other: Array) -> Array:
        return (other[:, 0] - one[:, 0]) * (one[:, 1] + other[:, 1]) / 2

    def reach(time: Array) -> tuple[Array, Array]:
        """The point at each `time`, and the work done until then."""
        sample = np.minimum(time.astype(np.int64), len(points) - 2)
        point = points[sample] + (time - sample)[:, None] * (points[sample + 1] - points[sample])
        return point, work[sample] + trapezoid(points[sample], point)

    points = points - points.mean(axis=0)
    work = np.append(0, np.cumsum(trapezoid(points[:-1], points[1:])))
    (first, work_before), (last, work_after) = reach(begin), reach(end)
    return work_after - work_before + trapezoid(last, first)


def _has_long_gap(missing: Mask, start: Indices, stop: Indices) -> Mask:
    first, last = find_runs(missing)
    gap = np.zeros(len(missing))
    gap[missing] = np.repeat(last - first, last - first)
    longest = np.array([gap[a:b].max() for a, b in zip(start, stop, strict=True)])
    return longest > _LONGEST_GAP * (stop - start)
