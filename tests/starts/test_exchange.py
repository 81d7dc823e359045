"""Exchanges on the free run find planted terms that sensor noise hides from the one-step error."""

import numpy as np
import pytest

import decoupled_narx as dn
from benchmarks.noise import named_terms, one_step_terms, oscillator_problem, sparse_problem
from decoupled_narx.starts.terms import SELECTIONS, rank_exchanges


def fit(records, **options):
    return dn.fit_coupled(records, **{"output_lags": 2, "input_lags": 2, "terms": 5} | options)


@pytest.fixture(scope="module")
def misled():
    """The planted oscillators, of the first 30, whose terms the one-step error gets wrong."""
    problems = [oscillator_problem(seed, 0.07) for seed in range(30)]
    return [
        (model, record)
        for model, record in problems
        if named_terms(one_step_terms(record, model.lags, 5)) != named_terms(model)
    ]


@pytest.fixture(scope="module")
def mended(misled):
    return next((m, record) for m, record in misled if named_terms(fit(record)) == named_terms(m))


@pytest.mark.parametrize("selection", SELECTIONS)
def test_the_free_run_finds_terms_that_the_one_step_error_misses(misled, selection):
    found = [named_terms(fit(r, selection=selection)) == named_terms(m) for m, r in misled]
    assert sum(found) >= max(len(found) / 2, 3)


def test_missing_samples_and_several_records(mended):
    model, record = mended
    u, y = record.u.copy(), record.y.copy()
    u[500], y[[0, 300, 1500]] = np.nan, np.nan
    gaps = dn.Record(u, y)
    assert named_terms(fit([gaps[:1000], gaps[1000:]])) == named_terms(model)


def test_each_output_exchanges_its_own_terms(mended):
    model, record = mended
    other = np.roll(record.u, 1) ** 2 + 0.01 * np.random.default_rng(0).normal(size=len(record))
    both = dn.Record(record.u, np.column_stack([other, record.y]))
    found = fit(both, output_lags=[[], [1, 2]]).function
    np.testing.assert_array_equal(
        found.exponents[found.coefficients[1] != 0], model.function.exponents
    )


def test_white_one_step_errors_keep_their_terms():
    for seed in range(15):
        model, record = sparse_problem(seed, 0.05, 0.8)
        found = fit(record, output_lags=3, input_lags=3)
        assert named_terms(found) == named_terms(one_step_terms(record, model.lags, 5))


@pytest.mark.parametrize("seed", range(3))
def test_a_chaotic_map_keeps_its_terms_though_no_free_run_follows_it(seed):
    series = dn.systems.logistic_map(1000, output_noise=0.01, seed=seed)
    found = dn.fit_coupled(series, output_lags=1, terms=2)
    assert found.function.exponents.tolist() == [[1], [2]]


def test_exchanges_are_ranked_by_their_least_squares_errors():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 8)), rng.normal(size=30)
    supports, errors = zip(*rank_exchanges(X, y, [1, 4, 6]), strict=True)
    assert len({frozenset(support) for support in supports}) == 3 * 5
    assert list(errors) == sorted(errors)
    np.testing.assert_allclose(errors, [np.linalg.lstsq(X[:, s], y)[1][0] for s in supports])
