"""How a model answers constant inputs: the way there after a step, and where it can rest."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.analysis.trials import Rig
from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.data.gaps import interpolate
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.model.equilibrium import Balance
from decoupled_narx.model.stability import is_stable

_LENGTHS = 200, 20_000  # the least and the most samples of a step's run
_SETTLED = 0.02  # of a response's largest size
_BEFORE = 0.05  # of the samples after the step
_ADRIFT, _DIVERGED = 100, 1e6  # standard deviations of the measured output
_LEVELS = 41
_STARTS = 96  # of Newton's method, at each level


@dataclass(frozen=True, eq=False)
class Steps:
    """The `changes` (steps, n, outputs) at the `samples` (n,) around steps of these `sizes`."""

    sizes: Array
    samples: Array
    changes: Array


@dataclass(frozen=True, eq=False)
class StaticCurve:
    """The equilibria `y` (points, outputs) at the levels `u` (points,), and which are `stable`."""

    u: Array
    y: Array
    stable: Mask


def respond_to_steps(rig: Rig) -> Steps:
    """Steps from the driver's mean, halfway and all the way to its 5th and 95th percentiles.

    The model first rests for as long as the longest record, unless it would run away. A change is
    measured against the run without a step, so that a drift drops out. It is cut off soon after it
    has settled, and is NaN once it has diverged.
    """
    mean = rig.mean_inputs[rig.driver]
    down, up = np.percentile(rig.seen, [5, 95]) - mean
    if not down < 0 < up:  # rare pulses
        down, up = rig.seen.min() - mean, rig.seen.max() - mean
    sizes = np.array([up, up / 2, down / 2, down])
    length = int(np.clip(max(map(len, rig.records)), *_LENGTHS))
    scale = output_scale(interpolate(np.vstack([record.outputs for record in rig.records])))
    resting = rig.drive(np.full(length, mean))[-1]
    lead = length if (np.abs(resting - rig.mean_outputs) < _ADRIFT * scale).all() else 1
    samples = np.arange(-lead, length + 1.0)
    runs = np.array([rig.drive(mean + size * (samples >= 0)) for size in (0, *sizes)])
    runs[np.abs(runs - rig.mean_outputs) > _DIVERGED * scale] = np.nan
    changes = runs[1:] - runs[0]
    after = changes[:, lead:]
    is_settled = np.abs(after - after[:, -1:]) <= _SETTLED * np.abs(after).max(1, keepdims=True)
    is_moving = ~is_settled & ~np.isnan(after)
    last = max(1.5 * np.flatnonzero(is_moving.any(axis=(0, 2))).max(initial=0), 10)
    shown = (-_BEFORE * min(last, length) - 1 <= samples) & (samples <= last)
    return Steps(sizes, samples[shown], changes[:, shown])


def trace_static_curve(rig: Rig) -> StaticCurve:
    """The equilibria over the driver's range."""
    model, lags = rig.model, rig.model.lags
    u, y, stable = [], [], []
    for level in np.linspace(rig.seen.min(), rig.seen.max(), _LEVELS):
        inputs = rig.mean_inputs.copy()
        inputs[rig.driver] = level
        balance = Balance(model.function, lags, model.coverage, inputs)
        for rest in balance.solutions(_STARTS):
            u.append(level)
            y.append(rest[lags.output_columns])
            stable.append(is_stable(model.function.jacobian(balance.regressors(rest)), lags))
    return StaticCurve(np.array(u), np.reshape(y, (-1, lags.n_outputs)), np.array(stable, bool))
