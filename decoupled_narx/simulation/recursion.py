"""The one recursion: evaluate the static map row by row along segments, and feed back."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base import simd
from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.base.compilation import compiled, inlined
from decoupled_narx.simulation.evaluator import (
    PackedMap,
    arrange_for_simd,
    arrange_outputs,
    evaluate,
    output,
)
from decoupled_narx.simulation.segments import Segments

OVERFLOW = 1e150


class DivergenceError(ArithmeticError):
    """A run left all reasonable bounds. `sample` is where, counted from 0."""

    def __init__(self, sample: int) -> None:
        super().__init__(sample)
        self.sample = sample

    def __str__(self) -> str:
        return (
            f"the model diverged at sample {self.sample}; keep the input within the range that "
            "it was fitted on, or use a decoupled model whose output is bounded"
        )


@dataclass(frozen=True, eq=False)
class Run:
    """What the recursion computed: its own copy of the segments' signals, and the outputs.

    `outputs` is NaN in the given rows. `diverged` is the row where the run was abandoned.
    """

    signals: Array
    outputs: Array
    diverged: int | None


def run(
    f: PackedMap, segments: Segments, signals: Array | None = None, limit: float = OVERFLOW
) -> Run:
    """Run along `segments`, or along `signals` in place, until an output's size passes `limit`."""
    if signals is None:
        signals = segments.signals.copy()
    outputs = np.empty(segments.targets.shape)
    outputs.fill(np.nan)
    active, offsets, gains = segments.active, segments.offsets, segments.observer_gains
    row = _recur(signals.ravel(), outputs, active, segments.free, offsets, gains, limit, *f)
    return Run(signals, outputs, None if row < 0 else row)


def read_block(segments: Segments, signals: Array, first: int, rows: int, center: Array) -> Array:
    """[z − center, 1] as the recursion read it from `signals`, in so many `rows` from the `first`.

    Rows that it did not compute hold ones.
    """
    active, gains = segments.active[first : first + rows], segments.observer_gains
    computed = segments.lags.n_computed
    return _read_block(signals, first, active, segments.offsets, center, gains, computed)


@inlined
def _read_regressors(
    z: Array, signals: Array, row: int, offsets: Indices, center: Array, gains: Array, errors: int
) -> None:
    """Fill in z − center for the `row` of flat `signals`, where e lies `errors` cells after y.

    An observer corrects the first regressors by `gains` times their errors.
    """
    for j in range(len(center)):
        z[j] = signals[np.uint64(row + offsets[j])] - center[j]
    for j in range(len(gains)):
        if gains[j]:
            z[j] += gains[j] * signals[np.uint64(row + offsets[j] + errors)]


@compiled
def _read_block(
    signals: Array, first: int, active: Mask, offsets: Indices, center: Array, gains: Array, n: int
) -> Array:
    flat, width = signals.reshape(-1), signals.shape[1]
    z = np.ones((len(active), len(center) + 1))
    for t in range(len(active)):
        if active[t]:
            _read_regressors(z[t], flat, (first + t) * width, offsets, center, gains, width - n)
    return z


@compiled
def _recur(
    signals: Array,
    outputs: Array,
    active: Mask,
    free: bool,
    offsets: Indices,
    gains: Array,
    limit: float,
    center: Array,
    inner: Array,
    W: Array,
    pieces: Array,
    shapes: Array,
    factors: Indices,
    coefficients: Array,
) -> int:
    """Compute the `active` rows, and return the row that passed `limit`, or -1."""
    n, width = len(W), len(signals) // max(len(active), 1)
    hidden = n - outputs.shape[1]
    filters, table, limits = arrange_for_simd(inner, pieces, shapes)
    z, values, outer = np.ones(len(center) + 1), simd.zeros(1, len(inner))[0], arrange_outputs(W)
    keeps_errors = not free or len(gains) > 0
    for t in range(len(active)):
        if not active[t]:
            continue
        row = t * width
        _read_regressors(z, signals, row, offsets, center, gains, width - n)
        evaluate(values, z, filters, table, limits, W, pieces, shapes, factors, coefficients)
        for o in range(hidden):
            x = output(values, outer, o)
            if not abs(x) <= limit:
                return t
            signals[np.uint64(row + o)] = x
        for o in range(hidden, n):
            y = output(values, outer, o)
            if not abs(y) <= limit:
                return t
            outputs[np.uint64(t), np.uint64(o - hidden)] = y
            own, of_error = np.uint64(row + o), np.uint64(row + width - n + o)
            error = signals[own] - y
            signals[of_error] = error if keeps_errors and not np.isnan(error) else 0.0
            if free:
                signals[own] = y
    return -1
