"""Memory elements as plain arrays, for compiled loops in which the input is not known ahead."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import compiled
from decoupled_narx.data.memory import BoucWenElement, Element, PathLength, Peak, Stop, _look_up

_STOP, _CURVE, _PATH, _EITHER, _ABOVE, _BELOW = range(6)
_SIDES = {"either": _EITHER, "above": _ABOVE, "below": _BELOW}


class PackedElements(NamedTuple):
    """Each element's kind, its input, its width, limit or origin, and its curve if it has one."""

    kinds: Indices
    drivers: Indices
    numbers: Array
    curves: Array  # (elements, 2, knots)


def pack_elements(elements: Sequence[Element]) -> PackedElements:
    """Lay out `elements` for `step_element`."""
    knots = max((len(e.curve[0]) for e in elements if isinstance(e, BoucWenElement)), default=0)
    kinds, numbers = np.zeros(len(elements), dtype=np.int64), np.zeros(len(elements))
    curves = np.zeros((len(elements), 2, knots))
    for i, element in enumerate(elements):
        if isinstance(element, Stop):
            kinds[i], numbers[i] = _STOP, element.width
        elif isinstance(element, BoucWenElement):
            kinds[i], curves[i] = _CURVE, element.curve
        elif isinstance(element, PathLength):
            kinds[i], numbers[i] = _PATH, element.limit
        elif isinstance(element, Peak):
            kinds[i], numbers[i] = _SIDES[element.side], element.origin
        else:
            raise TypeError(f"a {element.noun} has no compiled step")
    drivers = np.array([element.input for element in elements], dtype=np.int64)
    return PackedElements(kinds, drivers, numbers, curves)


@compiled
def step_element(elements: PackedElements, i: int, value: float, last: float, u: float) -> float:
    """`Element.step` of element `i`."""
    kind, number = elements.kinds[i], elements.numbers[i]
    if kind == _STOP:
        return min(max(value + (u - last), -number), number)
    if kind == _CURVE:
        distances, values = elements.curves[i, 0], elements.curves[i, 1]
        direction = -1.0 if u < last else 1.0
        distance = _look_up(direction * value, values, distances) + abs(u - last)
        return direction * _look_up(distance, distances, values)
    if kind == _PATH:
        return min(value + abs(u - last), number)
    if kind == _EITHER:
        return max(abs(u - number), value)
    return max(u - number if kind == _ABOVE else number - u, value)


@compiled
def find_element_slopes(
    elements: PackedElements, i: int, values: Array, u: Array, h: float
) -> Array:
    """The slopes (3, samples − 1) of each step in its `value`, `last` and `u`, by differences."""
    slopes = np.empty((3, len(u) - 1))
    for t in range(len(u) - 1):
        value, last, now = values[t], u[t], u[t + 1]
        ahead, inwards = (-h if now < last else h), (-h if value > 0 else h)
        stepped = step_element(elements, i, value, last, now)
        slopes[0, t] = (step_element(elements, i, value + inwards, last, now) - stepped) / inwards
        slopes[1, t] = (stepped - step_element(elements, i, value, last - ahead, now)) / ahead
        slopes[2, t] = (step_element(elements, i, value, last, now + ahead) - stepped) / ahead
    return slopes
