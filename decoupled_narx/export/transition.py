"""A model's step from one state to the next, on numbers or on another library's symbols."""

from collections.abc import Callable, Iterable
from typing import Any

from decoupled_narx.model.state_space import StateSpace
from decoupled_narx.model.symbolic import form

Values = Iterable[Any]


def transition(
    space: StateSpace, modules: Any
) -> Callable[[Values, Values, Values], tuple[Values, Values]]:
    """The function from the entries of x, u and e to those of x⁺ and y, using `modules`."""
    f = form(space.model).lambdify(modules)
    regressors, states = space.regressor_sources.tolist(), space.state_sources.tolist()

    def step(x: Values, u: Values, e: Values) -> tuple[Values, Values]:
        known = [*x, *u]
        predicted = f(*(known[source] for source in regressors))
        y = [value + error for value, error in zip(predicted, e, strict=True)]
        known = [*x, *y, *u, *e]
        return [known[source] for source in states], y

    return step
