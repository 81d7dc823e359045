import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import sympy

import decoupled_narx as dn
from decoupled_narx.functions import symbolic
from decoupled_narx.functions.applied import Applied
from decoupled_narx.functions.monomials import all_exponents
from tests.planted import BASES, planted_model

x = sympy.Symbol("x")
TAILS = [(1.0, 0.5), (1.3, 0.0), (1.0, math.inf), (math.inf, 0.0)]


@pytest.mark.parametrize("edge, stretch", TAILS)
@pytest.mark.parametrize("center", [0.1, -1e6])
@pytest.mark.parametrize("kind", BASES)
def test_branch_expression_equals_the_branch(kind, center, edge, stretch):
    (g,) = planted_model(kind, branches=1).function.branches
    edge, stretch = BASES[kind].tails(edge, stretch)
    g = replace(g, center=center, edge=edge, stretch=stretch)
    points = center + np.linspace(-5, 5, 101)
    written = sympy.lambdify(x, g.to_sympy(tails=True), "numpy")(points)
    np.testing.assert_allclose(written, g(points), atol=1e-9 * np.ptp(g(points)))
    assert float(g.to_sympy(center + 0.3)) == pytest.approx(float(g(center + 0.3)), abs=1e-9)


def test_a_plain_polynomial_stays_exact():
    a, b = sympy.symbols("a b")
    f = dn.DecoupledFunction([[1], [2]], [[3]], [[0, -1, 0, 1]], c=[1])
    assert sympy.expand(f.to_sympy([a, b])[0] - (1 + 3 * (a + 2 * b) ** 3 - 3 * (a + 2 * b))) == 0
    expression = a**2 * b - b / 2 + 3
    assert dn.Polynomial.from_sympy(expression, [a, b]).to_sympy([a, b]) == [expression]


@pytest.mark.parametrize(
    "expression, message",
    [(sympy.sin(x), "sin"), (1 / x, "1/x"), (x * sympy.Symbol("k"), "k"), ("x", "is text")],
)
def test_what_is_not_a_polynomial_is_named(expression, message):
    with pytest.raises(ValueError, match=message):
        dn.Polynomial.from_sympy(expression, [x])


@pytest.fixture(scope="module")
def large():
    """A map that is too large to write out, its variables, its expression and a point."""
    f = planted_model("spline", inputs=10, branches=2).function
    z = sympy.symbols(f"z:{f.n_inputs}")
    (expression,) = f.to_sympy(z)
    assert expression.has(Applied)
    return f, z, expression, 0.3 * np.random.default_rng(0).normal(size=f.n_inputs)


@pytest.mark.parametrize("options", [{"modules": "math"}, {"modules": "numpy"}, {"cse": True}])
def test_a_large_expression_lambdifies(large, options):
    f, z, expression, point = large
    function = sympy.lambdify(z, expression, **options)
    for values in point, 20 * point:
        assert function(*values) == pytest.approx(f(values)[0], abs=1e-12)


def test_a_large_expression_substitutes_and_differentiates(large):
    f, z, expression, point = large
    at = dict(zip(z, map(sympy.Float, point), strict=True))
    assert float(expression.subs(at)) == pytest.approx(f(point)[0])
    assert float(expression.diff(z[3]).xreplace(at)) == pytest.approx(f.jacobian(point)[0, 3])
    curvature = expression.diff(z[3]).diff(z[0]).xreplace(at)
    assert float(curvature) == pytest.approx(f.hessian(point)[0, 3, 0])
    assert expression.free_symbols == set(z)


def test_a_large_expression_is_written_out_on_request(large):
    f, z, expression, point = large
    at = dict(zip(z, map(sympy.Float, point), strict=True))
    for written in expression.doit(deep=True), sympy.sympify(str(expression)):
        assert not written.has(Applied)
        assert float(written.xreplace(at)) == pytest.approx(f(point)[0])
    assert sympy.latex(expression).count(r"\begin{cases}") == 2
    assert pickle.loads(pickle.dumps(expression)) == expression == f.to_sympy(z)[0]


def test_a_long_polynomial_is_factored(monkeypatch):
    monkeypatch.setattr(symbolic, "_LONGEST_SUM", 10)
    rng = np.random.default_rng(1)
    f = dn.Polynomial(all_exponents(4, 3), rng.normal(size=35), rng.normal(size=4))
    z, point = sympy.symbols("z:4"), rng.normal(size=4)
    (expression,) = f.to_sympy(z)
    assert max(len(total.args) for total in expression.atoms(sympy.Add)) <= 10
    assert sympy.lambdify(z, expression, "math")(*point) == pytest.approx(f(point)[0])


def test_steps_leave_out_what_no_output_needs():
    f = dn.DecoupledFunction([[1, 1], [2, 0]], [[0, 3]], [[0, 0, 1], [0, 0, 0, 1]])
    form = f.form()
    assert [str(symbol) for symbol, _ in form.steps] == ["s2", "g2"]
    assert form.lambdify()(2.0, 5.0) == [24.0]
