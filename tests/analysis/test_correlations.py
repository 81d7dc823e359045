"""The residual tests pass right models and fail wrong ones; extrapolation is found."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn
from decoupled_narx.analysis import extrapolation, residual_tests, residuals
from decoupled_narx.simulation.ranges import measure_coverage
from tests.planted import plain_run, planted_model, planted_record

LAG = dn.Model(dn.Lags.of(1, [1]), dn.DecoupledFunction.affine([[0.5, 1.0]]))


def coloured(rng, shape, pole):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=shape), axis=0)


def failures(tests):
    return {test.name for test in tests.correlations if test.required and not test.passed}


def test_one_step_residuals_are_the_innovations():
    model = planted_model(inputs=2, outputs=2, noise=1)
    u, e = np.random.default_rng(0).normal(size=(2, 300, 2))
    record = dn.Record(u, plain_run(model, u, e=0.1 * e))
    np.testing.assert_allclose(residuals(model, record)[0][50:], 0.1 * e[50:], atol=1e-9)
    assert residual_tests(model, record).passed


@pytest.mark.parametrize(("channels", "pole", "missing"), [(1, 0, 0), (1, 0.9, 0.2), (2, 0.8, 0)])
def test_a_right_model_passes_under_coloured_inputs_and_noise(channels, pole, missing):
    model, passed = planted_model(inputs=channels, outputs=channels, loss="simulation"), []
    for rng in np.random.default_rng(0).spawn(40):
        u, noise = coloured(rng, (900, channels), 0.95), coloured(rng, (900, channels), pole)
        y = model.simulate(u).reshape(u.shape) + 0.05 * noise
        y[rng.random(y.shape) < missing] = np.nan
        record = dn.Record(u, y)
        passed.append(residual_tests(model, [record[:500], record[500:]]).passed)
    assert np.mean(passed) >= 0.92


@pytest.mark.parametrize(
    ("left_out", "test"),
    [
        (lambda u, e: 0.2 + 0 * u, "mean of e"),
        (lambda u, e: 0.3 * np.roll(e, 2), "e and e"),
        (lambda u, e: 0.2 * np.roll(u, 7), "e and u"),
        (lambda u, e: 0.2 * (np.roll(u, 3) ** 2 - 1), "e and u²"),
        (lambda u, e: 0.3 * (u**3 - 3 * u), "e² and u²"),
        (lambda u, e: 0.3 * np.roll(e * u, 1), "e and e·u"),
    ],
)
def test_each_test_finds_its_own_fault(left_out, test):
    u, e = np.random.default_rng(1).normal(size=(2, 4000))
    y = lfilter([1], [1, -0.5], np.roll(u, 1) + e + left_out(u, e))
    tests = residual_tests(LAG, dn.Record(u, y))
    assert test in failures(tests) and not tests.passed and "FAIL" in str(tests)


def test_a_free_run_fails_without_its_branches_but_not_for_coloured_noise():
    model, rng = planted_model(loss="simulation"), np.random.default_rng(0)
    u = coloured(rng, 3000, 0.7)
    record = dn.Record(u, model.simulate(u) + 0.05 * coloured(rng, 3000, 0.9))
    assert residual_tests(model, record).passed
    assert "e and e" in failures(residual_tests(model, record, loss="prediction"))
    linear = dn.DecoupledFunction.affine(model.function.A, model.function.c)
    assert not residual_tests(replace(model, function=linear), record).passed


def test_a_run_that_drifts_away_fails():
    unstable = replace(LAG, function=dn.DecoupledFunction.affine([[1.1, 1.0]]), loss="simulation")
    assert "size of e" in failures(residual_tests(unstable, planted_record(LAG)))


def test_correlations_match_a_plain_sum_within_each_record():
    record = planted_record(LAG, 200, noise=0.3)
    parts = [record[:120], record[120:]]
    errors = [e[:, 0] for e in residuals(LAG, parts)]
    e_all = np.concatenate(errors)
    products = [
        (e[t] - np.nanmean(e_all)) * (part.inputs[t - 3, 0] - record.u.mean())
        for e, part in zip(errors, parts, strict=True)
        for t in range(3, len(e))
    ]
    (test,) = [test for test in residual_tests(LAG, parts).correlations if test.name == "e and u"]
    assert test.values[3] == pytest.approx(np.mean(products) / np.nanstd(e_all) / record.u.std())


def test_time_series_exact_fits_and_bad_input():
    series = dn.Model(dn.Lags.of(1, 0, n_inputs=0), dn.DecoupledFunction.affine([[0.5]]))
    y = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=1000))
    assert residual_tests(series, dn.Record(None, y)).passed
    assert not residual_tests(series, dn.Record(None, y + 0.3 * y**2)).passed
    record = planted_record(planted_model())
    assert residual_tests(planted_model(), record).passed
    with pytest.raises(ValueError, match="need 30 residuals"):
        residual_tests(LAG, record[:20])
    with pytest.raises(ValueError, match="level"):
        residual_tests(LAG, record, level=95)


def test_extrapolation_names_the_samples_and_branches():
    model = planted_model()
    train = planted_record(model, 2000)
    with pytest.raises(ValueError, match="no training range"):
        extrapolation(model, train)
    model = replace(model, coverage=measure_coverage(model.function, model.trace(train)))
    assert extrapolation(model, train).fraction == 0
    u = 0.1 * train.inputs[:100, 0]
    u[60] = 30
    y = model.simulate(u)
    found = extrapolation(model, [train[:50], dn.Record(u, y)])
    x = np.column_stack([y[1:-1], y[:-2], u[2:], u[1:-1], u[:-2]]) @ model.function.V
    lower, upper = model.coverage.branches.T
    np.testing.assert_array_equal(found.branches[52:], (x < lower) | (x > upper))
    assert found.samples[0] == 110 and "u: 3 from sample 110 on" in str(found)
    assert extrapolation(model, dn.Record(u, y), margin=found.excess.max()).fraction == 0
