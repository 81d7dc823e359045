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
    x = ca.SX.sym("x", len(space))
    u = ca.SX.sym("u", lags.n_inputs)
    e = ca.SX.sym("e", lags.n_outputs)
    step = transition(space, [{"tanh": ca.tanh, "select": select, "less": operator.lt}, "numpy"])
    arguments = {"x": x, "u": u}
    if innovations:
        arguments["e"] = e
    else:
        e = ca.SX.zeros(lags.n_outputs)
    parts = step(x.elements(), u.elements(), e.elements())
    results = [ca.vertcat(ca.SX(0, 1), *part) for part in parts]
    return ca.Function(name, list(arguments.values()), results, list(arguments), ["x_next", "y"])
