"""Dense and bordered normal equations against plain dense solves."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from decoupled_narx.optimize.equations import BorderedEquations, NormalEquations, solve_gram

dampings = st.sampled_from([0, 1e-6, 0.1, 100])


def chain(shared=3, local=8, bandwidth=3, seed=0):
    """J, r and their equations; each row of J sees `bandwidth` neighbouring local unknowns."""
    rng = np.random.default_rng(seed)
    J = rng.normal(size=(5 * (shared + local), shared + local))
    offset = np.arange(local) - np.arange(len(J))[:, None] % max(local, 1)
    J[:, shared:] *= (offset >= 0) & (offset < bandwidth)
    r = rng.normal(size=len(J))
    gram, gradient = J.T @ J, J.T @ r
    band = np.zeros((bandwidth, local))
    for i in range(min(bandwidth, local)):
        band[i, : local - i] = gram[shared:, shared:].diagonal(-i)
    block = NormalEquations(gram[:shared, :shared], gradient[:shared])
    return J, r, BorderedEquations(block, band, gram[shared:, :shared], gradient[shared:])


def assert_step(equations, damping, J, r, metric):
    """The step solves the damped problem, and the sum of squares falls as it promises."""
    step, promised = equations.step(damping)
    assert_allclose(step, np.linalg.solve(J.T @ J + damping * np.diag(metric), J.T @ r), atol=1e-9)
    assert promised == pytest.approx(r @ r - np.sum((r - J @ step) ** 2))


@given(st.integers(0, 99), dampings)
def test_a_dense_step(seed, damping):
    J, r, _ = chain(seed=seed)
    equations, metric = NormalEquations(J.T @ J, J.T @ r), np.arange(11.0) % 3
    assert_step(equations, damping, J, r, np.sum(J**2, axis=0))
    assert_step(replace(equations, metric=metric), damping, J, r, metric)


@given(st.integers(1, 4), st.integers(0, 12), st.integers(1, 4), st.integers(0, 99), dampings)
def test_a_bordered_step_equals_the_dense_one(shared, local, bandwidth, seed, damping):
    J, r, equations = chain(shared, local, bandwidth, seed)
    metric = np.sum(J**2, axis=0)
    given_metric = replace(equations, shared=replace(equations.shared, metric=metric[:shared]))
    assert_step(given_metric, damping, J, r, metric)
    assert_allclose(equations.step(0)[0], np.linalg.lstsq(J, r)[0], atol=1e-9)


@pytest.mark.parametrize("local", [0, 8])
def test_eliminating_the_local_unknowns_projects_them_out(local):
    J, r, equations = chain(local=local)
    inverse = np.linalg.pinv(J[:, 3:])
    projected = J[:, :3] - J[:, 3:] @ inverse @ J[:, :3]
    assert_allclose(equations.reduced().gram, projected.T @ projected)
    assert_allclose(equations.reduced().gradient, projected.T @ r)
    assert_allclose(equations.local_step(), np.r_[0, 0, 0, inverse @ r])


def test_a_local_unknown_without_effect_stays_put():
    J, r, equations = chain(bandwidth=1)
    J[:, 5] = equations.band[:, 2] = equations.border[2] = equations.gradient[2] = 0
    assert_allclose(equations.step(0)[0], np.linalg.lstsq(J, r)[0], atol=1e-9)


def test_overflow_is_noticed():
    equations = chain()[2]
    assert equations.is_finite
    assert not replace(equations, band=np.full((3, 8), np.inf)).is_finite


def test_a_singular_system_is_solved_and_left_unchanged():
    J, r, _ = chain()
    J = np.c_[J, J[:, 0] + J[:, 1], np.zeros(len(J))]
    gram, gradient = J.T @ J, J.T @ r
    solution = solve_gram(gram, gradient)
    assert_allclose(J @ solution, J @ np.linalg.lstsq(J, r)[0], atol=1e-9)
    assert abs(solution).max() < 10
    assert_array_equal(np.c_[gram, gradient], np.c_[J.T @ J, J.T @ r])


@pytest.mark.parametrize("size", [0, 3])
def test_an_empty_or_zero_system_gives_zeros(size):
    assert_array_equal(solve_gram(np.zeros((size, size)), np.zeros(size)), np.zeros(size))
