"""A model as text: what ``print(model)`` shows."""

import math
import textwrap

from decoupled_narx.data.units import with_unit
from decoupled_narx.display import spelling
from decoupled_narx.display.account import describe_account
from decoupled_narx.display.memory import describe_element, describe_origin, group_elements, rule
from decoupled_narx.display.notation import Formula, Notation, printable, wrap_terms
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.cases import branch_cases
from decoupled_narx.model.definition import Definition

_WIDTH = 98


def describe(model: Definition, digits: int | None = None) -> str:
    """The structure, equations and branches of `model`, with numbers rounded to `digits`."""
    notation = Notation.of(model, digits)
    branches = [describe_branch(i, notation) for i in range(len(model.function.branches))]
    equations = [describe_equations(notation), *describe_memory(notation)]
    title, *notes = headline(model)
    opening = [title, *map(wrap_sentence, describe_account(model)), *notes]
    return "\n\n".join(["\n".join(opening), *equations, *branches])


def describe_equations(notation: Notation) -> str:
    """The equation of each hidden state and output, and a line on the differences in the model."""
    lines = [lay_out(notation.outputs())]
    if legend := notation.legend():
        lines.append(f"Differences: {', '.join(lay_out([formula]) for formula in legend)}.")
    return "\n".join(lines)


def describe_memory(notation: Notation) -> list[str]:
    """A paragraph for each input's memory elements, with each one's parameters and rule."""
    model, paragraphs = notation.model, []
    for indices in group_elements(model):
        lines = []
        for index in indices:
            lines.append(f"{model.memory_names[index]}: {describe_element(index, notation)}")
            lines.append(textwrap.indent(lay_out([rule(index, notation)]), "  "))
        title = describe_origin(indices[0], notation)
        paragraphs.append(f"{title}\n" + textwrap.indent("\n".join(lines), "  "))
    return paragraphs


def describe_branch(index: int, notation: Notation) -> str:
    """The filter, scaled variable, formula and tails of the branch at `index`."""
    model, coverage = notation.model, notation.model.coverage
    g, s = model.function.branches[index], notation.variable(index)
    title = f"Branch {index + 1}: {_describe_family(g)}"
    if coverage:
        lower, upper = coverage.branches[index]
        title += (
            f"; training covered {notation.between(lower, notation.argument(index + 1), upper)}"
        )
    lines, cases = [lay_out(notation.arguments(index))], notation.cases(index, tails=False)
    if len(g.pieces) == 1:
        lines.append(lay_out(cases))
    else:
        lines += _tabulate_pieces(g, cases[0], s, notation)
    if math.isfinite(g.range[1]):
        lines.append(f"Past either end it {_describe_tails(g, s, notation)}.")
    elif len(g.pieces) > 1:
        lines.append("The outer pieces hold on without end.")
    return title + "\n" + textwrap.indent("\n".join(lines), "  ")


def headline(model: Definition) -> list[str]:
    """A few sentences on what kind of model this is."""
    f, lags = model.function, model.lags
    family = "state-space" if lags.states else "NARX"
    if lags.elements:
        family = "hysteresis"
    if f.kind == "coupled":
        title, parts = f"Coupled {family} model", [f"polynomial of degree {f.degree}"]
    elif f.branches:
        title = f"Decoupled {family} model"
        parts = [_counted(len(f.branches), "branch", "branches")]
    elif lags.elements:
        title, parts = "Hysteresis model", []
    elif lags.states:
        title, parts = "Linear state-space model", []
    else:
        title, parts = "Linear model", []
    if lags.states:
        parts.append(_counted(lags.states, "hidden state", "hidden states"))
    if lags.elements:
        parts.append(_counted(len(lags.elements), "memory element", "memory elements"))
    parts.append(_counted(len(lags), "regressor", "regressors"))
    parts.append(_counted(model.n_parameters, "parameter", "parameters"))
    if model.fixed:
        parts[-1] += f" and {_counted(len(model.fixed), 'fixed coefficient', 'fixed coefficients')}"
    step = f", dt = {with_unit(model.dt, model.time_unit)}" if model.dt else ""
    fitted = f"; fitted to the {model.loss} error" if model.coverage else ""
    lines = [f"{title}: {signal_flow(model)}{step}", f"{', '.join(parts).capitalize()}{fitted}."]
    if lags.elements and lags.is_rate_independent:
        lines.append("The output depends on the path of the input, and not on its timing.")
    if model.is_bounded:
        lines.append("The output is provably bounded for every bounded input.")
    else:
        lines.append("There is no proof that the output stays bounded.")
    if model.units:
        lines.append(f"Units: {', '.join(f'{name} in {u}' for name, u in model.units.items())}.")
    if lags.is_noise.any():
        errors = model.error_names
        lines.append(f"One-step errors, which are zero in a free run: {', '.join(errors)}.")
    return list(map(printable, lines))


def signal_flow(model: Definition) -> str:
    """Such as ``force → position``, or ``strain → stress, rate-independent`` for hysteresis."""
    flow = f"{', '.join(model.input_names) or 'no input'} → {', '.join(model.output_names)}"
    if model.lags.elements and model.is_rate_independent:
        return f"{flow}, rate-independent"
    return flow


def lay_out(formulas: list[Formula]) -> str:
    """`formulas` one below the other, broken between terms."""
    lines, margin = [], ""
    for left, terms, condition, unit in formulas:
        head = f"{left} = " if left else f"{margin[:-2]}= "
        margin = " " * len(head)
        if unit:
            terms = [*terms, f" [{printable(unit)}]"]
        if condition:
            terms = [*terms, f" for {condition}"]
        rows = wrap_terms(terms, _WIDTH - len(margin))
        lines += [head + rows[0], *(margin + row for row in rows[1:])]
    return "\n".join(lines)


def wrap_sentence(sentence: str) -> str:
    """`sentence` in lines that fit the screen, with all but the first indented."""
    return textwrap.fill(sentence, _WIDTH, subsequent_indent=" " * 5, break_on_hyphens=False)


def _describe_family(g: Branch) -> str:
    """The family and the size of the branch `g`."""
    return {
        "polynomial": f"polynomial of degree {g.degree}",
        "spline": f"spline with {_counted(len(g.pieces) - 1, 'knot', 'knots')}",
        "tanh": "tanh unit",
    }[g.family]


def _describe_tails(g: Branch, s: str, notation: Notation) -> str:
    """How the branch `g` goes on past its range, in its scaled variable `s`."""
    if math.isinf(g.stretch):
        return "goes straight on"
    if g.stretch == 0:
        return f"levels off as a tanh of {s}"
    return f"goes straight on for {notation.number(g.stretch)} in {s}, then levels off as a tanh"


def _tabulate_pieces(g: Branch, first: Formula, s: str, notation: Notation) -> list[str]:
    """A caption, and a row for each piece of a spline, with each coefficient below its term."""
    size, unit = spelling.size_factor(g), f" [{printable(first.unit)}]" if first.unit else ""
    factor = "" if size == 1 else f"{notation.number(size)} times "
    caption = f"{first.left}{unit} is {factor}a polynomial in d = {s} - start, by piece:"
    powers = [notation.raised("d", power) for power in range(2, g.degree + 1)]
    rows = [["start", "end", "1", "d", *powers][: g.degree + 3]]
    for case in branch_cases(spelling.in_own_variable(g), tails=False):
        rows.append(list(map(notation.number, [case.origin, case.end, *case.coefficients / size])))
    width = max(len(cell) for row in rows for cell in row) + 2
    return [caption, *("".join(cell.rjust(width) for cell in row) for row in rows)]


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
