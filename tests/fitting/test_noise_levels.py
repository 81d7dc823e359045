import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.fitting.noise_levels import add_noise_levels
from tests.planted import plain_run, planted_model, planted_record, planted_state_space

RESONANCE = dn.Model(dn.Lags.of(2, [0]), dn.DecoupledFunction.affine([[1.6, -0.8, 1]]))


def disturbed_record(process, sensor, samples=3000):
    u, w, v = np.random.default_rng(0).normal(size=(3, samples))
    return dn.Record(u, RESONANCE.simulate(u + process * w) + sensor * v)


@pytest.mark.parametrize(("process", "sensor"), [(0.1, 0.1), (0.01, 0.2), (3e-6, 1e-6)])
def test_planted_levels_of_a_lag_model_are_recovered(process, sensor):
    levels = add_noise_levels(RESONANCE, [disturbed_record(process, sensor)]).noise_levels
    np.testing.assert_allclose([*levels.process, *levels.sensor], [process, sensor], rtol=0.2)


def test_each_output_gets_its_own_levels_across_gaps_and_records():
    f = dn.DecoupledFunction.affine([[1.6, -0.8, 0, 0.1, 1], [0, 0.1, -1.2, -0.6, 1]])
    model, rng = dn.Model(dn.Lags.of(2, [0], n_outputs=2), f), np.random.default_rng(0)
    u, w, v = np.split(rng.normal(size=(2400, 5)), [1, 3], axis=1)
    y = plain_run(model, u, e=w * [0.02, 0.3]) + v * [0.1, 0.4]
    y[rng.random(y.shape) < 0.1], u[500:530] = np.nan, np.nan
    record = dn.Record(u, y)
    levels = add_noise_levels(model, [record[:1500], record[1500:]]).noise_levels
    np.testing.assert_allclose([levels.process, levels.sensor], [[0.02, 0.3], [0.1, 0.4]], rtol=0.2)


def test_planted_levels_of_hidden_states_are_recovered():
    f = dn.DecoupledFunction.affine([[0.95, 0, 1], [0, -0.9, 1], [1, 1, 0]])
    model, rng = dn.Model.from_state_space(f, 2), np.random.default_rng(0)
    u, x, y = rng.normal(size=2200), np.zeros(2), []
    for value in u:
        *x, output = f([*x, value]) + rng.normal(size=3) * [0.2, 0.05, 0.15]
        y.append(output)
    levels = add_noise_levels(model, [dn.Record(u, y)]).noise_levels
    np.testing.assert_allclose([*levels.process, *levels.sensor], [0.2, 0.05, 0, 0.15], rtol=0.2)


def test_a_large_filter_gets_levels_from_the_scan_alone():
    model = planted_state_space(states=30, inputs=3, outputs=3, branches=0)
    levels = add_noise_levels(model, [planted_record(model, 1000, noise=0.1)]).noise_levels
    np.testing.assert_allclose(levels.sensor, 0.1, rtol=0.2)
    assert levels.process.max() < 0.02


def test_without_feedback_all_noise_is_the_sensors():
    model = dn.Model(dn.Lags.of(0, 1), dn.DecoupledFunction.affine([[1, 2]]))
    levels = add_noise_levels(model, [planted_record(model, 2000, noise=0.3)]).noise_levels
    np.testing.assert_allclose([*levels.process, *levels.sensor], [0, 0.3], rtol=0.05)


@pytest.mark.parametrize("model", [planted_model(), planted_state_space()])
def test_exact_data_give_a_filter_that_is_exact(model):
    record = planted_record(model, 400)
    fitted = add_noise_levels(model, [record])
    np.testing.assert_allclose(dn.Filter(fitted).run(record[100:])[100:], record.y[200:], atol=1e-8)


def test_no_levels_are_fitted_where_they_cannot_be():
    record = disturbed_record(0.1, 0.1, 300)
    long_lag = dn.Model(dn.Lags.of([2000], 0), dn.DecoupledFunction.affine([[0.5, 1]]))
    assert add_noise_levels(planted_model(noise=1), [record]).noise_levels is None
    assert add_noise_levels(RESONANCE, [record[:5]]).noise_levels is None
    assert add_noise_levels(long_lag, [record]).noise_levels is None


def test_every_way_of_fitting_stores_levels_from_the_raw_records():
    rng = np.random.default_rng(0)
    u = np.tile(rng.normal(size=256), 9)
    record = dn.Record(u, RESONANCE.simulate(u) + 0.1 * rng.normal(size=len(u)))[256:]
    fit = dn.identify(record, output_lags=2, input_lags=0, branches=0, loss="simulation", n_jobs=1)
    assert "averaged" in " ".join(fit.notes)
    coupled = dn.fit_coupled(record, output_lags=2, degree=1)
    for model in fit.model, dn.refine(RESONANCE, record).model, coupled:
        assert model.noise_levels.sensor == pytest.approx([0.1], rel=0.1)


@pytest.mark.parametrize("training_noise", [0, 8e-6])
def test_a_noisy_sensor_is_no_worse_than_none(training_noise):
    plant = dn.systems.BoucWen()
    training = plant.record(periods=1, n_samples=2048, noise=training_noise)
    start = dn.fit_coupled(training, output_lags=3, input_lags=3, degree=1)
    model = dn.refine(start, training).model
    exact = plant.record(periods=1, n_samples=2048, noise=0, seed=1)
    free = dn.rmse(exact.y[300:], model.simulate(exact)[300:])
    for level in 20e-6, 200e-6:
        noisy = replace(exact, y=exact.y + level * np.random.default_rng(0).normal(size=2048))
        assert dn.rmse(exact.y[300:], dn.Filter(model).run(noisy)[300:]) < free
    assert dn.rmse(exact.y[300:], model.predict(noisy)[300:]) > 2 * free


def test_the_levels_survive_the_file_and_version_1_has_none(tmp_path):
    bare, path = planted_state_space(), tmp_path / "model.json"
    record = planted_record(bare, 200, noise=0.1)
    model = add_noise_levels(bare, [record])
    model.save(path)
    loaded = dn.load(path)
    np.testing.assert_array_equal(loaded.noise_levels.process, model.noise_levels.process)
    np.testing.assert_array_equal(loaded.predict(record), model.predict(record))

    content = json.loads(path.read_text())
    content["noise_levels"]["sensor"] = [-1.0]
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="edited or damaged: the sensor noise"):
        dn.load(path)
    released = Path(__file__).parents[1] / "model" / "version_1" / "decoupled.json"
    assert dn.load(released).noise_levels is None
