"""Static maps to and from SymPy.

A map is written either as one expression per output, or as a `Form` of named steps, from which
code is made. Conditions are built unevaluated, since SymPy would spend seconds simplifying them,
and centred powers are never multiplied out, since that would lose their digits.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.applied import Applied, X
from decoupled_narx.functions.cases import Case, branch_cases

if TYPE_CHECKING:
    from decoupled_narx.functions.branch import Branch
    from decoupled_narx.functions.decoupled import DecoupledFunction
    from decoupled_narx.functions.polynomial import Polynomial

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
    return _sums(f, shifted, _LONGEST_SUM)


def polynomial_form(f: "Polynomial", variables: Variables) -> Form:
    """A coupled polynomial in steps: each ``d_j = z_j − center_j``, then Horner's scheme."""
    z = _named(variables, f.n_inputs)
    d = [sympy.Symbol(f"d{j + 1}") if f.center[j] else z[j] for j in range(len(z))]
    steps = [(d[j], z[j] - number(f.center[j])) for j in np.flatnonzero(f.center)]
    return _form(z, steps, _sums(f, d, 1, ordered=True))


def _sums(
    f: "Polynomial", z: list[sympy.Expr], longest: int, *, ordered: bool = False
) -> list[sympy.Expr]:
    """The outputs in the centred variables `z`, with any sum past `longest` terms factored."""
    factors = [*z, sympy.S.One]

    def total(terms: list[tuple[list[int], float]]) -> sympy.Expr:
        if len(terms) <= longest or not terms[0][0]:
            parts = [sympy.Mul(number(c), *(factors[j] for j in row)) for row, c in terms]
        else:
            groups = itertools.groupby(terms, key=lambda term: term[0][0])
            parts = [factors[j] * total([(row[1:], c) for row, c in own]) for j, own in groups]
        return sympy.Add(*parts, evaluate=not ordered)

    rows = f.factors.tolist()
    return [
        total(sorted(term for term in zip(rows, weights, strict=True) if term[1]))
        for weights in f.coefficients.tolist()
    ]


def decoupled_expressions(f: "DecoupledFunction", variables: Variables) -> list[sympy.Expr]:
    """One expression per output of a decoupled function, tails included."""
    z = _named(variables, f.n_inputs)
    cases = [branch_cases(branch, tails=True) for branch in f.branches]
    repeats = [sum(len(case.coefficients) for case in own) - 1 for own in cases]
    written_out = len(z) * (np.count_nonzero(f.V, axis=0) @ repeats) <= _MOST_WORK
    g = [
        _cases(own, weighted_sum(v, z), _powers)
        if written_out
        else Applied.of(_cases(own, X, _powers), map(number, v), z)
        for own, v in zip(cases, f.V.T, strict=True)
    ]
    return [weighted_sum(row, [1, *z, *g]) for row in np.column_stack([f.c, f.A, f.W])]


def decoupled_form(f: "DecoupledFunction", variables: Variables) -> Form:
    """A decoupled function in steps: each branch's own variable s_i, then its value g_i."""
    z, n = _named(variables, f.n_inputs), f.n_outputs
    matrix, offset = f.inner_map(np.zeros(f.n_inputs))
    inner = np.column_stack([offset, matrix])
    steps = []
    for i, (branch, row) in enumerate(zip(f.branches, inner[n:], strict=True), start=1):
        s, g = sympy.symbols(f"s{i} g{i}")
        cases = branch_cases(replace(branch, center=0.0, scale=1.0), tails=True, local=False)
        steps += [(s, weighted_sum(row, [1, *z], ordered=True)), (g, _cases(cases, s, _horner))]
    terms = [1, *z, *(g for g, _ in steps[1::2])]
    outputs = [weighted_sum(row, terms, ordered=True) for row in np.hstack([inner[:n], f.W])]
    return _form(z, steps, outputs)


def _form(
    z: list[sympy.Expr], steps: list[tuple[sympy.Symbol, sympy.Expr]], outputs: list[sympy.Expr]
) -> Form:
    """The form without the steps that no output depends on."""
    needed = set().union(*(output.free_symbols for output in outputs))
    for symbol, value in reversed(steps):
        if symbol in needed:
            needed |= value.free_symbols
    return Form(z, [step for step in steps if step[0] in needed], outputs)


def branch_expression(branch: "Branch", x: sympy.Expr | None, *, tails: bool) -> sympy.Expr:
    """A branch as an expression in `x`, piecewise if it has knots or is given with `tails`."""
    argument = X if x is None else sympy.sympify(x, strict=True)
    return _cases(branch_cases(branch, tails=tails), argument, _powers)


def _cases(
    cases: list[Case], x: sympy.Expr, series: Callable[[Array, sympy.Expr], sympy.Expr]
) -> sympy.Expr:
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


def _named(variables: Variables, count: int) -> list[sympy.Expr]:
    named = list(sympy.symbols(f"z1:{count + 1}") if variables is None else variables)
    if len(named) != count:
        raise ValueError(f"the map has {count} variables, but {len(named)} were named")
    return named
