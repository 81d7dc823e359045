"""Static maps to and from SymPy.

A map is written either as one expression per output, or as a `Form` of named steps, from which
code is made. Conditions are built unevaluated, since SymPy would spend seconds simplifying them,
and centred powers are never multiplied out, since that would lose their digits.

The maps import this module on first use, and hand it plain arrays and the `Case`s of branches.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.functions.applied import Applied, X
from decoupled_narx.functions.cases import Case

Variables = Sequence[sympy.Expr] | None

_LONGEST_SUM = 1000  # Python cannot compile a sum of a few thousand terms
_MOST_WORK = 30_000  # variables times written-out terms; SymPy needs seconds to lambdify as much


@dataclass(frozen=True)
class Form:
    """A map as a list of assignments, in which nothing is computed twice.

    Attributes
    ----------
    variables : list of Symbol
        The arguments of the map.
    steps : list of (Symbol, Expr)
        Each step's value, in terms of the variables and the earlier steps.
    outputs : list of Expr
        Each output, in the same terms.
    """

    variables: list[sympy.Symbol]
    steps: list[tuple[sympy.Symbol, sympy.Expr]]
    outputs: list[sympy.Expr]

    def lambdify(self, modules: Any = "math") -> Callable[..., list[Any]]:
        """The map as a function of its variables, with `modules` as in `sympy.lambdify`."""
        return sympy.lambdify(
            self.variables,
            self.outputs,
            modules,
            cse=lambda outputs: (self.steps, outputs),
            use_imps=False,
            docstring_limit=0,
        )


def number(value: float) -> sympy.Expr:
    """`value` with all its digits; small whole numbers, halves and quarters stay exact."""
    if abs(value) < 1e6 and float(4 * value).is_integer():
        return sympy.Rational(int(4 * value), 4)
    return sympy.Float(float(value), 17)


def weighted_sum(
    weights: Iterable[float], terms: Iterable[sympy.Expr], *, ordered: bool = False
) -> sympy.Expr:
    """The sum of each nonzero weight times its term; in the given order if `ordered`."""
    products = (number(w) * term for w, term in zip(weights, terms, strict=True) if w)
    return sympy.Add(*products, evaluate=not ordered)


def parse_polynomial(expressions: Any, variables: Sequence[sympy.Symbol]) -> tuple[Array, Array]:
    """The exponent table and the coefficients of polynomial `expressions`."""
    variables = list(variables) if isinstance(variables, Iterable) else [variables]
    if not variables or len(set(variables)) < len(variables):
        raise ValueError(f"the variables must be distinct symbols, not {variables}")
    if not isinstance(expressions, list | tuple | sympy.MatrixBase):
        expressions = [expressions]
    outputs = [_parse_terms(expression, variables) for expression in expressions]
    powers = sorted({power for terms in outputs for power in terms}, key=lambda p: (sum(p), p))
    return np.array(powers), np.array([[terms.get(p, 0.0) for p in powers] for terms in outputs])


def _parse_terms(expression: Any, variables: list[sympy.Symbol]) -> dict[tuple[int, ...], float]:
    """The coefficient of each monomial, by its exponents."""
    if isinstance(expression, str):
        raise ValueError(f"{expression!r} is text; give a SymPy expression")
    expression = sympy.sympify(expression, strict=True).as_expr()
    try:
        terms = sympy.Poly(expression, *variables).terms()
        return {power: float(coefficient) for power, coefficient in terms}
    except sympy.PolynomialError, TypeError:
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


def polynomial_expressions(
    factors: Indices, coefficients: Array, center: Array, variables: Variables
) -> list[sympy.Expr]:
    """One expression per output of a coupled polynomial, whose terms are a `factor_table`."""
    z = _name_variables(variables, len(center))
    centered = [z_j - number(center_j) for z_j, center_j in zip(z, center, strict=True)]
    return _sum_terms(factors, coefficients, centered, _LONGEST_SUM)


def polynomial_form(
    factors: Indices, coefficients: Array, center: Array, variables: Variables
) -> Form:
    """A coupled polynomial in steps: each ``d_j = z_j − center_j``, then Horner's scheme."""
    z = _name_variables(variables, len(center))
    centered, steps = list(z), []
    for j in np.flatnonzero(center):
        centered[j] = sympy.Symbol(f"d{j + 1}")
        steps.append((centered[j], z[j] - number(center[j])))
    outputs = _sum_terms(factors, coefficients, centered, longest=1, ordered=True)
    return _drop_unused_steps(Form(z, steps, outputs))


def _sum_terms(
    factors: Indices,
    coefficients: Array,
    z: list[sympy.Expr],
    longest: int,
    *,
    ordered: bool = False,
) -> list[sympy.Expr]:
    """The outputs in the centred variables `z`.

    A sum of more than `longest` terms is grouped by the terms' first factor, which is taken out.
    """
    symbols = [*z, sympy.S.One]

    def add_up(terms: list[tuple[list[int], float]]) -> sympy.Expr:
        no_factors_left = all(not row for row, _ in terms)
        if len(terms) <= longest or no_factors_left:
            parts = [sympy.Mul(number(c), *(symbols[j] for j in row)) for row, c in terms]
        else:
            groups = itertools.groupby(terms, key=lambda term: term[0][0])
            parts = [symbols[j] * add_up([(row[1:], c) for row, c in group]) for j, group in groups]
        return sympy.Add(*parts, evaluate=not ordered)

    rows = factors.tolist()
    return [
        add_up(sorted((row, c) for row, c in zip(rows, weights, strict=True) if c != 0))
        for weights in coefficients.tolist()
    ]


def decoupled_expressions(
    V: Array, branches: list[list[Case]], weights: Array, variables: Variables
) -> list[sympy.Expr]:
    """The outputs ``weights @ [1, z, g(Vᵀ z)]``, given the cases in x of each of the `branches`.

    A map that is too large to write out keeps each branch as one `Applied` function.
    """
    z = _name_variables(variables, len(V))
    mentions_of_x = [sum(len(case.coefficients) for case in cases) - 1 for cases in branches]
    written_terms = np.count_nonzero(V, axis=0) @ mentions_of_x
    g = []
    for cases, v in zip(branches, V.T, strict=True):
        if len(z) * written_terms <= _MOST_WORK:
            g.append(_join_cases(cases, weighted_sum(v, z), _powers))
        else:
            g.append(Applied.of(_join_cases(cases, X, _powers), map(number, v), z))
    return [weighted_sum(row, [1, *z, *g]) for row in weights]


def decoupled_form(
    inner: Array, branches: list[list[Case]], weights: Array, variables: Variables
) -> Form:
    """A decoupled function in steps, given the cases in s of each of the `branches`.

    The steps are ``s_i = inner[i] @ [1, z]`` and ``g_i(s_i)``. The outputs are
    ``weights @ [1, z, g]``.
    """
    z = _name_variables(variables, inner.shape[1] - 1)
    steps, g = [], []
    for i, (cases, row) in enumerate(zip(branches, inner, strict=True), start=1):
        s_i, g_i = sympy.symbols(f"s{i} g{i}")
        steps.append((s_i, weighted_sum(row, [1, *z], ordered=True)))
        steps.append((g_i, _join_cases(cases, s_i, _horner)))
        g.append(g_i)
    outputs = [weighted_sum(row, [1, *z, *g], ordered=True) for row in weights]
    return _drop_unused_steps(Form(z, steps, outputs))


def _drop_unused_steps(form: Form) -> Form:
    """`form` without the steps that no output depends on."""
    needed = set().union(*(output.free_symbols for output in form.outputs))
    for symbol, value in reversed(form.steps):
        if symbol in needed:
            needed |= value.free_symbols
    steps = [(symbol, value) for symbol, value in form.steps if symbol in needed]
    return Form(form.variables, steps, form.outputs)


def branch_expression(cases: list[Case], x: sympy.Expr | None) -> sympy.Expr:
    """A branch as an expression in `x`, piecewise if it has several `cases`."""
    argument = X if x is None else sympy.sympify(x, strict=True)
    return _join_cases(cases, argument, _powers)


def _join_cases(
    cases: list[Case], x: sympy.Expr, series: Callable[[Array, sympy.Expr], sympy.Expr]
) -> sympy.Expr:
    """The `cases` as one expression in `x`, with each power series written by `series`."""

    def formula(case: Case) -> sympy.Expr:
        w = x - number(case.origin)
        if case.rate:
            w = sympy.tanh(number(case.rate) * w, evaluate=x.is_number)
        return series(case.coefficients, w)

    *limited, last = cases
    pairs = [
        (formula(case), sympy.Lt(x, number(case.end), evaluate=x.is_number)) for case in limited
    ]
    if not pairs:
        return formula(last)
    return sympy.Piecewise(*pairs, (formula(last), True), evaluate=x.is_number)


def _powers(coefficients: Array, w: sympy.Expr) -> sympy.Expr:
    return weighted_sum(coefficients, (w**power for power in range(len(coefficients))))


def _horner(coefficients: Array, w: sympy.Expr) -> sympy.Expr:
    total = number(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = number(coefficient) + sympy.Mul(w, total, evaluate=False)
    return total


def _name_variables(variables: Variables, count: int) -> list[sympy.Expr]:
    named = list(sympy.symbols(f"z1:{count + 1}") if variables is None else variables)
    if len(named) != count:
        raise ValueError(f"the map has {count} variables, but {len(named)} were named")
    return named
