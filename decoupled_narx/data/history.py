"""The inputs that came before a record, which tell its memory elements where to start."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.memory import Element

Places = list[tuple[float, float]]  # each element's value, and the last value of its input


@dataclass(frozen=True, eq=False)
class History:
    """Earlier inputs as `pieces` (samples, inputs), the oldest first. With none, all is virgin.

    The pieces are views, so that cutting a record costs nothing for the samples before the cut.
    """

    pieces: tuple[Array, ...] = ()
    _reached: dict[Element, tuple[float, float]] = field(default_factory=dict, init=False)

    def __bool__(self) -> bool:
        return bool(self.pieces)

    def extend(self, inputs: Array) -> History:
        """This history, followed by `inputs`."""
        return History((*self.pieces, inputs)) if inputs.size else self

    def reorder(self, order: Sequence[int]) -> History:
        """This history with its inputs in another `order`."""
        return History(tuple(piece[:, list(order)] for piece in self.pieces))

    def follow(self, elements: Sequence[Element], inputs: Array, out: Array | None = None) -> Array:
        """The values (samples, elements) of `elements` under the `inputs` that come next.

        They are written into `out`, if that is given.
        """
        return follow_from(self.places(elements), elements, inputs, out)

    def places(self, elements: Sequence[Element]) -> Places:
        """Where this history leaves each of `elements`."""
        return [self._reach(element) for element in elements]

    def _reach(self, element: Element) -> tuple[float, float]:
        """The value at which this history leaves `element`, and the last of its input."""
        if element not in self._reached:
            u = np.concatenate([[], *(own[:, element.input] for own in self.pieces)])
            self._reached[element] = _place_after(element, u, 0.0, float(element.origin))
        return self._reached[element]


def follow_from(
    places: Places, elements: Sequence[Element], inputs: Array, out: Array | None = None
) -> Array:
    """The values (samples, elements) of `elements` under `inputs`, from their `places`.

    They are written into `out`, if that is given.
    """
    values = np.empty((len(elements), len(inputs))).T if out is None else out
    for own, element, place in zip(values.T, elements, places, strict=True):
        own[:] = element.follow(inputs[:, element.input], *place)
    return values


def places_after(places: Places, elements: Sequence[Element], inputs: Array) -> Places:
    """Where `inputs` leave `elements` that start at `places`."""
    return [
        _place_after(element, inputs[:, element.input], *place)
        for element, place in zip(elements, places, strict=True)
    ]


def _place_after(element: Element, u: Array, value: float, last: float) -> tuple[float, float]:
    known = u[~np.isnan(u)]
    if len(known) == 0:
        return value, last
    return float(element.follow(known, value, last)[-1]), float(known[-1])
