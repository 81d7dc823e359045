"""What an importing tool sees of a model: its inputs, outputs and parameters."""

from dataclasses import dataclass, replace
from typing import Literal

from decoupled_narx.data.units import seconds_in
from decoupled_narx.display.notation import printable
from decoupled_narx.export.source import used_variables
from decoupled_narx.functions.symbolic import Form
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.equilibrium import default_start
from decoupled_narx.simulation.state_space import StateSpace


@dataclass(frozen=True)
class Variable:
    """A real variable. An output has no `start`, and may depend on present `inputs`, by number."""

    name: str
    causality: Literal["input", "output", "parameter"]
    unit: str | None = None
    start: float | None = None
    description: str = ""
    inputs: tuple[int, ...] = ()


def list_variables(space: StateSpace, form: Form) -> list[Variable]:
    """The inputs, the outputs, the sample time and the initial state, for the map's `form`.

    A variable's place in the list is its value reference, which ``interface.c`` relies on.
    """
    model, lags = space.model, space.model.lags
    rest = default_start(model, None).signals.tolist()
    units = [model.units.get(name) for name in model.channel_names]
    variables = []
    for name, start in zip(model.input_names, rest[lags.input_columns], strict=True):
        variables.append(Variable(name, "input", model.units.get(name), start))
    for name, inputs in zip(model.output_names, _find_feedthrough(space, form), strict=True):
        variables.append(Variable(name, "output", model.units.get(name), inputs=inputs))
    meaning = "Time between samples; 0 takes one sample in each communication step"
    variables.append(
        Variable("sample_time", "parameter", _time_unit(model), _sample_time(model), meaning)
    )
    for i, (label, channel) in enumerate(zip(space.names, space.layout.channel, strict=True), 1):
        name, meaning = f"initial_state_{i}", f"{label} at the start"
        variables.append(Variable(name, "parameter", units[channel], rest[channel], meaning))
    return _rename_apart(variables)


def step_size(model: Definition) -> float:
    """The model's sample time, in seconds if its unit is known. It is 1 if there is none."""
    if model.dt is None:
        return 1.0
    return model.dt * (seconds_in(model.time_unit) or 1.0)


def _sample_time(model: Definition) -> float:
    """Zero where any communication step may count as one sample."""
    if model.dt is None or model.is_rate_independent:
        return 0.0
    return step_size(model)


def _time_unit(model: Definition) -> str | None:
    return "s" if seconds_in(model.time_unit) else model.time_unit


def _find_feedthrough(space: StateSpace, form: Form) -> list[tuple[int, ...]]:
    """For each output, the present inputs that reach it, directly or through memory elements."""
    lags = space.model.lags
    drivers = [*range(lags.n_inputs), *(element.input for element in lags.elements)]
    found = []
    for output in form.outputs[lags.states :]:
        places = space.regressor_sources[used_variables(form, [output])] - len(space)
        found.append(tuple(sorted({drivers[place] for place in places if place >= 0})))
    return found


def _rename_apart(variables: list[Variable]) -> list[Variable]:
    """`variables` with printable names that differ from each other and from FMI's own ``time``.

    Where two would be alike, one that needs no escape keeps its name, and otherwise the first.
    """
    taken, renamed = {"time"}, list(variables)
    for i, variable in sorted(enumerate(variables), key=lambda own: not own[1].name.isprintable()):
        name = printable(variable.name)
        while name in taken:
            name += "_"
        taken.add(name)
        renamed[i] = replace(variable, name=name)
    return renamed
