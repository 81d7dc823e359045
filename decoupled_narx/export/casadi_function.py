"""A model as a CasADi function, for optimal control and estimation."""

import operator
from typing import TYPE_CHECKING, Any

from decoupled_narx.export.extras import require
from decoupled_narx.export.source import check_name
from decoupled_narx.export.transition import Values, transition
from decoupled_narx.narx import Model
from decoupled_narx.simulation.state_space import StateSpace

if TYPE_CHECKING:
    import casadi


def to_casadi(model: Model, *, name: str = "narx", innovations: bool = False) -> "casadi.Function":
    """The step ``(x, u) → (x_next, y)`` of a model, with exact derivatives.

    x is the state of `StateSpace`, whose `initial_state` gives a start. u and y belong to the
    same sample.

    Parameters
    ----------
    model : Model
    name : str
        The name of the function.
    innovations : bool
        Whether there is a third argument e, which is added to y and fed back. With the measured
        minus the predicted outputs as e, the step is that of the one-step predictor.
    """
    ca = require("casadi")
    check_name(name)
    if not ca.Function.check_name(name):
        raise ValueError(f"CasADi reserves the name {name!r}; give another, such as 'narx_{name}'")

    def select(conditions: Values, choices: Values, default: float) -> Any:
        *limited, chosen = choices
        for condition, choice in reversed(list(zip(conditions, limited, strict=False))):
            chosen = ca.if_else(condition, choice, chosen)
        return chosen

    space, lags = StateSpace(model), model.lags
    x, u, e = (
        ca.SX.sym("x", len(space)),
        ca.SX.sym("u", lags.n_inputs),
        ca.SX.sym("e", lags.n_outputs),
    )
    step = transition(space, [{"tanh": ca.tanh, "select": select, "less": operator.lt}, "numpy"])
    errors = e if innovations else ca.SX.zeros(lags.n_outputs)
    results = [
        ca.vertcat(ca.SX(0, 1), *part) for part in step(*(v.elements() for v in (x, u, errors)))
    ]
    count = 3 if innovations else 2
    return ca.Function(name, [x, u, e][:count], results, ["x", "u", "e"][:count], ["x_next", "y"])
