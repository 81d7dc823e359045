"""Forward selection and the l1 path find the terms of planted sparse models."""

from functools import cache
from itertools import islice

import numpy as np
import pytest
from sklearn.linear_model import lars_path

import decoupled_narx as dn
from benchmarks.noise import sparse_problem
from decoupled_narx.starts.terms import SELECTIONS, _lasso

problem = cache(sparse_problem)
both = pytest.mark.parametrize("selection", SELECTIONS)


def fit(record, **options):
    return dn.fit_coupled(record, output_lags=3, input_lags=3, **options).function


@both
@pytest.mark.parametrize("terms", [None, 5])
@pytest.mark.parametrize(("noise", "pole"), [(0.01, 0.0), (0.0, 0.8)], ids=["noisy", "low-pass"])
def test_the_planted_terms_are_recovered(selection, terms, noise, pole):
    for seed in range(10):
        model, record = problem(seed, noise, pole)
        found = fit(record, selection=selection, terms=terms)
        np.testing.assert_array_equal(found.exponents, model.function.exponents)
        np.testing.assert_allclose(
            found.coefficients, model.function.coefficients, atol=10 * noise + 1e-8
        )


@both
def test_each_output_has_its_own_terms(selection):
    (one, first), (other, second) = problem(0, 0.01, 0.0), problem(1, 0.01, 0.0)
    record = dn.Record(np.column_stack([first.u, second.u]), np.column_stack([first.y, second.y]))
    found = fit(record, selection=selection)
    for row, model in zip(found.coefficients, [one, other], strict=True):
        planted = np.sort(model.function.coefficients[0])
        np.testing.assert_allclose(np.sort(row[row != 0]), planted, atol=0.1)


@both
def test_fewer_samples_than_candidates_are_enough(selection):
    model, record = problem(0, 0.0, 0.0)
    found = fit(record[:60], selection=selection)
    np.testing.assert_array_equal(found.exponents, model.function.exponents)


@both
@pytest.mark.parametrize("terms", [1, 3, 40, 120])
def test_as_many_terms_are_kept_as_asked(selection, terms):
    assert fit(problem(0, 0.01, 0.0)[1], selection=selection, terms=terms).n_parameters == terms


@both
def test_pure_noise_gets_no_terms(selection):
    record = dn.Record(*np.random.default_rng(0).normal(size=(2, 500)))
    assert fit(record, selection=selection).n_parameters == 0


def test_the_l1_path_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 12)) @ rng.normal(size=(12, 12)), rng.normal(size=40)
    X /= np.linalg.norm(X, axis=0)
    corners = np.abs(lars_path(X, y, method="lasso")[2].T) > 1e-12
    expected = [np.flatnonzero(active).tolist() for active in corners[:-1] | corners[1:]]
    assert len(expected) > 12  # so some columns leave again
    assert [sorted(support) for support in islice(_lasso(X, y), 100)] == expected
