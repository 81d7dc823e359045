"""A model as a plain step function for MATLAB and GNU Octave."""

import re
from collections.abc import Sequence

from decoupled_narx.display.notation import printable
from decoupled_narx.display.text import headline
from decoupled_narx.export.computation import write_computation
from decoupled_narx.export.memory import write_matlab_functions, write_matlab_tables
from decoupled_narx.export.source import break_at_commas
from decoupled_narx.export.syntax import MATLAB
from decoupled_narx.narx import Model
from decoupled_narx.simulation.state_space import StateSpace

_LONGEST_NAME = 63
_LOCAL_PREFIX = "local_"
_KEYWORD = re.compile(
    "break|case|catch|classdef|continue|do|else|elseif|for|function|global|if|otherwise|parfor"
    "|persistent|return|spmd|switch|try|until|unwind_protect(_cleanup)?|while|end(_try_catch"
    "|_unwind_protect|arguments|classdef|enumeration|events|for|function|if|methods|parfor"
    "|properties|spmd|switch|while)?"
)
_USED_IN_CODE = re.compile(
    f"abs|double|error|isnan|known|max|min|nargin|numel|sum|tanh|zeros|[euvxy]|{_LOCAL_PREFIX}"
    "(abs|direction|look_up|max|min)"
)

_FUNCTION = """\
function [x, y] = {name}(x, u, e)
% One step of a dynamic model. Made by decoupled-narx.
%
%   x = {name}() is the state at rest. If training never came near zero, it is where the
%   model rests under the mean input of training. Memory elements start virgin.
%
%   [x, y] = {name}(x, u) runs freely for one sample: from the state x and the inputs u(t),
%   it gives the next state and the outputs y(t), as columns. A time series needs no u.
%
%   [x, y] = {name}(x, u, e) adds e to y and feeds it back. With the measured minus the
%   predicted outputs as e, that puts the measurements into the state.
%
{about}

    if nargin == 0
{start}
        return
    end
    if nargin < 2
        u = zeros(0, 1);
    end
    if nargin < 3
        e = zeros({outputs}, 1);
    end
    if numel(x) ~= {states} || numel(u) ~= {inputs} || numel(e) ~= {outputs}
        error('decoupled_narx:size', ...
            'x, u and e must have {states}, {inputs} and {outputs} entries, not %d, %d and %d', ...
            numel(x), numel(u), numel(e));
    end
    x = double(x(:));
    u = double(u(:));
    e = double(e(:));
{tables}
    % Any next hidden states, the outputs, and any memory elements.
    v = zeros({values}, 1);
{computation}
    y = v({first_output}:{computed}) + e;

    % The next state, from this one and the present sample.
    known = [{known}];
{shift}
end
{functions}"""


def write_function(model: Model, name: str) -> str:
    """The text of the file ``name.m``, whose function takes one step of `model`."""
    _check_name(name)
    space, lags = StateSpace(model), model.lags
    lines = write_computation(space, model.function.form(), MATLAB, "x", _LOCAL_PREFIX)
    about = [*headline(model), ""]
    about += _list_entries("u", model.input_names) + _list_entries("y", model.output_names)
    about += _list_entries("x", space.names)
    return _FUNCTION.format(
        name=name,
        about="\n".join(f"%   {line}".rstrip() for line in about),
        start=_write_start(space),
        states=len(space),
        inputs=lags.n_inputs,
        outputs=lags.n_outputs,
        tables=write_matlab_tables(model, _LOCAL_PREFIX),
        values=lags.n_computed + len(lags.elements),
        computation="\n".join(_add_comment(code, note) for code, note in lines),
        first_output=lags.states + 1,
        computed=lags.n_computed,
        known="; ".join(_list_known(model)),
        shift=_write_shift(space),
        functions=write_matlab_functions([code for code, _ in lines], _LOCAL_PREFIX),
    )


def _check_name(name: str) -> None:
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        problem = "is not a letter followed by letters, digits and underscores"
    elif len(name) > _LONGEST_NAME:
        problem = f"has more than {_LONGEST_NAME} characters"
    elif _KEYWORD.fullmatch(name):
        problem = "is a keyword of MATLAB or Octave"
    elif _USED_IN_CODE.fullmatch(name):
        problem = "is a name that the function uses itself"
    else:
        return
    raise ValueError(
        f"a MATLAB function is named after its file, and {name!r} {problem}; choose another "
        "file name, such as 'plant.m'"
    )


def _list_entries(array: str, names: Sequence[str]) -> list[str]:
    pairs = zip(MATLAB.entries(array, len(names)), names, strict=True)
    return [f"{entry}: {printable(name)}" for entry, name in pairs]


def _add_comment(code: str, note: str) -> str:
    return f"{code} % {printable(note)}" if note else code


def _write_start(space: StateSpace) -> str:
    start = space.initial_state()
    code = f"x = {start.tolist()}';" if start.any() else f"x = zeros({len(space)}, 1);"
    return break_at_commas(code, " " * 8, MATLAB)


def _list_known(model: Model) -> list[str]:
    """The arrays in which `StateSpace.state_sources` counts."""
    lags = model.lags
    hidden = [f"v(1:{lags.states})"] if lags.states else []
    elements = [f"v({lags.n_computed + 1}:end)"] if lags.elements else []
    return ["x", *hidden, "y", "u", *elements, "e"]


def _write_shift(space: StateSpace) -> str:
    if len(space) == 0:
        return "    x = zeros(0, 1);"
    return break_at_commas(f"x = known({(space.state_sources + 1).tolist()}');", "    ", MATLAB)
