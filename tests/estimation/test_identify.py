"""What `identify` makes of the records that users bring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import decoupled_narx as dn
from benchmarks.datasets import load, score
from tests.planted import planted_model, planted_record

GIVEN = {"output_lags": 2, "input_lags": 2, "branches": 1, "degree": 3, "n_jobs": 1}
BRIEF = {"effort": 0.15, "n_jobs": 1}


def cubic(u, start=0.0):
    """A system that one cubic branch holds exactly."""
    y = np.full(len(u), start)
    for t in range(2, len(u)):
        x = u[t - 1] + 0.5 * u[t - 2] - 0.2 * y[t - 1]
        y[t] = 0.9 * y[t - 1] - 0.3 * y[t - 2] + 0.5 * u[t] + 0.1 * x**2 - 0.05 * x**3
    return y


def signals(samples=600, seed=0, noise=0.0, system=cubic):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, samples)
    return u, system(u) + noise * rng.normal(size=samples)


def free_run_error(model, system=cubic):
    u, y = signals(seed=99, system=system)
    return dn.rmse(y[50:], model.simulate(u, y[:50])[50:]) / y.std()


@pytest.mark.parametrize("loss", ["prediction", "simulation", None])
def test_a_given_structure_recovers_the_system(loss):
    fit = dn.identify(dn.Record(*signals()), loss=loss, **GIVEN)
    assert free_run_error(fit.model) < 1e-4
    assert fit.model.is_bounded
    assert fit.model.lags == fit.coupled.lags == dn.Lags.of(2, 2)


def test_with_nothing_set_the_error_is_well_below_the_noise():
    fit = dn.identify(dn.Record(*signals(noise=0.02)), effort=0.3, n_jobs=1)
    assert free_run_error(fit.model) < 0.015
    assert fit.validation["chosen"] < 0.5 * fit.validation["linear"]
    assert [trial.error for trial in fit.candidates if trial.chosen] == [fit.validation["chosen"]]
    for words in "one-step RMSE", "free-run RMSE", "linear", "coupled", "* chosen":
        assert words in str(fit)


def test_a_linear_system_gets_a_linear_model_and_its_dead_time():
    def delayed(u):
        return lfilter([0] * 25 + [1, 0.5], [1, -1.2, 0.5], u)

    fit = dn.identify(dn.Record(*signals(1000, noise=0.1, system=delayed)), **BRIEF)
    assert not fit.model.function.branches
    assert "No nonlinear model beat the linear one." in str(fit)
    assert 22 <= fit.model.lags.inputs[0][0] <= 25
    assert free_run_error(fit.model, delayed) < 0.02


def test_an_integrator_is_followed_past_the_levels_in_training():
    def tank(u):
        return np.cumsum(np.tanh(2 * u))

    u = np.repeat(np.random.default_rng(0).uniform(-1, 1, 80), 10)
    y = tank(u) + np.random.default_rng(1).normal(0, 0.05, len(u))
    model = dn.identify(dn.Record(u, y), effort=0.4, n_jobs=1).model
    filling = model.simulate(np.full(2000, 0.5), tank(np.full(30, 0.5)))
    assert filling[-1] == pytest.approx(2000 * np.tanh(1), rel=0.1)
    assert filling[-1] > 2 * y.max()


def test_the_order_of_records_does_not_matter():
    u, _ = signals()
    records = [dn.Record(u[:250], cubic(u[:250], 5.0)), dn.Record(u[250:], cubic(u[250:], -5.0))]
    one, other = (dn.identify(r, **GIVEN).model for r in (records, records[::-1]))
    assert_allclose(one.simulate(u), other.simulate(u), atol=1e-9)
    assert free_run_error(one) < 1e-3


@pytest.mark.parametrize("loss", ["prediction", "simulation"])
def test_missing_samples_cost_only_their_rows(loss):
    u, y = signals()
    y[[100, 301, 302]], u[450] = np.nan, np.nan
    assert free_run_error(dn.identify(dn.Record(u, y), loss=loss, **GIVEN).model) < 1e-4


def test_a_short_record_beside_a_long_one():
    records = [dn.Record(*signals(1200)), dn.Record(*signals(40, seed=1))]
    assert free_run_error(dn.identify(records, **BRIEF).model) < 0.02


def test_inputs_with_many_gaps_get_the_one_step_loss():
    u, y = signals(1000, noise=0.002)
    u[np.random.default_rng(1).random(len(u)) < 0.2] = np.nan
    model = dn.identify(dn.Record(u, y), **BRIEF).model
    assert model.loss == "prediction" and free_run_error(model) < 0.05


def test_a_very_short_record_is_still_validated():
    fit = dn.identify(dn.Record(*signals(60, noise=0.02)), **BRIEF)
    assert fit.validation and free_run_error(fit.model) < 0.3


def test_long_given_lags_do_not_rule_out_branches():
    fit = dn.identify(dn.Record(*signals(1000)), output_lags=2, input_lags=70, **BRIEF)
    assert fit.model.function.branches


def test_validation_may_lack_an_output_but_not_samples():
    u, y = signals(noise=0.002)
    record = dn.Record(u, np.column_stack([y, u**2]))
    partial = dn.Record(u, np.column_stack([y, np.full(len(y), np.nan)]))
    assert dn.identify(record, validation=partial, **BRIEF).model.function.branches
    with pytest.raises(ValueError, match="validation needs a record of 22 samples"):
        dn.identify(record, validation=record[:8], input_lags=10)


def test_predictors_of_an_unstable_plant_are_judged_one_step_ahead():
    reference, noise = np.random.default_rng(0).uniform(-1, 1, (2, 800))
    u, y = np.zeros((2, 800))
    for t in range(1, 800):
        y[t] = 1.2 * y[t - 1] + u[t - 1] + 0.3 * np.tanh(u[t - 1]) ** 2 + 0.01 * noise[t]
        u[t] = reference[t] - 0.7 * y[t]
    fit = dn.identify(dn.Record(u, y), loss="prediction", **BRIEF)
    assert fit.held_out == "one-step"
    assert dn.rmse(y, fit.model.predict(dn.Record(u, y))) < 0.02


def test_outputs_that_drive_each_other_get_one_model():
    truth = planted_model("tanh", outputs=2, branches=2, output_names=("heat", "flow"))
    fit = dn.identify(planted_record(truth, 800), **GIVEN | {"branches": 3, "degree": 7})
    test = planted_record(truth, seed=1)
    assert (dn.fit_percent(test.y, fit.model.simulate(test.u)) > 99).all()
    assert "heat: free-run" in str(fit) and "flow: free-run" in str(fit)


def test_a_time_series_is_judged_one_step_ahead():
    fit, other = dn.identify(dn.systems.logistic_map(), **BRIEF), dn.systems.logistic_map(400)
    assert_allclose(fit.model.predict(other)[300:], other.y[300:], atol=1e-4)
    assert "Held-out one-step RMSE" in str(fit)


def test_other_units_give_the_same_fit():
    u, y = signals(noise=0.02)
    plain = dn.identify(dn.Record(u, y), **GIVEN).model
    scaled = dn.identify(dn.Record(1e4 * u, 1e-3 * y + 1e5), **GIVEN).model
    back = (scaled.simulate(1e4 * u, 1e-3 * y[:2] + 1e5) - 1e5) * 1e3
    assert_allclose(back, plain.simulate(u, y[:2]), atol=1e-3)


@pytest.mark.parametrize("options", [GIVEN, BRIEF], ids=["given", "open"])
def test_constant_and_duplicated_inputs_do_no_harm(options):
    u, y = signals(noise=0.001)
    padded = np.column_stack([u, u, np.full(len(u), 7.0)])
    model = dn.identify(dn.Record(padded, y), **options).model
    assert dn.rmse(y, model.simulate(padded, y[:30])) < 0.03 * y.std()


def test_a_constant_output_gives_a_constant():
    u, _ = signals(200)
    model = dn.identify(dn.Record(u, np.full(200, 3.0)), **BRIEF).model
    assert_allclose(model.simulate(-u, np.full(20, 3.0)), 3.0)


def test_periods_are_averaged():
    rng = np.random.default_rng(0)
    u = np.tile(rng.uniform(-1, 1, 400), 6)
    fit = dn.identify(dn.Record(u, cubic(u) + rng.normal(0, 0.05, len(u))), **GIVEN)
    assert "repeats every 400 samples" in str(fit)
    assert free_run_error(fit.model) < 0.02


def test_validation_records_are_what_the_candidates_are_scored_on():
    record, noisy = dn.Record(*signals()), dn.Record(*signals(2000, seed=1, noise=0.1))
    fit = dn.identify(record, validation=noisy, **GIVEN)
    assert fit.validation["chosen"] == pytest.approx(0.1 / record.y.std(), rel=0.1)


def test_both_losses_are_tried_and_output_noise_gets_the_free_run():
    options = {"output_lags": 2, "input_lags": [1, 2], "branches": 6, "basis": "tanh", "n_jobs": 1}
    fit = dn.identify(dn.systems.chen(output_noise=1.0), **options)
    assert "one-step loss" in fit.table(rows=None) and fit.model.loss == "simulation"


def test_the_arrays_of_the_caller_are_not_changed():
    u, y = signals()
    dn.identify(dn.Record(u, y), **GIVEN)
    assert_allclose([u, y], signals(), rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"branches": -1}, "branches"),
        ({"branches": 2.5}, "branches"),
        ({"output_lags": [0, 1]}, "output_lags"),
        ({"degree": 0}, "degree"),
        ({"basis": "wavelet"}, "basis"),
        ({"basis": "tanh", "degree": 4}, "degree=4 belongs"),
        ({"basis": "polynomial", "knots": 4}, "knots belong"),
        ({"loss": "l1"}, "loss"),
        ({"init": "svd"}, "init"),
        ({"effort": 0}, "effort"),
        ({"time_limit": -1}, "time_limit"),
        ({"shrinkage": "much"}, "shrinkage"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"seed": -1}, "seed"),
        ({"output_lags": 700}, "too few samples"),
        ({"output_lags": 20, "input_lags": 20, "branches": 30}, "too few samples"),
        ({"output_lags": 100, "input_lags": 100, "branches": 400}, "past the limit"),
    ],
)
def test_an_impossible_option_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dn.identify(dn.Record(*signals()), **options)


def test_the_bouc_wen_benchmark_with_the_structure_of_the_source(public_data):
    dataset = load("bouc_wen")
    record = dn.Record(*dataset.train[0], dataset.dt)
    model = dn.identify(record, output_lags=6, input_lags=4, branches=10, degree=8).model
    assert max(score(dataset, model.simulate).values()) < 8e-6
    u, peak = dataset.tests["multisine"].u, np.abs(record.y).max()
    assert model.is_bounded
    assert all(np.abs(model.simulate(gain * u)).max() < gain * peak for gain in (1.5, 3, 10))
