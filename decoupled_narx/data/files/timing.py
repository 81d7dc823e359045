"""The even grid behind time stamps that are rounded, jitter or skip samples."""

import logging
from collections.abc import Callable

import numpy as np

from decoupled_narx.base.arrays import Array, Indices

# How far a step, or a stamp, may be off the grid beyond its rounding, in sample times.
_JITTER = 0.2
# Gaps may add this many samples for each one read, or `_SHORT_GAP` in all.
_GAP_RATIO = 10
_SHORT_GAP = 10_000
# It takes this many odd steps to tell rounding, which spaces them evenly, from dropped samples.
_EVIDENCE = 6


def even_grid(
    t: Array, dt: float | None, row: Callable[[int], str]
) -> tuple[Indices, float | None]:
    """The sample number of each stamp, and the sample time.

    `dt` is the sample time if it is known, and `row` says where a stamp is, for messages.
    """
    samples, found = _grid(t, dt, row)
    if not dt and (odd := _doubtful_step(t)) is not None:
        dropped = samples[-1] + 1 - len(t)
        logging.getLogger("decoupled_narx").warning(
            f"decoupled_narx: the uneven step in {row(odd + 1)} may be rounding or a dropped "
            f"sample. The time was read as steps of {found:g} with {dropped} sample(s) missing; "
            "give the sample time or rate to settle it."
        )
    return samples, found


def _doubtful_step(t: Array) -> int | None:
    """The first odd step, if all are one or two of the last digit and few are of one kind."""
    steps = np.diff(t)
    if len(t) < 3 or not 1.5 * steps.min() < steps.max() < 2.5 * steps.min():
        return None
    long = steps > 1.5 * steps.min()
    odd = np.flatnonzero(long if long.mean() <= 0.5 else ~long)
    return int(odd[0]) if len(odd) < _EVIDENCE and _rounding(t).max() > steps.min() / 2 else None


def _grid(t: Array, dt: float | None, row: Callable[[int], str]) -> tuple[Indices, float | None]:
    if len(t) < 2:
        return np.arange(len(t)), dt
    steps = np.diff(t)
    if not dt and np.ptp(steps) < 1e-6 * steps[0]:
        return np.arange(len(t)), _tidy(steps.mean())
    rounding = _rounding(t)
    t = t - t[0]
    if (steps < 0).any():
        raise ValueError(f"time runs backwards in {row(int(np.argmax(steps < 0)) + 1)}")
    if coarse := _coarse_sample_time(t, rounding.max(), dt):
        return np.arange(len(t)), coarse
    if (steps == 0).any():
        raise ValueError(f"time stands still in {row(int(np.argmin(steps)) + 1)}")

    usual = np.quantile(steps, 0.5, method="lower")
    step = dt or steps[abs(steps - usual) < 0.55 * usual].mean()
    # Coarse stamps blur single steps, but a known sample time still places each stamp.
    blurred = dt and rounding.max() > dt / 2
    counts = np.maximum(np.diff(np.rint(t / step)) if blurred else np.rint(steps / step), 1)
    if dt and counts.min() > 1:
        raise ValueError(f"the time column has steps of {usual:g}, but dt={dt:g} was given")
    if counts.sum() - len(steps) > max(_GAP_RATIO * len(t), _SHORT_GAP):
        raise ValueError(
            f"time jumps by {steps.max():g} in {row(int(steps.argmax()) + 1)}, too far to be "
            "a gap; read the parts as separate records with rows="
        )
    if not dt and rounding.max() > step / 2 and _is_periodic(np.flatnonzero(counts == 2)):
        raise ValueError(
            f"time skips a step at even intervals from {row(int(np.argmax(counts == 2)) + 1)}, "
            "which may be rounding or dropped samples; give dt="
        )

    samples = np.append(0, np.cumsum(counts))
    slope, offsets = _line(samples, t)
    slack = np.minimum(np.maximum(rounding[1:], rounding[:-1]), step / 2) + _JITTER * step
    stumbles = abs(steps - counts * step) > slack
    if stumbles.any() or (abs(offsets[1:]) > slack).any():
        # A change of rate shows in no single step, but bends time away from the straight line.
        bend = abs(t - samples * t[-1] / samples[-1]).argmax()
        raise ValueError(
            f"time is irregular in {row(int(stumbles.argmax() + 1 if stumbles.any() else bend))}: "
            f"the samples do not keep to steps of {step:g}; resample the recording"
        )
    if dt and abs(slope - dt) * samples[-1] > slack.max() + 1e-3 * t[-1]:
        raise ValueError(f"the time column has steps of {slope:g}, but dt={dt:g} was given")
    return samples.astype(np.int64), dt or slope


def _coarse_sample_time(t: Array, rounding: float, dt: float | None) -> float | None:
    """The sample time if rounding alone makes the steps uneven, as with 750 Hz in whole ms."""
    # Rounding moves stamps by less than one last digit in all; a dropped sample, by one or more.
    if dt and np.ptp(t - dt * np.arange(len(t))) < 0.9995 * rounding:
        return dt
    slope, offsets = _line(np.arange(len(t), dtype=np.float64), t)
    steps = np.diff(t)
    uneven = np.count_nonzero(abs(steps - np.median(steps)) > rounding / 2)
    if uneven < 3 or slope > 2 * rounding or np.ptp(offsets) > 1.1 * rounding:
        return None
    if dt:
        return dt if abs(slope - dt) * len(t) < rounding + 1e-4 * t[-1] else None
    return slope if abs(slope / rounding - 1) > 0.15 else None


def _is_periodic(places: Indices) -> bool:
    spacing = np.diff(places)
    return len(places) >= _EVIDENCE and bool(np.ptp(np.quantile(spacing, [0.1, 0.9])) <= 1)


def _line(samples: Array, t: Array) -> tuple[float, Array]:
    """The slope of the least-squares line, and how far each stamp is off it."""
    samples, t = samples - samples.mean(), t - t.mean()
    slope = samples @ t / (samples @ samples)
    return _tidy(slope), t - slope * samples


def _tidy(step: float) -> float:
    """A step without the noise of its last bits: 0.1 for 0.10000000000000002."""
    return float(f"{step:.10g}")


def _rounding(t: Array) -> Array:
    """The last digit of each stamp, whether decimals, significant digits or bits were cut."""
    decade = 10 ** np.floor(np.log10(np.maximum(abs(t), 1e-300)))
    some = np.r_[: min(len(t), 500), max(len(t) - 500, 0) : len(t)]

    def last_digit(values: Array) -> float:
        noise = max(4 * np.spacing(abs(values).max()), 1e-10)
        digits = (d for d in range(10) if abs(values.round(d) - values).max() < noise)
        return 10.0 ** -next(digits, 16)

    single = abs(t[some]).max() < 1e7 and (t[some].astype(np.float32) == t[some]).all()
    relative = max(last_digit(t[some] / decade[some]), 1e-6 if single else 0)
    return np.maximum(last_digit(t[some]), np.minimum(relative * decade, 1))
