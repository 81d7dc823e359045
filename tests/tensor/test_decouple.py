"""`decouple`, from each kind of map to its printed branches."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy
import tensorly
from tensorly.metrics import congruence_coefficient

import decoupled_narx as dn
from benchmarks.decoupling import EXACT_CASES, planted_problem
from decoupled_narx.estimation.coupled import fit_coupled
from decoupled_narx.functions.monomials import all_exponents
from decoupled_narx.tensor.decoupling import METHODS
from decoupled_narx.tensor.unstructured import SOLVERS

a, b, c = sympy.symbols("a b c")
QUICK = {"restarts": 1, "max_iterations": 15}


def uniform(*shape, seed=7):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def distance(f, g, points=None):
    """The largest relative difference of two maps, by default at points that no fit has seen."""
    z = uniform(200, f.n_inputs) if points is None else points
    return np.max(np.abs(f(z) - g(z)) / f(z).std(axis=0))


def dense(m, n, degree):
    exponents = all_exponents(m, degree)
    return dn.Polynomial(exponents, uniform(n, len(exponents)))


@pytest.mark.parametrize("f", EXACT_CASES)
@pytest.mark.parametrize("seed", range(3))
def test_exact_cases_come_back_with_whole_or_half_numbers(f, seed):
    result = dn.decouple(f.expand(), len(f.branches), seed=seed)
    g = result.function
    assert result.error < 1e-12
    assert result.status == "converged"
    assert congruence_coefficient(g.V, f.V)[0] > 1 - 1e-12
    np.testing.assert_allclose(g.expand().coefficients, f.expand().coefficients, atol=1e-9)
    numbers = np.concatenate([g.V, g.W, g.c, *(branch.pieces for branch in g.branches)], axis=None)
    assert not (2 * numbers % 1).any()
    assert not g.A.any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_method_prints_the_same_equations(method, solver):
    f1 = 54 * a**3 - 54 * a**2 * b + 8 * a**2 + 18 * a * b**2 + 16 * a * b - 2 * b**3
    f1 += 8 * b**2 + 8 * b + 1
    f2 = -27 * a**3 + 27 * a**2 * b - 24 * a**2 - 9 * a * b**2 - 48 * a * b - 15 * a + b**3
    f2 += -24 * b**2 - 19 * b - 3
    lines = str(dn.decouple([f1, f2], method=method, solver=solver)).splitlines()
    assert [line for line in lines[1:] if line] == [
        "f1 = -g1(x1) + 2 g2(x2)",
        "f2 = 3 g1(x1) - g2(x2)",
        "x1 = a + b",
        "g1(x) = -8 x^2 - 6 x - 1",
        "x2 = 3 a - b",
        "g2(x) = x^3 - x",
    ]


@pytest.mark.parametrize("seed", range(500, 515))
def test_planted_problems_are_recovered(seed):
    f = planted_problem(seed)
    result = dn.decouple(f.expand(), len(f.branches))
    assert distance(f, result.function) < 1e-8


def test_the_search_finds_the_fewest_branches():
    f = dn.DecoupledFunction(uniform(3, 4), uniform(1, 4, seed=1), list(uniform(4, 6, seed=2)))
    result = dn.decouple(f.expand())
    assert list(result.curve) == [0, 1, 2, 3, 4]
    assert result.curve[3] > 1e-8 > result.curve[4] == result.error
    loose = dn.decouple(f.expand(), tolerance=0.1)
    rank = len(loose.function.branches)
    assert rank < 4
    assert loose.error <= 0.1 < loose.curve[rank - 1]


def test_a_search_that_cannot_meet_its_tolerance_says_so():
    result = dn.decouple((a + b) ** 5, degree=3)
    assert result.status == "iteration limit"
    assert result.error > 1e-3
    assert len(result.function.branches) == 1


def test_the_error_is_that_of_the_values():
    f = dense(4, 2, 3)
    result = dn.decouple(f, 2, **QUICK)
    z = result.points
    relative = (result.function(z) - f(z)) / f(z).std(axis=0)
    assert result.error == pytest.approx(np.sqrt(np.mean(relative**2)))
    assert list(result.history) == sorted(result.history, reverse=True)


@pytest.mark.parametrize(
    ("method", "build"), [("jacobian", dn.jacobian_tensor), ("hessian", dn.hessian_tensor)]
)
def test_factors_rebuild_the_tensor(method, build):
    f = EXACT_CASES[0].expand()
    result = dn.decouple(f, 2, method=method)
    rebuilt = tensorly.cp_to_tensor(result.factors)
    np.testing.assert_allclose(rebuilt, build(f, result.points), atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("basis", ["polynomial", "spline", "tanh"])
def test_a_linear_map_gives_a_linear_result(method, basis):
    result = dn.decouple([2 * a - b + 1, 3], 2, method=method, basis=basis)
    np.testing.assert_allclose(result.function.A, [[2, -1], [0, 0]], atol=1e-12)
    np.testing.assert_allclose(result.function.c, [1, 3])
    assert result.diagnostics.unused == (0, 1)


def test_spare_branches_are_zero():
    result = dn.decouple((a + 2 * b) ** 3 + (a - c) ** 4, 4)
    assert result.error < 1e-12
    assert result.diagnostics.unused == (2, 3)
    assert "Not needed: g3, g4." in str(result)


def test_diagnostics_name_branches_that_cancel():
    found = dn.decouple((a + b / 100) ** 3 - a**3 + c**3, 3).diagnostics
    assert (found.parallel, found.cancelling) == (((1, 2),), (1, 2))
    clean = dn.decouple(EXACT_CASES[0], 2).diagnostics
    assert (clean.parallel, clean.cancelling, clean.quadratic) == ((), (), (0,))


def test_branches_do_not_cancel_without_need():
    assert not dn.decouple(a**2 * b, 3).diagnostics.parallel
    assert not dn.decouple(dense(5, 1, 3), 4, method="hessian", **QUICK).diagnostics.cancelling


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("m", "n", "degree", "r"), [(5, 2, 3, 3), (6, 1, 2, 3)])
def test_the_result_does_not_depend_on_units(method, m, n, degree, r):
    f, z = dense(m, n, degree), np.cumsum(uniform(300, m) * 0.3 ** np.arange(m), axis=1)
    scale, gain = np.logspace(-4, 4, m), 1e-3
    offset = 1e3 * scale * uniform(m)
    exponents = f.exponents
    other = dn.Polynomial(exponents, gain * f.coefficients / (scale**exponents).prod(1), offset)
    first = dn.decouple(f, r, points=z, method=method, **QUICK).function
    second = dn.decouple(other, r, points=z * scale + offset, method=method, **QUICK).function
    assert distance(first, lambda x: second(x * scale + offset) / gain, z) < 1e-5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("varying", [0, 1, 2])
def test_constant_and_duplicated_variables_with_too_many_branches(method, varying):
    z = np.full((200, 4), 3.0)
    z[:, :varying] = uniform(200, varying)
    z[:, 3] = 2 * z[:, 0]
    f = dense(4, 2, 3)
    g = dn.decouple(f, 12, points=z, method=method, restarts=1, max_iterations=30).function
    assert g.V.shape == (4, 12)
    np.testing.assert_allclose(g(z), f(z), atol=1e-6)


def test_threads_give_the_same_result():
    f = dense(4, 1, 3)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: dn.decouple(f, 3, **QUICK), range(3)))
    assert len({str(result) for result in results}) == 1


@pytest.mark.parametrize("known", ["values", "jacobians", "hessians"])
def test_derivatives_computed_by_the_user(known):
    f, z = EXACT_CASES[2], uniform(100, 2, seed=3)
    arrays = {"values": f(z), "jacobians": dn.jacobian_tensor(f, z), "hessians": f.hessian(z)}
    result = dn.decouple(dn.Derivatives(z, **{known: arrays[known]}), 3, degree=3)
    assert result.error < 1e-9
    np.testing.assert_allclose(result.function.hessian(z), f.hessian(z), atol=1e-6)


def test_a_fitted_model_brings_its_points_and_names():
    u = uniform(400)
    y = np.zeros(400)
    for t in range(1, 400):
        y[t] = 0.5 * y[t - 1] + u[t] - 0.1 * (y[t - 1] + 2 * u[t]) ** 3
    result = dn.decouple(fit_coupled(dn.Record(u, y), output_lags=1, input_lags=0))
    assert result.error < 1e-8
    assert "x1 = y(t-1) + 2 u(t)" in str(result)


@pytest.mark.parametrize("method", METHODS)
def test_splines_decouple_a_map_that_is_no_polynomial(method):
    formulas = [sympy.sin(2 * a + b) + sympy.exp(a - b), sympy.exp(a - b) - sympy.sin(2 * a + b)]
    g = dn.decouple(formulas, 2, basis="spline", method=method, restarts=2).function
    assert congruence_coefficient(g.V, np.array([[2.0, 1], [1, -1]]))[0] > 1 - 1e-6
    assert distance(g, lambda z: np.transpose(sympy.lambdify([a, b], formulas)(*z.T))) < 0.02


def test_splines_follow_a_kink():
    result = dn.decouple(sympy.Abs(a + b) + sympy.sin(a - b), basis="spline", restarts=2)
    assert len(result.function.branches) == 2
    assert result.error < 1e-2


def test_smoothing_steadies_splines_on_noisy_values():
    z = uniform(60, 1)
    noisy = dn.Derivatives(z, np.sin(3 * z) + 0.3 * uniform(60, 1, seed=1))
    inside = 0.9 * uniform(200, 1, seed=2)

    def miss(smoothing):
        g = dn.decouple(noisy, 1, basis="spline", knots=30, smoothing=smoothing, **QUICK).function
        return np.std(g(inside) - np.sin(3 * inside))

    assert miss(0.01) < 0.6 * miss(0.0)


@pytest.mark.parametrize("method", METHODS)
def test_tanh_units_are_recovered(method):
    first, second = sympy.tanh(2 * a + b - 0.5), sympy.tanh(a - b + c + 0.25)
    result = dn.decouple([first + 3 * second, first], 2, basis="tanh", method=method)
    assert result.error < 1e-9
    assert "g1(x) = 3 tanh(x + 0.25)" in str(result)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dn.decouple(a**2 + sympy.sin(b)), r"sin\(b\)"),
        (lambda: dn.decouple(a * b, variables=[a]), "b must be among the variables"),
        (lambda: dn.decouple("a * b"), "f must be a Polynomial"),
        (lambda: dn.decouple(np.sin), "f must be a Polynomial"),
        (lambda: dn.decouple(sympy.log(a), basis="spline"), "not finite and real"),
        (lambda: dn.decouple(a * b, -1), "branches"),
        (lambda: dn.decouple(a * b, method="als"), "method must be one of"),
        (lambda: dn.decouple(a * b, solver="newton"), "solver must be one of"),
        (
            lambda: dn.decouple(dn.Derivatives(uniform(9, 2), np.ones(9)), solver="als"),
            "needs jacobians or hessians",
        ),
        (lambda: dn.decouple(a * b, tolerance=np.nan), "tolerance"),
        (lambda: dn.decouple(a * b, knots=4), "knots is a setting of"),
        (lambda: dn.decouple(a * b, points=np.ones((9, 3))), r"\(N, 2\)"),
        (lambda: dn.decouple(a * b, points=np.ones((2, 2))), "more points than variables"),
        (lambda: dn.decouple(a**3, points=[1e200, 2e200, 0]), "not finite"),
        (lambda: dn.decouple(dense(40, 1, 2), 400), "past the limit"),
        (lambda: dn.Derivatives(uniform(9, 2)), "at least one"),
        (lambda: dn.Derivatives(uniform(9, 2), jacobians=np.ones((9, 3))), "jacobians must"),
        (lambda: dn.Derivatives(uniform(9, 2), np.ones((9, 3)), np.ones((9, 2))), "outputs differ"),
        (
            lambda: dn.decouple(dn.Derivatives(uniform(9, 2), np.ones(9)), method="hessian"),
            "needs hessians",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_result_prints_on_a_console_that_lacks_its_characters(monkeypatch):
    result = dn.decouple(sympy.Symbol("Δp") ** 3)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert "x1 = dp" in str(result)
    assert "1 -> 1" in repr(result)


def test_decoupling_a_polynomial_loads_no_heavy_module():
    code = (
        "import sys, decoupled_narx as dn; print(dn.decouple(dn.Polynomial([[2, 1]], [1]), 3));"
        "assert not {'tensorly', 'sympy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
