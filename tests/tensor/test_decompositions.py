"""Derivative tensors, the two kinds of CPD, and their normal equations."""

import tracemalloc

import numpy as np
import pytest
import sympy
import tensorly
from tensorly.cp_tensor import CPTensor, cp_normalize, cp_permute_factors
from tensorly.metrics import congruence_coefficient

import decoupled_narx as dn
from decoupled_narx.functions.basis import Basis
from decoupled_narx.tensor.compression import Compressed
from decoupled_narx.tensor.constrained import ConstrainedProblem
from decoupled_narx.tensor.derivatives import derivative
from decoupled_narx.tensor.diagnostics import uniqueness_bound
from decoupled_narx.tensor.sample import Sample
from decoupled_narx.tensor.terms import Terms, unit_rows
from decoupled_narx.tensor.unstructured import SOLVERS, _evaluate

BASES = [Basis("polynomial", 5), Basis("spline", knots=3), Basis("tanh")]


def planted(m, n, r, degree=4, seed=0):
    rng = np.random.default_rng(seed)
    V, W = rng.normal(size=(m, r)), rng.normal(size=(n, r))
    return dn.DecoupledFunction(V, W, list(rng.normal(size=(r, degree + 1))))


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def differences(function, x, step=1e-6):
    moves = step * np.eye(len(x))
    return np.array([(function(x + move) - function(x - move)) / (2 * step) for move in moves]).T


def test_tensors_equal_sympy_derivatives():
    a, b, c = variables = sympy.symbols("a b c")
    formulas = [a**2 * b - 3 * c**3 + a, a * b * c + b**4]
    f, z = dn.Polynomial.from_sympy(formulas, variables), normal(4, 3)
    jacobians, hessians = dn.jacobian_tensor(f, z), dn.hessian_tensor(f, z)
    assert (jacobians.shape, hessians.shape) == ((2, 3, 4), (2, 3, 3, 4))
    for k, point in enumerate(z):
        at = dict(zip(variables, point, strict=True))
        first = sympy.Matrix(formulas).jacobian(variables).subs(at)
        second = [sympy.hessian(formula, variables).subs(at).tolist() for formula in formulas]
        np.testing.assert_allclose(jacobians[..., k], np.array(first, dtype=float), atol=1e-12)
        np.testing.assert_allclose(hessians[..., k], np.array(second, dtype=float), atol=1e-12)


@pytest.mark.parametrize(
    ("build", "m", "n", "r"),
    [(dn.jacobian_tensor, 4, 3, 5), (dn.hessian_tensor, 4, 1, 5), (dn.hessian_tensor, 3, 2, 4)],
)
def test_cpd_recovers_planted_factors(build, m, n, r):
    f = planted(m, n, r)
    tensor = build(f, normal(200, m))
    result = dn.cpd(tensor, r)
    assert result.error < 1e-10
    assert congruence_coefficient(result.V, f.V)[0] > 1 - 1e-12
    np.testing.assert_allclose(tensorly.cp_to_tensor(result.factors), tensor, atol=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("order", [1, 2])
def test_every_solver_recovers_all_factors_past_the_algebraic_start(solver, order):
    f, z = planted(4, 4, 5, degree=5), normal(200, 4)
    truth = CPTensor((None, [f.W, *[f.V] * order, f.branch_values(z, order)]))
    result = dn.cpd(tensorly.cp_to_tensor(truth), 5, solver=solver, max_iterations=5000)
    assert result.error < 1e-9
    assert result.status == "converged"
    truth = cp_normalize(truth)
    found, _ = cp_permute_factors(truth, cp_normalize(result.factors))
    np.testing.assert_allclose(found.weights, truth.weights, rtol=1e-6)
    for factor, true_factor in zip(found.factors, truth.factors, strict=True):
        np.testing.assert_allclose(np.abs(np.sum(factor * true_factor, axis=0)), 1, atol=1e-9)


def test_als_says_when_it_runs_out_of_sweeps():
    tensor = dn.jacobian_tensor(planted(4, 3, 5), normal(200, 4))
    errors = []
    for sweeps in 0, 1, 5:
        result = dn.cpd(tensor, 5, solver="als", restarts=1, max_iterations=sweeps)
        assert result.status == "iteration limit"
        errors.append(result.error)
    assert errors[0] > errors[1] > errors[2]


def test_cpd_names_the_solvers():
    with pytest.raises(ValueError, match="solver must be one of 'lm', 'als', 'als-lm'"):
        dn.cpd(np.ones((2, 2, 2)), 1, solver="newton")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(3, 4, 50), (2, 3, 3, 50)])
def test_cpd_reports_its_true_error(shape, solver):
    tensor = normal(*shape)
    result = dn.cpd(tensor, 2, solver=solver, restarts=2)
    left = np.linalg.norm(tensorly.cp_to_tensor(result.factors) - tensor)
    assert result.error == pytest.approx(left / np.linalg.norm(tensor))


@pytest.mark.parametrize("shape", [(3, 3, 5), (1, 3, 3, 5), (1, 1, 1)])
@pytest.mark.parametrize("entry", [1.0, 0.0, 1e200])
@pytest.mark.parametrize("solver", SOLVERS)
def test_cpd_of_a_constant_tensor_at_rank_two(shape, entry, solver):
    result = dn.cpd(np.full(shape, entry), 2, solver=solver)
    np.testing.assert_allclose(np.linalg.norm(result.V, axis=0), 1)
    np.testing.assert_allclose(tensorly.cp_to_tensor(result.factors), entry, rtol=1e-9)


def test_cpd_above_the_shortest_side_takes_memory_like_the_tensor():
    tensor = dn.jacobian_tensor(planted(6, 3, 8), normal(5000, 6))
    dn.cpd(tensor[..., :20], 2, restarts=1)
    tracemalloc.start()
    result = dn.cpd(tensor, 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.error < 1e-9
    assert peak < 10 * tensor.nbytes


@pytest.mark.parametrize("shape", [(3, 3), (1, 2, 3, 4), (0, 2, 2)])
def test_cpd_names_a_wrong_shape(shape):
    with pytest.raises(ValueError, match=r"\(n, m, N\) or \(n, m, m, N\)"):
        dn.cpd(np.ones(shape), 1)


@pytest.mark.parametrize("rank", [0, 3, 40, 90])
def test_compression_loses_nothing(rank):
    tensor = (normal(300, rank) @ normal(rank, 90, seed=2)).reshape(300, 9, 10)
    small = Compressed.of(tensor.copy())
    assert len(small.core) == rank
    np.testing.assert_allclose(
        small.size * np.tensordot(small.span, small.core, 1), tensor, atol=1e-10
    )


def test_the_uniqueness_bound_of_jacobians_is_the_published_one():
    for m, n in np.ndindex(8, 6):
        holds = [r for r in range(1, 99) if (m + 1) * m * (n + 1) * n >= 2 * r * (r - 1)]
        assert uniqueness_bound(m + 1, n + 1, 1) == max(holds)


@pytest.mark.parametrize("basis", BASES, ids=str)
@pytest.mark.parametrize("orders", [(0,), (1,), (2,), (0, 1, 2)], ids=str)
def test_constrained_equations_equal_those_of_the_explicit_jacobian(basis, orders):
    f, z, ridge, smoothing = planted(3, 2, 4), normal(40, 3), 0.03, 0.01
    sample = Sample.of(z, lambda order: derivative(f, z, order), 0, orders)
    problem = ConstrainedProblem(sample.points, sample.targets, basis, smoothing)
    fit = problem.evaluate(problem.start(normal(2, 2, seed=3), normal(2, 3, seed=4)).ravel(), ridge)

    def residuals(x):
        g, (_, lines, c) = problem.function(x), problem.split(x)
        curvature = np.sum(lines[:, :-1] ** 2, axis=1)[:, None] * np.sqrt(basis.roughness) * c
        found = [np.sqrt(smoothing) * curvature.ravel()]
        for target in sample.targets:
            tensor, parts = target.tensor, []
            for i, branch in enumerate(g.branches):
                alone = dn.DecoupledFunction(g.V[:, [i]], g.W[:, [i]], [branch])
                rows = derivative(alone, sample.points, tensor.order).reshape(len(z), -1)
                parts.append(target.remove_affine(rows.T).T / tensor.size)
            stacked = [sum(parts) - tensor.span @ tensor.rows, *(np.sqrt(ridge) * p for p in parts)]
            found.append(np.sqrt(target.weight) * np.ravel(stacked))
        return np.concatenate(found)

    jacobian, residual = differences(residuals, fit.x), residuals(fit.x)
    equations = fit.linearize(ridge)
    assert fit.misfit + ridge * fit.energy == pytest.approx(residual @ residual)
    size = np.abs(equations.gram).max()
    np.testing.assert_allclose(equations.gram, jacobian.T @ jacobian, atol=1e-7 * size)
    np.testing.assert_allclose(equations.gradient, -residual @ jacobian, atol=1e-7 * size)


@pytest.mark.parametrize("order", [1, 2])
def test_the_unstructured_gradient_equals_finite_differences(order):
    tensor, ridge = Compressed.of(derivative(planted(3, 2, 4), normal(30, 3), order)), 0.03

    def fit_at(x):
        w, v = np.hsplit(x.reshape(3, 5), [2])
        return _evaluate(tensor, Terms(unit_rows(w), unit_rows(v), order), ridge)

    fit = fit_at(normal(15))
    slope = differences(lambda x: fit_at(x).misfit + ridge * fit_at(x).energy, fit.x)
    np.testing.assert_allclose(fit.linearize(ridge).gradient, -slope / 2, atol=1e-8)
