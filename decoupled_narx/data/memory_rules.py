"""The one compiled loop that moves a memory element along its input."""

from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.compilation import compiled, inlined

STOP, CURVE, PATH_LENGTH, PEAK_EITHER, PEAK_ABOVE, PEAK_BELOW = range(6)


class Rule(NamedTuple):
    """An element as plain values: its `kind`, and what that kind needs.

    `number` is a width, a limit or an origin. `curve` (2, knots) holds distances and values.
    """

    kind: int
    number: float = 0.0
    curve: Array = np.zeros((2, 0))


@compiled
def follow_rule(
    u: Array, value: float, last: float, kind: int, number: float, curve: Array
) -> Array:
    """Overwrite `u` with the values of an element that had this `value` at the `last` input.

    Missing samples stay missing. The place on a curve is looked up only where u turns.
    """
    direction, distance = 0.0, 0.0
    for t in range(len(u)):
        step = u[t] - last
        if np.isnan(step):
            continue
        if kind == STOP:
            value = min(max(value + step, -number), number)
        elif kind == PATH_LENGTH:
            value = min(value + abs(step), number)
        elif kind == PEAK_EITHER:
            value = max(abs(u[t] - number), value)
        elif kind == PEAK_ABOVE:
            value = max(u[t] - number, value)
        elif kind == PEAK_BELOW:
            value = max(number - u[t], value)
        elif step != 0:
            if step * direction <= 0:
                direction = np.sign(step)
                distance = _look_up(direction * value, curve[1], curve[0])
            distance += abs(step)
            value = direction * _look_up(distance, curve[0], curve[1])
        last, u[t] = u[t], value
    return u


@inlined
def _look_up(x: float, xs: Array, ys: Array) -> float:
    """The broken line through (`xs`, `ys`) at `x`. It is level past its ends."""
    k = min(max(int(np.searchsorted(xs, x)), 1), len(xs) - 1)
    share = min(max((x - xs[k - 1]) / (xs[k] - xs[k - 1]), 0.0), 1.0)
    return ys[k - 1] + share * (ys[k] - ys[k - 1])
