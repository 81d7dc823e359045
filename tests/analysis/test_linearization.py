"""The innovations form, equilibria, linearisation and the output bound."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, signal

import decoupled_narx as dn
from decoupled_narx.analysis import equilibria, linearize, output_bound
from tests.planted import KINDS, plain_run, planted_model, planted_record

affine = dn.DecoupledFunction.affine
ARMAX = dn.Model(dn.Lags.of(2, 2, 1), affine([[1.2, -0.5, 0.3, 1.0, 0.4, 0.6]]), dt=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_innovations_form_is_the_model(kind):
    model = planted_model(kind, inputs=2, outputs=2, noise=1)
    u, e = np.random.default_rng(0).normal(size=(2, 30, 2))
    form = dn.StateSpace(model)
    x, y = np.zeros(len(form)), []
    for inputs, errors in zip(u, e, strict=True):
        y.append(form.output(x, inputs) + errors)
        x = form.step(x, inputs, errors)
    np.testing.assert_allclose(y, plain_run(model, u, e=e), atol=1e-12)


@pytest.mark.parametrize(("noise", "settling"), [(0, 0), (2, 0), (0, 15)])
def test_state_after_a_record_continues_the_simulation(noise, settling):
    model = replace(planted_model(noise=noise), settling=settling)
    record, form = planted_record(model, 21, noise=0.1), dn.StateSpace(model)
    y = form.output(form.state_after(record[:20]), record.u[20])
    np.testing.assert_allclose(y, model.simulate(record.u, record.y[:20])[20])


@pytest.mark.parametrize("kind", KINDS)
def test_matrices_are_the_derivatives_of_the_form(kind):
    model = planted_model(kind, inputs=2, outputs=2, noise=1)
    point, form = linearize(model, u=[0.3, -0.2]), dn.StateSpace(model)
    at = np.concatenate([point.x, point.u, [0, 0]])

    def both(values):
        x, u, e = np.split(values, [len(form), len(form) + 2])
        return np.concatenate([form.step(x, u, e), form.output(x, u) + e])

    slopes = np.transpose([(both(at + h) - both(at - h)) / 2e-6 for h in 1e-6 * np.eye(len(at))])
    expected = np.block([[point.A, point.B, point.K], [point.C, point.D, np.eye(2)]])
    np.testing.assert_allclose(slopes, expected, atol=1e-7)
    np.testing.assert_allclose(form.step(point.x, point.u), point.x, atol=1e-12)
    z = np.exp(2j * np.pi * 0.1)
    gain = point.C @ np.linalg.solve(z * np.eye(len(form)) - point.A, point.B) + point.D
    np.testing.assert_allclose(point.frequency_response(0.1)[0], gain)


def test_linear_model_has_its_poles_response_and_kalman_gain():
    point = linearize(ARMAX)
    np.testing.assert_allclose(np.sort(point.poles), np.sort(np.roots([1, -1.2, 0.5])))
    hertz, gains = signal.freqz([0.3, 1, 0.4], [1, -1.2, 0.5], 16, fs=100)
    np.testing.assert_allclose(point.frequency_response(hertz)[:, 0, 0], gains)
    A, _, C, _, K = point.matrices
    P = linalg.solve_discrete_are(A.T, C.T, K @ K.T, np.eye(1), s=K)
    np.testing.assert_allclose((A @ P @ C.T + K) / (C @ P @ C.T + 1), K, atol=1e-9)


def test_a_double_well_has_three_equilibria():
    model = dn.Model(dn.Lags.of(1, 0), dn.Polynomial([[1, 0], [3, 0], [0, 1]], [1.5, -0.5, 1]))
    found = equilibria(model, 0)
    np.testing.assert_allclose([point.y[0] for point in found], [-1, 0, 1], atol=1e-12)
    assert [point.is_stable for point in found] == [True, False, True]
    with pytest.raises(ValueError, match=r"several equilibria \(-1; 1\)"):
        linearize(model, 0)
    with pytest.raises(ValueError, match="needs an operating point"):
        linearize(model)
    assert linearize(model, 0, y=0.5).drift == pytest.approx(0.1875)


def test_an_integrator_rests_anywhere_or_nowhere():
    f = dn.DecoupledFunction([[1], [-1], [0]], [[1]], [[0, 0, 0, -0.1]], [[1.5, -0.5, 1]])
    model = dn.Model(dn.Lags.of(2, 0), f)
    (rest,) = equilibria(model, 0)
    assert rest.integrates and not rest.is_stable
    assert equilibria(model, 1) == []
    moving = linearize(model, 1)
    np.testing.assert_allclose([*moving.poles, *moving.drift], [1, 0.5, 1])
    assert np.isnan(moving.frequency_response(0)).all()


def test_a_static_model_has_no_state():
    model = dn.Model(dn.Lags.of(0, 0), dn.DecoupledFunction([[1]], [[1]], [[0, 0, 1]]))
    point = linearize(model, 3)
    assert (point.A.shape, point.D.item(), point.y.item(), point.poles.size) == ((0, 0), 6, 9, 0)
    assert output_bound(model, 3) == 9


def test_the_worst_input_reaches_the_bound_of_a_linear_model():
    impulse = ARMAX.simulate(np.eye(200)[0])
    worst = ARMAX.simulate(2 * np.sign(impulse[::-1]))
    assert output_bound(ARMAX, 2) == pytest.approx(worst[-1])
    slow, slower = (dn.Model(dn.Lags.of(1, 0), affine([[1 - leak, 1]])) for leak in (2e-6, 1e-8))
    assert output_bound(slow, 1) == pytest.approx(5e5, rel=1e-6)
    assert output_bound(slower, 1) == np.inf  # so far past the input, a bound proves nothing


@pytest.mark.parametrize("kind", KINDS)
def test_runs_stay_within_the_bound(kind):
    model = planted_model(kind, inputs=2, outputs=2, noise=1)
    u = np.random.default_rng(0).choice([-1, 1], (5000, 2)) * [1, 20]
    bound = output_bound(model, [1, 20])
    if kind == "coupled":
        assert np.isinf(bound).all()
    else:
        peak = np.abs(model.simulate(u)).max(axis=0)
        assert (peak <= bound).all() and (bound < 2 * peak).all()


def test_bound_of_a_hammerstein_polynomial():
    f = dn.Polynomial([[0, 0], [1, 0], [0, 2]], [1, 0.5, 2], center=[0, -1])
    model = dn.Model(dn.Lags.of(1, 0), f)
    assert output_bound(model, 1) == pytest.approx(model.simulate(np.ones(100))[-1])
