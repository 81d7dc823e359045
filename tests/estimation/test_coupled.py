"""The coupled fit against planted polynomials and plain least squares."""

import itertools
import tracemalloc

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.fitting.objective import ONE_STEP
from decoupled_narx.starts.polynomial import coupled_start
from tests.planted import planted_model, planted_record

MODEL = planted_model("coupled")
CLEAN, NOISY = planted_record(MODEL), planted_record(MODEL, noise=0.05)
WAYS = [{}, {"selection": "forward"}, {"selection": "l1"}, {"rank": 21}]
every_way = pytest.mark.parametrize("way", WAYS, ids=str)


def fit(records, **options):
    return dn.fit_coupled(records, **{"output_lags": 2, "input_lags": 2, "degree": 2} | options)


def plain_terms(record):
    """The matrix of terms and the targets, from the third sample on."""
    u, y = record.u.ravel(), record.y.ravel()
    z = [np.ones(len(y) - 2), y[1:-1], y[:-2], u[2:], u[1:-1], u[:-2]]
    return np.transpose([a * b for a, b in itertools.combinations_with_replacement(z, 2)]), y[2:]


@every_way
@pytest.mark.parametrize("outputs", [1, 2])
def test_a_planted_model_is_recovered(way, outputs):
    model = planted_model("coupled", outputs=outputs)
    way = {"rank": 36} if "rank" in way and outputs == 2 else way
    found, test = fit(planted_record(model), **way), planted_record(model, seed=1)
    np.testing.assert_allclose(found.simulate(test.u), test.y, atol=1e-9)


def test_records_are_fitted_jointly_without_their_join_or_missing_rows():
    y = NOISY.y.copy()
    y[100] = np.nan
    first, second = dn.Record(NOISY.u, y + 5), dn.Record(NOISY.u[:200], NOISY.y[:200] - 5)
    X, target = map(np.concatenate, zip(plain_terms(first), plain_terms(second), strict=True))
    known = ~np.isnan(X.sum(axis=1) + target)
    assert np.count_nonzero(~known) == 3
    expected = plain_terms(second)[0] @ np.linalg.lstsq(X[known], target[known])[0]
    for records in [first, second], [second, first]:
        np.testing.assert_allclose(fit(records).predict(second)[2:], expected, atol=1e-8)


@every_way
def test_outputs_that_are_never_measured_together(way):
    u = np.random.default_rng(0).normal(size=200)
    y = np.column_stack([u**2, 1 - u * np.roll(u, 1)])
    seen = np.where(np.arange(200)[:, None] % 2 == [0, 1], y, np.nan)
    found = fit(dn.Record(u, seen), output_lags=0, **{"rank": 10} if "rank" in way else way)
    np.testing.assert_allclose(found.simulate(u)[1:], y[1:], atol=1e-9)


@pytest.mark.parametrize("rank", [1, 8, 15])
def test_rank_gives_the_truncated_svd_estimate(rank):
    X, y = plain_terms(NOISY)
    left = np.linalg.svd(X / np.linalg.norm(X, axis=0), full_matrices=False)[0][:, :rank]
    found = fit(NOISY, rank=rank).predict(NOISY)[2:]
    np.testing.assert_allclose(found, left @ (y @ left), atol=1e-9)


@every_way
@pytest.mark.parametrize("extra", ["zero", "constant", "copy"])
def test_an_input_that_adds_nothing_changes_nothing(way, extra):
    def widened(u):
        return np.hstack([u, {"zero": 0 * u, "constant": 0 * u + 3.1, "copy": u}[extra]])

    found, test = fit(dn.Record(widened(CLEAN.u), CLEAN.y), **way), planted_record(MODEL, seed=1)
    np.testing.assert_allclose(found.simulate(widened(test.u)), test.y, atol=1e-9)


@every_way
@pytest.mark.parametrize("level", [0.0, 2.0])
def test_a_constant_output_gives_a_constant(way, level):
    record = dn.Record(CLEAN.u, np.full(len(CLEAN), level))
    np.testing.assert_allclose(fit(record, **way).simulate(CLEAN.u, [level] * 2), level)


@every_way
def test_units_and_an_offset_do_not_spoil_the_fit(way):
    record = dn.Record(CLEAN.u * 1e4, CLEAN.y * 1e-3 + 1e5)
    run = fit(record, **way).simulate(record.u, record.y[:2])
    np.testing.assert_allclose((run - 1e5) * 1e3, CLEAN.y, atol=1e-5)


def test_a_size_that_cannot_fit_is_refused_before_it_is_allocated():
    record = dn.Record(*np.random.default_rng(0).normal(size=(2, 100_000)))
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"324,632 terms \(30 regressors, degree 5\).*fewer lags"):
        fit(record, output_lags=15, input_lags=14, degree=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_a_fitted_square_names_the_sample_where_it_diverges():
    records = [dn.Record(None, start**2.0 ** np.arange(4)) for start in (0.9, -0.7, 1.05)]
    model = dn.fit_coupled(records, output_lags=1, degree=2, terms=1)
    assert model.function.exponents.tolist() == [[2]]
    assert not model.is_bounded
    with pytest.raises(dn.DivergenceError, match=r"sample 5\b"):  # 2³² is the first past 10⁶
        model.simulate(y_init=[2.0], n_samples=50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": "lasso"}, "selection must be one of 'forward', 'l1'"),
        ({"terms": 0}, "terms must be a whole number"),
        ({"rank": 22}, "rank=22 is past the limit of 21"),
        ({"degree": 0}, "degree must be a whole number"),
        ({"degree": 7}, "792 parameters, but only 498 samples"),
        ({"input_lags": [600]}, "too few samples"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(CLEAN, **options)


@pytest.mark.parametrize(("lags", "degree"), [(4, 3), (24, 2)])
def test_the_start_lowers_its_degree_for_many_regressors(lags, degree):
    u = np.random.default_rng(0).normal(size=1500)
    record = dn.Record(u, u * np.roll(u, 1) + np.roll(u, 3))
    tape = ONE_STEP.segments([record], dn.Lags.of(0, lags))
    start = coupled_start(tape)
    assert start.degree == degree
    np.testing.assert_allclose(start(tape.regressors(tape.rows))[:, 0], record.y[lags:], atol=1e-3)
