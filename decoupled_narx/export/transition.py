"""A model's step from one state to the next, on numbers or on another library's symbols."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from decoupled_narx.data.memory import NUMBERS, Operations
from decoupled_narx.simulation.state_space import StateSpace

Values = Iterable[Any]


def transition(
    space: StateSpace, modules: Any, using: Operations = NUMBERS
) -> Callable[[Values, Values, Values], tuple[Values, Values]]:
    """The function from the entries of x, u and e to those of x⁺ and y.

    The map takes its functions from `modules`, and the memory elements theirs from `using`.
    """
    f = space.model.function.form().lambdify(modules)

    def step(x: Values, u: Values, e: Values) -> tuple[Values, Values]:
        return space.advance(
            lambda z: _objects(f(*z)), _objects(x), _objects(u), _objects(e), using
        )

    return step


def _objects(values: Values) -> np.ndarray:
    """An array of `values` as they are, which NumPy would otherwise try to convert."""
    return np.fromiter(values, dtype=object)
