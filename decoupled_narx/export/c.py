"""A model as C99 that allocates nothing and needs only ``<math.h>``."""

import re

import numpy as np

from decoupled_narx.data.lags import Lags
from decoupled_narx.display.notation import printable
from decoupled_narx.display.text import headline
from decoupled_narx.export.computation import write_computation
from decoupled_narx.export.memory import write_c_helpers
from decoupled_narx.export.source import check_name, statement
from decoupled_narx.export.syntax import C
from decoupled_narx.functions.symbolic import Form
from decoupled_narx.narx import Model
from decoupled_narx.simulation.state_space import StateSpace

_HEADER = """\
/*
{about}
 *
 * Made by decoupled-narx. Link with -lm. An array u or y holds one sample of each signal, and u
 * may be NULL if there is none.
 */
#ifndef {NAME}_H
#define {NAME}_H

#define {NAME}_INPUTS {inputs}
#define {NAME}_OUTPUTS {outputs}
#define {NAME}_STATES {states}
#define {NAME}_HIDDEN_STATES {hidden}
#define {NAME}_MEMORY_ELEMENTS {elements}
#define {NAME}_LONGEST_LAG {longest}
#define {NAME}_DT {dt} /* the sample time; 0 if it is unknown */

#ifdef __cplusplus
extern "C" {{
#endif

/* The hidden states, if any, and then the past samples. Copy it to try out several futures. */
typedef struct {{
    double x[{stored}];
}} {name}_state;

/* Start from rest, with every earlier input and output at zero. If training never came near
 * zero, start from where the model rests under the mean input of training. Memory elements
 * start virgin, with their input at its origin. */
void {name}_init({name}_state *state);

/* Start from the {NAME}_STATES numbers in x, such as those that
 * StateSpace(model).state_after(record) gives in Python. */
void {name}_set_state({name}_state *state, const double *x);

/* Run freely for one sample: write the outputs y(t) for the inputs u(t), and move on.
 * Returns 0, or -1 without moving on if an output or a hidden state is not finite. */
int {name}_step({name}_state *state, const double *u, double *y);

/* Write the outputs y(t) for the inputs u(t) without moving on. Returns as above. */
int {name}_predict(const {name}_state *state, const double *u, double *y);

/* Move on with measured outputs y(t). The errors e(t) are the measured minus the predicted
 * outputs; only noise lags use them, and NULL stands for zeros. Hidden states move on by their
 * own equations, so measurements correct them only through output lags and noise lags. */
void {name}_push({name}_state *state, const double *u, const double *y, const double *e);

#ifdef __cplusplus
}}
#endif

#endif
"""

_FUNCTIONS = """
#include <math.h>
#include <stddef.h>
{helpers}
/* Write any next hidden states, the outputs, and any memory elements to v. */
static void {name}_compute(const {name}_state *state, const double *u, double *v)
{{
{compute}
}}

/* Move on by one sample, with the next hidden states and the memory elements in v. */
static void {name}_shift(
    {name}_state *state, const double *v, const double *u, const double *y, const double *e)
{{
{shift}
}}

/* Copy the outputs from v to y. Returns 0, or -1 if anything in v is not finite. */
static int {name}_output(const double *v, double *y)
{{
    for (int i = 0; i < {NAME}_OUTPUTS; ++i) y[i] = v[{NAME}_HIDDEN_STATES + i];
    for (int i = 0; i < {computed}; ++i)
        if (!isfinite(v[i])) return -1;
    return 0;
}}

void {name}_init({name}_state *state)
{{
    for (int i = 0; i < {stored}; ++i) state->x[i] = 0.0;
{start}}}

void {name}_set_state({name}_state *state, const double *x)
{{
    for (int i = 0; i < {NAME}_STATES; ++i) state->x[i] = x[i];
}}

int {name}_step({name}_state *state, const double *u, double *y)
{{
    double v[{computed}];
    {name}_compute(state, u, v);
    if ({name}_output(v, y) != 0) return -1;
    {name}_shift(state, v, u, y, NULL);
    return 0;
}}

int {name}_predict(const {name}_state *state, const double *u, double *y)
{{
    double v[{computed}];
    {name}_compute(state, u, v);
    return {name}_output(v, y);
}}

void {name}_push({name}_state *state, const double *u, const double *y, const double *e)
{{
    double v[{computed}] = {{0.0}};
    if ({NAME}_HIDDEN_STATES + {NAME}_MEMORY_ELEMENTS > 0) {name}_compute(state, u, v);
    {name}_shift(state, v, u, y, e);
}}
"""


def to_c(model: Model, *, name: str = "narx") -> str:
    """One self-contained C99 source file that runs a model.

    Parameters
    ----------
    model : Model
    name : str
        The prefix of ``name_state``, ``name_init``, ``name_set_state``, ``name_step``,
        ``name_predict`` and ``name_push``.
    """
    header = to_c_header(model, name=name)
    return write_source(StateSpace(model), model.function.form(), name, header)


def write_source(space: StateSpace, form: Form, name: str, header: str) -> str:
    """The `header`, and then the functions for `name` that compute the map's `form`."""
    model = space.model
    lines = write_computation(space, form, C, "state->x", f"{name}_")
    return header + _FUNCTIONS.format(
        name=name,
        NAME=name.upper(),
        stored=max(len(space), 1),
        computed=model.lags.n_computed + len(model.lags.elements),
        helpers=write_c_helpers(model, [code for code, _ in lines], f"{name}_"),
        start=_write_start(space),
        compute=_write_body(lines, ["state", "u"]),
        shift=_write_body(_write_shift(space), ["state", "v", "u", "y", "e"]),
    )


def to_c_header(model: Model, *, name: str = "narx") -> str:
    """The declarations of `to_c` for `model` and `name`, for other source files to include."""
    check_name(name)
    space = StateSpace(model)
    about = [*headline(model), ""]
    about += [f"u[{i}]: {signal}" for i, signal in enumerate(model.input_names)]
    about += [f"y[{i}]: {signal}" for i, signal in enumerate(model.output_names)]
    return _HEADER.format(
        about="\n".join(f" * {_escape_comment(line)}".rstrip() for line in about),
        name=name,
        NAME=name.upper(),
        inputs=model.lags.n_inputs,
        outputs=model.lags.n_outputs,
        states=len(space),
        hidden=model.lags.states,
        elements=len(model.lags.elements),
        stored=max(len(space), 1),
        longest=model.lags.longest,
        dt=model.dt or 0.0,
    )


def _write_start(space: StateSpace) -> str:
    """The statements that set those entries of the initial state that are not zero."""
    entries = enumerate(space.initial_state().tolist())
    return "".join(statement(f"state->x[{i}] = {x!r};", C) + "\n" for i, x in entries if x != 0)


def _write_sample(lags: Lags) -> list[str]:
    """Where each channel of the present sample is."""
    sample = [f"v[{i}]" for i in range(lags.states)]
    sample += [f"y[{i}]" for i in range(lags.n_outputs)]
    sample += [f"u[{i}]" for i in range(lags.n_inputs)]
    sample += [f"v[{lags.n_computed + i}]" for i in range(len(lags.elements))]
    return sample + [f"e ? e[{i}] : 0.0" for i in range(lags.n_outputs)]


def _write_shift(space: StateSpace) -> list[tuple[str, str]]:
    """The statements that move the state on by one sample, each with its comment."""
    layout, names, sample = space.layout, space.names, _write_sample(space.layout)
    lines = []
    if layout.longest > 1:
        loop = f"for (int i = {len(space) - 1}; i > 0; --i) state->x[i] = state->x[i - 1];"
        lines.append((statement(loop, C), ""))
    for i in np.flatnonzero(layout.delay == 1):
        lines.append((statement(f"state->x[{i}] = {sample[layout.channel[i]]};", C), names[i]))
    return lines


def _write_body(lines: list[tuple[str, str]], parameters: list[str]) -> str:
    """A function's statements, after marking the `parameters` that they do not read."""
    read = set(re.findall(r"\b(state|v|u|y|e)(?=->|\[)", "".join(code for code, _ in lines)))
    unused = [statement(f"(void){name};", C) for name in parameters if name not in read]
    noted = [f"{code} /* {_escape_comment(note)} */" if note else code for code, note in lines]
    return "\n".join(unused + noted)


def _escape_comment(text: str) -> str:
    """`text` with nothing in it that could end a comment, open one or form a trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable(text))
