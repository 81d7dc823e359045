"""The memory elements as source code: their updates, and the functions and tables for those."""

from functools import partial

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.memory import BoucWenElement, Operations
from decoupled_narx.display.written import Written
from decoupled_narx.export.source import break_at_commas
from decoupled_narx.export.syntax import MATLAB, PYTHON, C, Syntax
from decoupled_narx.model.definition import Definition
from decoupled_narx.simulation.state_space import StateSpace

# Unlike fmin and fmax, these pass on a NaN, so that a step can report it.
_C_FUNCTIONS = {
    "min": "static double {prefix}min(double a, double b) {{ return a < b || isnan(a) ? a : b; }}",
    "max": "static double {prefix}max(double a, double b) {{ return a > b || isnan(a) ? a : b; }}",
    "abs": "static double {prefix}abs(double x) {{ return fabs(x); }}",
    "direction": "static double {prefix}direction(double x) {{ return x < 0.0 ? -1.0 : 1.0; }}",
    "look_up": """\
/* The broken line through the n points (xs, ys) at x. It is level past its ends. */
static double {prefix}look_up(double x, const double *xs, const double *ys, int n)
{{
    int low = 0, high = n - 1;
    if (x <= xs[low]) return ys[low];
    if (x >= xs[high]) return ys[high];
    while (high - low > 1) {{
        const int middle = (low + high) / 2;
        if (x < xs[middle]) high = middle;
        else low = middle;
    }}
    return ys[low] + (x - xs[low]) / (xs[high] - xs[low]) * (ys[high] - ys[low]);
}}""",
}

_MATLAB_FUNCTIONS = {
    "min": """\
function a = {prefix}min(a, b)
% Unlike min, this passes on a NaN.
    if ~(a < b || isnan(a))
        a = b;
    end
end""",
    "max": """\
function a = {prefix}max(a, b)
% Unlike max, this passes on a NaN.
    if ~(a > b || isnan(a))
        a = b;
    end
end""",
    "abs": """\
function a = {prefix}abs(a)
    a = abs(a);
end""",
    "direction": """\
function d = {prefix}direction(x)
    d = 1 - 2*(x < 0);
end""",
    "look_up": """\
function y = {prefix}look_up(x, xs, ys, n)
% The broken line through the n points (xs, ys) at x. It is level past its ends.
    if x <= xs(1)
        y = ys(1);
    elseif x >= xs(n)
        y = ys(n);
    else
        k = max(sum(xs <= x), 1);
        y = ys(k) + (x - xs(k))/(xs(k + 1) - xs(k))*(ys(k + 1) - ys(k));
    end
end""",
}

_PYTHON_FUNCTIONS = '''

def direction(x):
    return -1.0 if x < 0 else 1.0


def look_up(x, xs, ys, n):
    """The broken line through the n points (xs, ys) at x. It is level past its ends."""
    k = min(max(bisect(xs, x), 1), n - 1)
    share = min(max((x - xs[k - 1]) / (xs[k] - xs[k - 1]), 0.0), 1.0)
    return ys[k - 1] + share * (ys[k] - ys[k - 1])
'''


def write_updates(space: StateSpace, syntax: Syntax, state: str, prefix: str = "") -> list[str]:
    """Each element's present value, from the arrays `state` and u. Names start with `prefix`."""
    names = _name_curves(space.model)

    def look_up(element: BoucWenElement, x: Written, *columns: str) -> Written:
        tables = [f"{prefix}{names[element]}_{column}" for column in columns]
        return Written.call(f"{prefix}look_up", x, *tables, len(element.curve[0]))

    using = Operations(
        number=lambda value: Written.number(repr(float(value))),
        minimum=partial(Written.call, f"{prefix}min"),
        maximum=partial(Written.call, f"{prefix}max"),
        absolute=partial(Written.call, f"{prefix}abs"),
        direction=partial(Written.call, f"{prefix}direction"),
        curve=lambda element, x: look_up(element, x, "distances", "values"),
        inverse_curve=lambda element, w: look_up(element, w, "values", "distances"),
    )
    x = list(map(Written, syntax.entries(state, len(space))))
    u = list(map(Written, syntax.entries("u", space.layout.n_inputs)))
    return list(map(str, space.step_elements(x, u, using)))


def write_c_helpers(model: Definition, statements: list[str], prefix: str) -> str:
    """The C functions and tables that the `statements` of `model` use, and no others."""
    parts = _select_functions(_C_FUNCTIONS, statements, prefix)
    for name, column in _list_tables(model).items():
        numbers = ", ".join(map(repr, column.tolist()))
        table = f"static const double {prefix}{name}[] = {{{numbers}}};"
        parts.append(break_at_commas(table, "", C))
    return _set_apart(parts)


def write_matlab_functions(statements: list[str], prefix: str) -> str:
    """The local MATLAB functions that the `statements` call."""
    return _set_apart(_select_functions(_MATLAB_FUNCTIONS, statements, prefix))


def write_matlab_tables(model: Definition, prefix: str) -> str:
    """The MATLAB statements that define the tables of `model`."""
    tables = [f"{prefix}{name} = {own.tolist()};" for name, own in _list_tables(model).items()]
    return _set_apart([break_at_commas(table, "    ", MATLAB) for table in tables])


def write_python_helpers(model: Definition) -> str:
    """The Python functions and tables that the updates of `model` use, beyond the built-in ones."""
    tables = _list_tables(model)
    if not tables:
        return ""
    lines = [f"{name} = {own.tolist()}" for name, own in tables.items()]
    return _set_apart([break_at_commas(line, "", PYTHON) for line in lines]) + _PYTHON_FUNCTIONS


def _select_functions(functions: dict[str, str], statements: list[str], prefix: str) -> list[str]:
    """The source of those `functions` that the `statements` call."""
    return [
        source.format(prefix=prefix)
        for name, source in functions.items()
        if any(f"{prefix}{name}(" in code for code in statements)
    ]


def _set_apart(parts: list[str]) -> str:
    return "".join(f"\n{part}\n" for part in parts)


def _name_curves(model: Definition) -> dict[BoucWenElement, str]:
    pairs = zip(model.lags.elements, model.memory_names, strict=True)
    return {element: name for element, name in pairs if isinstance(element, BoucWenElement)}


def _list_tables(model: Definition) -> dict[str, Array]:
    """The knots of each Bouc-Wen element's curve, by their names in code."""
    tables = {}
    for element, name in _name_curves(model).items():
        tables[f"{name}_distances"], tables[f"{name}_values"] = element.curve
    return tables
