import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import decoupled_narx as dn
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.monomials import all_exponents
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
