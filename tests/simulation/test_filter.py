from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import decoupled_narx as dn
from decoupled_narx.model.noise import NoiseLevels
from decoupled_narx.simulation.ranges import measure_coverage
from tests.planted import KINDS, plain_run, planted_model, planted_record, planted_state_space


def mixed_model(noise=0):
    """Two hidden states, and two outputs with uneven lags."""
    lags = dn.Lags.of([[1, 3], [2]], [0, 2], noise, n_outputs=2, states=2)
    rng, m = np.random.default_rng(0), len(lags)
    V, W, A = rng.normal(size=(m, 1)), rng.normal(size=(4, 1)), rng.uniform(-1, 1, (4, m))
    return dn.Model(lags, dn.DecoupledFunction(0.1 * V, W, [[0, 0, 0.2]], 0.25 * A))


MODELS = {
    **{f"lags, {kind}": planted_model(kind, inputs=2, outputs=2) for kind in KINDS},
    **{f"states, {kind}": planted_state_space(kind, states=3, outputs=2) for kind in KINDS},
    "one output": planted_model(),
    "both": mixed_model(),
    "time series": planted_model(inputs=0),
    "no feedback": dn.Model(dn.Lags.of(0, 2), dn.DecoupledFunction.affine([[1, 2, 3]])),
}


def noisy_record(model, samples=80, noise=0.1):
    """A record whose outputs are missing now and then, each on its own."""
    rng = np.random.default_rng(1)
    u = rng.normal(size=(samples, model.lags.n_inputs))
    y = model.simulate(u).reshape(samples, -1)
    y = y + noise * rng.normal(size=y.shape)
    y[rng.random(y.shape) < 0.15] = np.nan
    return dn.Record(u, y)


def plain_filter(model, record, process, sensor):
    """The textbook EKF with dense matrices, on the state [x(t+1), y(t), …, y(t−L)]."""
    lags, f = model.lags, model.function
    s, n = lags.states, lags.n_outputs
    size = s + n * (lags.longest + 1)
    x, P = np.zeros(size), np.eye(size)
    Q = np.diag(np.pad(np.full(s + n, process**2), (0, size - s - n)))
    past = [s + n * (lag - 1) + o for o, own in enumerate(lags.outputs) for lag in own]
    read, predictions = [*range(s), *past], []
    for t, y in enumerate(record.outputs):
        u = [
            record.inputs[t - lag, i] if t >= lag else 0.0
            for i, own in enumerate(lags.inputs)
            for lag in own
        ]
        z, F = np.concatenate([x[read], u]), np.zeros((size, size))
        F[: s + n, read] = f.jacobian(z)[:, : len(read)]
        F[s + n :, s:-n] = np.eye(size - s - n)
        x, P = np.concatenate([f(z), x[s:-n]]), F @ P @ F.T + Q
        predictions.append(x[s : s + n])
        H = np.eye(size)[s : s + n][~np.isnan(y)]
        K = P @ H.T @ np.linalg.inv(H @ P @ H.T + sensor**2 * np.eye(len(H)))
        x, P = x + K @ (y[~np.isnan(y)] - H @ x), P - K @ H @ P
    return np.array(predictions)


def test_a_linear_state_space_filter_reaches_the_riccati_solution():
    model = planted_state_space(states=4, outputs=2, branches=0)
    A, C = model.function.A[:4, :4], model.function.A[4:, :4]
    process, sensor = np.array([0.1, 0.2, 0.0, 0.3, 0.05, 0.0]), np.array([0.2, 0.4])
    R = np.diag(sensor**2 + process[4:] ** 2)
    P = solve_discrete_are(A.T, C.T, np.diag(process[:4] ** 2), R)
    gain = A @ P @ C.T @ np.linalg.inv(C @ P @ C.T + R)

    kalman = dn.Filter(model, process_noise=process, sensor_noise=sensor)
    kalman.run(planted_record(model, 200))
    np.testing.assert_allclose(kalman.covariance, P, rtol=1e-10)
    before, y = kalman.state, np.array([1.0, -2.0])
    innovation = y - kalman.step(0.5, y)
    uncorrected = model.function([*before, 0.5])[:4]
    np.testing.assert_allclose(kalman.state - uncorrected, gain @ innovation, rtol=1e-10)


def test_a_linear_lag_filter_has_the_riccati_covariance_and_innovation_variance():
    a, q, r = [1.5, -0.7, 0.1], 0.1, 0.5
    model = dn.Model(dn.Lags.of(3, [0]), dn.DecoupledFunction.affine([[*a, 1]]))
    A, H = np.vstack([a, np.eye(3)[:2]]), np.eye(3)[:1]
    prior = solve_discrete_are(A.T, H.T, q**2 * H.T @ H, [[r**2]])
    variance = prior[0, 0] + r**2
    u, w, v = np.random.default_rng(0).normal(size=(3, 20_000))
    record = dn.Record(u, model.simulate(u + q * w) + r * v)

    kalman = dn.Filter(model, process_noise=q, sensor_noise=r)
    assert np.var(record.y - kalman.run(record)) == pytest.approx(variance, rel=0.03)
    corrected = prior - np.outer(prior[0], prior[0]) / variance
    np.testing.assert_allclose(kalman.covariance, corrected, rtol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_it_equals_a_plain_extended_kalman_filter(name):
    model = MODELS[name]
    record = noisy_record(model)
    found = dn.Filter(model, process_noise=0.05, sensor_noise=0.1).run(record)
    expected = plain_filter(model, record, 0.05, 0.1)
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-9)


@pytest.mark.parametrize("model", [*MODELS.values(), mixed_model(noise=2)])
def test_steps_equal_a_run_whole_or_in_parts(model):
    record, kalman = noisy_record(model), dn.Filter(model)
    whole, state, covariance = kalman.run(record), kalman.state, kalman.covariance
    assert whole.shape == model.simulate(record).shape
    kalman.reset()
    steps = [kalman.step(u, y) for u, y in zip(record.inputs, record.outputs, strict=True)]
    np.testing.assert_array_equal(steps, whole, strict=True)
    np.testing.assert_array_equal(kalman.state, state)
    np.testing.assert_array_equal(kalman.covariance, covariance)
    kalman.reset()
    np.testing.assert_array_equal([*kalman.run(record[:1]), *kalman.run(record[1:])], whole)


@pytest.mark.parametrize("process", [0, 0.3])
def test_with_a_perfect_sensor_it_is_the_one_step_predictor(process):
    model = planted_model(outputs=2)
    record = planted_record(model, 100, noise=0.1)
    found = dn.Filter(model, process_noise=process, sensor_noise=0).run(record)
    np.testing.assert_allclose(found[2:], model.predict(record)[2:], atol=1e-12)


@pytest.mark.parametrize("model", [planted_model(), planted_state_space()])
def test_without_process_noise_it_tends_to_the_free_run(model):
    record = planted_record(model, 300, noise=0.1)
    found = dn.Filter(model, process_noise=0, sensor_noise=0.1).run(record)
    np.testing.assert_allclose(found[200:], model.simulate(record)[200:], atol=1e-9)


def test_without_measurements_it_is_the_free_run_from_the_default_start():
    bare = dn.Model(dn.Lags.of(1, [1]), dn.DecoupledFunction.affine([[0.5, 1.0]]))
    u = 100 + np.random.default_rng(0).normal(size=60)
    seen = bare.trace(dn.Record(u, bare.simulate(u))[30:])
    model = replace(bare, coverage=measure_coverage(bare.function, seen))
    kalman = dn.Filter(model)
    np.testing.assert_allclose(kalman.covariance, [model.coverage.output_spread**2])
    found = [kalman.step(value, None) for value in u]
    assert found[0] == pytest.approx(2 * u[0])
    np.testing.assert_allclose(found, model.simulate(u))


@pytest.mark.parametrize("kind", ["spline", "coupled"])
def test_with_noise_lags_it_is_the_models_own_predictor(kind):
    model = planted_model(kind, outputs=2, noise=2)
    u, e = np.split(np.random.default_rng(0).normal(size=(100, 3)), [1], axis=1)
    record = dn.Record(u, plain_run(model, u, e=0.1 * e))
    np.testing.assert_allclose(dn.Filter(model).run(record)[2:], model.predict(record)[2:])
    with pytest.raises(ValueError, match="trained gain"):
        dn.Filter(model, sensor_noise=1)


def test_hidden_states_with_noise_lags_give_back_the_planted_innovations():
    model, rng = mixed_model(noise=1), np.random.default_rng(0)
    form, u, e = dn.StateSpace(model), rng.normal(size=(50, 1)), 0.1 * rng.normal(size=(50, 2))
    e[: model.lags.longest] = 0
    x, y = form.initial_state(), []
    for t in range(50):
        y.append(form.output(x, u[t]) + e[t])
        x = form.step(x, u[t], e[t])
    kalman = dn.Filter(model)
    np.testing.assert_allclose(y - kalman.run(dn.Record(u, y)), e, atol=1e-12)
    np.testing.assert_allclose(kalman.state, x[:7], atol=1e-12)
    assert not kalman.covariance.any()


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        (None, [0, 0], "needs the input"),
        ([1, np.nan], [0, 0], "needs the input"),
        (1.0, [0, 0], "u must have one value for each"),
        ([1, 2], 0.0, "y must have one value for each"),
        (np.array([1, np.inf]), None, "u has an infinite value"),
        ([1, 2], [0, -np.inf], "y has an infinite value"),
        ([[1, 2], [3, 4]], None, "one sample"),
        ([1, 2], ["a", "b"], "real numbers"),
        ([1e200, 0], [0, 0], "diverged at sample 1"),
    ],
)
def test_a_bad_sample_is_refused_and_changes_nothing(u, y, message):
    kalman, untouched = (dn.Filter(MODELS["lags, coupled"]) for _ in range(2))
    for own in kalman, untouched:
        own.step([1, 2], [0.5, None])
    with pytest.raises((ValueError, dn.DivergenceError), match=message):
        kalman.step(u, y)
    np.testing.assert_array_equal(kalman.step([0, 1], [1, 1]), untouched.step([0, 1], [1, 1]))
    np.testing.assert_array_equal(kalman.covariance, untouched.covariance)


def test_bad_settings_are_refused():
    model = planted_state_space()
    with pytest.raises(TypeError, match="takes a Model"):
        dn.Filter(model.function)
    with pytest.raises(ValueError, match="process_noise must be one standard deviation or a list"):
        dn.Filter(model, process_noise=[1, 2])
    with pytest.raises(ValueError, match="sensor_noise is a standard deviation"):
        dn.Filter(model, sensor_noise=-1)
    with pytest.raises(ValueError, match="the sensor noise must be"):
        replace(model, noise_levels=NoiseLevels(np.ones(3), np.ones(2)))
    with pytest.raises(ValueError, match="past the limit of 1,000"):
        dn.Filter(dn.Model(dn.Lags.of([1001], 0), dn.DecoupledFunction.affine([[0.5, 1]])))


def test_the_sensor_level_follows_white_noise_and_not_a_slow_disturbance():
    bare = dn.Model(dn.Lags.of(2, [0]), dn.DecoupledFunction.affine([[1.6, -0.8, 1]]))
    model = replace(bare, noise_levels=NoiseLevels(np.array([0.01]), np.array([0.01])))
    u, v = np.random.default_rng(0).normal(size=(2, 2000))
    fixed, y = {"sensor_noise": 0.01}, model.simulate(u)

    drifting = dn.Record(u, y + np.sin(np.arange(2000) / 50))
    expected = dn.Filter(model, **fixed).run(drifting)
    np.testing.assert_array_equal(dn.Filter(model).run(drifting), expected)

    noisy, kalman = dn.Record(u, y + v), dn.Filter(model)
    informed = dn.rmse(y[200:], dn.Filter(model, sensor_noise=1).run(noisy)[200:])
    assert dn.rmse(y[200:], dn.Filter(model, **fixed).run(noisy)[200:]) > 10 * informed
    assert dn.rmse(y[200:], kalman.run(noisy)[200:]) < 1.5 * informed
    kalman.run(dn.Record(u, model.simulate(np.tile(u, 2))[2000:]))
    recovered = dn.Filter(model, **fixed)
    recovered.run(drifting)
    np.testing.assert_allclose(kalman.covariance, recovered.covariance)


@pytest.mark.parametrize("horizon", [1, 4])
def test_predict_runs_ahead_from_the_filtered_states(horizon):
    model = planted_state_space(outputs=2)
    record = noisy_record(model, 30)
    found, first = model.predict(record, horizon), 3 + horizon - 1
    assert np.isnan(found[:first]).all()
    for t in range(first, 30):
        blind = record.y[: t + 1].copy()
        blind[t + 1 - horizon :] = np.nan
        expected = dn.Filter(model).run(dn.Record(record.u[: t + 1], blind))[-1]
        np.testing.assert_allclose(found[t], expected, atol=1e-12)


def test_short_gaps_in_the_input_are_bridged_and_long_ones_restart():
    model = planted_state_space()
    record = planted_record(model, 100, noise=0.01)
    u, bridged = record.u.copy(), record.u.copy()
    u[20], u[50:70], bridged[20] = np.nan, np.nan, (u[19] + u[21]) / 2
    found = dn.Filter(model).run(replace(record, u=u))
    np.testing.assert_allclose(found[:50], dn.Filter(model).run(replace(record, u=bridged)[:50]))
    assert np.isnan(found[50:70]).all()
    np.testing.assert_array_equal(found[70:], dn.Filter(model).run(record[70:]))
    unknown = np.isnan(model.predict(replace(record, u=u), 2))
    assert np.flatnonzero(unknown).tolist() == [*range(4), *range(50, 74)]
    assert np.isnan(model.predict(record[:2], 5)).all()


def test_the_one_step_trace_of_hidden_states_holds_the_filters_signals():
    model = planted_state_space(outputs=2)
    whole = noisy_record(model, 100)
    u = whole.u.copy()
    u[30:45] = np.nan
    records = [replace(whole, u=u), whole[:1], whole[60:]]
    trace = model.trace(records, "prediction")
    predicted = np.vstack([model.predict(record) for record in records])
    errors = np.vstack([record.y for record in records]) - predicted
    rows = trace.source[trace.rows]
    np.testing.assert_allclose(model.function(trace.regressors(trace.rows))[:, 2:], predicted[rows])
    np.testing.assert_allclose(trace.signals[trace.rows, -2:], np.nan_to_num(errors[rows]))
    residuals = dn.analysis.residuals(model, records, loss="prediction")
    np.testing.assert_allclose(np.vstack(residuals), errors)
