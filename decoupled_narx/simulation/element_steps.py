"""Memory elements one step at a time, for compiled loops in which the input is not known ahead."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import compiled, inlined
from decoupled_narx.data.memory import Element
from decoupled_narx.data.memory_rules import follow_rule


class PackedElements(NamedTuple):
    """Each element's input, the fields of its `Rule`, and room for one sample."""

    drivers: Indices
    kinds: Indices
    numbers: Array
    curves: Array  # (elements, 2, knots)
    sample: Array

    @property
    def rules(self) -> tuple[Indices, Indices, Array, Array]:
        """The fields that `step_elements` takes. Numba is slow to take in a whole named tuple."""
        return self.drivers, self.kinds, self.numbers, self.curves


def pack_elements(elements: Sequence[Element]) -> PackedElements:
    """Lay out `elements` for `step_element`."""
    rules = [element.rule for element in elements]
    curves = np.zeros((len(rules), 2, max((rule.curve.shape[1] for rule in rules), default=0)))
    for curve, rule in zip(curves, rules, strict=True):
        if rule.curve.size:
            curve[:] = rule.curve
    return PackedElements(
        np.array([element.input for element in elements], dtype=np.int64),
        np.array([rule.kind for rule in rules], dtype=np.int64),
        np.array([rule.number for rule in rules], dtype=np.float64),
        curves,
        np.zeros(1),
    )


@inlined
def step_element(elements: PackedElements, i: int, value: float, last: float, u: float) -> float:
    """Element `i` at the input `u`, from its `value` at the `last` one."""
    sample, curve = elements.sample, elements.curves[i]
    sample[0] = u
    follow_rule(sample, value, last, elements.kinds[i], elements.numbers[i], curve)
    return sample[0]


@compiled
def step_elements(
    channels: Array, places: Array, drivers: Indices, kinds: Indices, numbers: Array, curves: Array
) -> Array:
    """Fill in m in one sample's `channels` [u, m], and return the elements' new `places`.

    A row of `places` is an element's value and the last value of its input.
    """
    elements = PackedElements(drivers, kinds, numbers, curves, np.empty(1))
    first, moved = len(channels) - len(kinds), np.empty_like(places)
    for i in range(len(kinds)):
        u = channels[drivers[i]]
        channels[first + i] = step_element(elements, i, places[i, 0], places[i, 1], u)
        moved[i, 0], moved[i, 1] = channels[first + i], u
    return moved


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
