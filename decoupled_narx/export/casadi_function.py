"""A model as a CasADi function, for optimal control and estimation."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.memory import Operations
from decoupled_narx.export.extras import require
from decoupled_narx.export.source import check_name
from decoupled_narx.export.transition import Values, transition
from decoupled_narx.narx import Model
from decoupled_narx.simulation.state_space import StateSpace

if TYPE_CHECKING:
    import casadi


def to_casadi(model: Model, *, name: str = "narx", innovations: bool = False) -> casadi.Function:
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

    space, lags = StateSpace(model), model.lags
    x = ca.SX.sym("x", len(space))
    u = ca.SX.sym("u", lags.n_inputs)
    e = ca.SX.sym("e", lags.n_outputs)
    modules = [{"tanh": ca.tanh, "select": _select, "less": operator.lt}, "numpy"]
    using = Operations(
        number=float,
        minimum=ca.fmin,
        maximum=ca.fmax,
        absolute=ca.fabs,
        direction=lambda change: ca.if_else(change < 0, -1, 1),
        curve=lambda element, distance: _look_up(distance, *element.curve),
        inverse_curve=lambda element, w: _look_up(w, *element.curve[::-1]),
    )
    step = transition(space, modules, using)
    arguments = {"x": x, "u": u}
    if innovations:
        arguments["e"] = e
    else:
        e = ca.SX.zeros(lags.n_outputs)
    parts = step(x.elements(), u.elements(), e.elements())
    results = [ca.vertcat(ca.SX(0, 1), *part) for part in parts]
    return ca.Function(name, list(arguments.values()), results, list(arguments), ["x_next", "y"])


def _select(conditions: Values, choices: Values, default: float | None = None) -> Any:
    """The first of `choices` whose condition holds, or else the last."""
    ca = require("casadi")
    *limited, chosen = choices
    for condition, choice in reversed(list(zip(conditions, limited, strict=False))):
        chosen = ca.if_else(condition, choice, chosen)
    return chosen


def _look_up(x: Any, xs: Array, ys: Array) -> Any:
    """The broken line through (`xs`, `ys`) at the symbol `x`. It is level past its ends."""
    pieces = np.column_stack([xs[:-1], ys[:-1], np.diff(ys) / np.diff(xs)]).tolist()
    lines = [level + slope * (x - start) for start, level, slope in pieces]
    return _select([x < knot for knot in xs.tolist()], [float(ys[0]), *lines, float(ys[-1])])
