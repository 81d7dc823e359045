"""The inputs that came before a record, which tell its memory elements where to start."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.memory import Element


@dataclass(frozen=True, eq=False)
class History:
    """Earlier inputs as `pieces` (samples, inputs), the oldest first. With none, all is virgin.

    The pieces are views, so that cutting a record costs nothing for the samples before the cut.
    """

    pieces: tuple[Array, ...] = ()
    _reached: dict[Element, tuple[float, float]] = field(default_factory=dict, init=False)

    def __bool__(self) -> bool:
        return bool(self.pieces)

    def extend(self, inputs: Array) -> "History":
        """This history, followed by `inputs`."""
        return History((*self.pieces, inputs)) if inputs.size else self

    def reorder(self, order: Sequence[int]) -> "History":
        """This history with its inputs in another `order`."""
        return History(tuple(piece[:, list(order)] for piece in self.pieces))

    def follow(self, elements: Sequence[Element], inputs: Array) -> Array:
        """The values (samples, elements) of `elements` under the `inputs` that come next."""
        values = np.empty((len(elements), len(inputs)))
        for own, element in zip(values, elements, strict=True):
            own[:] = element.follow(inputs[:, element.input], *self._reach(element))
        return values.T

    def _reach(self, element: Element) -> tuple[float, float]:
        """The value at which this history leaves `element`, and the last of its input."""
        if element not in self._reached:
            u = np.concatenate([[element.origin], *(own[:, element.input] for own in self.pieces)])
            u = u[~np.isnan(u)]
            self._reached[element] = element.follow(u)[-1], u[-1]
        return self._reached[element]
