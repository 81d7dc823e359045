"""A model as a python-control system: nonlinear, linearised, or as a module that builds it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.analysis.linearization import linearize
from decoupled_narx.base.arrays import Array
from decoupled_narx.display.text import headline
from decoupled_narx.export.extras import require
from decoupled_narx.export.memory import write_python_helpers, write_updates
from decoupled_narx.export.source import (
    arithmetic,
    break_at_commas,
    check_name,
    statement,
    write_steps,
)
from decoupled_narx.export.syntax import PYTHON
from decoupled_narx.export.transition import transition
from decoupled_narx.narx import Model
from decoupled_narx.simulation.state_space import StateSpace

if TYPE_CHECKING:
    import control

_MODULE = '''\
"""A model for python-control, as `system`. Made by decoupled-narx."""

{about}

{imports}from math import tanh

import control

# Where each regressor lies in [x, u, memory elements], and each entry of the next state in
# [x, next hidden states, y, u, memory elements, e].
{regressors}
{states}

# The state at rest, or under the mean input of training if that never came near zero.
{start}
{helpers}

def remember(x, u):
    """The present value of each memory element, if there are any."""
    return [{updates}]


def compute(x, u):
    """The next hidden states, if there are any, and then the outputs."""
    known = [*x, *u, *remember(x, u)]
{variables}
{steps}
    return [
{outputs}
    ]


def output(t, x, u, params):
    return compute(x, u)[{hidden}:]


def update(t, x, u, params):
    known = [*x, *compute(x, u), *u, *remember(x, u)] + [0.0] * {errors}
    return [known[source] for source in STATES]


system = control.nlsys(
    {update},
    output,
{options}
)
'''


def to_control(model: Model, *, name: str = "narx") -> control.NonlinearIOSystem:
    """The free run of a model as a discrete-time nonlinear system.

    Its state is that of `StateSpace`, whose `initial_state` gives a start. A dot in a signal's
    name becomes an underscore, since python-control reserves it.

    Parameters
    ----------
    model : Model
    name : str
        The name of the system.
    """
    ct, space = require("control"), StateSpace(model)
    step, zeros = transition(space, "math"), [0.0] * model.lags.n_outputs

    def update(t: float, x: Array, u: Array, params: Any) -> Array:
        return np.array(step(x, u, zeros)[0], dtype=np.float64)

    def output(t: float, x: Array, u: Array, params: Any) -> Array:
        return np.array(step(x, u, zeros)[1], dtype=np.float64)

    return ct.nlsys(update if len(space) else None, output, **_options(space, name))


def to_control_linear(
    model: Model, u: ArrayLike | None = None, y: ArrayLike | None = None, *, name: str = "narx"
) -> control.StateSpace:
    """The exact linearisation of a model, in deviations from an operating point.

    Memory elements have their slopes after a reversal, as in `Linearization`.

    A time series is driven by its one-step errors alone, so these are the inputs of its system:
    ``e_y`` for the output ``y``.

    Parameters
    ----------
    model : Model
    u, y : float or array_like, optional
        The constant inputs and outputs, as in `linearize`. A linear model needs neither.
    name : str
        The name of the system.
    """
    ct, point = require("control"), linearize(model, u, y)
    space = StateSpace(model)
    options = _options(space, name)
    if model.input_names:
        return ct.ss(point.A, point.B, point.C, point.D, **options)
    options["inputs"] = [f"e_{output}" for output in options["outputs"]]
    return ct.ss(point.A, point.K, point.C, np.eye(model.lags.n_outputs), **options)


def to_control_module(model: Model, *, name: str = "narx") -> str:
    """Python source that builds `to_control` of `model` and `name` without this library."""
    space, steps = StateSpace(model), model.function.form()
    variables = (
        f"[{', '.join(map(str, steps.variables))}] = (known[source] for source in REGRESSORS)"
    )
    updates, helpers = write_updates(space, PYTHON, "x"), write_python_helpers(model)
    listed = "".join(f"\n{statement(f'{code},', PYTHON, 2)}" for code in updates)
    return _MODULE.format(
        imports="from bisect import bisect\n" if helpers else "",
        helpers=helpers,
        updates=f"{listed}\n    " if updates else "",
        about="\n".join(f"# {line}" for line in headline(model)),
        regressors=break_at_commas(f"REGRESSORS = {space.regressor_sources.tolist()}", "", PYTHON),
        states=break_at_commas(f"STATES = {space.state_sources.tolist()}", "", PYTHON),
        start=break_at_commas(f"X0 = {space.initial_state().tolist()}", "", PYTHON),
        variables=break_at_commas(variables, "    ", PYTHON),
        steps="\n".join(write_steps(steps, PYTHON)),
        outputs="\n".join(statement(f"{arithmetic(y)},", PYTHON, 2) for y in steps.outputs),
        hidden=model.lags.states,
        errors=model.lags.n_outputs,
        update="update" if len(space) else None,
        options="\n".join(f"    {key}={value!r}," for key, value in _options(space, name).items()),
    )


def _options(space: StateSpace, name: str) -> dict[str, Any]:
    check_name(name)
    model = space.model
    return {
        "inputs": _labels(model.input_names),
        "outputs": _labels(model.output_names),
        "states": _labels(space.names) or None,
        "dt": model.dt or True,
        "name": name,
    }


def _labels(names: Sequence[str]) -> list[str]:
    labels = [name.replace(".", "_") for name in names]
    if len(set(labels)) < len(labels):
        raise ValueError(
            f"python-control allows no dots in names, and {names} differ only in those"
        )
    return labels
