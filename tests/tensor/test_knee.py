"""The search over ranks stops at the knee for estimated maps, and not for exact ones."""

import numpy as np
import pytest
import sympy
from tensorly.metrics import congruence_coefficient

import decoupled_narx as dn
from benchmarks.decoupling import estimated_problem, planted_problem
from decoupled_narx.functions.monomials import all_exponents
from decoupled_narx.tensor.knee import count_generic_rank, is_knee

QUICK = {"restarts": 3}


def planted_cubic(m, sizes):
    rng = np.random.default_rng(0)
    V = rng.normal(size=(m, len(sizes)))
    branches = [[0, 0, size, size] for size in sizes]
    return dn.DecoupledFunction(V / np.linalg.norm(V, axis=0), [[1] * len(sizes)], branches)


def perturbed(f, noise):
    exact = f.expand()
    errors = noise * np.random.default_rng(1).normal(size=exact.coefficients.shape)
    return dn.Polynomial(exact.exponents, exact.coefficients + errors)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("bare", [False, True], ids=["model", "polynomial"])
def test_an_estimate_of_two_branches_gets_two(seed, bare):
    planted, coupled = estimated_problem(seed, 0.1)
    z = coupled.sample_points(500, 0)
    result = dn.decouple(coupled.function if bare else coupled, points=z, **QUICK)
    assert len(result.function.branches) == 2
    assert result.status == "converged"
    truth = planted.function(z)
    assert np.std(result.function(z) - truth) < np.std(coupled.function(z) - truth)


def test_a_polynomial_with_noisy_coefficients_needs_no_points():
    f = planted_cubic(7, [1, -1])
    result = dn.decouple(perturbed(f, 0.01), **QUICK)
    assert result.at_knee
    assert "Stopped at the knee" in str(result)
    assert list(result.curve) == [0, 1, 2, 3, 4, 5]
    assert result.curve[2] == result.error
    assert congruence_coefficient(result.function.V, f.V)[0] > 0.999


def test_a_weak_branch_above_the_noise_is_kept():
    result = dn.decouple(perturbed(planted_cubic(5, [1, 0.1]), 0.001), **QUICK)
    assert len(result.function.branches) == 2


def test_a_given_tolerance_goes_past_the_knee():
    noisy = perturbed(planted_cubic(5, [1, -1]), 0.01)
    tolerance = dn.decouple(noisy, **QUICK).error / 2
    result = dn.decouple(noisy, tolerance=tolerance, **QUICK)
    assert not result.at_knee
    assert result.error <= tolerance


@pytest.mark.parametrize(("m", "weak"), [(7, 5), (3, 2)])
def test_an_exact_map_keeps_branches_that_are_as_weak_as_noise(m, weak):
    result = dn.decouple(planted_cubic(m, [1, -1] + [1e-3] * weak).expand())
    assert len(result.function.branches) == 2 + weak
    assert result.error < 1e-8


def test_the_rounding_error_of_an_exact_fit_is_no_noise_floor():
    f = planted_problem(10_040)  # adding branches one at a time overshoots its rank
    result = dn.decouple(f.expand())
    assert not result.at_knee
    assert len(result.function.branches) == len(f.branches)


def test_a_formula_is_taken_as_exact():
    noisy = perturbed(planted_cubic(5, [1, -1]), 0.01)
    result = dn.decouple(noisy.to_sympy(), variables=sympy.symbols("z1:6"), restarts=1)
    assert not result.at_knee
    assert result.error < 1e-8


def test_a_polynomial_without_a_knee_says_that_it_may_be_noise():
    exponents = all_exponents(3, 3)
    f = dn.Polynomial(exponents, np.random.default_rng(0).normal(size=len(exponents)))
    result = dn.decouple(f)
    assert len(result.function.branches) >= count_generic_rank(3, 1, 3) == 4
    assert "fit any polynomial of this size" in str(result)


@pytest.mark.parametrize(
    ("errors", "knees"),
    [
        ([1, 0.6, 0.02, 0.018, 0.016, 0.014], [2]),
        ([1, 0.1, 0.09, 0.01, 0.009, 0.008, 0.007], [3]),
        ([1, 0.4, 0.16, 0.06, 0.02, 0.008], []),
        ([1, 0.9, 0.8, 0.7, 0.6, 0.5], []),
    ],
    ids=["one step", "two steps", "steady fall", "slow fall"],
)
def test_what_counts_as_a_knee(errors, knees):
    assert [r for r in range(1, len(errors) - 3) if is_knee(errors, r, np.inf)] == knees
