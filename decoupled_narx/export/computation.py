"""The statements of one sample, in C or MATLAB: from the state and u to the array v.

v holds the next hidden states, the outputs, and the present memory elements.
"""

from decoupled_narx.export.memory import write_updates
from decoupled_narx.export.source import arithmetic, statement, used_variables, write_steps
from decoupled_narx.export.syntax import Syntax
from decoupled_narx.functions.symbolic import Form
from decoupled_narx.simulation.state_space import StateSpace


def write_computation(
    space: StateSpace, form: Form, syntax: Syntax, state: str, prefix: str
) -> list[tuple[str, str]]:
    """Each statement and its comment, for the map's `form` and the array `state`.

    The names of the memory elements' functions and tables start with `prefix`.
    """
    model, lags = space.model, space.model.lags
    v = syntax.entries("v", lags.n_computed + len(lags.elements))
    computed, elements = v[: lags.n_computed], v[lags.n_computed :]
    known = syntax.entries(state, len(space)) + syntax.entries("u", lags.n_inputs) + elements
    updates, labels = write_updates(space, syntax, state, prefix), model.regressor_names

    def write(template: str, target: object, value: str) -> str:
        return statement(template.format(target, value), syntax)

    lines = []
    for place, update, name in zip(elements, updates, model.memory_names, strict=True):
        lines.append((write(syntax.assign, place, update), f"{name}(t)"))
    for j in used_variables(form, form.outputs):
        place = known[space.regressor_sources[j]]
        lines.append((write(syntax.define, form.variables[j], place), labels[j]))
    lines += [(code, "") for code in write_steps(form, syntax)]
    for place, value in zip(computed, form.outputs, strict=True):
        lines.append((write(syntax.assign, place, arithmetic(value)), ""))
    return lines
