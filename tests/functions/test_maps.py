import io
import sys

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import decoupled_narx as dn
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.monomials import all_exponents
from decoupled_narx.functions.piecewise import value_and_slope
from decoupled_narx.functions.points import Whitening

BASES = [Basis("polynomial", 8), Basis("spline", knots=6), Basis("tanh")]


def random_branch(basis, rng, edge=1.2):
    pieces = basis.table @ (rng.normal(size=len(basis)) / np.sqrt(basis.roughness))
    return dn.Branch(pieces, rng.normal(), 1.5, *basis.tails(edge, 0.5), basis.family)


def random_map(basis, rng, edge=1.2):
    branches = [random_branch(basis, rng, edge) for _ in range(3)]
    V, W, A, c = (rng.normal(size=shape) for shape in [(4, 3), (2, 3), (2, 4), 2])
    return dn.DecoupledFunction(V, W, branches, A, c)


def random_polynomial(rng):
    exponents = all_exponents(4, 4)[rng.permutation(70)[:25]]
    return dn.Polynomial(exponents, rng.normal(size=(2, 25)), rng.normal(size=4))


def differences(f, z, h=1e-6):
    return np.stack([(f(z + h * e) - f(z - h * e)) / (2 * h) for e in np.eye(z.shape[1])], -1)


@pytest.mark.parametrize("basis", BASES, ids=str)
@pytest.mark.parametrize("order", [1, 2, 3])
def test_branch_derivatives_match_finite_differences(basis, order):
    rng = np.random.default_rng(0)
    g, x = random_branch(basis, rng), rng.uniform(-6, 6, 200)
    expected = (g(x + 1e-6, order - 1) - g(x - 1e-6, order - 1)) / 2e-6
    np.testing.assert_allclose(g(x, order), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("basis", BASES, ids=str)
def test_branch_is_smooth_and_reaches_its_bound(basis):
    g = random_branch(basis, np.random.default_rng(1))
    x = np.linspace(-40, 40, 400_001)
    assert np.abs(np.diff(g(x, 1))).max() < 1e-2 * np.abs(g(x, 1)).max()
    assert g.bound == pytest.approx(np.abs(g(x)).max(), rel=1e-6)


def test_tanh_unit_is_a_tanh():
    x = np.linspace(-9, 9, 37)
    unit = Basis("tanh").branch(np.array([2.0]), 1.0, 3.0)
    np.testing.assert_allclose(unit(x), 2 * np.tanh((x - 1) / 3), atol=1e-15)


def test_spline_basis_spans_the_cubic_splines():
    s = np.linspace(-1, 1, 301)
    spline = CubicSpline(np.linspace(-1, 1, 8), np.random.default_rng(2).normal(size=8))(s)
    design = np.column_stack([np.ones_like(s), s, Basis("spline", knots=6).matrix(s)])
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, spline)[0], spline, atol=1e-10)


@pytest.mark.parametrize("basis", [None, *BASES], ids=str)
def test_jacobians_and_hessians_match_finite_differences(basis):
    rng = np.random.default_rng(3)
    f = random_map(basis, rng) if basis else random_polynomial(rng)
    z = rng.normal(size=(30, 4))
    np.testing.assert_allclose(f.jacobian(z), differences(f, z), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(f.hessian(z), differences(f.jacobian, z), rtol=1e-5, atol=1e-5)


def test_polynomial_matches_a_plain_sum():
    rng = np.random.default_rng(4)
    f, z = random_polynomial(rng), rng.normal(size=4)
    terms = [np.prod((z - f.center) ** row) for row in f.exponents]
    np.testing.assert_allclose(f(z), f.coefficients @ terms)


@pytest.mark.parametrize("seed", range(8))
def test_substitution_and_canonical_form_keep_the_values(seed):
    rng = np.random.default_rng(seed)
    matrix, offset, x = rng.normal(size=(4, 3)), rng.normal(size=4), rng.normal(size=(20, 3))
    z, decoupled = x @ matrix.T + offset, random_map(BASES[seed % 3], rng)
    for f in decoupled, random_polynomial(rng):
        np.testing.assert_allclose(f.substitute(matrix, offset)(x), f(z), rtol=1e-9)
    np.testing.assert_allclose(decoupled.canonical(z)(z), decoupled(z), rtol=1e-9)


def test_expansion_keeps_the_values():
    rng = np.random.default_rng(5)
    f, z = random_map(Basis("polynomial", 5), rng, edge=np.inf), rng.normal(size=(20, 4))
    np.testing.assert_allclose(f.expand(rng.normal(size=4))(z), f(z), rtol=1e-9)


def test_whitening_drops_constant_and_duplicated_variables():
    a, b = np.random.default_rng(6).normal(size=(2, 500))
    z = np.column_stack([a, 1e5 + 1e-3 * b, np.full(500, 0.1), 2 * a])
    white = Whitening.of(z)(z)
    np.testing.assert_allclose(white.T @ white / 500, np.eye(2), atol=1e-6)


@pytest.mark.parametrize("basis", BASES, ids=str)
@pytest.mark.parametrize("low, high", [(-0.4, 0.9), (-7, -1), (2, 2), (0.5, 30)])
def test_the_largest_size_over_an_interval_is_that_on_a_fine_grid(basis, low, high):
    g = random_branch(basis, np.random.default_rng(1))
    on_grid = np.abs(g(np.linspace(low, high, 100_001))).max()
    assert g.largest_size(low, high) == pytest.approx(on_grid, rel=1e-6)


def test_only_a_constant_polynomial_is_bounded_on_an_infinite_interval():
    assert dn.Branch([0, 1]).largest_size(0, np.inf) == np.inf
    assert dn.Branch([-2, 0]).largest_size(0, np.inf) == 2
    with pytest.raises(ValueError, match="at most high"):
        dn.Branch([0, 1]).largest_size(1, 0)


@pytest.mark.parametrize(
    "s, value, slope",
    [(0.5, 0.25, 1), (1.25, 1.5, 2), (-2.5, 2 + 2 * np.tanh(1), -2 / np.cosh(1) ** 2)],
)
def test_the_compiled_branch_follows_its_formula(s, value, slope):
    pieces, shapes = np.zeros((2, 3, 4)), np.array([[np.inf, 0, 3], [1, 0.5, 1]])
    pieces[1, 0, 2] = 1  # s², straight from 1 to 1.5 and then levelling off
    assert value_and_slope(s, pieces, shapes, 1) == pytest.approx((value, slope))


def test_both_kinds_of_map_describe_themselves_alike():
    # 1 + 2 z₁ + (z₁ − z₂)², in both forms
    decoupled = dn.DecoupledFunction([[1], [-1]], [[1]], [[0, 0, 1]], [[2, 0]], [1])
    exponents = [[0, 0], [1, 0], [2, 0], [1, 1], [0, 2]]
    coupled = dn.Polynomial(exponents, [3, 2, 1, -2, 1], center=[1, 1])
    for f, kind, r in (decoupled, "decoupled", 1), (coupled, "coupled", 0):
        assert (f.kind, len(f.branches), f.degree, f.is_affine) == (kind, r, 2, False)
        assert (f.V.shape, f.W.shape) == ((2, r), (1, r))
        assert f.branch_values(np.ones((5, 2))).shape == (5, r)
        assert (f.A.tolist(), f.c.tolist()) == ([[2, 0]], [1])
        assert f.expand(f.center)([3, 1]) == pytest.approx([11])
        assert f.form().lambdify()(3.0, 1.0) == pytest.approx([11])
    assert dn.DecoupledFunction.affine([[1, 2]]).is_affine
    assert dn.Polynomial([[0, 1]], [1]).is_affine
    assert random_map(Basis("tanh"), np.random.default_rng(0)).degree is None


@pytest.mark.parametrize("basis", [None, *BASES], ids=str)
def test_the_nonlinear_bound_holds(basis):
    rng = np.random.default_rng(7)
    f = random_map(basis, rng) if basis else random_polynomial(rng)
    reach = np.array([0.5, 2, 0, 1])
    z = reach * rng.uniform(-1, 1, (2000, 4))
    assert (np.abs(f(z) - z @ f.A.T) <= np.abs(f.nonlinear_bound(reach)).sum(axis=1)).all()


def test_the_nonlinear_bound_is_infinite_only_where_an_unbounded_variable_acts():
    # z₁ + 3 z₂² and z₁ z₂
    coupled = dn.Polynomial([[1, 0], [0, 2], [1, 1]], [[1, 3, 0], [0, 0, 1]])
    assert coupled.nonlinear_bound([np.inf, 2]).tolist() == [[0, 12, 0], [0, 0, np.inf]]
    assert not coupled.nonlinear_bound([np.inf, 0]).any()
    branches = [[0, 0, 1], [0, 0, 1], Basis("tanh").branch(np.array([5.0]))]
    decoupled = dn.DecoupledFunction([[0, 1, 1], [1, 1, 0]], [[3, 0, -1], [0, 1, 0]], branches)
    assert decoupled.nonlinear_bound([np.inf, 2]).tolist() == [[0, 12, 0, -5], [0, 0, np.inf, 0]]
    with pytest.raises(ValueError, match="reach must hold 2 sizes"):
        decoupled.nonlinear_bound([-1, 2])


def test_maps_print_on_a_console_without_arrows(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert repr(dn.Polynomial([[2, 1]], [1])) == "Polynomial(2 -> 1, degree 3, 1 terms)"
    assert repr(dn.DecoupledFunction.affine([[1, 2]])) == "DecoupledFunction(2 -> 1, 0 branches)"
