"""A model as text: what ``print(model)`` shows."""

import math
import textwrap
from typing import TYPE_CHECKING

from decoupled_narx.data.units import with_unit
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.cases import branch_cases
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.notation import Formula, Notation, printable, wrapped

if TYPE_CHECKING:
    from decoupled_narx.model.narx import Model
    from decoupled_narx.model.reading import BranchReading

_WIDTH = 98


def describe(model: "Model", digits: int | None = None) -> str:
    """The structure, equations and branches of `model`, with numbers rounded to `digits`."""
    notation = Notation.of(model, digits)
    branches = [describe_branch(branch, notation) for branch in model.branches]
    return "\n\n".join(["\n".join(headline(model)), laid_out(notation.outputs()), *branches])


def describe_branch(branch: "BranchReading", notation: Notation) -> str:
    """The share, filter, formula and tails of `branch`."""
    g, x = branch.function, notation.indexed("x", branch.number)
    title = f"Branch {branch.number}: {_kind(g)}"
    if branch.share:
        title += f"; share {_shares(branch.share)}"
    formulas = notation.branch(branch, tails=False)
    if len(g.pieces) == 1:
        lines = [laid_out(formulas)]
    else:
        lines = [laid_out(formulas[:1]), f"{formulas[1].left} by piece, with d = {x} - start:"]
        lines += _piece_table(g, notation)
    if math.isfinite(g.range[1]):
        lines.append(f"Past either end it {_tails(g, notation)}.")
    elif len(g.pieces) > 1:
        lines.append("The outer pieces hold on without end.")
    if branch.seen:
        lines.append(f"Training covered {notation.between(branch.seen[0], x, branch.seen[1])}.")
    return title + "\n" + textwrap.indent("\n".join(lines), "  ")


def headline(model: "Model") -> list[str]:
    """A few sentences on what kind of model this is."""
    f, lags = model.function, model.lags
    if isinstance(f, Polynomial):
        title, parts = "Coupled NARX model", [f"polynomial of degree {f.degree}"]
    elif f.branches:
        title, parts = "Decoupled NARX model", [_counted(len(f.branches), "branch", "branches")]
    else:
        title, parts = "Linear model", []
    parts.append(_counted(len(lags), "regressor", "regressors"))
    parts.append(_counted(model.n_parameters, "parameter", "parameters"))
    signals = f"{', '.join(model.input_names) or 'no input'} → {', '.join(model.output_names)}"
    lines = [
        f"{title}: {signals}"
        + (f", dt = {with_unit(model.dt, model.time_unit)}" if model.dt else ""),
        ", ".join(parts).capitalize()
        + (f"; fitted to the {model.loss} error." if model.coverage else "."),
        "The output is provably bounded for every bounded input."
        if model.is_bounded
        else "There is no proof that the output stays bounded.",
    ]
    if model.units:
        lines.append(f"Units: {', '.join(f'{name} in {u}' for name, u in model.units.items())}.")
    if lags.is_noise.any():
        errors = lags.channel_names(model.input_names, model.output_names)[-lags.n_outputs :]
        lines.append(f"One-step errors, which are zero in a free run: {', '.join(errors)}.")
    return list(map(printable, lines))


def laid_out(formulas: list[Formula]) -> str:
    """`formulas` one below the other, broken between terms."""
    lines, margin = [], ""
    for left, terms, condition in formulas:
        head = f"{left} = " if left else f"{margin[:-2]}= "
        margin = " " * len(head)
        rows = wrapped(terms + [f" for {condition}"] * bool(condition), _WIDTH - len(margin))
        lines += [head + rows[0], *(margin + row for row in rows[1:])]
    return "\n".join(lines)


def _kind(g: Branch) -> str:
    """The family and the size of the branch `g`."""
    return {
        "polynomial": f"polynomial of degree {g.degree}",
        "spline": f"spline with {_counted(len(g.pieces) - 1, 'knot', 'knots')}",
        "tanh": "tanh unit",
    }[g.family]


def _shares(shares: dict[str, float]) -> str:
    """A branch's share in each output, in per cent."""
    return printable(", ".join(f"{100 * share:.4g}% of {name}" for name, share in shares.items()))


def _tails(g: Branch, notation: Notation) -> str:
    """How the branch `g` goes on past its range."""
    if math.isinf(g.stretch):
        return "goes straight on"
    straight = f"goes straight on for {notation.number(g.stretch * g.scale)}, then "
    return straight * (g.stretch > 0) + f"levels off as a tanh of width {notation.number(g.scale)}"


def _piece_table(g: Branch, notation: Notation) -> list[str]:
    """One row for each piece of a spline, with each coefficient below its term."""
    powers = [notation.raised("d", power) for power in range(2, g.degree + 1)]
    rows = [["start", "end", "1", "d", *powers][: g.degree + 3]]
    for case in branch_cases(g, tails=False):
        rows.append(list(map(notation.number, [case.origin, case.end, *case.coefficients])))
    width = max(len(cell) for row in rows for cell in row) + 2
    return ["".join(cell.rjust(width) for cell in row) for row in rows]


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
