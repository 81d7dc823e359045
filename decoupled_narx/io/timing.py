"""The even grid behind time stamps that are rounded, jitter or skip samples."""

import logging
from collections.abc import Callable

import numpy as np

from decoupled_narx.base.arrays import Array, Indices

Where = Callable[[int], str]

# How far a step may be off beyond its rounding, in sample times: always, and if all steps scatter.
_JITTER = 0.2
_MOST_JITTER = 0.45
# Steps that scatter by less than this are those of one rate, even if their errors add up.
_FREE_RUNNING = 0.1
# A grid may add this many samples for each one read, or `_SHORT_GAP` in all.
_GAP_RATIO = 10
_SHORT_GAP = 10_000
# It takes this many odd steps to tell rounding, which spaces them evenly, from dropped samples.
_EVIDENCE = 6
# Dropped samples lengthen at most this share of the steps, and never so many alike in a row.
_MOST_GAPS = 0.6
_PERSISTING = 10


class UnevenTimeError(ValueError):
    """Time runs forwards, but on no even grid."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}; give resample=True to interpolate onto an even grid, "
            "or time=False to take the rows as they are"
        )


def even_grid(t: Array, dt: float | None, seconds: float, row: Where) -> tuple[Indices, float]:
    """The sample number of each of two or more stamps that never fall, and the sample time.

    `dt` is the sample time if it is known, `seconds` the length of its unit, and `row` says where
    a stamp is, for messages.
    """
    steps = np.diff(t)
    if np.ptp(steps) < 1e-6 * steps[0] and abs((dt or steps[0]) / steps[0] - 1) < 1e-6:
        return np.arange(len(t)), dt or tidy(steps.mean(), 0)
    rounding = _rounding(t)
    t = t - t[0]
    coarse = _coarse_sample_time(t, rounding.max(), dt)
    if not dt and (doubt := _doubtful_steps(steps, rounding.max())) is not None:
        coarse = _settle_doubt(steps, doubt, coarse, seconds, row)
    if coarse:
        return np.arange(len(t)), coarse
    if (steps == 0).any():
        raise UnevenTimeError(f"time stands still in {row(int(np.argmin(steps)) + 1)}")

    step = dt or _base_step(steps)
    # Coarse stamps blur single steps, but a known sample time still places each stamp.
    blur = min(rounding.max(), steps.max() - steps.min())
    blurred = dt and rounding.max() > dt / 2
    counts = np.maximum(np.diff(np.rint(t / step)) if blurred else np.rint(steps / step), 1)
    if dt and (counts.min() > 1 or np.median(steps) < (1 - _JITTER) * dt - blur):
        raise _other_step(_base_step(steps), dt)
    if counts.sum() > most_samples(len(t)):
        raise ValueError(
            f"time jumps by {steps.max():g} in {row(int(steps.argmax()) + 1)}, too far to be "
            "a gap; read the parts as separate records with rows=, or join them with time=False"
        )
    samples = np.append(0, np.cumsum(counts))
    slope, offsets = _line(samples, t, rounding.max())
    errors = steps - counts * step
    scatter = min(spread(errors), spread(np.diff(errors)) / np.sqrt(2))
    rounded = np.minimum(np.maximum(rounding[1:], rounding[:-1]), step / 2)
    slack = rounded + np.clip(6 * scatter, _JITTER * step, _MOST_JITTER * step)
    wander = 2 * scatter * np.sqrt(len(t)) if scatter < _FREE_RUNNING * step else 0
    stumbles = abs(errors) > slack
    if stumbles.any() or (abs(offsets[1:]) > slack + wander).any():
        # A change of rate shows in no single step, but bends time away from the straight line.
        bend = abs(t - samples * t[-1] / samples[-1]).argmax()
        raise UnevenTimeError(
            f"time is irregular in {row(int(stumbles.argmax() + 1 if stumbles.any() else bend))}: "
            f"the samples do not keep to steps of {step:g}"
        )
    if dt and abs(slope - dt) * samples[-1] > slack.max() + wander + 1e-3 * t[-1]:
        raise _other_step(slope, dt)
    if not dt:
        _check_gaps(counts, step, row)
    return samples.astype(np.int64), dt or slope


def most_samples(rows: int) -> int:
    """The most samples that a grid may have for so many rows."""
    return rows + max(_GAP_RATIO * rows, _SHORT_GAP)


def spread(values: Array) -> float:
    """The standard deviation of `values` without their outliers, from the median deviation."""
    return 1.4826 * float(np.median(abs(values - np.median(values)))) if len(values) else 0.0


def tidy(step: float, tolerance: float) -> float:
    """The step within `tolerance` that has, or whose rate has, the fewest digits up to three."""
    for digits in 1, 2, 3:
        candidates = [float(f"{step:.{digits}g}")]
        if step < 1:
            candidates.append(1 / float(f"{1 / step:.{digits}g}"))
        nearest = min(candidates, key=lambda candidate: round(abs(candidate / step - 1), 12))
        if abs(nearest - step) <= max(tolerance, 1e-10 * step):
            return nearest
    return float(f"{step:.10g}")


def _other_step(found: float, dt: float) -> ValueError:
    return ValueError(
        f"the time column's sample time is {found:g}, not the given {dt:g}; leave out dt= and "
        f"rate= to use it, give resample=True for steps of {dt:g}, or time=False to ignore it"
    )


def _check_gaps(counts: Array, step: float, row: Where) -> None:
    """Dropped samples are the exception: long steps that prevail or persist are another rate."""
    gaps = counts > 1
    same_gap = gaps[1:] & (np.diff(counts) == 0)
    run_ends = np.flatnonzero(np.r_[True, ~same_gap, True])
    runs = np.diff(run_ends)
    persisting = runs.max() >= _PERSISTING
    if persisting or gaps.mean() > _MOST_GAPS:
        first = run_ends[runs.argmax()] if persisting else gaps.argmax()
        raise UnevenTimeError(
            f"time is irregular from {row(int(first) + 1)}: too many steps are longer than "
            f"{step:g} (with dt={step:g} they are dropped samples)"
        )


def _base_step(steps: Array) -> float:
    """The mean of the shortest steps that are common; the longer ones may be gaps."""
    rank = min(max(1, len(steps) // 5), (len(steps) - 1) // 2)
    short = np.partition(steps, rank)[rank]
    usual = np.quantile(steps[steps < 1.6 * short], 0.5, method="lower")
    return float(steps[abs(steps - usual) < 0.55 * usual].mean())


def _doubtful_steps(steps: Array, rounding: float) -> Indices | None:
    """Where the rarer steps are, if steps of one and of two last digits both occur."""
    if not 0 < steps.min() < 1.5 * rounding:
        return None
    digits = np.rint(steps / steps.min())
    single, double = np.flatnonzero(digits == 1), np.flatnonzero(digits == 2)
    return min(double, single, key=len) if len(double) else None


def _settle_doubt(
    steps: Array, odd: Indices, coarse: float | None, seconds: float, row: Where
) -> float | None:
    """The sample time if double steps come from rounding, and None if from dropped samples.

    Rounding spaces the `odd` steps evenly, and `coarse` is the step that it would stand for. It is
    believed of fast clocks only. Steps that alternate are those of one sample lost in three.
    """
    digit, spacing, place = steps.min(), np.diff(odd), row(int(odd[0]) + 1)
    fast = digit * seconds < (0.5 if coarse and coarse > 1.6 * digit else 0.005)
    alternate = (spacing == 2).all() and len(odd) >= len(steps) // 2
    few = len(odd) < _EVIDENCE
    found = coarse if fast and not alternate else None
    if not (found or alternate or few) and (
        coarse or np.ptp(np.quantile(spacing, [0.1, 0.9])) <= 1
    ):
        raise ValueError(
            f"time skips a step at even intervals from {place}, which may be rounding or dropped "
            f"samples; give dt={digit:g} if they were dropped, or else the true dt= or rate="
        )
    if fast and (few or alternate):
        logging.getLogger("decoupled_narx").warning(
            f"decoupled_narx: the uneven step in {place} may be rounding or a dropped sample. It "
            f"was read as {'rounding' if found else 'dropped'}; a sample time or rate settles it."
        )
    return found


def _coarse_sample_time(t: Array, rounding: float, dt: float | None) -> float | None:
    """The sample time if rounding alone makes the steps uneven, as with 750 Hz in whole ms."""
    # Rounding moves stamps by less than one last digit in all; a dropped sample, by one or more.
    if dt and np.ptp(t - dt * np.arange(len(t))) < 0.9995 * rounding:
        return dt
    steps = np.diff(t)
    if np.count_nonzero(abs(steps - np.median(steps)) > rounding / 2) < 3:
        return None
    slope, offsets = _line(np.arange(len(t), dtype=np.float64), t, rounding)
    if slope > 2 * rounding or np.ptp(offsets) > 1.1 * rounding:
        return None
    if dt:
        return dt if abs(slope - dt) * len(t) < rounding + 1e-4 * t[-1] else None
    return slope if abs(slope / rounding - 1) > 0.15 else None


def _line(samples: Array, t: Array, rounding: float) -> tuple[float, Array]:
    """The least-squares slope, tidied within its error, and how far each stamp is off the line."""
    samples, t = samples - samples.mean(), t - t.mean()
    slope = samples @ t / (samples @ samples)
    offsets = t - slope * samples
    error = offsets.std() / np.sqrt(samples @ samples)
    step_error = np.diff(offsets).std()
    if offsets.std() > max(step_error, rounding):  # the steps' errors add up
        error = step_error / np.sqrt(len(t))
    return tidy(float(slope), float(4 * error)), offsets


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
