"""A branch as one SymPy function of the variables, for equations too large to write out.

A spline names x in every power of every piece. With a long sum for x, SymPy would need minutes
to substitute into the written-out form, or to lambdify it.
"""

from collections.abc import Iterable
from typing import Any

import sympy

X = sympy.Symbol("x")


class _Formula(sympy.AtomicExpr):
    """g(x) and the weights that make x, as one leaf that `subs` and `cse` do not look into."""

    is_commutative = True
    body: sympy.Expr
    weights: tuple[sympy.Expr, ...]

    def __new__(cls, body: sympy.Expr, weights: Iterable[sympy.Expr]) -> _Formula:
        formula = super().__new__(cls)
        formula.body, formula.weights = body, tuple(weights)
        return formula

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.body, self.weights

    def _hashable_content(self) -> tuple[Any, ...]:
        return *self.weights, self.body

    def _sympystr(self, printer: Any) -> str:
        return f"g{list(self.weights)}"

    def combine(self, values: Iterable[sympy.Expr]) -> sympy.Expr:
        return sympy.Add(*(w * z for w, z in zip(self.weights, values, strict=True) if z != 0))


class Applied(sympy.Function):
    """``g(vᵀz)``; ``doit()`` writes it out in SymPy's own functions."""

    @classmethod
    def of(cls, g: sympy.Expr, v: Iterable[sympy.Expr], z: Iterable[sympy.Expr]) -> sympy.Expr:
        """The expression `g` in x, at the sum of the weights `v` times the variables `z`."""
        return cls(_Formula(g, v), *z) if g.has(X) else g

    @classmethod
    def eval(cls, formula: _Formula, *z: sympy.Expr) -> sympy.Expr | None:
        known = all(value.is_number for value in z)
        return formula.body.xreplace({X: formula.combine(z)}) if known else None

    def doit(self, **hints: Any) -> sympy.Expr:
        formula, *z = self.args
        return formula.body.xreplace({X: formula.combine(z).doit(**hints)})

    def _eval_derivative(self, symbol: sympy.Expr) -> sympy.Expr:
        formula, *z = self.args
        inner = formula.combine(value._eval_derivative(symbol) for value in z)
        return inner * Applied.of(formula.body._eval_derivative(X), formula.weights, z)

    def _eval_subs(self, old: sympy.Expr, new: sympy.Expr) -> sympy.Expr | None:
        return self.xreplace({old: new}) if old in set(self.args) else None

    def _eval_evalf(self, prec: int) -> None:
        return None

    def _parts(self, printer: Any) -> tuple[str, str]:
        formula, *z = self.args
        return printer._print(formula.body), printer._print(formula.combine(z))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = r"\left. {} \right|_{{x = {}}}".format(*self._parts(printer))
        return rf"\left({text}\right)^{{{exp}}}" if exp else text

    def _sympystr(self, printer: Any) -> str:
        return "Lambda(x, {})({})".format(*self._parts(printer))

    def _pythoncode(self, printer: Any) -> str:
        return "(lambda x: {})({})".format(*self._parts(printer))

    def _written_out(self, printer: Any) -> str:
        return f"({printer._print(self.doit())})"

    _numpycode = _mpmathcode = _lambdacode = _jaxcode = _torchcode = _pythoncode
    _sympyrepr = _ccode = _cxxcode = _fcode = _octave = _julia = _written_out
