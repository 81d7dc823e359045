"""The causal inverse: at each sample, solve for the inputs that give the wanted outputs.

Output o first feels the inputs at t at the sample t + d_o, where d is the relative degree. So each
trial runs the model that far ahead. Newton's method starts from the last inputs. Where it stalls,
as in a dead zone, it starts again from points ever farther away on both sides.
"""

from typing import NamedTuple

import numpy as np

from decoupled_narx.base import simd
from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import compiled
from decoupled_narx.simulation.element_steps import PackedElements, step_element
from decoupled_narx.simulation.evaluator import (
    PackedMap,
    arrange_for_simd,
    arrange_outputs,
    evaluate,
    output,
)

_EXACT, _REACHED = 1e-12, 1e-7  # misses, in units of the outputs, that end and that pass a search
_STEP = 1e-7  # of the differences, in units of the inputs
_ITERATIONS, _HALVINGS = 60, 24
_NEAREST, _DOUBLINGS = 2.0**-14, 28  # the distances of the further starts


class Loop(NamedTuple):
    """A run in which the inputs in the `free` columns of `signals` (rows, channels) are unknown.

    `wanted` has the same rows, and is NaN where any output will do. `offsets` locate the
    regressors, and the inputs start at the column `first_input`, with the elements after them.
    """

    signals: Array
    wanted: Array
    free: Indices
    delays: Indices
    input_units: Array
    output_units: Array
    offsets: Indices
    first_input: int
    first_element: int
    elements: PackedElements
    f: PackedMap


@compiled
def solve_rows(loop: Loop, first: int, stop: int) -> int:
    """Fill in the rows from `first` to `stop`. Return the one that has no solution, or -1."""
    f, count = loop.f, len(loop.free)
    z, values = np.ones(len(f.center) + 1), simd.zeros(1, len(f.inner))[0]
    filters, table, limits = arrange_for_simd(f.inner, f.pieces, f.shapes)
    work = z, values, filters, table, limits, arrange_outputs(f.W)
    last, u, scratch = np.empty(count), np.empty(count), np.empty((count + 4, count))
    for t in range(first, stop):
        for i in range(count):
            last[i] = loop.signals[t - 1, loop.free[i]]
        is_reached = False
        for attempt in range(1 + 2 * count * _DOUBLINGS):
            for i in range(count):
                u[i] = last[i]
            distance = 0.0
            if attempt:
                doublings, turn = divmod(attempt - 1, 2 * count)
                distance = _NEAREST * 2.0**doublings
                u[turn // 2] += (1 - 2 * (turn % 2)) * distance * loop.input_units[turn // 2]
            is_reached = _newton(loop, work, t, u, 1 + distance, scratch) <= _REACHED
            if is_reached:
                break
        if not is_reached:
            return t
    return -1


@compiled
def _newton(
    loop: Loop, work: tuple[Array, ...], t: int, u: Array, radius: float, scratch: Array
) -> float:
    """Move `u` towards a root, write its run into the signals, and return the miss that is left.

    No step is longer than a `radius` that doubles each time, so that a near root is found first.
    """
    count = len(u)
    misses, tried, trial, step, slopes = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4:]
    size = _miss(loop, work, t, u, misses)
    for _ in range(_ITERATIONS):
        if not size > _EXACT:
            return size
        for i in range(count):
            kept, h = u[i], _STEP * (loop.input_units[i] + 1e-3 * abs(u[i]))
            u[i] = kept + h
            _miss(loop, work, t, u, tried)
            u[i] = kept
            for o in range(count):
                slopes[o, i] = (misses[o] - tried[o]) / h * loop.input_units[i]
        length = _eliminate(slopes, misses, step)
        share, has_improved = min(1.0, radius / length), False
        for _ in range(_HALVINGS if length > 0 else 0):
            for i in range(count):
                trial[i] = u[i] + share * step[i] * loop.input_units[i]
            new_size = _miss(loop, work, t, trial, misses)
            has_improved = new_size < size
            if has_improved:
                for i in range(count):
                    u[i] = trial[i]
                size = new_size
                break
            share /= 2
        if not has_improved:
            break
        radius *= 2
    return _miss(loop, work, t, u, misses)


@compiled
def _miss(loop: Loop, work: tuple[Array, ...], t: int, u: Array, misses: Array) -> float:
    """Hold the free inputs at `u` from row `t`, fill in the `misses`, and return their norm."""
    z, values, filters, table, limits, outer = work
    signals, f, elements = loop.signals, loop.f, loop.elements
    flat, width, computed = signals.reshape(-1), signals.shape[1], len(f.W)
    for row in range(t, t + loop.delays.max() + 1):
        for i in range(len(u)):
            signals[row, loop.free[i]] = u[i]
        for i in range(len(elements.kinds)):
            own, driver = loop.first_element + i, loop.first_input + elements.drivers[i]
            value, last = signals[row - 1, own], signals[row - 1, driver]
            signals[row, own] = step_element(elements, i, value, last, signals[row, driver])
        for j in range(len(f.center)):
            z[j] = flat[row * width + loop.offsets[j]] - f.center[j]
        evaluate(
            values, z, filters, table, limits, f.W, f.pieces, f.shapes, f.factors, f.coefficients
        )
        for o in range(computed):
            signals[row, o] = output(values, outer, o)
    total = 0.0
    for o in range(len(u)):
        row = t + loop.delays[o]
        wanted, y = loop.wanted[row, o], signals[row, computed - len(u) + o]
        misses[o] = 0.0 if np.isnan(wanted) else (wanted - y) / loop.output_units[o]
        total += misses[o] ** 2
    return np.sqrt(total)


@compiled
def _eliminate(matrix: Array, right: Array, solution: Array) -> float:
    """Solve a small system in place, by Gauss–Jordan with full pivoting; return the norm.

    Unknowns that find no pivot are zero.
    """
    count = len(right)
    rows, columns = np.zeros(count, np.bool_), np.full(count, -1)
    for _ in range(count):
        size, row, column = 0.0, -1, -1
        for o in range(count):
            for i in range(count):
                if not rows[o] and columns[i] < 0 and abs(matrix[o, i]) > size:
                    size, row, column = abs(matrix[o, i]), o, i
        if row < 0:
            break
        rows[row], columns[column] = True, row
        for o in range(count):
            if o != row:
                factor = matrix[o, column] / matrix[row, column]
                right[o] -= factor * right[row]
                for i in range(count):
                    matrix[o, i] -= factor * matrix[row, i]
    total = 0.0
    for i in range(count):
        solution[i] = 0.0 if columns[i] < 0 else right[columns[i]] / matrix[columns[i], i]
        total += solution[i] ** 2
    return np.sqrt(total)
