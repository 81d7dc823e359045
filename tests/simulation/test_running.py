import dataclasses

import numpy as np
import pandas as pd
import pytest
import sympy

import decoupled_narx as dn
from tests.planted import KINDS, plain_run, planted_model, planted_record, step


@pytest.mark.parametrize("kind", KINDS)
def test_free_run_matches_a_plain_loop(kind):
    model = planted_model(kind, inputs=2, outputs=2)
    rng = np.random.default_rng(0)
    u, y_init = rng.normal(size=(60, 2)), rng.normal(size=(2, 2))
    np.testing.assert_allclose(model.simulate(u), plain_run(model, u), atol=1e-12)
    np.testing.assert_allclose(model.simulate(u, y_init), plain_run(model, u, y_init), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize(("outputs", "branches"), [(1, 15), (1, 16), (3, 40), (17, 2)])
def test_a_wide_model_matches_a_plain_loop_from_its_middle_to_its_tails(kind, outputs, branches):
    model = planted_model(kind, outputs=outputs, branches=branches)
    f = model.function
    model = dn.Model(model.lags, dn.DecoupledFunction(f.V, f.W / branches, f.branches, f.A, f.c))
    u = np.random.default_rng(0).normal(size=(60, 1)) * np.geomspace(0.01, 10, 60)[:, None]
    np.testing.assert_allclose(model.simulate(u).reshape(60, -1), plain_run(model, u), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_equation_iterated_by_independent_code_is_the_free_run(kind):
    model = planted_model(kind)
    (equation,) = model.to_sympy()
    t, y, u = sympy.Symbol("t"), sympy.Function("y"), sympy.Function("u")
    assert equation.lhs == y(t)
    f = sympy.lambdify([y(t - 1), y(t - 2), u(t), u(t - 1), u(t - 2)], equation.rhs, "math")
    inputs, outputs = 2 * np.random.default_rng(1).normal(size=200), [0.3, -0.1]
    for k in range(2, 200):
        outputs.append(f(outputs[-1], outputs[-2], *inputs[[k, k - 1, k - 2]]))
    np.testing.assert_allclose(model.simulate(inputs, outputs[:2]), outputs, atol=1e-11)


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("horizon", [1, 2, 7, 21, 22, 40])
def test_prediction_matches_a_plain_loop(horizon, noise):
    model = planted_model(noise=noise)
    record = planted_record(model, 23, noise=0.1)
    u, y, e = record.inputs, record.outputs, np.zeros((23, 1))
    for t in range(2, 23):
        e[t] = y[t] - step(model, y, u, e, t)
    expected = np.full(23, np.nan)
    for start in range(2, 24 - horizon):
        ahead, errors = y.copy(), np.where(np.arange(23)[:, None] < start, e, 0)
        for t in range(start, start + horizon):
            ahead[t] = step(model, ahead, u, errors, t)
        expected[t] = ahead[t, 0]
    np.testing.assert_allclose(model.predict(record, horizon), expected, atol=1e-12)


@pytest.mark.parametrize(("horizon", "lost"), [(1, [0, 1, 11, 12]), (3, [0, 1, 2, 3, 13, 14])])
def test_a_missing_output_costs_only_the_predictions_that_need_it(horizon, lost):
    model = planted_model()
    record = planted_record(model, 30)
    y = np.where(np.arange(30) == 10, np.nan, record.y)
    assert np.flatnonzero(np.isnan(model.predict(dn.Record(record.u, y), horizon))).tolist() == lost


def test_divergence_names_the_sample():
    square = dn.Model(dn.Lags.of(1, 0, n_inputs=0), dn.Polynomial([[2]], [1.0]))
    assert square.simulate(y_init=[2.0], n_samples=4).tolist() == [2, 4, 16, 256]
    with pytest.raises(dn.DivergenceError, match="at sample 9;"):
        square.simulate(y_init=[2.0], n_samples=50)
    assert not square.is_bounded


@pytest.mark.parametrize("kind", KINDS[:3])
def test_bounded_model_survives_a_huge_input(kind):
    model = planted_model(kind)
    assert model.is_bounded
    assert np.abs(model.simulate(1e9 * np.random.default_rng(0).normal(size=500))).max() < 1e11


def test_longer_history_settles_a_noisy_state():
    lags, pole = dn.Lags.of(2, [1]), 0.995
    raw = dn.Model(lags, dn.DecoupledFunction.affine([[2 * pole, -(pole**2), 1e-2]]))
    clean, noisy = planted_record(raw, 600), planted_record(raw, 600, noise=0.05)
    settled = dataclasses.replace(raw, settling=50)
    runs = [model.simulate(noisy.u, noisy.y[:50]) for model in (raw, settled)]
    assert np.std(runs[1] - clean.y) < 0.1 * np.std(runs[0] - clean.y)
    assert (runs[1][:50] == noisy.y[:50]).all()


def test_named_channels_are_matched_by_name():
    model = planted_model(inputs=2, input_names=("a", "b"), dt=0.1)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"])
    swapped = frame[["b", "a"]]
    assert (model.simulate(swapped) == model.simulate(frame.to_numpy())).all()
    assert (model.simulate(dn.Record(swapped, np.ones(20))) == model.simulate(frame)).all()
    with pytest.raises(ValueError, match=r"sample time is dt=0\.2, but 0\.1"):
        model.predict(dn.Record(frame, np.ones(20), dt=0.2))
    with pytest.raises(ValueError, match=r"\['a', 'b'\], but found 2: \['a', 'c'\]"):
        model.simulate(frame.rename(columns={"b": "c"}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"u": np.ones(9), "y_init": [1.0]}, "1 sample.*needs 2"),
        ({"u": np.ones(3), "y_init": np.ones(5)}, "more than the run's 3"),
        ({"u": [1, 2, *[np.nan] * 11, 4]}, "missing at sample 2"),
        ({"u": [1, np.inf]}, "infinite value in row 1"),
        ({"u": np.ones((9, 2))}, "expected 1 input"),
        ({"u": np.ones(9), "y_init": [1, np.nan]}, "y_init lacks"),
        ({}, "needs the input"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        planted_model().simulate(**arguments)


def test_splines_with_different_knots_match_a_plain_loop():
    rng = np.random.default_rng(0)
    branches = [dn.Branch(0.1 * rng.normal(size=(k, 4)), edge=1.5, stretch=9) for k in range(1, 7)]
    f = planted_model(branches=6).function
    model = dn.Model(dn.Lags.of(2, 2), dn.DecoupledFunction(f.V, f.W, branches, f.A))
    u = rng.normal(size=(200, 1))
    np.testing.assert_allclose(model.simulate(u), plain_run(model, u)[:, 0], atol=1e-12)


def test_a_late_divergence_names_its_sample():
    model = dn.Model(dn.Lags.of(1, [0]), dn.DecoupledFunction.affine([[1e100, 1.0]]))
    u = np.zeros(200_000)
    u[150_000] = 1
    with pytest.raises(dn.DivergenceError, match="sample 150002;"):
        model.simulate(u)
