"""Static maps to and from SymPy.

Sums and conditions are built unevaluated where SymPy would otherwise spend seconds simplifying
them, or multiply out a centred power and lose its digits.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from numpy.polynomial import Polynomial as PowerSeries

from decoupled_narx.base.arrays import Array

if TYPE_CHECKING:
    from decoupled_narx.functions.branch import Branch
    from decoupled_narx.functions.decoupled import DecoupledFunction
    from decoupled_narx.functions.polynomial import Polynomial

Variables = Sequence[sympy.Expr] | None


def number(value: float) -> sympy.Expr:
    """`value` with all its digits; small whole numbers, halves and quarters stay exact."""
    if abs(value) < 1e6 and float(4 * value).is_integer():
        return sympy.Rational(int(4 * value), 4)
    return sympy.Float(float(value), 17)


def weighted_sum(weights: Iterable[float], terms: Iterable[sympy.Expr]) -> sympy.Expr:
    """The sum of each weight times its term, without the terms of zero weight."""
    pairs = zip(weights, terms, strict=True)
    return sympy.Add(*(number(weight) * term for weight, term in pairs if weight))


def parse_polynomial(expressions: Any, variables: Sequence[sympy.Symbol]) -> tuple[Array, Array]:
    """The exponent table and the coefficients of polynomial `expressions`."""
    variables = list(variables) if isinstance(variables, Iterable) else [variables]
    if not variables or len(set(variables)) < len(variables):
        raise ValueError(f"the variables must be distinct symbols, not {variables}")
    several = isinstance(expressions, list | tuple | sympy.MatrixBase)
    outputs = [_terms(entry, variables) for entry in (expressions if several else [expressions])]
    powers = sorted({power for terms in outputs for power in terms}, key=lambda p: (sum(p), p))
    return np.array(powers), np.array([[terms.get(p, 0.0) for p in powers] for terms in outputs])


def _terms(expression: Any, variables: list[sympy.Symbol]) -> dict[tuple[int, ...], float]:
    if isinstance(expression, str):
        raise ValueError(f"{expression!r} is text; give a SymPy expression")
    expression = sympy.sympify(expression, strict=True).as_expr()
    try:
        terms = sympy.Poly(expression, *variables).terms()
        return {power: float(coefficient) for power, coefficient in terms}
    except (sympy.PolynomialError, TypeError):
        culprits = (
            term
            for term in sympy.Add.make_args(sympy.expand(expression))
            if not (term.is_polynomial(*variables) and term.as_independent(*variables)[0].is_real)
            or term.free_symbols - set(variables)
        )
        raise ValueError(
            f"the term {next(culprits, expression)} is not a polynomial in "
            f"{', '.join(map(str, variables))} with real numbers as coefficients"
        ) from None


def polynomial_expressions(f: "Polynomial", variables: Variables) -> list[sympy.Expr]:
    """One expression per output of a coupled polynomial."""
    named = _named(variables, f.n_inputs)
    shifted = [z - number(center) for z, center in zip(named, f.center, strict=True)]
    terms = [sympy.Mul(*(shifted[j] for j in row if j < len(shifted))) for row in f.factors]
    return [weighted_sum(row, terms) for row in f.coefficients]


def decoupled_expressions(f: "DecoupledFunction", variables: Variables) -> list[sympy.Expr]:
    """One expression per output of a decoupled function, tails included."""
    z = _named(variables, f.n_inputs)
    g = [
        branch_expression(branch, weighted_sum(v, z), tails=True)
        for branch, v in zip(f.branches, f.V.T, strict=True)
    ]
    return [weighted_sum(row, [1, *z, *g]) for row in np.column_stack([f.c, f.A, f.W])]


def branch_expression(branch: "Branch", x: sympy.Expr | None, *, tails: bool) -> sympy.Expr:
    """A branch as an expression in `x`, piecewise if it has knots or is given with `tails`."""
    x = sympy.Symbol("x") if x is None else x
    center, scale = branch.center, branch.scale
    if branch.family == "tanh" and branch.edge == branch.stretch == 0:
        return _levelling(x, center, scale, float(branch(center)), float(branch(center, 1)))
    # Plain powers of x are the easiest to read, and lose nothing when x is near zero.
    origin = 0.0 if abs(center) <= scale / 4 and not tails else center
    s = PowerSeries([(origin - center) / scale, 1 / scale])
    knots = center + scale * np.linspace(-1, 1, len(branch.pieces) + 1)[1:]
    cases = []
    for piece, knot in zip(branch.pieces, knots, strict=True):
        coefficients = PowerSeries(piece)(s).coef
        powers = [(x - number(origin)) ** power for power in range(len(coefficients))]
        cases.append((weighted_sum(coefficients, powers), knot))
    if tails and math.isfinite(branch.edge):
        lower, upper = center - scale * branch.edge, center + scale * branch.edge
        cases[-1] = cases[-1][0], upper
        cases = _tail(branch, x, lower, -1)[::-1] + cases + _tail(branch, x, upper, 1)
    limited = [(case, sympy.Le(x, number(end), evaluate=False)) for case, end in cases[:-1]]
    last = cases[-1][0]
    return sympy.Piecewise(*limited, (last, True), evaluate=False) if limited else last


def _tail(
    branch: "Branch", x: sympy.Expr, edge: float, side: int
) -> list[tuple[sympy.Expr, float]]:
    """The straight and the levelling part of one tail, outwards, each with its upper end."""
    value, slope = float(branch(edge)), float(branch(edge, 1))
    bend = edge + side * branch.stretch * branch.scale
    cases = []
    if branch.stretch > 0:
        cases.append((number(value) + number(slope) * (x - number(edge)), max(edge, bend)))
    if math.isfinite(bend):
        level = _levelling(x, bend, branch.scale, value + slope * (bend - edge), slope)
        cases.append((level, bend if side < 0 else math.inf))
    return cases


def _levelling(x: sympy.Expr, start: float, scale: float, value: float, slope: float) -> sympy.Expr:
    curve = sympy.tanh(number(1 / scale) * (x - number(start)), evaluate=False)
    return number(value) + number(slope * scale) * curve


def _named(variables: Variables, count: int) -> list[sympy.Expr]:
    named = list(sympy.symbols(f"z1:{count + 1}") if variables is None else variables)
    if len(named) != count:
        raise ValueError(f"the map has {count} variables, but {len(named)} were named")
    return named
