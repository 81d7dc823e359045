"""Where a run starts when no outputs are given, and how it meets missing inputs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn
from decoupled_narx.data.signals import random_steps
from tests.planted import plain_run, planted_model, planted_record

CASES = Path(__file__).parents[1] / "cases"


def reactor(coolant):
    """The temperature in kelvin, from the equilibrium for the first input."""
    drive = np.tanh((coolant - 300) / 8)
    return 440 + 12 * (drive[0] + lfilter([0, 0.1], [1, -0.9], drive - drive[0]))


@pytest.fixture(scope="module")
def reactor_model():
    u = 300 + random_steps(800, hold=25, rms=4)
    settings = {"output_lags": 1, "input_lags": [1], "branches": 1, "basis": "tanh"}
    return dn.identify(dn.Record(u, reactor(u)), **settings).model


@pytest.mark.parametrize("first", [294.0, 300.0, 305.0])
def test_far_from_zero_a_run_starts_at_its_equilibrium_and_says_so(reactor_model, first, caplog):
    u = np.concatenate([np.full(20, first), 300 + random_steps(200, hold=25, rms=3, seed=1)])
    np.testing.assert_allclose(reactor_model.simulate(u), reactor(u), atol=1e-3)
    assert "starts from the equilibrium" in caplog.text


def test_the_state_space_form_starts_where_a_run_does(reactor_model):
    form = dn.StateSpace(reactor_model)
    y = form.output(form.initial_state(305.0), 305.0)
    assert y == pytest.approx(reactor(np.array([305.0])), abs=1e-3)
    assert 430 < form.output(form.initial_state(), 300.0) < 450


def test_an_integrator_far_from_zero_starts_at_a_training_level(caplog):
    u = np.random.default_rng(0).normal(size=400)
    level = 1000 + lfilter([0, 1], [1, -1], u)
    start = dn.Model(dn.Lags.of(1, [1]), dn.DecoupledFunction.affine([[1.0, 0.9]]))
    run = dn.refine(start, dn.Record(u, level)).model.simulate(u)
    assert level.min() < run[0] < level.max()
    np.testing.assert_allclose(np.diff(run), np.diff(level), atol=1e-6)
    assert "starts from the training mean" in caplog.text


def test_near_zero_a_run_starts_from_rest_in_silence(caplog):
    planted = planted_model()
    model = dn.refine(planted, planted_record(planted), max_iterations=0).model
    u = np.ones((30, 1))
    np.testing.assert_allclose(model.simulate(u), plain_run(model, u)[:, 0], atol=1e-12)
    assert "starts from" not in caplog.text


def heater(name):
    return dn.read_record(CASES / f"heater_{name}.csv", "heater", "temp", time="Time")


def test_skipped_ticks_do_not_flatter_a_free_run():
    model = dn.identify(heater("constant_input"), output_lags=2, input_lags=[1], branches=0).model
    whole, gappy = (dn.score(model, heater(name)) for name in ("all_ticks", "skipped_ticks"))
    assert gappy.fit["temp"] == pytest.approx(whole.fit["temp"], abs=2)
    assert whole.fit["temp"] == pytest.approx(10, abs=3)
    assert (gappy.bridged, gappy.restarts, gappy.samples) == (39, 0, 109)
    assert "39 missing input sample(s) bridged" in str(gappy)


def test_a_short_gap_is_bridged_and_a_long_one_restarts_the_score(caplog):
    model = planted_model()
    ramp = np.linspace(0, 1, 100)
    record = dn.Record(ramp, model.simulate(ramp))
    short, long = (np.where(abs(np.arange(100) - 50) <= k, np.nan, ramp) for k in (2, 10))
    np.testing.assert_allclose(model.simulate(short), record.y, atol=1e-12)
    assert "bridges 5 missing" in caplog.text
    scores = dn.score(model, [replace(record, u=long), record])
    assert (scores.bridged, scores.restarts, scores.samples) == (0, 1, 2 * 98 - 23)
    assert "1 restart" in str(scores)


def test_a_sparse_model_needs_only_the_history_that_it_reads():
    record = dn.read_record(CASES / "short_memory.csv", "u", "y")
    model = dn.fit_coupled(record, output_lags=8, input_lags=8, degree=2, terms=3)
    assert model.lags.longest == 2
    np.testing.assert_allclose(model.simulate(record.u, record.y[:2]), record.y, atol=1e-4)


@pytest.mark.parametrize(("echo", "stable"), [(0.4, True), (-0.49, True), (0.51, False)])
def test_a_very_long_lag_needs_no_dense_matrix(echo, stable, monkeypatch):
    """y(t) = 0.5 y(t-1) + echo y(t-10000) + u(t) is stable while |echo| < 0.5."""
    model = dn.Model(dn.Lags.of([1, 10_000], 0), dn.DecoupledFunction.affine([[0.5, echo, 1.0]]))
    u = np.random.default_rng(0).normal(size=25_000)
    y = lfilter([1], [1, -0.5, *np.zeros(9998), -echo], u)
    covered = dn.refine(model, dn.Record(u, y), loss="prediction", max_iterations=0).model
    np.testing.assert_allclose(covered.simulate(u), y, atol=1e-9)
    assert covered.is_bounded == stable


@pytest.mark.parametrize("seed", range(12))
def test_the_quick_test_of_stability_agrees_with_the_poles(seed):
    rng = np.random.default_rng(seed)
    lags = dn.Lags.of([[1, 2, 160], [1, 75]], 0, n_outputs=2)
    A = rng.uniform(-0.55, 0.55, (2, len(lags)))
    model = dn.Model(lags, dn.DecoupledFunction.affine(A))
    poles = dn.analysis.linearize(model, y=[0, 0]).poles
    assert model.is_bounded == (np.abs(poles).max() < 1)
